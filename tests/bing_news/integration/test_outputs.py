"""The dashboard in Chromium, the exports and the demo."""

import csv
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect
from pyarrow import parquet

from tests.bing_news.support import (
    build_article,
    build_url,
    list_rows,
    read_articles,
    run_cli,
    run_pipeline,
    write_bing_file,
)
from tests.support import run_command
from tests.support.pages import assert_page_is_accessible

SCRIPT = "</script><img src=x onerror=document.title='hit'>"
FORMULA = '=HYPERLINK("https://example.com", "Click here for the story")'
WIRE_HEADLINE = "Northwind suffers a terrible loss after the disaster"

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def small_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("small")
    escaped_script = SCRIPT.replace("<", "&lt;")
    path = write_bing_file(
        directory / "in.json",
        build_article(1, name="Café wins a wonderful prize", datePublished="2025-03-01T23:59:00Z"),
        build_article(2, name="Team celebrates a great win", category="Sports"),
        build_article(3, name="Deadly storm destroys homes", datePublished="2025-03-06T00:00:00Z"),
        build_article(4, name=FORMULA, category=None, datePublished=None),
        build_article(
            5,
            name=f"The story of {escaped_script}",
            url="javascript:document.title='hit'",
            category="&lt;a href='/x'>b&lt;/a>",
            provider=[{"name": escaped_script}],
        ),
    )
    run_pipeline(directory / "out", path, scorer="vader")
    return directory / "out"


@pytest.fixture(scope="module")
def story_dashboard(tmp_path_factory):
    """Three copies of a negative story in one provider, and four other articles in another."""
    directory = tmp_path_factory.mktemp("stories")
    providers = ["Fox News", "Fox News", "FOX News on MSN.com"]
    titles = ["He said it was great", "Rain again in Dubai", "A wonderful plan", "A deadly crash"]
    descriptions = [None, "The power of solar", "Solar power. " + "Text. " * 100 + "On AI.", None]
    write_bing_file(
        directory / "in.json",
        *(
            build_article(n, name=WIRE_HEADLINE, provider=[{"name": p}])
            for n, p in enumerate(providers)
        ),
        *(build_article(9 + n, name=t, description=descriptions[n]) for n, t in enumerate(titles)),
    )
    (directory / "news.toml").write_text('feeds = ["in.json"]\n[topics]\nNorthwind = ["northwind"]')
    run_cli("run", "--config", directory / "news.toml", "--scorer=vader")
    return directory / "news/dashboard.html"


def read_bars(page, chart_id, label_axis, value_axis):
    script = f"t => t.{label_axis}.map((label, i) => [t.name, label, t.{value_axis}[i]])"
    bars = page.evaluate(f"document.getElementById('{chart_id}').data.flatMap({script})")
    return {(name, label): count for name, label, count in bars if count}


def read_table(page, element_id):
    return [
        row.locator("td").all_inner_texts() for row in page.locator(f"#{element_id} tbody tr").all()
    ]


def test_dashboard_shows_tiles_charts_and_links(small_directory, open_page):
    page = open_page(small_directory / "dashboard.html")
    expect(page.locator(".tile .value")).to_contain_text(["5", "40%", "40%", "20%"])
    assert read_bars(page, "by-time", "x", "y") == {
        ("positive", "2025-03-01"): 1,
        ("positive", "2025-03-04"): 1,
        ("neutral", "2025-03-04"): 1,
        ("negative", "2025-03-06"): 1,
    }
    expect(page.locator("#time-note")).to_contain_text("1 without a date")
    expect(page.locator(".headline").first).to_have_attribute("href", build_url(3))


def test_filters_apply_to_the_list_and_the_charts(small_directory, open_page):
    page = open_page(small_directory / "dashboard.html")
    headlines = page.locator(".headline")
    page.get_by_label("Search").fill("PRIZE cafe")
    expect(headlines).to_have_text(["Café wins a wonderful prize"])
    assert read_bars(page, "by-provider", "y", "x") == {("positive", 0): 1}
    page.get_by_label("Search").fill("nothing like it")
    expect(page.get_by_role("status")).to_have_text("No article matches.")
    page.get_by_role("button", name="Clear").click()
    expect(headlines).to_have_count(5)

    page.locator("[name=sentiment]").select_option("positive")
    page.locator("[name=from]").fill("2025-03-02")
    expect(headlines).to_have_text(["Team celebrates a great win"])
    page.get_by_role("button", name="Clear").click()
    expect(headlines).to_have_count(5)

    page.locator("#by-category .point path").first.click(force=True)
    expect(page.locator("[name=category]")).to_have_value("World")
    page.locator("#order").select_option("positive")
    expect(headlines).to_have_text(["Café wins a wonderful prize", "Deadly storm destroys homes"])


def test_search_matches_whole_words_and_phrases_in_the_whole_text(story_dashboard, open_page):
    page = open_page(story_dashboard)
    for search, expected_titles in (
        ("AI", ["A wonderful plan"]),
        ("solar power", ["Rain again in Dubai", "A wonderful plan"]),
        ('"solar power"', ["A wonderful plan"]),
        ("c++ (", []),
    ):
        page.get_by_label("Search").fill(search)
        expect(page.locator(".headline")).to_have_text(expected_titles)


def test_story_counts_once_and_filters_survive_a_reload(story_dashboard, open_page):
    page = open_page(story_dashboard)
    assert read_table(page, "top-stories") == [[WIRE_HEADLINE, "3", "negative"]]
    page.locator("[name=unit]").select_option("stories")
    expect(page.locator(".tile .value")).to_contain_text(["5", "40%", "20%", "40%"])
    page.locator("[name=topic]").select_option("Northwind")
    page.reload()
    assert page.url.endswith("#unit=stories&topic=Northwind")
    expect(page.locator(".headline")).to_have_text([WIRE_HEADLINE])
    assert read_bars(page, "by-topic", "y", "x") == {("negative", 0): 1}


def test_providers_are_unified_and_ranked_by_share(story_dashboard, open_page):
    page = open_page(story_dashboard)
    rows = [row[:4] for row in read_table(page, "ranking")]
    assert rows == [["Fox News", "3", "100%", "0%"], ["Example", "4", "25%", "50%"]]
    page.locator("[name=metric]").select_option("highest")
    assert [row[0] for row in read_table(page, "ranking")] == ["Example", "Fox News"]
    page.locator("[name=group]").select_option("day")
    assert read_table(page, "ranking")[0][:4] == ["2025-03-04", "7", "57%", "29%"]


def test_untrusted_text_is_not_interpreted(small_directory, open_page):
    page = open_page(small_directory / "dashboard.html")
    headline = page.locator(".headline", has_text="The story of")
    expect(headline).to_have_text(f"The story of {SCRIPT}")
    headline.click()
    assert page.title() == "News sentiment"
    assert page.locator("img, svg a, a:not([href^='https://example.com/'])").count() == 0


def test_articles_past_the_list_limit_are_counted(
    small_directory, open_page, tmp_path, monkeypatch
):
    monkeypatch.setattr("bing_news.outputs.dashboard.MAX_LISTED_ARTICLES", 2)
    (tmp_path / "articles").symlink_to(small_directory / "articles")
    run_cli("dashboard", "--output", tmp_path)
    page = open_page(tmp_path / "dashboard.html")
    for unit in ("", "stories"):
        page.locator("[name=unit]").select_option(unit)
        expect(page.locator(".tile .value")).to_contain_text(["5", "40%", "40%", "20%"])
    expect(page.locator(".headline")).to_have_count(2)
    expect(page.locator("header")).to_contain_text("cover the newest 2")


@pytest.fixture(scope="module")
def demo_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("demo")
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(directory / "hub"), "JAVA_HOME": "/absent"}
    run_command(
        "bing-news", "demo", cwd=directory, env=offline | {"XDG_CACHE_HOME": str(directory)}
    )
    return directory / "news_demo"


def test_demo_runs_offline_and_can_be_repeated(demo_directory):
    assert [row["scorer"] for row in list_rows(demo_directory)] == ["vader"] * 600
    assert "0 added" in run_cli("demo", "--output", demo_directory).stdout


def test_list_is_paged(demo_directory, open_page):
    page = open_page(demo_directory / "dashboard.html")
    page.get_by_role("button", name="Show more").click()
    expect(page.get_by_role("status")).to_have_text("Showing 500 of 600")


def test_dashboard_works_on_a_phone_in_dark_mode_and_by_keyboard(demo_directory, open_page):
    assert_page_is_accessible(open_page(demo_directory / "dashboard.html"))


def test_demo_rejects_a_directory_with_real_articles(small_directory):
    assert "has real articles" in run_cli("demo", "--output", small_directory, exit_code=2).stderr


def test_csv_is_safe_in_a_spreadsheet(small_directory):
    run_cli("export", "--output", small_directory)
    path = small_directory / "articles.csv"
    assert path.read_bytes().startswith(b"\xef\xbb\xbftitle,")
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 5
    assert rows[0]["published_at"] == "2025-03-06 00:00:00"
    assert float(rows[0]["sentiment_score"]) < 0
    assert rows[-1]["title"] == f"'{FORMULA}"


def test_parquet_export_is_exact(small_directory, tmp_path):
    run_cli("export", "--output", small_directory, tmp_path / "news.parquet")
    rows = parquet.read_table(tmp_path / "news.parquet").to_pylist()
    assert {row["url"]: row for row in rows} == read_articles(small_directory)


def test_hyper_export_replaces_the_file(small_directory, tmp_path):
    import pantab

    (path := tmp_path / "my news.hyper").write_text("an older export")
    run_cli("export", "--output", small_directory, path)
    rows = pantab.frame_from_hyper(path, table="articles", return_type="pyarrow").to_pylist()
    assert {row["url"]: row for row in rows} == {
        url: row | {"sources": row["source"], "topics": ""}
        for url, row in read_articles(small_directory).items()
    }
    assert rows[0]["published_at"] == datetime(2025, 3, 6, tzinfo=UTC)


def test_unknown_export_suffix_is_rejected(small_directory, tmp_path):
    result = run_cli("export", "-o", small_directory, tmp_path / "a.xlsx", exit_code=2)
    assert ".csv, .hyper" in result.stderr
