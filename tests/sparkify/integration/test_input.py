import bz2
import codecs
import gzip
import json
import lzma
from compression import zstd

import pytest

from etl_common.errors import PipelineError
from sparkify.ingestion import splits
from tests.sparkify.helpers import (
    assert_matches_clean_build,
    build_lake,
    encode_record,
    make_play,
    make_plays,
    make_song,
    read_rejects,
    read_table,
    snapshot_files,
    write_lines,
)


def join_lines(records, separator=b"\n"):
    return separator.join(map(encode_record, records))


LAYOUTS = {
    "bom.json": lambda songs: codecs.BOM_UTF8 + join_lines(songs, b"\r\n"),
    "blank.JSON": lambda songs: b"\n" + join_lines(songs, b"\n\n") + b"\n \n",
    "cr.jsonl": lambda songs: join_lines(songs, b"\r"),
    "concatenated.json": lambda songs: join_lines(songs, b""),
    "array.json": encode_record,
    "indented array.json": lambda songs: json.dumps(songs, indent=2).encode(),
    "indented.json": lambda songs: "\n".join(json.dumps(song, indent=2) for song in songs).encode(),
    "rotated.json.1": join_lines,
    "rotated.json-20181105": join_lines,
    "rotated.json.2.gz": lambda songs: gzip.compress(join_lines(songs)),
    "compressed.json.gz": lambda songs: gzip.compress(join_lines(songs)),
    "compressed.json.bz2": lambda songs: bz2.compress(join_lines(songs)),
    "compressed.json.xz": lambda songs: lzma.compress(join_lines(songs)),
    "compressed.json.zst": lambda songs: zstd.compress(join_lines(songs)),
}


@pytest.mark.parametrize("block_bytes", [100, 100_000])
def test_every_file_layout_gives_the_same_rows(spark, source, lake, monkeypatch, block_bytes):
    monkeypatch.setattr(splits, "BLOCK_BYTES", block_bytes)
    (source / "song_data/A/B/one.json").write_bytes(b"")
    for name, encode_songs in LAYOUTS.items():
        songs = [make_song(name + suffix, "é") for suffix in "12"]
        (source / "song_data" / name).write_bytes(encode_songs(songs))
    assert build_lake(spark, source, lake).counts["rejected"] == 0
    assert read_table(lake, "songs") == [
        (name + suffix, "é", "A1", 2001, 200.0) for name in sorted(LAYOUTS) for suffix in "12"
    ]


def test_directories_may_be_nested_and_hidden_files_are_ignored(spark, source, lake, caplog):
    write_lines(source / "log_data/.DS_Store", b"\0\1")
    write_lines(source / "log_data/.ipynb_checkpoints/a-checkpoint.json", make_play("2018-01-01"))
    write_lines(source / "__MACOSX/log_data/a.json", b"\0")
    write_lines(source / "log_data/notes.txt", b"hello")
    write_lines(source / "log_json_path.json", {"jsonpaths": []})
    write_lines(source / "2019/more/log_data/a/b/c/d.json", make_play("2019-01-01"))
    counts = build_lake(spark, source.parent, lake).counts
    assert (counts["songplays"], counts["rejected"]) == (3, 0)
    assert "Skipped 1 file(s) not named *.json, such as input/log_data/notes.txt" in caplog.text


def test_one_worker_and_the_driver_share_small_input(spark, source, lake, monkeypatch):
    monkeypatch.setattr(splits, "SPLIT_BYTES", 10_000)
    build_lake(spark, source, lake, worker_count=2)
    assert_matches_clean_build(spark, source, lake)


def test_workers_share_a_large_file(spark, source, lake):
    write_lines(source / "log_data/november.json", *make_plays(1000, location="x" * 70_000), b"bad")
    assert build_lake(spark, source, lake, worker_count=2).counts["songplays"] == 1001
    assert [(reject["file"], reject["line"], reject["text"]) for reject in read_rejects(lake)] == [
        ("log_data/november.json", 1001, "bad")
    ]


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("zst", zstd)])
def test_incomplete_archive_is_reported_and_loaded_once_complete(
    spark, source, lake, suffix, module
):
    path = source / f"log_data/cut.json.{suffix}"
    content = module.compress(join_lines(make_plays(3000, "2018-11-07")))
    path.write_bytes(content[:-20])
    summary = build_lake(spark, source, lake)
    assert summary.counts["songplays"] == 2
    assert f"{path.name}: Compressed file ended" in summary.warnings[0].message
    path.write_bytes(content)
    summary = build_lake(spark, source, lake)
    assert (summary.counts["songplays"], summary.warnings) == (3002, [])


def test_wrong_input_is_an_error_and_leaves_the_lake_unchanged(spark, source, lake, tmp_path):
    build_lake(spark, source, lake)
    files_before = snapshot_files(lake)
    (tmp_path / "empty").mkdir()
    write_lines(tmp_path / "half/song_data/a.json", make_song())
    for wrong_input, message in {
        tmp_path / "absent": "missing or empty",
        tmp_path / "empty": "missing or empty",
        tmp_path / "half": "no JSON files in a directory named log_data",
        source / "log_data/november.json": "is a file",
        "": "a path is empty",
        "hdfs://127.0.0.1/data": "needs --engine spark",
    }.items():
        with pytest.raises(PipelineError, match=message):
            build_lake(spark, wrong_input, lake)
    assert snapshot_files(lake) == files_before


def test_first_load_without_a_valid_event_is_an_error(spark, tmp_path, lake):
    write_lines(tmp_path / "input/song_data/a.json", make_song())
    write_lines(tmp_path / "input/log_data/a.json", b"a,b")
    with pytest.raises(PipelineError, match=r"no valid event; log_data/a\.json, line 1: not valid"):
        build_lake(spark, tmp_path / "input", lake)


def test_output_among_the_input_files_is_refused(spark, source):
    with pytest.raises(PipelineError, match="among the input files"):
        build_lake(spark, source, source / "log_data/lake")


def test_paths_with_glob_characters_are_literal(spark, source, tmp_path):
    directory = tmp_path / "a [b]* {c,d} 100%25 #é?"
    directory.mkdir()
    source.rename(directory / "in")
    build_lake(spark, f"file://{directory}/in", directory / "out")
    assert len(read_table(directory / "out", "songplays")) == 2
