"""The columns that entries are cleaned into."""

from datetime import UTC, datetime
from unittest.mock import ANY

from tests.bing_news.cases import assert_cases_are_cleaned, build_case_articles
from tests.bing_news.support import (
    build_article,
    build_url,
    count_commits,
    list_rows,
    list_titles,
    read_articles,
    run_cli,
    run_pipeline,
    write_bing_file,
)


def test_real_files_give_the_known_counts(real_data, tmp_path, output_directory):
    bing, feeds = real_data / "news/bing", real_data / "news/feeds"
    run_pipeline(tmp_path / "complete", bing, options=["--complete-only"])
    assert len(list_rows(tmp_path / "complete")) == 78
    assert "153 added" in run_pipeline(output_directory, bing).stdout
    assert "72 added" in run_pipeline(output_directory, feeds, scorer="vader").stdout
    articles, commit_count = read_articles(output_directory), count_commits(output_directory)
    result = run_pipeline(output_directory, bing, feeds, scorer="vader")
    assert "0 added, 0 updated\n0 scored" in result.stdout
    run_cli("clean", "--output", output_directory, "--rebuild")
    assert (read_articles(output_directory), count_commits(output_directory)) == (
        articles,
        commit_count,
    )
    rows = articles.values()
    assert len(rows) == 225
    assert [row["language"] for row in rows if not row["sentiment"]] == ["de"] * 15
    assert all(row["datePublished"] and "</" not in (row["description"] or "") for row in rows)


def test_row_has_every_column(output_directory, first_file):
    started_at = datetime.now(UTC)
    run_pipeline(output_directory, first_file)
    row = read_articles(output_directory)[build_url(1)]
    assert started_at <= row.pop("first_seen") <= datetime.now(UTC)
    assert row == {
        "title": "The council meets for session 1",
        "description": "What happened at the meeting of the council.",
        "category": "World",
        "image": "https://example.com/l.png",
        "url": build_url(1),
        "provider": "Example",
        "datePublished": "04-03-2025",
        "published_at": datetime(2025, 3, 4, 10, 20, 30, tzinfo=UTC),
        "article_image": "https://example.com/photo.jpg",
        "source": str(first_file),
        "canonical_url": build_url(1),
        **dict.fromkeys(["language", "sentiment", "sentiment_score", "scorer"]),
        "sources": [str(first_file)],
        "topics": [],
        "story_id": ANY,
    }


def test_texts_times_and_urls_are_cleaned(output_directory, tmp_path):
    run_pipeline(output_directory, write_bing_file(tmp_path / "in.json", *build_case_articles()))
    assert_cases_are_cleaned(read_articles(output_directory))


def test_order_of_arrival_holds_across_staged_files(output_directory, tmp_path, monkeypatch):
    monkeypatch.setattr("bing_news.articles.staging._ENTRIES_PER_FILE", 3)
    paths = [
        write_bing_file(tmp_path / f"{number}.json", build_article(0), build_article(number))
        for number in range(1, 8)
    ]
    run_pipeline(output_directory, *paths)
    articles = read_articles(output_directory)
    assert articles.pop(build_url(0))["sources"] == list(map(str, paths))
    assert {url: row["source"] for url, row in articles.items()} == {
        build_url(number): str(path) for number, path in enumerate(paths, start=1)
    }


def test_each_kind_of_markup_is_cleaned_in_otherwise_plain_text(output_directory, tmp_path):
    texts = [
        "a <b>b",
        "a&#32;b",
        "a b]]>",
        "a \ue000b",
        "a  b",
        "a\tb",
        "a\xa0b",
        "a\u2028b",
        " a b ",
    ]
    articles = [build_article(number, name=text) for number, text in enumerate(texts)]
    run_pipeline(output_directory, write_bing_file(tmp_path / "in.json", *articles))
    assert list_titles(output_directory) == ["a b"] * len(texts)


def test_atom_text_is_kept_and_atom_html_is_converted(output_directory, tmp_path):
    (path := tmp_path / "feed.atom").write_text(
        '<feed xmlns="http://www.w3.org/2005/Atom"><title>Q &amp; A</title><entry>'
        f'<title type="text">The &lt;b&gt; tag</title><link href="{build_url(1)}"/>'
        '<summary type="html">&lt;b&gt;Bold&lt;/b&gt; &amp;amp; plain</summary>'
        "<updated>2025-01-01T00:30:00+01:00</updated></entry></feed>"
    )
    run_pipeline(output_directory, path)
    (row,) = list_rows(output_directory)
    assert (row["title"], row["description"]) == ("The <b> tag", "Bold & plain")
    assert (row["provider"], row["datePublished"]) == ("Q & A", "31-12-2024")
