"""The cleaning, as pure DataFrame functions that run alike on Sail and Apache Spark.

Patterns use only what both Java's and Rust's regular expressions support: no look-around.
"""

from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

_IMAGE = "struct<contentUrl: string, thumbnail: struct<contentUrl: string>>"
# One line of staged JSON: consecutive entries of one response, the first of which has index
# `start` among all staged entries. A date after `max_time` (microseconds) is implausible.
STAGED_SCHEMA = f"""
    response_index long, start long, max_time long,
    value array<struct<
        url: string, name: string, description: string, category: string, datePublished: string,
        image: {_IMAGE}, provider: array<struct<name: string, image: {_IMAGE}>>,
        guid: string, dateUpdated: string, overlap: long, isAttachment: boolean
    >>
"""
# Up to 1971, a date is a default value such as the epoch or year 1.
_MIN_TIME = 365 * 86_400_000_000

_ATTRIBUTES = r"""(?:\s(?:[^<>"']|"[^"<]*"|'[^'<]*')*)?/?>"""
_BLOCK_TAGS = (
    "address|article|aside|blockquote|body|br|caption|center|dd|details|div|dl|dt|figcaption|"
    "figure|footer|h[1-6]|head|header|hr|html|img|li|main|nav|ol|p|pre|section|summary|table|"
    "tbody|td|tfoot|th|thead|tr|ul"
)
_INLINE_TAGS = (
    "a|abbr|audio|b|big|button|cite|code|del|em|embed|font|i|iframe|ins|kbd|mark|noscript|object|"
    "picture|q|s|script|small|span|strike|strong|style|sub|sup|svg|time|tt|u|video|wbr|o:p"
)
_INVISIBLE_MARKUP = r"<script\b.*?</script\s*>|<style\b.*?</style\s*>|<!--.*?-->"
# Only definite tags are removed, so that "a < b" and "<Parasite> wins" are preserved.
_SEPARATING_MARKUP = rf"(?is){_INVISIBLE_MARKUP}|</?(?:{_BLOCK_TAGS}){_ATTRIBUTES}"
_INLINE_MARKUP = (
    rf"(?i)</?(?:{_INLINE_TAGS}){_ATTRIBUTES}|</[a-z][\w:-]*>|<[a-z][\w:-]*\s+[\w:-]+=[^<>]*>"
    r"|<!\[CDATA\[|\]\]>"
)
_BING_HIGHLIGHTS = "[\ue000-\ue019]"
_WHITESPACE = "\\x00-\\x1f\\x7f-\\xa0\u2028\u2029"
# Most texts match none of this, and one search is cheaper than all the replacements.
_NON_PLAIN_TEXT = rf"[<\]{_WHITESPACE}]|&[^ ;]*;|{_BING_HIGHLIGHTS}|  "


def clean_entries(staged: DataFrame, complete_only: bool) -> DataFrame:
    """Return one cleaned row for each staged entry, with the fields of `Copy`."""
    exploded = staged.select(
        "response_index", "start", "max_time", F.posexplode("value").alias("position", "entry")
    )
    entry = F.col("entry")
    provider = F.get(entry["provider"], 0)
    rows = exploded.select(
        (F.col("start") + F.col("position")).alias("arrival_index"),
        "response_index",
        convert_to_plain_text(entry["name"]).alias("title"),
        convert_to_plain_text(entry["description"]).alias("description"),
        convert_to_plain_text(entry["category"]).alias("category"),
        _get_image_url(provider["image"]).alias("image"),
        entry["url"].alias("url"),
        convert_to_plain_text(provider["name"]).alias("provider"),
        parse_time(entry["datePublished"], F.col("max_time")).alias("published_at"),
        _get_image_url(entry["image"]).alias("article_image"),
        entry["guid"].alias("guid"),
        parse_time(entry["dateUpdated"], F.col("max_time")).alias("updated_at"),
        F.coalesce(entry["overlap"], F.lit(0)).alias("overlap"),
        F.coalesce(entry["isAttachment"], F.lit(False)).alias("is_attachment"),
    )
    if complete_only:
        return rows.where(F.col("category").isNotNull() & F.col("image").isNotNull())
    return rows


def add_day_column(rows: DataFrame) -> DataFrame:
    """Add `datePublished` as dd-MM-yyyy. The session's time zone is UTC."""
    return rows.withColumn("datePublished", F.date_format("published_at", "dd-MM-yyyy"))


def convert_to_plain_text(markup: Column) -> Column:
    """Remove tags, decode entities and collapse whitespace. An empty result becomes null."""
    text = F.regexp_replace(F.regexp_replace(markup, _SEPARATING_MARKUP, " "), _INLINE_MARKUP, "")
    text = F.regexp_replace(_decode_entities(text), _BING_HIGHLIGHTS, "")
    text = F.regexp_replace(text, f"[ {_WHITESPACE}]{{2,}}|[{_WHITESPACE}]", " ")
    return _trim_to_null(F.when(markup.rlike(_NON_PLAIN_TEXT), text).otherwise(markup))


def parse_time(text: Column, max_time: Column) -> Column:
    """Convert ISO 8601, in UTC if it has no zone, to microseconds. An implausible time is null."""
    with_seconds = F.regexp_replace(F.trim(text), r"([T ]\d\d:\d\d)(Z|[+-]|$)", "$1:00$2")
    timestamp = F.when(with_seconds.rlike(r"^(19|20)\d\d-\d\d-\d\d"), with_seconds)
    microseconds = F.unix_micros(F.try_to_timestamp(timestamp))
    return F.when(microseconds.between(_MIN_TIME, max_time), microseconds)


def _decode_entities(text: Column) -> Column:
    """Decode HTML entities, for which Spark has no function."""

    # Nested and self-contained, so that it can be pickled for executors without this package.
    def decode_batch(texts: Any) -> Any:
        """Decode one batch. The semicolon is required, or "R&reg" would lose letters."""
        import html

        return texts.str.replace(r"&#?\w{1,32};", lambda match: html.unescape(match[0]), regex=True)

    decode_batch.__annotations__.clear()
    return F.pandas_udf(decode_batch, "string")(text)  # type: ignore[call-overload]


def _get_image_url(image: Column) -> Column:
    """Return the URL of a v7 image."""
    return _trim_to_null(F.coalesce(image["thumbnail"]["contentUrl"], image["contentUrl"]))


def _trim_to_null(text: Column) -> Column:
    """Trim `text`, and replace an empty result with null."""
    return F.nullif(F.trim(text), F.lit(""))
