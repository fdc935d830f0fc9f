"""Synthetic API responses of any size, with the irregularities of real ones."""

import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from etl_common.filesystem import write_atomically

_PAGE_SIZE = 20
# (country code, city, currency, latitude, longitude, weight). No country has code 17.
_CITIES = (
    (1, "New Delhi", "Rs.", 28.61, 77.21, 30),
    (1, "Hyderabad", "Rs.", 17.39, 78.49, 12),
    (1, "Kochi", "Rs.", 9.93, 76.27, 8),
    (14, "Hobart", "$", -42.88, 147.33, 3),
    (30, "São Paulo", "R$", -23.55, -46.63, 5),
    (94, "Bandung", "IDR", -6.92, 107.61, 2),
    (189, "Durban", "R", -29.86, 31.02, 4),
    (208, "İzmir", "TL", 38.42, 27.14, 4),
    (214, "Sharjah", "AED", 25.35, 55.42, 5),
    (215, "Leeds", "£", 53.8, -1.55, 7),
    (216, "Tucson", "$", 32.22, -110.97, 12),
    (17, "Porto Novo", "", 17.02, -25.06, 1),
)
_CITY_WEIGHTS = [city[-1] for city in _CITIES]
_CUISINES = (
    *("North Indian", "South Indian", "Mughlai", "Biryani", "Goan", "Andhra", "Chinese", "Cafe"),
    *("Italian", "Bakery", "Seafood", "Street Food", "Indonesian", "Turkish", "Mexican", "Grill"),
)
_FIRST_WORDS = ("Copper", "Monsoon", "Little", "Saffron", "Harbour", "Baker's", "Açaí", '"Old"')
_LAST_WORDS = ("Kitchen", "Table", "Dhaba", "Café", "Spoon", "Grill & Bar", "Tandoor", "Pantry")
_LOCALITIES = ("Old Town", "Market Square", "Riverside", "Station Road", "Sector 12", "Hill View")
_RATING_UPPER_BOUNDS = (
    (0.1, "Not rated"),
    (2.5, "Poor"),
    (3.5, "Average"),
    (4, "Good"),
    (4.5, "Very Good"),
)


def write_sample(path: Path, row_count: int, seed: int) -> None:
    """Write a list of responses that has `row_count` restaurants, some of them repeated."""
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        file.write(b"[")
        for number, entry in enumerate(_generate_entries(row_count, seed)):
            file.write((b",\n" if number else b"") + msgspec.json.encode(entry))
        file.write(b"]\n")


def _generate_entries(row_count: int, seed: int) -> Iterator[dict[str, Any]]:
    """Yield pages, with API errors and empty pages among them."""
    file_rng = random.Random(seed)
    for start in range(0, row_count, _PAGE_SIZE):
        keys = [
            file_rng.randrange(row_count * 2) for _ in range(min(_PAGE_SIZE, row_count - start))
        ]
        page = [{"restaurant": _generate_restaurant(key, file_rng)} for key in keys]
        yield {"results_found": row_count, "results_start": start, "restaurants": page}
        if start % 60 == 0:
            yield {"code": 440, "status": "", "message": "API limit exceeded"}
        if start % 100 == 0:
            yield {"results_found": 0, "results_start": 0, "restaurants": []}


def _generate_restaurant(key: int, file_rng: random.Random) -> dict[str, Any]:
    """Return a restaurant. `key` determines all but its votes, which depend on `file_rng`."""
    rng = random.Random(key)
    code, city, currency, latitude, longitude, _ = rng.choices(_CITIES, _CITY_WEIGHTS)[0]
    rating = 0 if rng.random() < 0.12 else round(rng.triangular(1.8, 4.9, 3.8), 1)
    votes = rng.randrange(4, 3000) + file_rng.randrange(5) if rating else 0
    format_number = str if rng.random() < 0.9 else lambda number: number
    locality, separator = rng.choice(_LOCALITIES), "\n" if rng.random() < 0.03 else " "
    link = f"https://example.com/restaurants/{key}"
    tracking = "?utm_source=sample&utm_medium=api&utm_campaign=generated"
    pages = ("url", "photos_url", "menu_url", "events_url", "book_url", "thumb", "featured_image")
    photo = {"url": f"{link}/events/photo.jpg{tracking}", "type": "NORMAL", "order": 0}
    event = {"title": "Tasting night {new}", "restaurants": [], "photos": [{"photo": photo}] * 4}
    return {
        "R": {"res_id": 100_000 + key},
        "id": str(100_000 + key),
        "name": f"{rng.choice(_FIRST_WORDS)} {rng.choice(_LAST_WORDS)}{' ' * (key % 29 == 0)}",
        "location": {
            "address": f"{rng.randrange(1, 400)}, {locality},{separator}{city}",
            "locality": locality,
            "city": city,
            "latitude": f"{latitude + rng.uniform(-0.1, 0.1):.10f}",
            "longitude": f"{longitude + rng.uniform(-0.1, 0.1):.10f}",
            "zipcode": "",
            "country_id": code,
            "locality_verbose": f"{locality}, {city}",
        },
        "cuisines": ", ".join(rng.sample(_CUISINES, rng.choices(range(4), (2, 35, 40, 23))[0])),
        "average_cost_for_two": rng.randrange(2, 40) * (50 if code == 1 else 5),
        "price_range": rng.randint(1, 4),
        "currency": currency,
        "user_rating": {
            "aggregate_rating": format_number(rating),
            "rating_text": next(
                (text for upper_bound, text in _RATING_UPPER_BOUNDS if rating < upper_bound),
                "Excellent",
            ),
            "votes": format_number(votes),
        },
        "has_table_booking": int(rng.random() < 0.15),
        "has_online_delivery": int(rng.random() < 0.3),
        "is_delivering_now": int(rng.random() < 0.02),
        "switch_to_order_menu": 0,
        **{page: f"{link}/{page}{tracking}" for page in pages},
        "zomato_events": [{"event": event}] * rng.choice((0, 0, 0, 1, 2)),
    }
