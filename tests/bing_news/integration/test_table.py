"""Loading into the Delta table."""

import json
import shutil
import tempfile
from pathlib import Path
from unittest.mock import ANY

import pytest
from deltalake import DeltaTable
from hypothesis import given, settings
from hypothesis import strategies as st

from bing_news.ingestion.raw_store import RawResponseStore
from tests.bing_news.support import (
    build_article,
    build_item,
    build_rss,
    build_url,
    list_rows,
    list_titles,
    read_articles,
    read_files,
    run_cli,
    run_pipeline,
    write_bing_file,
    write_rss_file,
)

OVERWRITE = ["--mode", "overwrite"]


def list_numbers(output_directory):
    return sorted(int(url.rpartition("/")[2]) for url in read_articles(output_directory))


def test_identity_holds_between_runs(output_directory, server):
    shared = [build_item(build_url(0), f"Q&A {n}", guid=f"qa{n}") for n in (1, 2)]
    podcast = build_item(None, "Episode", guid="episode")
    for items in (
        [shared[0], podcast, build_item(build_url(1), "Old", guid="a")],
        [*shared, podcast, build_item(build_url(2), "New", guid="a")],
    ):
        server.routes["*"] = build_rss(*items).replace(b"&amp;", b"&")
        result = run_pipeline(output_directory, server.url)
    assert "1 added, 1 updated" in result.stdout
    assert list_titles(output_directory) == ["Episode", "New", "Q&A 1", "Q&A 2"]


def test_http_charset_is_honoured_also_on_a_rebuild(output_directory, server):
    body = build_rss(build_item(build_url(1), "Новости")).decode().encode("cp1251")
    server.routes["*"] = (200, body, {"Content-Type": "text/xml; charset=windows-1251"})
    run_pipeline(output_directory, server.url)
    assert list_titles(output_directory) == ["Новости"]
    shutil.rmtree(output_directory / "articles")
    run_cli("clean", "--output", output_directory, "--rebuild")
    assert list_titles(output_directory) == ["Новости"]


def test_complete_only_is_remembered_until_switched_off(output_directory, tmp_path):
    gaps = [{"category": None}, {"category": ""}, {"provider": []}, {"provider": [{"name": "P"}]}]
    incomplete = [build_article(n, **fields) for n, fields in enumerate(gaps)]
    path = write_bing_file(tmp_path / "in.json", build_article(9, image=None, description=None))
    run_pipeline(output_directory, path, options=["--complete-only"])
    run_pipeline(output_directory, write_bing_file(tmp_path / "more.json", *incomplete))
    assert list_numbers(output_directory) == [9]
    run_cli("clean", "--output", output_directory, "--no-complete-only")
    assert list_numbers(output_directory) == [0, 1, 2, 3, 9]
    run_cli("clean", "--output", output_directory, "--complete-only", "--rebuild")
    assert list_numbers(output_directory) == [9]


def test_overwrite_replaces_and_rebuild_restores_history(output_directory, first_file, second_file):
    run_pipeline(output_directory, first_file)
    assert "3 articles" in run_pipeline(output_directory, second_file).stdout
    history = read_articles(output_directory)
    result = run_pipeline(output_directory, second_file, options=OVERWRITE)
    assert "0 added, 0 updated, 1 removed" in result.stdout
    assert list_numbers(output_directory) == [2, 3]
    first_file.unlink()
    run_cli("clean", "--output", output_directory, "--rebuild")
    assert read_articles(output_directory) == history


def test_overwritten_source_can_be_merged_again(output_directory, first_file, second_file):
    run_pipeline(output_directory, first_file)
    run_pipeline(output_directory, second_file, options=OVERWRITE)
    run_pipeline(output_directory, first_file)
    assert list_numbers(output_directory) == [1, 2, 3]


def test_empty_or_failed_pull_removes_nothing(output_directory, tmp_path, first_file, second_file):
    run_pipeline(output_directory, first_file)
    articles, absent_path = read_articles(output_directory), tmp_path / "absent.json"
    run_pipeline(output_directory, write_bing_file(tmp_path / "empty.json"), options=OVERWRITE)
    run_pipeline(output_directory, absent_path, options=OVERWRITE, exit_code=1)
    incomplete = write_bing_file(tmp_path / "incomplete.json", build_article(5, category=None))
    run_pipeline(output_directory, incomplete, options=[*OVERWRITE, "--complete-only"])
    assert read_articles(output_directory) == articles
    run_pipeline(output_directory, absent_path, second_file, options=OVERWRITE, exit_code=1)
    assert list_numbers(output_directory) == [1, 2, 3]


def test_overwrite_keeps_an_empty_feed_and_unchanged_entries(output_directory, server):
    for numbers_by_path in ({"/a": [1], "/b": [2, 3]}, {"/a": [], "/b": [3, 4]}):
        for path, numbers in numbers_by_path.items():
            server.routes[path] = build_rss(*(build_item(build_url(n)) for n in numbers))
        run_pipeline(output_directory, f"{server.url}/a", f"{server.url}/b", options=OVERWRITE)
    assert list_numbers(output_directory) == [1, 3, 4]


@pytest.mark.parametrize("pattern", ["pulls/000002.json", "responses/*", "**/*.*"])
def test_rebuild_with_missing_raw_files_loses_nothing(output_directory, tmp_path, pattern):
    for items in (
        [build_item(build_url(1), "Old")],
        [build_item(build_url(n), "New") for n in (1, 2)],
    ):
        run_pipeline(output_directory, write_rss_file(tmp_path / "feed.xml", *items))
    articles = read_articles(output_directory)
    for path in (output_directory / "raw").glob(pattern):
        path.unlink()
    run_cli("clean", "--output", output_directory, "--rebuild", "--complete-only")
    run_cli("clean", "--output", output_directory, "--rebuild", "--no-complete-only")
    assert read_articles(output_directory) == articles


def test_empty_first_pull_gives_an_empty_table_and_a_dashboard(output_directory, tmp_path):
    run_pipeline(output_directory, write_bing_file(tmp_path / "empty.json"), scorer="vader")
    assert list_rows(output_directory) == []
    assert (output_directory / "dashboard.html").exists()


@pytest.mark.parametrize("method", ["write_pull", "write_cache", "mark_loaded"])
def test_interrupted_run_is_completed_by_the_next(
    output_directory, first_file, second_file, monkeypatch, method
):
    run_pipeline(output_directory, first_file)
    with monkeypatch.context() as patch:
        patch.setattr(RawResponseStore, method, lambda *_: exit(137))
        run_pipeline(output_directory, second_file, exit_code=137)
    (output_directory / ".bing_news_scratch/cleaned").mkdir(parents=True)
    result = run_pipeline(
        output_directory, second_file, write_bing_file(first_file, build_article(4))
    )
    assert f"{1 if method == 'mark_loaded' else 2} added, 0 updated" in result.stdout
    assert list_numbers(output_directory) == [1, 2, 3, 4]


COPIES = st.tuples(st.integers(1, 3), *[st.sampled_from([None, "A", "B"])] * 2)


@settings(max_examples=6)
@given(st.lists(st.lists(COPIES, min_size=1, max_size=30), min_size=2, max_size=3))
def test_incremental_and_full_load_give_the_newest_of_each_field(pulls):
    expected = {}
    with tempfile.TemporaryDirectory() as directory:
        output_directory, path = Path(directory, "out"), Path(directory, "in.json")
        for copies in pulls:
            articles = (
                build_article(n, name=title, category=category) for n, title, category in copies
            )
            run_cli("pull", "-i", write_bing_file(path, *articles), "-o", output_directory)
            run_cli("clean", "-o", output_directory)
            for n, title, category in copies:
                previous = expected.get(build_url(n), (None, None))
                expected[build_url(n)] = (title or previous[0], category or previous[1])
        merged = read_articles(output_directory)
        assert {url: (row["title"], row["category"]) for url, row in merged.items()} == expected
        shutil.rmtree(output_directory / "articles")
        run_cli("clean", "-o", output_directory)
        # A story depends on the headline that an article had when it was loaded.
        assert read_articles(output_directory) == {
            url: row | {"story_id": ANY} for url, row in merged.items()
        }


def test_small_files_are_compacted_and_orphans_deleted(output_directory, tmp_path, monkeypatch):
    monkeypatch.setattr("bing_news.articles.maintenance.MAX_SMALL_FILES", 2)
    table_path = output_directory / "articles"
    for number in range(6):
        run_pipeline(output_directory, write_bing_file(tmp_path / "in.json", build_article(number)))
        if number == 0:
            (orphan := table_path / "part-00000-orphan.parquet").write_bytes(b"")
    assert list_numbers(output_directory) == list(range(6))
    assert len(DeltaTable(table_path).file_uris()) <= 2
    assert len(list(table_path.glob("*.parquet"))) <= 4
    assert not orphan.exists()


def test_dry_run_reports_the_change_and_writes_nothing(output_directory, first_file, second_file):
    run_pipeline(output_directory, first_file)
    run_cli("pull", "-i", second_file, "-o", output_directory)
    files = read_files(output_directory)
    result = run_cli("clean", "-o", output_directory, *OVERWRITE, "--dry-run", "--json")
    load = json.loads(result.stdout)["load"]
    assert (load["added_count"], load["removed_count"], load["article_count"]) == (1, 1, 2)
    result = run_cli("score", "-o", output_directory, "--scorer=vader", "--dry-run")
    assert result.stdout == "Up to 2 articles would be scored by vader\n"
    assert read_files(output_directory) == files
