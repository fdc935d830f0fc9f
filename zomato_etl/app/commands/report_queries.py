"""The queries of `zomato report`. Hive aggregates, so the results are small at any table size."""

from typing import NamedTuple

import msgspec

from zomato_etl.app.commands.sql import open_query_session
from zomato_etl.app.context import JobContext
from zomato_etl.app.hadoop import table_ddl
from zomato_etl.app.hadoop.hql_templates import quote_literal, render_template


class RestaurantGroup(NamedTuple):
    """A row of report_restaurants.hql."""

    country: str
    city: str
    currency: str
    colour: str
    cuisine_group: str
    restaurant_count: int
    rated_count: int
    rating_sum: float
    priced_count: int
    cost_sum: float


class CuisineGroup(NamedTuple):
    """A row of report_cuisines.hql."""

    country: str
    city: str
    cuisine: str
    restaurant_count: int
    rated_count: int
    rating_sum: float


class CountryChange(NamedTuple):
    """A row of report_changes_by_country.hql."""

    country: str
    common_count: int
    added_count: int
    removed_count: int
    rating_rise_count: int
    rating_fall_count: int
    cost_change_count: int
    votes_change: int


class RestaurantChange(NamedTuple):
    """A row of report_changed_restaurants.hql."""

    name: str | None
    city: str | None
    previous_rating: float | None
    rating: float | None
    previous_votes: int | None
    votes: int | None
    previous_cost: int | None
    cost: int | None
    rating_distance: float
    votes_distance: int


class ReportData(NamedTuple):
    """The results of all four queries."""

    restaurants: list[RestaurantGroup]
    cuisines: list[CuisineGroup]
    country_changes: list[CountryChange]
    restaurant_changes: list[RestaurantChange]


def fetch_report_data(context: JobContext, compared_dates: tuple[str, str] | None) -> ReportData:
    """Query the newest row of each restaurant, and the changes between `compared_dates`."""
    config = context.config
    with open_query_session(context) as (session, _):

        def fetch_rows[Row](name: str, row_type: type[Row], **variables: str) -> list[Row]:
            """Run `report_<name>.hql`. Beeline returns text, so the conversion is not strict."""
            _, rows = session.run_query(render_template(config, f"dml/report_{name}", **variables))
            return [msgspec.convert(row, row_type, strict=False) for row in rows]

        # Tables of release 0.1.0 have no views until their next load.
        table_ddl.create_views(config, session, table_ddl.list_table_names(config, session))
        latest_view = table_ddl.get_qualified_view_name(config, "latest")
        cuisines_view = table_ddl.get_qualified_view_name(config, "cuisines")
        restaurants = fetch_rows("restaurants", RestaurantGroup, view=latest_view)
        cuisines = fetch_rows("cuisines", CuisineGroup, view=cuisines_view)
        if compared_dates is None:
            return ReportData(restaurants, cuisines, [], [])
        variables = {
            "table": context.tables.summary.qualified_name,
            "from_date": quote_literal(compared_dates[0]),
            "to_date": quote_literal(compared_dates[1]),
        }
        return ReportData(
            restaurants,
            cuisines,
            fetch_rows("changes_by_country", CountryChange, **variables),
            fetch_rows("changed_restaurants", RestaurantChange, **variables),
        )
