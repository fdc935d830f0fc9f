import pytest

from bing_news.ingestion.redaction import Redactor, get_source_name

SOURCE = "https://me:hunter2@example.com/private/a1b2c3d4e5f6.rss?pass=x%2By&appid=7"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<link>/a?pass=x%2By</link>", "<link>/a</link>"),
        ("/a?pass=x+y&amp;appid=7#top", "/a#top"),
        ("/a?pass=x%2By&amp;appid=7&amp;id=1", "/a?id=1"),
        ('"/a?id=1&appid=7&page=2"', '"/a?id=1&page=2"'),
        ("/a?appid=77&myappid=7", "/a?appid=77&myappid=7"),
        ("/audio/a1b2c3d4e5f6/1.mp3", "/audio/REDACTED/1.mp3"),
        ("Your password is hunter2; this is private", "Your password is REDACTED; this is private"),
    ],
)
def test_parts_of_the_source_url_are_removed(text, expected):
    assert Redactor(SOURCE).redact_text(text) == expected


@pytest.mark.parametrize("segment", ["2024-election-results", "@janedoe1985"])
def test_slug_or_user_name_in_the_source_path_is_not_a_token(segment):
    text = f"https://example.com/{segment}/1"
    assert Redactor(f"https://example.com/feed/{segment}").redact_text(text) == text


def test_name_has_only_the_host_and_ignores_the_password():
    name = get_source_name(SOURCE)
    assert name.rpartition("-")[0] == "example.com"
    assert name == get_source_name(SOURCE.replace("hunter2", "other"))
    assert name != get_source_name("https://example.com/other")
