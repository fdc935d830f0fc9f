"""Topics and stories."""

from itertools import product

import pytest

from bing_news.articles import stories
from bing_news.articles.models import MICROSECONDS_PER_DAY, Article
from bing_news.articles.stories import StoryHeadline, assign_story_ids
from bing_news.articles.topics import Topic, TopicMatcher

HEADLINE = "Northwind recalls 5,000 scooters after battery fires in Leeds"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("NORTHWIND’s year", ("Northwind",)),
        ("Shares of nwd ltd. rise", ("Northwind",)),
        ("Northwinds and Mynorthwind", ()),
        ("The Northwind Festival opens", ()),
        ("He said it again in Dubai", ()),
        ("An AI-made cafe", ("AI", "Cafés")),
        ("Learning C++ today", ("C++",)),
        ("本日トヨタが発表", ("Toyota",)),
    ],
)
def test_topic_matches_whole_words_in_any_case(text, expected):
    matcher = TopicMatcher(
        {
            "Northwind": Topic(["Northwind", "NWD Ltd"], exclude=["northwind festival"]),
            "AI": Topic(["AI"]),
            "Cafés": Topic(["Café"]),
            "C++": Topic(["C++"]),
            "Toyota": Topic(["トヨタ"]),
        }
    )
    assert matcher.find_topics(text, None) == matcher.find_topics("Title", text) == expected


def build_articles(*titles, days_apart=0):
    return [
        Article(str(n), None, "", (), 1 + n * days_apart * MICROSECONDS_PER_DAY, title=title)
        for n, title in enumerate(titles)
    ]


def count_stories(articles):
    assign_story_ids(articles, [])
    return len({article.story_id for article in articles})


@pytest.mark.parametrize(
    "title",
    [
        HEADLINE.upper(),
        HEADLINE.title(),
        f"{HEADLINE} - The Example Times",
        f"{HEADLINE} | Example",
        "Northwind to recall 5000 scooters over battery fire risk in Leeds",
        "BREAKING: Battery fires in Leeds make Northwind recall 5,000 scooters",
    ],
)
def test_copy_joins_the_story(title):
    assert count_stories(build_articles(HEADLINE, title)) == 1


@pytest.mark.parametrize(
    "titles",
    [
        (HEADLINE, HEADLINE.replace("Northwind", "Globex")),
        (HEADLINE, HEADLINE.replace("Leeds", "York")),
        (HEADLINE, HEADLINE.replace("5,000", "800")),
        (HEADLINE, HEADLINE.replace("recalls", "won't recall")),
        (
            "Acme posts record annual profit as sales slow",
            "Acme posts record annual loss as sales slow",
        ),
        (HEADLINE, "Northwind opens a scooter factory in Leeds"),
        ("Live updates", "Live updates"),
        (None, None),
    ],
)
def test_different_reports_stay_separate(titles):
    assert count_stories(build_articles(*titles)) == 2


def test_recurring_headline_starts_a_new_story_after_the_window():
    assert count_stories(build_articles(*[HEADLINE] * 6, days_apart=2)) == 3


def test_new_article_joins_a_stored_story():
    (article,) = articles = build_articles(HEADLINE.lower())
    assign_story_ids(articles, [StoryHeadline("stored", MICROSECONDS_PER_DAY, HEADLINE, None)])
    assert article.story_id == "stored"


def test_comparisons_grow_linearly(monkeypatch):
    comparisons = []
    monkeypatch.setattr(
        stories, "_has_opposite_meaning", lambda *pair: comparisons.append(pair) or True
    )
    branches = map("".join, product("abcfhijklm", repeat=3))
    titles = [f"Northwind reports quarterly results for branch x{name}" for name in branches]
    assert count_stories(build_articles(*titles)) == 1000
    assert 0 < len(comparisons) < 20 * len(titles)
