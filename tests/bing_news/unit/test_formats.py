import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bing_news.ingestion.formats import decode_body, parse_response, select_entries
from etl_common.errors import PipelineError
from tests.bing_news.support import (
    build_article,
    build_bing_response,
    build_item,
    build_rss,
    build_url,
)

RESPONSE = {"value": [build_article(1, name="Café opens")]}
RESPONSE_TEXT = json.dumps(RESPONSE, ensure_ascii=False, indent=2)


def parse_body(body, base_url="", charset=""):
    return parse_response(decode_body(body, charset), base_url)


def parse_item(markup, base_url=""):
    (entry,) = parse_body(build_rss(markup), base_url).entries
    return entry


def parse_atom_entry(markup, attributes="", base_url=""):
    text = f'<feed xmlns="http://www.w3.org/2005/Atom" {attributes}>{markup}</feed>'
    (entry,) = parse_response(text, base_url).entries
    return entry


@pytest.mark.parametrize(
    "body",
    [
        RESPONSE_TEXT.encode(),
        RESPONSE_TEXT.encode("utf-8-sig"),
        RESPONSE_TEXT.encode("utf-16"),
        ("\r\n" + RESPONSE_TEXT.replace("\n", "\r\n")).encode(),
        json.dumps([RESPONSE]).encode(),
        json.dumps({"fields": [], "rows": [RESPONSE]}).encode(),
    ],
    ids=["plain", "bom", "utf-16", "crlf", "list", "fabric"],
)
def test_every_form_of_bing_json_gives_the_same_entry(body):
    assert [(e.name, e.url) for e in parse_body(body).entries] == [("Café opens", build_url(1))]


def test_invalid_bing_entry_is_reported_and_the_others_are_kept():
    response = parse_body(
        build_bing_response(
            build_article(1, name=1984),
            build_article(2, url=None),
            build_article(3, provider="Example"),
            build_article(4, name="Truncated \ud83d"),
        )
    )
    assert [entry.name for entry in response.entries] == ["1984", "Truncated "]
    assert response.skipped == [
        "entry 2: Object missing required field `url`",
        "entry 3: Expected `array | null`, got `str` - at `$.provider`",
    ]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b" \n", "it is empty"),
        (b'{"value": [\n{"url": ', "not valid JSON: Expecting value: line 2"),
        (b'{"articles": []}', 'no "value" list'),
        (b"[" * 100_000, "not valid JSON"),
        (build_bing_response(build_article(1, url=" ")), "none of its entries is usable; entry 1"),
        (b'{"error": {"code": "Gone"}}', "retired the Bing Search API"),
        (b'{"errors": [{"code": "RateLimitExceeded", "message": "Slow"}]}', "Exceeded: Slow"),
        (b"<html><body>Sign in</body></html>", "not Bing JSON, RSS, Atom or JSON Feed"),
        (b"/etc/feed.rss", "not Bing JSON"),
        (build_rss(build_item(build_url(1)), build_item(build_url(2)))[:-40], "truncated at line"),
        (build_rss("<a>" * 300 + "</a>" * 300), "over 256 levels"),
    ],
    ids=range(11),
)
def test_unusable_response_gives_the_cause(body, message):
    with pytest.raises(PipelineError, match=message):
        parse_body(body)


def test_external_entity_is_not_loaded(tmp_path):
    (path := tmp_path / "private.txt").write_text("private")
    item = f"<item><title>A &x;</title><link>{build_url(1)}</link></item>"
    text = (
        f'<!DOCTYPE rss [<!ENTITY x SYSTEM "{path.as_uri()}">]><rss><channel>{item}</channel></rss>'
    )
    assert [entry.name for entry in parse_response(text).entries] == ["A &x;"]


def test_rss_gives_utc_date_widest_image_and_feed_logo():
    markup = (
        "<pubDate>Tue, 04 Mar 2025 23:30:00 -0500</pubDate><category>Science</category>"
        '<media:content width="90" url="/s.jpg"/><media:content width="460" url="/l.jpg"/>'
        '<enclosure type="audio/mpeg" url="/talk.mp3"/>'
    )
    channel = "<title>Example feed</title><image><url>/logo.png</url></image>"
    body = build_rss(build_item("/a", markup=markup), "<title>No link</title>", channel=channel)
    response = parse_body(body, "https://example.com/feed")
    (entry,) = response.entries
    assert (entry.url, entry.category) == ("https://example.com/a", "Science")
    assert entry.date_published == "2025-03-05T04:30:00Z"
    assert entry.image.thumbnail.content_url == "https://example.com/l.jpg"
    assert entry.provider[0].name == "Example feed"
    assert entry.provider[0].image.thumbnail.content_url == "https://example.com/logo.png"
    assert response.skipped == ["entry 2: it has no link, enclosure or GUID"]


def test_rss_1_is_parsed():
    (entry,) = parse_response(
        '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" '
        'xmlns="http://purl.org/rss/1.0/" xmlns:d="http://purl.org/dc/elements/1.1/">'
        '<channel><title>Old</title></channel><item rdf:about="urn:1"><title>One</title>'
        f"<link>{build_url(1)}</link><d:date>2020-01-02</d:date></item></rdf:RDF>"
    ).entries
    assert (entry.name, entry.guid, entry.provider[0].name) == ("One", "urn:1", "Old")
    assert entry.date_published == "2020-01-02T00:00:00Z"


@pytest.mark.parametrize(
    "source", ["<News:Source>The Daily</News:Source>", '<source url="/d">The Daily</source>']
)
def test_search_feed_gives_the_publisher_as_provider(source):
    channel = "<title>Search</title><image><url>https://example.com/search.gif</url></image>"
    body = build_rss(build_item(build_url(1), "Rain - The Daily", source), channel=channel)
    (entry,) = parse_body(body).entries
    provider = entry.provider[0]
    assert (entry.name, provider.name, provider.image) == ("Rain", "The Daily", None)


@pytest.mark.parametrize(
    ("declared", "encoding", "charset", "title"),
    [
        ("iso-8859-1", "cp1252", "", "Müller’s"),
        ("utf-8", "koi8-r", "koi8-r", "Новости"),
        ("utf-8", "utf-8-sig", "iso-8859-1", "Müller"),
        ("utf-16", "utf-16", "", "Müller"),
    ],
    ids=["declaration", "http charset", "bom over charset", "utf-16"],
)
def test_feed_is_decoded(declared, encoding, charset, title):
    text = build_rss(build_item(build_url(1), title)).decode().replace("utf-8", declared)
    assert parse_body(text.encode(encoding), charset=charset).entries[0].name == title


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("Q&A on P&L & more", "Q&A on P&L & more"),
        ("caf&eacute;&nbsp;&amp; bar", "café\xa0& bar"),
        ("1 < 2 \x0b", "1 < 2"),
        ("<![CDATA[Q&A &amp; <b>]]> &", "Q&A &amp; <b> &"),
        ("&#55357;&#xDE00; &#xD800; &#99999999999; &#x20AC;", "😀 \ufffd \ufffd €"),
    ],
)
def test_malformed_title_is_repaired(markup, expected):
    entry = parse_item(f"<title>{markup}</title><link>https://example.com/?a=1&copy=2</link>")
    assert (entry.name, entry.url) == (expected, "https://example.com/?a=1&copy=2")


def test_unbalanced_html_does_not_absorb_later_elements():
    items = [f"<description><p>Text<br></description>{build_item(build_url(n))}" for n in (1, 2)]
    entries = parse_body(b"\n " + build_rss(*items)).entries
    assert [(e.url, e.description) for e in entries] == [
        (build_url(n), "<p>Text<br>") for n in (1, 2)
    ]


def test_media_text_does_not_replace_title_or_description():
    media = "<media:title>Photo</media:title><media:description>Caption</media:description>"
    entry = parse_item(media + build_item(build_url(1), "Title", "<description>Text</description>"))
    assert (entry.name, entry.description) == ("Title", "Text")


def test_relative_xml_base_is_applied_once_for_each_element():
    entry = parse_atom_entry(
        '<entry xml:base="2024/"><link href="one"/></entry>',
        attributes='xml:base="blog/"',
        base_url="https://example.com/feed",
    )
    assert entry.url == "https://example.com/blog/2024/one"


def test_tag_id_is_not_a_url():
    entry = parse_atom_entry("<entry><id>tag:example.com,2024:1</id></entry>")
    assert (entry.url, entry.guid) == (None, "tag:example.com,2024:1")


@pytest.mark.parametrize(
    ("markup", "expected_url"),
    [
        (
            '<enclosure url="https://example.com/1.mp3" type="audio/mpeg"/>',
            "https://example.com/1.mp3",
        ),
        ("<guid>https://example.com/1</guid>", "https://example.com/1"),
        ('<guid isPermaLink="false">https://example.com/1</guid>', None),
    ],
)
def test_entry_without_link_is_kept(markup, expected_url):
    assert parse_item(markup).url == expected_url


def test_json_feed_is_parsed():
    items = [
        {"id": 7, "url": "/a", "title": "1 < 2", "content_html": "<p>Text</p>", "tags": ["Maths"],
         "date_published": "2024-01-01T00:30:00+01:00"},
        {"id": "8", "title": ["not text"]},
    ]  # fmt: skip
    feed = {"version": "https://jsonfeed.org/version/1.1", "title": "Notes", "items": items}
    response = parse_response(json.dumps(feed), "https://example.com/feed.json")
    (entry,) = response.entries
    assert (entry.guid, entry.url, entry.name) == ("7", "https://example.com/a", "1 &lt; 2")
    assert (entry.description, entry.category) == ("<p>Text</p>", "Maths")
    assert (entry.date_published, entry.provider[0].name) == ("2023-12-31T23:30:00Z", "Notes")
    assert response.skipped == ["entry 2: Expected `str | null`, got `array` - at `$.title`"]


ITEMS = st.builds(
    build_item,
    st.sampled_from([build_url(1), build_url(1) + "#a", build_url(2)]),
    st.sampled_from("AB"),
    guid=st.sampled_from([None, "1", "2"]),
    date=st.sampled_from(["1 Jan 2024", "2 Jan 2024"]),
)


@given(st.lists(ITEMS, min_size=1, max_size=6), st.data())
def test_selected_entry_parses_as_in_the_whole_feed(items, data):
    text = build_rss(*items).decode()
    response = parse_response(text)
    index = data.draw(st.integers(0, len(items) - 1))
    selected = parse_response(select_entries(text, response, {index})).entries
    assert response.entries[index] in selected
    assert all(entry in response.entries for entry in selected)


@given(
    st.sampled_from(
        [
            build_bing_response(build_article(1)),
            build_rss(build_item(build_url(1), date="4 Mar 2025")),
        ]
    ),
    st.integers(0, 400),
    st.integers(0, 20),
    st.binary(max_size=8) | st.sampled_from([b"&#xD800;", b"&#99999999999;", b"<item>", b"null"]),
)
def test_corrupt_body_gives_entries_or_a_pipeline_error(body, index, length, noise):
    with suppress(PipelineError):
        response = parse_body(body[:index] + noise + body[index + length :])
        assert all(entry.url.strip() for entry in response.entries)
