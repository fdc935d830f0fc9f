"""A directory that release 0.1.0 wrote; see fixtures/format_v1/generate.py."""

import json
import shutil
import tarfile
from datetime import UTC, datetime
from pathlib import Path

import pytest
from deltalake import DeltaTable

from bing_news.articles.writer import ArticleWriter
from bing_news.ingestion.raw_store import RawResponseStore
from tests.bing_news.fixtures.format_v1.generate import TOKEN
from tests.bing_news.support import list_rows, read_files, run_cli, run_pipeline

ARCHIVE = Path(__file__).parents[1] / "fixtures/format_v1/news.tar.gz"
STORED_SENTIMENTS = {
    "The team suffers a terrible defeat": "negative",
    "Globex has moved its office": "neutral",
    "The members enjoy a wonderful evening": "positive",
    "Dozens killed as the storm destroys homes": "negative",
}
RECOVERED_SENTIMENTS = {
    "The team celebrates a great win": None,
    "The board of Acme meets today": None,
}


@pytest.fixture
def old_directory(tmp_path):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "news"


def migrate_directory(directory, **options):
    return run_cli("status", "--output", directory, "--json", **options)


def read_sentiments(directory):
    rows = list_rows(directory)
    assert len({row["title"] for row in rows}) == len(rows)
    return {row["title"]: row["sentiment"] for row in rows}


def test_merged_articles_are_recovered_and_scores_kept(old_directory):
    status = json.loads(migrate_directory(old_directory).stdout)
    assert (status["scorer"], status["pending_pull_count"]) == ("vader", 1)
    assert read_sentiments(old_directory) == STORED_SENTIMENTS | RECOVERED_SENTIMENTS
    (row,) = (row for row in list_rows(old_directory) if "members" in row["title"])
    assert row["published_at"] == datetime(2024, 7, 1, 23, 30, tzinfo=UTC)


def test_token_is_removed(old_directory):
    assert TOKEN.encode() in b"".join(read_files(old_directory / "raw").values())
    migrate_directory(old_directory)
    assert TOKEN not in str(list_rows(old_directory))
    assert TOKEN.encode() not in b"".join(read_files(old_directory / "raw").values())
    table_path = old_directory / "articles"
    assert len(list(table_path.glob("*.parquet"))) == len(DeltaTable(table_path).file_uris())


def test_next_run_gives_the_table_of_a_clean_run(old_directory, tmp_path, server):
    paths = sorted((tmp_path / "sources").iterdir())
    server.routes |= {f"/{path.name}": path.read_bytes() for path in paths}
    urls = [f"{server.url}/{path.name}?jwt={TOKEN}" for path in paths]
    assert (
        "1 added, 0 updated\n3 scored by vader"
        in run_pipeline(old_directory, *urls, scorer=None).stdout
    )
    run_pipeline(tmp_path / "clean", *urls, scorer="vader")
    history_columns = dict.fromkeys(
        ["source", "sources", "first_seen", "canonical_url", "story_id"]
    )
    migrated, clean = (
        {row["title"]: row | history_columns for row in list_rows(directory)}
        for directory in (old_directory, tmp_path / "clean")
    )
    assert migrated == clean
    assert len(clean) == 7


@pytest.mark.parametrize("name", ["raw", "raw/responses"])
def test_rows_without_raw_responses_are_kept(old_directory, name):
    shutil.rmtree(old_directory / name)
    migrate_directory(old_directory)
    assert read_sentiments(old_directory) == STORED_SENTIMENTS
    assert "Fish & chips <b>" in [row["description"] for row in list_rows(old_directory)]
    assert TOKEN not in str(list_rows(old_directory))


def test_overwritten_article_is_not_brought_back(old_directory):
    DeltaTable(old_directory / "articles").delete("category = 'World'")
    migrate_directory(old_directory)
    assert not any("storm" in title for title in read_sentiments(old_directory))


@pytest.mark.parametrize(
    ("owner", "method"), [(ArticleWriter, "replace_table"), (RawResponseStore, "mark_migrated")]
)
def test_interrupted_migration_is_completed(old_directory, monkeypatch, owner, method):
    with monkeypatch.context() as patch:
        patch.setattr(owner, method, lambda *_: exit(137))
        migrate_directory(old_directory, exit_code=137)
    assert json.loads(migrate_directory(old_directory).stdout)["scorer"] == "vader"
    assert read_sentiments(old_directory) == STORED_SENTIMENTS | RECOVERED_SENTIMENTS
