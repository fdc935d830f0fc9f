"""Generate sample input with the format and the irregularities of the real data."""

import itertools
import random
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import msgspec

from etl_common.errors import UsageError

type Record = dict[str, Any]

_ADJECTIVES = (
    "Amber Broken Electric Faraway Golden Hollow Midnight Paper Quiet Restless Silver Velvet"
)
_NOUNS = "Avenue Comets Engines Gardens Harbour Lanterns Letters Orchard Rivers Signals Tides Wires"
_LOCATIONS = ("Portland, OR", "Austin, TX", "Madison, WI", "Raleigh, NC", "Tucson, AZ")
_USER_AGENTS = (
    "Mozilla/5.0 (X11; Linux x86_64; rv:62.0) Gecko/20100101 Firefox/62.0",
    '"Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/70"',
)
_HOUR_WEIGHTS = (3, 2, 1, 1, 1, 2, 3, 4, 5, 5, 6, 7, 8, 8, 9, 10, 12, 13, 12, 10, 9, 7, 5, 4)
_FIRST_DAY = datetime(2018, 11, 1, tzinfo=UTC)
_MARKER_FILE = ".sparkify_demo"


def write_demo_input(directory: Path) -> None:
    """Write sample input to the new or empty `directory`, unless an earlier demo did."""
    marker = directory / _MARKER_FILE
    if not marker.exists() and directory.is_dir() and any(directory.iterdir()):
        raise UsageError(f"{directory} is not empty: give the demo a new directory")
    directory.mkdir(parents=True, exist_ok=True)
    marker.touch()
    if not marker.read_text():
        write_input(directory / "input", song_count=400, day_count=35, sessions_per_day=20)
        marker.write_text("The files under input/ are generated.\n")


def write_input(
    directory: Path, *, song_count: int, day_count: int, sessions_per_day: int, seed: int = 1
) -> None:
    """Write one file per song and one log per day. A fifth of the played songs have no file."""
    rng = random.Random(seed)
    catalogue = [
        _generate_song(rng, number, song_count) for number in range(song_count + song_count // 4)
    ]
    for song in catalogue[:song_count]:
        name = song["song_id"]
        _write_json_lines(directory / "song_data" / name[-1] / name[-2] / f"{name}.json", [song])
    rng.shuffle(catalogue)
    cumulative_weights = list(
        itertools.accumulate(1 / (rank + 5) for rank in range(len(catalogue)))
    )
    users = [_generate_user(rng, number) for number in range(1, 3 * sessions_per_day + 1)]
    for day in range(day_count):
        date = _FIRST_DAY + timedelta(days=day)
        events: list[Record] = []
        for number in range(day * sessions_per_day, (day + 1) * sessions_per_day):
            user = rng.choice(users)
            if rng.random() < 0.03:
                user["level"] = "paid" if user["level"] == "free" else "free"
            played_songs = rng.choices(
                catalogue, cum_weights=cumulative_weights, k=rng.randint(1, 20)
            )
            events += _generate_session(rng, number, date, user, played_songs)
        events.sort(key=lambda event: event["ts"])
        _write_json_lines(directory / "log_data" / f"{date:%Y/%m/%Y-%m-%d}-events.json", events)


def _generate_song(rng: random.Random, number: int, song_count: int) -> Record:
    """Generate a song. A few titles are JSON numbers, as in the real files."""
    artist = rng.randrange(song_count // 3 + 1)
    has_location = artist % 3 > 0
    return {
        "artist_id": f"AR{artist:016}",
        "artist_latitude": 30.0 + artist % 17 if has_location else None,
        "artist_location": _LOCATIONS[artist % len(_LOCATIONS)] if has_location else "",
        "artist_longitude": -120.0 + artist % 41 if has_location else None,
        "artist_name": f"The {_generate_name(artist * 7)}",
        "duration": round(rng.uniform(120, 420), 5),
        "num_songs": 1,
        "song_id": f"SO{number:016}",
        "title": 1900 + number
        if number % 97 == 96
        else _generate_name(rng.randrange(song_count // 3 + 144)),
        "year": rng.choice([0, rng.randint(1995, 2010), rng.randint(2005, 2010)]),
    }


def _generate_name(number: int) -> str:
    """Map `number` to two words, plus a numeral once the pairs are exhausted."""
    adjectives, nouns = _ADJECTIVES.split(), _NOUNS.split()
    quotient, adjective_index = divmod(number, len(adjectives))
    cycle, noun_index = divmod(quotient, len(nouns))
    return f"{adjectives[adjective_index]} {nouns[noun_index]}" + (
        f" {cycle + 1}" if cycle > 6 else ""
    )


def _generate_user(rng: random.Random, number: int) -> Record:
    """Generate the fields that all of one user's events share."""
    return {
        "auth": "Logged In",
        "firstName": "Listener",
        "gender": rng.choice("FM"),
        "lastName": f"No. {number}",
        "level": rng.choice(["free", "free", "paid"]),
        "location": rng.choice(_LOCATIONS),
        "registration": 1540000000000.0 + number,
        "userAgent": rng.choice(_USER_AGENTS),
        "userId": str(number),
    }


def _generate_session(
    rng: random.Random, number: int, date: datetime, user: Record, played_songs: list[Record]
) -> Iterator[Record]:
    """Yield a visit to the home page, then the plays."""
    hour = rng.choices(range(24), _HOUR_WEIGHTS)[0]
    ts = int(date.timestamp() + hour * 3600) * 1000 + rng.randrange(3_600_000)
    for item, song in enumerate([None, *played_songs]):
        yield {
            **user,
            "artist": song and song["artist_name"],
            "itemInSession": item,
            "length": song and song["duration"],
            "method": "PUT" if song else "GET",
            "page": "NextSong" if song else "Home",
            "sessionId": number,
            "song": song and str(song["title"]),
            "status": 200,
            "ts": ts,
        }
        ts += int(song["duration"] * 1000) if song else 5000


def _write_json_lines(path: Path, records: list[Record]) -> None:
    """Write JSON Lines."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(msgspec.json.Encoder().encode_lines(records))
