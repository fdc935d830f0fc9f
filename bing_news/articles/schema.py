"""The columns of the `articles` table."""

KEY_COLUMN = "canonical_url"
SCORE_COLUMNS = ("language", "sentiment", "sentiment_score", "scorer")
# The columns that users read, in table order.
PUBLIC_COLUMNS = (
    "title",
    "description",
    "category",
    "image",
    "url",
    "provider",
    "datePublished",
    "published_at",
    "article_image",
    "source",
    KEY_COLUMN,
    *SCORE_COLUMNS,
    "first_seen",
    "sources",
    "topics",
    "story_id",
)
# `provenance` is a JSON `Provenance`. `match_keys` has the CRC-32 of each link and GUID in it.
ALL_COLUMNS = (*PUBLIC_COLUMNS, "provenance", "match_keys")
