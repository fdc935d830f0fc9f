"""Inputs and their expected cleaned values, on every engine."""

from datetime import UTC, datetime

from tests.bing_news.support import build_article, build_url

TEXTS = [
    ("<p>One</p><p>Two <b>bo</b>ld<br/>three</p>", "One Two bold three"),
    ("Tom &amp; Jerry&#8217;s caf&eacute;&nbsp;&#x1F600;", "Tom & Jerry’s café 😀"),
    ("<a href=\"x?a>b\" title='c'>link</a><IMG SRC=x onerror=f()>", "link"),
    ("<script>\nrun()</script><style>p {}</style>Text<!-- note -->", "Text"),
    ("1 < 2 and 3 > 2 at AT&T, R&reg", "1 < 2 and 3 > 2 at AT&T, R&reg"),
    ("<Parasite> wins; use List<String>", "<Parasite> wins; use List<String>"),
    ("The &lt;div&gt; element", "The <div> element"),
    ("\ue000Marked\ue001 \t words\r\n here\x00 ", "Marked words here"),
    ("<p> &nbsp; </p>", None),
]

TIMES = [
    ("2024-07-06T18:43:00.0000000Z", datetime(2024, 7, 6, 18, 43, tzinfo=UTC), "06-07-2024"),
    ("2024-07-06T18:43:05", datetime(2024, 7, 6, 18, 43, 5, tzinfo=UTC), "06-07-2024"),
    ("2024-12-31T23:30:00-05:00", datetime(2025, 1, 1, 4, 30, tzinfo=UTC), "01-01-2025"),
    ("2024-07-06T01:10+05:30", datetime(2024, 7, 5, 19, 40, tzinfo=UTC), "05-07-2024"),
    ("2024-07-06", datetime(2024, 7, 6, tzinfo=UTC), "06-07-2024"),
    ("2024-02-30T00:00:00Z", None, None),
    ("0001-01-01T00:00:00", None, None),
    ("yesterday", None, None),
    ("1970-01-01T00:00:00Z", None, None),
    ("2099-01-01T00:00:00Z", None, None),
]

# Each group is one article; its first URL is the one that the table keeps.
SAME_ARTICLE = [
    [
        "https://example.com/a",
        "http://WWW.Example.com:80/a/",
        "https://example.com/a?utm_source=x&ocid=y#comments",
        "http://www.bing.com/news/apiclick.aspx?tid=1&url=https%3a%2f%2fexample.com%2fa&c=2",
    ],
    ["https://example.com/A"],
    ["https://example.com/firm?cmp=acme", "https://example.com/firm?cmp=acme&CMP=share_btn"],
    ["https://example.com/firm?cmp=globex"],
    ["https://example.com/a?id=1&page=2", "https://example.com/a?page=2&wt_mc=rss&id=1"],
    ["https://example.com/a?id=2&page=2"],
    ["https://example.com:8080/a"],
    ["https://example.com/#/story/1"],
    ["https://example.com/#/story/2"],
    ["https://example.com/share?url=https%3a%2f%2fexample.com%2fa"],
]


def build_case_articles():
    urls = [url for group in SAME_ARTICLE for url in group]
    return [
        *(
            build_article(f"text{n}", name=text, description=text)
            for n, (text, _) in enumerate(TEXTS)
        ),
        *(build_article(f"time{n}", datePublished=text) for n, (text, *_) in enumerate(TIMES)),
        *(build_article(0, url=url, category="Address") for url in urls),
    ]


def assert_cases_are_cleaned(table):
    texts = [table[build_url(f"text{n}")] for n in range(len(TEXTS))]
    assert [(row["title"], row["description"]) for row in texts] == [(t, t) for _, t in TEXTS]
    times = [table[build_url(f"time{n}")] for n in range(len(TIMES))]
    assert [(row["published_at"], row["datePublished"]) for row in times] == [t[1:] for t in TIMES]
    urls = {url for url, row in table.items() if row["category"] == "Address"}
    assert urls == {group[0] for group in SAME_ARTICLE}
