"""The dashboard: one HTML file that contains the articles, and filters and charts them itself."""

import re
from collections import Counter, defaultdict
from pathlib import Path

import msgspec

from bing_news.articles.reader import ArticleReader
from bing_news.articles.schema import KEY_COLUMN
from bing_news.text import remove_accents
from etl_common.report import write_page

# A browser stays responsive within these limits. Older articles are embedded as daily counts.
MAX_LISTED_ARTICLES = 50_000
MAX_LISTED_CHARACTERS = 30_000_000

_FACETS = "to_char(published_at, '%Y-%m-%d') as day, category, provider, sentiment, topics"
_NEWEST_FIRST = f"order by published_at desc nulls last, {KEY_COLUMN}"
_SYNDICATION_SUFFIX = re.compile(r"\s+(?:on|via)\s+(?:MSN|Yahoo|AOL)(?:\.com)?$", re.IGNORECASE)


def write_dashboard(reader: ArticleReader, path: Path) -> None:
    """Render the table into the file `path`."""
    listed = _read_listed_articles(reader)
    listed_count = len(listed["day"])
    # `story_weight` is an article's share of its story, so that a story sums to 1.
    older = reader.execute_query(
        "select day, category, provider, sentiment, topics, count(*) as count, "
        "sum(story_weight) as story_weight, avg(sentiment_score) as score from "
        f"(select {_FACETS}, sentiment_score, "
        "1.0 / cast(count(*) over (partition by story_id) as double) as story_weight from "
        f"(select * from articles {_NEWEST_FIRST} offset {listed_count})) "
        "group by day, category, provider, sentiment, topics"
    )
    older_columns = older.read_all().to_pydict()
    provider_names = _unify_provider_names(listed["provider"] + older_columns["provider"])
    for columns in (listed, older_columns):
        columns["provider"] = [provider_names.get(name) for name in columns["provider"]]
    scorers = reader.iterate_rows(
        "select distinct scorer from articles where scorer is not null order by 1"
    )
    write_page(
        path,
        Path(__file__).with_name("dashboard.html"),
        data_json=_encode_script_data({"listed": listed, "older": older_columns}),
        article_count=listed_count + sum(older_columns["count"]),
        listed_count=listed_count,
        scorers=[row["scorer"] for row in scorers],
    )


def _read_listed_articles(reader: ArticleReader) -> dict[str, list]:
    """Return the columns of the newest articles, within both limits."""
    table = reader.execute_query(
        f"select {_FACETS}, sentiment_score as score, story_id as story, title, url, description "
        f"from articles {_NEWEST_FIRST} limit {MAX_LISTED_ARTICLES}"
    ).read_all()
    columns = table.to_pydict()
    character_count = 0
    for index, description in enumerate(columns["description"]):
        character_count += len(description or "")
        if character_count > MAX_LISTED_CHARACTERS:
            return {name: values[:index] for name, values in columns.items()}
    return columns


def _encode_script_data(data: object) -> str:
    """Return `data` as JSON without `<`, so that no text can end its `script` element."""
    return msgspec.json.encode(data).replace(b"<", rb"\u003c").decode()


def _unify_provider_names(names: list[str | None]) -> dict[str | None, str]:
    """Map each name to the most frequent spelling of its provider, without "on MSN.com"."""
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    keys: dict[str | None, str] = {}
    for name, count in Counter(filter(None, names)).items():
        spelling = _SYNDICATION_SUFFIX.sub("", name)
        keys[name] = remove_accents(spelling).casefold().removeprefix("the ")
        spellings[keys[name]][spelling] += count
    return {
        name: max(spellings[key].items(), key=lambda item: (item[1], item[0]))[0]
        for name, key in keys.items()
    }
