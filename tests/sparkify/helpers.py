"""Builders of small input, readers of a lake, and expected rows computed in plain Python."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyarrow.dataset as ds
from click.testing import CliRunner

from sparkify.cli import main
from sparkify.lake.transaction import LakeTransaction
from sparkify.operations.load import RunOptions, update_lake
from sparkify.storage.local import LocalStorage

COLUMNS = {
    "songs": "song_id title artist_id year duration",
    "artists": "artist_id artist_name artist_location artist_latitude artist_longitude",
    "users": "userId firstName lastName gender level",
    "time": "start_time hour day week month year weekday",
    "songplays": "songplay_id start_time user_id level song_id artist_id session_id location "
    "user_agent year month",
    "events": "ts page userId sessionId itemInSession firstName lastName gender level song artist "
    "length location userAgent auth method status registration extra start_time year month",
}
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
FIXTURES = Path(__file__).with_name("fixtures")


def to_milliseconds(text):
    return (datetime.fromisoformat(text).replace(tzinfo=UTC) - EPOCH) // timedelta(milliseconds=1)


def make_song(song_id="S1", title="Tide", artist_name="Ebb", **fields):
    return {
        "song_id": song_id,
        "title": title,
        "artist_id": "A1",
        "artist_name": artist_name,
        "artist_location": "",
        "artist_latitude": None,
        "artist_longitude": None,
        "duration": 200.0,
        "year": 2001,
        **fields,
    }


def make_play(time="2018-11-05 10:00", title="Tide", artist="Ebb", **fields):
    return {
        "page": "NextSong",
        "ts": to_milliseconds(time),
        "song": title,
        "artist": artist,
        "length": 200.0,
        "firstName": "First",
        "lastName": "Last",
        "gender": "F",
        "level": "free",
        "sessionId": 1,
        "itemInSession": 0,
        "location": "Here",
        "userAgent": '"Quoted/1.0"',
        "userId": "7",
        **fields,
    }


def make_plays(count, time="2018-11-05 10:00", **fields):
    return [make_play(time, itemInSession=index, **fields) for index in range(count)]


def make_event(time, page="Home", **fields):
    return make_play(time, None, None, page=page, length=None, **fields)


def encode_record(record):
    return record if isinstance(record, bytes) else json.dumps(record).encode()


def write_lines(path, *records):
    """Write `records` as JSON Lines; bytes are written unchanged."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"".join(encode_record(record) + b"\n" for record in records))


def build_lake(spark, source, lake, **options):
    return update_lake(lambda: spark, source, lake, RunOptions(**options))


def apply_operation(spark, lake, operation, *arguments):
    with LakeTransaction.begin(LocalStorage(str(lake))) as transaction:
        return operation(lambda: spark, transaction, *arguments)


def invoke_cli(*arguments, exit_code=0, env=None):
    result = CliRunner().invoke(main, list(map(str, arguments)), env=env, catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result


def read_table(lake, name, filesystem=None):
    """Read a table as another program would: every file in its directory."""
    table = ds.dataset(f"{lake}/{name}", partitioning="hive", filesystem=filesystem).to_table()
    assert sorted(table.column_names) == sorted(COLUMNS[name].split())
    rows = [tuple(row.values()) for row in table.select(COLUMNS[name].split()).to_pylist()]
    return sorted(rows, key=lambda row: (str(row[0]), str(row[1:5])))


def read_tables(lake, filesystem=None):
    return {name: read_table(lake, name, filesystem) for name in COLUMNS}


def read_rejects(lake):
    return [json.loads(line) for line in (lake / "rejects.jsonl").read_bytes().splitlines()]


def snapshot_files(directory):
    return {
        str(path.relative_to(directory)): (path.read_bytes(), path.stat().st_mtime_ns)
        for path in directory.rglob("*")
        if path.is_file()
    }


def assert_matches_clean_build(spark, source, lake):
    clean_lake = lake.with_name("clean")
    assert build_lake(spark, source, clean_lake).counts == build_lake(spark, source, lake).counts
    assert read_tables(lake) == read_tables(clean_lake)
    assert read_rejects(lake) == read_rejects(clean_lake)
    assert (
        snapshot_files(lake / "songplays").keys() == snapshot_files(clean_lake / "songplays").keys()
    )


def compute_expected_songplays(songs, plays):
    """Match by brute force. Duplicates among `plays` must be exact."""
    rows = {}
    for play in plays:
        name = (play["song"], play["artist"])
        best_song = min(
            (song for song in songs if (song["title"], song["artist_name"]) == name),
            key=lambda song: (
                abs(song["duration"] - play["length"]),
                song["duration"],
                song["song_id"],
            ),
            default={},
        )
        key = "{ts}-{userId}-{sessionId}-{itemInSession}".format(**play)
        start = EPOCH + timedelta(milliseconds=play["ts"])
        rows[key] = (
            *(key, start, play["userId"], play["level"]),
            *(best_song.get("song_id"), best_song.get("artist_id"), play["sessionId"]),
            *(play["location"], play["userAgent"], start.year, start.month),
        )
    return sorted(rows.values())


def compute_expected_time(plays):
    times = sorted({EPOCH + timedelta(milliseconds=play["ts"]) for play in plays})
    return [
        (
            time,
            time.hour,
            time.day,
            time.isocalendar().week,
            time.month,
            time.year,
            time.isoweekday(),
        )
        for time in times
    ]


def write_edge_case_input(source):
    """Write the cases on which engines differ, or on which a naive job is wrong."""
    write_lines(
        source / "song_data/A/all.json",
        make_song("S1", duration=999.0),
        make_song("S1", duration=200.0),
        make_song("S2", duration=300.0, artist_latitude=1.5, artist_longitude=2.5),
        make_song("S0", duration=300.0, year=0),
        make_song("S3", "Tide", "Flow", artist_id="A2", duration=None, year=None),
        make_song("S4", 1888, 311, artist_id="A3", artist_location=4.6),
        make_song("S5", "Duet", "Ebb feat. Flow", artist_location="Far", artist_latitude=9.0),
        make_song("S6", "Été 😀", "Ünï", artist_id="A4"),
        make_song("S7", "Other", "Ｕni", artist_id="A4"),
    )
    write_lines(
        source / "log_data/2018/a.json",
        make_play("2018-11-04 23:59:59.999", length=249.0),
        make_play("2018-11-05 00:00", length=251.0, itemInSession=1),
        make_play("2018-11-05 00:00", length=None, userId="8", sessionId=None),
        make_play("2018-11-06 01:00", artist="Flow", userId=9),
        make_play("2018-11-06 02:00", artist="Nobody", userId=""),
        make_play("2018-11-06 03:00", 1888, "311", userId="8", itemInSession=5, level="free"),
        make_play("2018-11-06 03:00", "Été 😀", "Ünï", userId="8", itemInSession=4, level="paid"),
        make_play("2018-12-31 12:00", None, None, level="paid"),
        make_event("2019-06-01 12:00", "Logout", level="free", device={"name": "phone"}),
        b'{"page": "NextSong", "ts": 15',
    )
    write_lines(
        source / "log_data/b.json",
        make_play("2018-11-04 23:59:59.999", length=249.0),
        make_play("2018-11-06 01:00", artist="Flow", userId="9", level="paid"),
    )


def read_queries(name):
    lines = (FIXTURES / f"{name}_queries.sql").read_text().splitlines()
    return [line for line in lines if not line.startswith("--")]
