"""The tables and charts of `zomato report` that describe the restaurants."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from etl_common.report import Figure, build_bar_chart
from zomato_etl.app.commands.report_queries import CuisineGroup, ReportData, RestaurantGroup

MAX_CHARTED_COUNTRIES, MAX_LISTED_CITIES, MAX_LISTED_CUISINES = 30, 200, 30
_TOP_CUISINE_COUNT = 3
# For each value of m_rating_colour, its rating range and its colour in the chart.
_RATING_COLOURS = {
    "Red": ("below 2.5", "#d64545"),
    "Amber": ("2.5 to 3.4", "#f08c2e"),
    "Light Green": ("3.5 to 3.9", "#9ccf6b"),
    "Green": ("4.0 to 4.4", "#2e9358"),
    "Gold": ("4.5 to 5.0", "#e3bd2d"),
    "NA": ("unrated", "#9aa5b5"),
}


class RegionProfile(NamedTuple):
    """The statistics of a country or a city. Shares are between 0 and 1."""

    name: str
    restaurant_count: int
    share: float
    mean_rating: float | None
    rated_share: float
    mean_cost: float | None
    currency: str
    indian_share: float
    top_cuisines: list[tuple[str, float]]


class CuisineProfile(NamedTuple):
    """The statistics of a cuisine. `share` is that of all restaurants that list it."""

    name: str
    restaurant_count: int
    share: float
    mean_rating: float | None


class Analysis(NamedTuple):
    """What the page shows of the restaurants. Lists start with the most restaurants."""

    overall: RegionProfile
    countries: list[RegionProfile]
    cities: list[RegionProfile]
    cuisines: list[CuisineProfile]
    rating_chart: Figure
    colour_chart: Figure


def analyse_restaurants(data: ReportData) -> Analysis:
    """Roll the query results up by country, by city and by cuisine. There must be a restaurant."""
    total_count = _count_restaurants(data.restaurants)

    def build_profiles(
        get_name: Callable[[RestaurantGroup | CuisineGroup], str],
    ) -> list[RegionProfile]:
        """Return a profile for each region that `get_name` distinguishes."""
        cuisines_by_region = _group_by(data.cuisines, get_name)
        profiles = [
            _build_region_profile(name, groups, cuisines_by_region[name], total_count)
            for name, groups in _group_by(data.restaurants, get_name).items()
        ]
        return sorted(profiles, key=lambda profile: (-profile.restaurant_count, profile.name))

    countries = build_profiles(lambda group: group.country)
    cuisines = [
        CuisineProfile(name, count, count / total_count, _compute_mean_rating(groups))
        for name, groups in _group_by(data.cuisines, lambda group: group.cuisine).items()
        if (count := _count_restaurants(groups))
    ]
    charted_countries = sorted(
        countries[:MAX_CHARTED_COUNTRIES], key=lambda profile: -(profile.mean_rating or 0)
    )
    return Analysis(
        overall=build_profiles(lambda _: "")[0],
        countries=countries,
        cities=build_profiles(lambda group: f"{group.city}, {group.country}"),
        cuisines=sorted(cuisines, key=lambda profile: (-profile.restaurant_count, profile.name)),
        rating_chart=_build_rating_chart(charted_countries),
        colour_chart=_build_colour_chart(charted_countries, data.restaurants),
    )


def _group_by[Row](rows: Iterable[Row], get_key: Callable[[Row], str]) -> dict[str, list[Row]]:
    """Return `rows` by key. The list of an absent key is empty."""
    rows_by_key: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        rows_by_key[get_key(row)].append(row)
    return rows_by_key


def _count_restaurants(groups: Iterable[RestaurantGroup | CuisineGroup]) -> int:
    """Return the number of restaurants in `groups`."""
    return sum(group.restaurant_count for group in groups)


def _compute_mean_rating(groups: Sequence[RestaurantGroup | CuisineGroup]) -> float | None:
    """Return the mean rating of the rated restaurants in `groups`, if there are any."""
    rated_count = sum(group.rated_count for group in groups)
    return sum(group.rating_sum for group in groups) / rated_count if rated_count else None


def _build_region_profile(
    name: str, groups: list[RestaurantGroup], cuisines: list[CuisineGroup], total_count: int
) -> RegionProfile:
    """Summarise one region. Its cost is that of the restaurants with its most common currency."""
    count = _count_restaurants(groups)
    currency, currency_groups = max(
        sorted(_group_by(groups, lambda group: group.currency).items()),
        key=lambda item: sum(group.priced_count for group in item[1]),
    )
    priced_count = sum(group.priced_count for group in currency_groups)
    cost_sum = sum(group.cost_sum for group in currency_groups)
    cuisine_counts: Counter[str] = Counter()
    for group in sorted(cuisines, key=lambda group: group.cuisine):
        cuisine_counts[group.cuisine] += group.restaurant_count
    indian_count = _count_restaurants(group for group in groups if group.cuisine_group == "Indian")
    return RegionProfile(
        name=name,
        restaurant_count=count,
        share=count / total_count,
        mean_rating=_compute_mean_rating(groups),
        rated_share=sum(group.rated_count for group in groups) / count,
        mean_cost=cost_sum / priced_count if priced_count else None,
        currency="" if currency == "NA" else currency,
        indian_share=indian_count / count,
        top_cuisines=[
            (cuisine, cuisine_count / count)
            for cuisine, cuisine_count in cuisine_counts.most_common(_TOP_CUISINE_COUNT)
        ],
    )


def _build_rating_chart(countries: list[RegionProfile]) -> Figure:
    """Return a bar with the mean rating of each rated country."""
    ratings = {
        country.name: round(country.mean_rating, 2) for country in countries if country.mean_rating
    }
    figure = build_bar_chart(
        list(ratings), {"Mean rating": list(ratings.values())}, horizontal=True, unit="stars"
    )
    figure["data"][0]["texttemplate"] = "%{x:.2f}"
    figure["layout"]["xaxis"]["range"] = [0, 5]
    return figure


def _build_colour_chart(countries: list[RegionProfile], groups: list[RestaurantGroup]) -> Figure:
    """Return bars of equal length, so that a small country is as readable as a large one."""
    counts: Counter[tuple[str, str]] = Counter()
    for group in groups:
        counts[group.country, group.colour] += group.restaurant_count
    series, colours = {}, {}
    for name, (rating_range, colour) in _RATING_COLOURS.items():
        label = f"{name}: {rating_range}"
        colours[label] = colour
        series[label] = [
            round(100 * counts[country.name, name] / country.restaurant_count, 1)
            for country in countries
        ]
    labels = [country.name for country in countries]
    figure = build_bar_chart(labels, series, horizontal=True, colours=colours, unit="percent")
    figure["layout"]["xaxis"]["range"] = [0, 100]
    return figure
