"""Builders of inputs, and a reader of the table that is independent of the product's."""

import json
from dataclasses import dataclass, field
from xml.sax.saxutils import escape

import pyarrow as pa
from click.testing import CliRunner
from deltalake import DeltaTable, QueryBuilder

from bing_news.cli import main


@dataclass
class LoopbackServer:
    """A route is a body, a tuple of status, body and headers, or a function that returns either."""

    url: str
    routes: dict = field(default_factory=dict)
    requests: list = field(default_factory=list)


def run_cli(*args, exit_code=0, env=None):
    """Run `bing-news` in this process and check its exit code."""
    result = CliRunner().invoke(main, list(map(str, args)), env=env, catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result


def run_pipeline(output_directory, *inputs, options=(), scorer="none", **cli_options):
    """Run every step on `inputs`. With `scorer=None`, the flag is left out."""
    flags = [f"--input={source}" for source in inputs] + ([f"--scorer={scorer}"] if scorer else [])
    return run_cli("run", *flags, "--output", output_directory, *options, **cli_options)


def list_rows(output_directory):
    """Read the table with the deltalake library, without its two internal columns."""
    query = QueryBuilder().register("t", DeltaTable(output_directory / "articles"))
    result = query.execute("select * exclude (provenance, match_keys) from t")
    rows = pa.table(result.read_all()).to_pylist()
    assert len({row["canonical_url"] for row in rows}) == len(rows)
    return rows


def read_articles(output_directory):
    """Return the rows by URL, for tables in which that is unique."""
    rows = list_rows(output_directory)
    articles = {row["url"]: row for row in rows}
    assert len(articles) == len(rows)
    return articles


def list_titles(output_directory):
    return sorted(row["title"] for row in list_rows(output_directory))


def count_commits(output_directory):
    return DeltaTable(output_directory / "articles").version() + 1


def read_files(directory):
    """Return the content of every file under `directory` by path."""
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def build_url(number):
    return f"https://example.com/story/{number}"


def build_article(number, **fields):
    """Return a complete v7 article. A field that is given as None is left out."""
    article = {
        "name": f"The council meets for session {number}",
        "url": build_url(number),
        "description": "What happened at the meeting of the council.",
        "category": "World",
        "datePublished": "2025-03-04T10:20:30.0000000Z",
        "image": {"thumbnail": {"contentUrl": "https://example.com/photo.jpg"}},
        "provider": [
            {"name": "Example", "image": {"thumbnail": {"contentUrl": "https://example.com/l.png"}}}
        ],
        **fields,
    }
    return {name: value for name, value in article.items() if value is not None}


def build_bing_response(*articles, **fields):
    return json.dumps({"_type": "News", "value": articles, **fields}).encode()


def write_bing_file(path, *articles):
    path.write_bytes(build_bing_response(*articles))
    return path


def build_rss(*items, channel="<title>Example feed</title>"):
    """Return a feed of `items`, each of which is the inner XML of an item."""
    body = "".join(f"<item>{item}</item>" for item in items)
    return (
        '<?xml version="1.0" encoding="utf-8"?>'
        '<rss version="2.0" xmlns:News="https://example.com/n" '
        'xmlns:atom="http://www.w3.org/2005/Atom" '
        f'xmlns:media="http://search.yahoo.com/mrss/"><channel>{channel}{body}</channel></rss>'
    ).encode()


def build_item(link, title="A headline", markup="", *, guid=None, date=None, updated=None):
    elements = {"title": title, "link": link, "pubDate": date, "atom:updated": updated}
    return (
        "".join(f"<{name}>{escape(text)}</{name}>" for name, text in elements.items() if text)
        + (f'<guid isPermaLink="false">{guid}</guid>' if guid else "")
        + markup
    )


def write_rss_file(path, *items, **options):
    path.write_bytes(build_rss(*items, **options))
    return path
