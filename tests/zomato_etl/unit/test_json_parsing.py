"""Module 1's parser, on input as it arrives."""

import csv
import gzip
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from etl_common.errors import PipelineError
from tests.zomato_etl.support import (
    API_ERROR,
    EMPTY_PAGE,
    build_page,
    build_restaurant,
    build_restaurants,
    list_names,
    set_modification_date,
)
from zomato_etl.app.commands.generate import write_sample
from zomato_etl.app.parsing import json_chunks
from zomato_etl.app.parsing.csv_batches import convert_range, convert_stream

HEADER = (
    "Restaurant ID,Restaurant Name,Country Code,City,Address,Locality,Locality Verbose,Longitude,"
    "Latitude,Cuisines,Average Cost for two,Currency,Has Table booking,Has Online delivery,"
    "Is delivering now,Switch to order menu,Price range,Aggregate rating,Rating text,Votes\n"
)
ROW = '7,Place 7,1,Kochi,"1, High Street",Fort,"Fort, Kochi",76.25,9.5,Cafe,400,Rs.,1,0,0,0,2,4.1,Good,10\n'  # noqa: E501
RESTAURANT = build_restaurant(7)
RETYPED_RESTAURANT = build_restaurant(
    7, country="1", rating=4.1, votes=10, id=7, average_cost_for_two=" 400", has_table_booking=True
)


def encode_lines(*values, **options):
    return "\r\n".join(json.dumps(value, **options) for value in values).encode()


def flatten_keys(value, prefix=""):
    if not isinstance(value, dict):
        return {prefix[:-1]: value}
    return {
        path: leaf
        for key in value
        for path, leaf in flatten_keys(value[key], f"{prefix}{key}.").items()
    }


INPUT_FORMATS = {
    "responses.json": encode_lines([API_ERROR, build_page(RESTAURANT), EMPTY_PAGE]),
    "one response, indented.json": encode_lines(build_page(RESTAURANT), indent=2),
    "lines.jsonl": encode_lines(API_ERROR, build_page(RESTAURANT)) + b"\n\n",
    "compressed.JSON.GZ": gzip.compress(encode_lines([build_page(RESTAURANT)]), mtime=0),
    "a restaurant.json": encode_lines(RESTAURANT),
    "restaurants.json": encode_lines([RESTAURANT]),
    "envelopes.json": encode_lines([{"restaurant": RESTAURANT}]),
    "nearby.json": encode_lines(
        {"location": {}, "nearby_restaurants": [{"restaurant": RESTAURANT}]}
    ),
    "numbered.json": encode_lines({"nearby_restaurants": {"1": {"restaurant": RESTAURANT}}}),
    'José\'s "BOM" $(x).JSON': b"\xef\xbb\xbf" + encode_lines([build_page(RESTAURANT)]),
    "retyped.json": encode_lines([build_page(RETYPED_RESTAURANT)]),
    "flattened.json": encode_lines([flatten_keys(RESTAURANT)]),
    "flattened envelope.json": encode_lines([flatten_keys({"restaurant": RESTAURANT})]),
    "lone surrogate.json": encode_lines(build_page(build_restaurant(7, review="cut \ud83d"))),
}


def convert_files(job, **overrides):
    job.run_modules(1, resume=True, **overrides)
    return {path.name: path.read_text() for path in job.csv_directory.iterdir()}


def parse_content(content):
    """Return the CSV rows and the rejects of the JSON `content`."""
    batches = list(convert_stream(io.BytesIO(content), []))
    text = b"".join(batch.csv_bytes for batch in batches).decode()
    return list(csv.reader(io.StringIO(text))), [
        reject for batch in batches for _, reject in batch.rejects
    ]


@pytest.mark.parametrize("name", INPUT_FORMATS)
def test_every_input_format_gives_the_same_csv(job, name):
    (job.json_directory / name).write_bytes(INPUT_FORMATS[name])
    set_modification_date(job.json_directory / name, "20210304")
    assert convert_files(job) == {"zomato_20210304.csv": HEADER + ROW}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            encode_lines([build_page(RESTAURANT)], indent=1)[:-40],
            r"line \d+, byte \d+: .*truncated",
        ),
        (b"<html>502</html>", "line 1, byte 0: "),
        (b"", "the file is empty"),
        (encode_lines([{"song": 1}]), "record 1: not a Zomato"),
        (b"[" * 100_000, "nested too deeply"),
        ('[{"id": 1, "name": "Café", "cuisines": "x"}]'.encode("latin-1"), "not UTF-8"),
        (b'[{"id": NaN, "name": oops}]', "line 1, byte 21: "),
    ],
    ids=["truncated", "html", "empty", "foreign", "deep", "latin-1", "malformed after NaN"],
)
def test_malformed_file_is_reported_with_position_and_stays(job, content, message):
    (job.json_directory / "file1.json").write_bytes(content)
    job.deliver_files("file2.json", RESTAURANT)
    with pytest.raises(PipelineError, match=f"file1.json: .*{message}"):
        job.run_modules(1)
    assert list_names(job.json_directory) == ["file1.json", "file2.json"]
    assert list_names(job.csv_directory) == ["zomato_20190610.csv"]


def test_invalid_records_are_rejected_with_their_reason(job):
    invalid_records = [build_restaurant(1, votes="many"), {"name": "No id", "cuisines": "Cafe"}]
    job.deliver_files("file1.json", *invalid_records, *[RESTAURANT] * 18)
    with pytest.raises(PipelineError, match=r"2 rejected is 10\.0%"):
        job.run_modules(1)
    assert convert_files(job, max_reject_percent=10) == {"zomato_20190609.csv": HEADER + ROW * 18}
    first, second = map(
        json.loads, (job.reject_directory / "zomato_20190609.jsonl").read_text().splitlines()
    )
    assert (first["position"], first["record"]) == (1, {"restaurant": invalid_records[0]})
    assert "votes" in first["reason"]
    assert second["reason"] == "the restaurant has no id"


@pytest.mark.parametrize("value", [float("nan"), float("inf"), float("-inf"), "NaN"])
def test_non_finite_numbers_are_null(value):
    rows, _ = parse_content(encode_lines(build_restaurant(7, name="NaN Infinity", rating=value)))
    assert (rows[0][1], rows[0][17]) == ("NaN Infinity", "")


def test_only_lone_surrogates_are_replaced():
    rows, _ = parse_content(encode_lines(build_restaurant(7, name="a\ud83d 🍜 \\ud83d \udc00")))
    assert rows[0][1] == "a\ufffd 🍜 \\ud83d \ufffd"


@pytest.mark.parametrize(
    ("field", "value", "is_valid"),
    [
        *(("latitude", value, False) for value in ("999.5", 999.5, "90.1", -91)),
        *(("latitude", value, True) for value in ("-90.000", "0.0000000000", 89.9, "1e-05")),
        *(("longitude", value, False) for value in ("180.5", -200.0)),
        *(("longitude", value, True) for value in ("-179.99", "100.5", 180)),
    ],
)
def test_coordinates_must_be_in_range(field, value, is_valid):
    restaurant = build_restaurant(7)
    restaurant["location"][field] = value
    rows, rejects = parse_content(encode_lines(restaurant))
    assert (len(rows), [field in reject.reason for reject in rejects]) == (
        (1, []) if is_valid else (0, [True])
    )


@pytest.mark.parametrize(
    ("entry", "path"),
    [
        ({"results_found": 3, "items": build_restaurants(1, 2, 3)}, "'items'"),
        ({"data": {"restaurants": build_restaurants(1, 2, 3)}}, "'data.restaurants'"),
    ],
)
def test_restaurants_under_an_unknown_key_are_each_rejected(entry, path):
    _, rejects = parse_content(encode_lines(entry))
    assert [reject.record for reject in rejects] == build_restaurants(1, 2, 3)
    assert path in rejects[0].reason


NAMES = st.text('ab}{][,:"\\é', max_size=8) | st.just('"},{"restaurant":')


@settings(max_examples=50)
@given(
    pages=st.lists(st.lists(NAMES, max_size=4), min_size=1, max_size=6),
    chunk_bytes=st.integers(8, 3000),
    indent=st.sampled_from([None, 1]),
    as_lines=st.booleans(),
)
def test_chunk_size_does_not_change_the_rows(pages, chunk_bytes, indent, as_lines):
    responses = [
        build_page(*(build_restaurant(1, name=f"<{name}>") for name in page)) for page in pages
    ]
    content = encode_lines(*responses) if as_lines else encode_lines(responses, indent=indent)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_chunks, "CHUNK_BYTES", chunk_bytes)
        rows, _ = parse_content(content)
    assert [row[1] for row in rows] == [f"<{name}>" for page in pages for name in page]


@pytest.mark.parametrize(
    "content",
    [
        encode_lines(
            [build_page(*build_restaurants(*range(n, n + 5))) for n in range(0, 40, 5)], indent=1
        ),
        encode_lines(*(build_page(*build_restaurants(*range(n, n + 5))) for n in range(0, 40, 5))),
        b"\xef\xbb\xbf" + encode_lines(build_restaurants(*range(40), events=[{"a": 1}, {"a": 2}])),
        encode_lines(*build_restaurants(*range(40))),
    ],
    ids=["pages", "lines of pages", "restaurants", "lines of restaurants"],
)
def test_byte_ranges_give_all_rows_in_order(tmp_path, content):
    path = tmp_path / "input.json"
    path.write_bytes(content)
    byte_ranges = json_chunks.split_file(path, 3000)
    text = b"".join(batch.csv_bytes for part in byte_ranges for batch in convert_range(part, []))
    assert len(byte_ranges) > 3
    assert [int(line.split(b",")[0]) for line in text.splitlines()] == list(range(40))


def test_shipped_sample_is_generated_and_has_twenty_columns(job):
    write_sample(job.json_directory / "file5.json", 40, 5)
    assert (job.json_directory / "file5.json").read_bytes() == job.country_path.with_name(
        "file5.json"
    ).read_bytes()
    rows = list(csv.reader(io.StringIO(convert_files(job)["zomato_20190613.csv"])))
    assert (len(rows), {len(row) for row in rows}) == (41, {20})
