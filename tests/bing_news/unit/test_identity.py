"""Which entries are one article, and which version of it wins."""

from copy import deepcopy
from datetime import datetime
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bing_news.articles.identity import ArticleIndex
from bing_news.articles.models import Copy, ResponseInfo
from bing_news.articles.versions import merge_copies
from bing_news.ingestion.formats import parse_response
from bing_news.urls import canonicalize_url
from tests.bing_news.support import build_item, build_rss

LINK = "https://example.com/page"
PUBLISHER = "<title>Publisher</title><link>https://www.example.com/</link>"
AGGREGATOR = "<title>Aggregator</title><link>https://links.example.org/</link>"


def build_response(*items, source="url:publisher", channel=PUBLISHER):
    return source, parse_response(build_rss(*items, channel=channel).decode())


def parse_time(text):
    return text and int(datetime.fromisoformat(text).timestamp() * 1e6)


def list_copies(responses):
    copies = []
    for received_at, (source, parsed) in enumerate(responses, 1):
        is_file = not source.startswith("url:")
        feed, updated_at = parsed.origin if is_file else source, parse_time(parsed.updated_at)
        info = ResponseInfo(
            source, feed, parsed.origin, parsed.site, is_file, received_at, updated_at
        )
        for entry in parsed.entries:
            copy = Copy(info, entry.name, entry.description, url=entry.url, guid=entry.guid)
            copy.provider, copy.overlap = entry.provider[0].name, entry.overlap
            copy.published_at = parse_time(entry.date_published)
            copy.updated_at = parse_time(entry.date_updated)
            copy.link, copy.fragment = canonicalize_url(entry.url or "")
            copies.append(copy)
    return copies


def merge_responses(*responses):
    """Merge the responses one load at a time, each with a new index."""
    articles, copies = [], list_copies(responses)
    for received_at in range(1, len(responses) + 1):
        index = ArticleIndex(articles)
        merge_copies(index, [copy for copy in copies if copy.response.received_at == received_at])
        articles = list(index.articles.values())
    return articles


def list_titles(*responses):
    return sorted(article.title for article in merge_responses(*responses))


@pytest.mark.parametrize(
    "items",
    [
        [build_item(f"{LINK}#{title}", title) for title in "ABC"],
        [build_item(f"{LINK}#{title}", title, guid=title) for title in "ABC"],
        [build_item(LINK, title, guid=title) for title in "ABC"],
        [build_item(f"{LINK}?cmp={title}", title) for title in "ABC"],
        [build_item(None, title, guid=title) for title in "ABC"],
    ],
    ids=["fragments", "fragments and guids", "guids", "cmp parameter", "no link"],
)
def test_entries_of_one_feed_stay_separate_together_or_one_by_one(items):
    assert list_titles(build_response(*items), build_response(*items)) == ["A", "B", "C"]
    assert list_titles(*map(build_response, items)) == ["A", "B", "C"]


def test_entries_with_one_link_and_no_guid_stay_separate():
    first, second, third = (build_item(LINK, title) for title in "ABC")
    responses = [build_response(first), build_response(second, first), build_response(third)]
    assert list_titles(*responses) == ["A", "B", "C"]


def test_entries_that_differ_only_in_date_stay_separate():
    response = build_response(*(build_item(LINK, "A", date=f"{day} May 2024") for day in (1, 2)))
    assert list_titles(response, response) == ["A", "A"]


def test_constant_guid_does_not_merge_a_feed():
    response = build_response(*(build_item(LINK + title, title, guid="0") for title in "AB"))
    assert list_titles(response) == ["A", "B"]


def test_equal_guids_of_two_urls_are_unrelated():
    responses = [build_response(build_item(LINK + t, t, guid="1"), source=f"url:{t}") for t in "AB"]
    assert list_titles(*responses) == ["A", "B"]


def test_two_feeds_that_link_only_the_home_page_lose_nothing():
    responses = [
        build_response(
            *(build_item(LINK, title, guid=title) for title in titles), source=f"url:{titles}"
        )
        for titles in ("AB", "CD")
    ]
    assert list_titles(*responses) == ["A", "B", "C", "D"]


def test_unchanged_article_under_a_new_guid_is_one_article():
    assert list_titles(*(build_response(build_item(LINK, "A", guid=guid)) for guid in "12")) == [
        "A"
    ]


def test_guid_follows_a_changed_link_and_the_key_stays():
    (article,) = merge_responses(
        build_response(build_item(f"{LINK}/old", "Old", guid="7"), source="first.xml"),
        build_response(build_item(f"{LINK}/new", "New", guid="7"), source="second.xml"),
    )
    assert (article.title, article.url) == ("New", f"{LINK}/new")
    assert (article.canonical_url, article.sources) == (f"{LINK}/old", ("first.xml", "second.xml"))


@pytest.mark.parametrize("days", list(permutations("123")))
def test_later_updated_wins_in_any_order(days):
    items = (build_item(LINK + day, day, guid="7", updated=f"2024-05-0{day}") for day in days)
    (article,) = merge_responses(*map(build_response, items))
    assert (article.title, article.published_at) == ("3", parse_time("2024-05-01T00:00Z"))


@pytest.mark.parametrize("step", [1, -1], ids=["publisher first", "aggregator first"])
def test_aggregator_never_overrides_the_publisher(step):
    responses = [
        build_response(build_item(LINK, "Report", date="2 May 2024")),
        build_response(
            build_item(f"{LINK}/?utm_source=links#top", "Look at this", date="1 May 2024"),
            source="url:aggregator",
            channel=AGGREGATOR,
        ),
    ][::step]
    (article,) = merge_responses(*responses, *responses)
    assert (article.title, article.provider, article.url) == ("Report", "Publisher", LINK)
    assert article.published_at == parse_time("2024-05-02T00:00Z")
    assert (article.sources, article.first_seen) == (tuple(source for source, _ in responses), 1)


@pytest.mark.parametrize(
    "versions",
    [
        [("url:live", "New", ""), ("saved.xml", "Old", "")],
        [("a.xml", "Old", ""), ("b.xml", "New", ""), ("copy of a.xml", "Old", "")],
        [("b.xml", "New", "2 May 2024"), ("a.xml", "Old", "1 May 2024")],
        [("url:live", "New", "2 May 2024"), ("url:live", "Old", "1 May 2024")],
    ],
    ids=["saved copy of a live feed", "superseded text", "older build date", "stale cache"],
)
def test_older_copy_does_not_override_a_correction(versions):
    responses = (
        build_response(
            build_item(LINK, title),
            source=source,
            channel=f"{PUBLISHER}<lastBuildDate>{build_date}</lastBuildDate>",
        )
        for source, title, build_date in versions
    )
    assert list_titles(*responses) == ["New"]


def test_restamped_date_does_not_move_the_article():
    items = (build_item(LINK, f"Day {day}", date=f"{day} May 2024") for day in (1, 9))
    (article,) = merge_responses(*map(build_response, items))
    assert (article.title, article.published_at) == ("Day 9", parse_time("2024-05-01T00:00Z"))


ITEMS = st.builds(
    build_item,
    st.sampled_from([LINK, f"{LINK}#a", f"{LINK}/2"]),
    st.sampled_from("ABC"),
    guid=st.sampled_from([None, "1", "2"]),
)
RESPONSES = st.builds(
    lambda items, source: build_response(*items, source=source),
    st.lists(ITEMS, min_size=1, max_size=4),
    st.sampled_from(["url:a", "url:b", "saved.xml"]),
)


@given(st.lists(RESPONSES, min_size=1, max_size=4))
def test_one_load_equals_a_load_for_each_response(responses):
    index = ArticleIndex()
    merge_copies(index, list_copies(responses))
    assert list(index.articles.values()) == merge_responses(*responses)


@given(st.lists(RESPONSES, min_size=1, max_size=4))
def test_repeated_load_changes_no_title(responses):
    articles = merge_responses(*responses)
    index = ArticleIndex(deepcopy(articles))
    merge_copies(index, list_copies(responses))
    assert [a.title for a in index.articles.values()] == [a.title for a in articles]
