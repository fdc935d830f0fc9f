"""Recognize the events and the rejected lines of forgotten users.

The manifest stores SHA-256 digests of a forgotten user's id and full names. The names identify a
rejected line that was cut off before its userId.
"""

import hashlib
import json
import re
from collections.abc import Set

import pyarrow as pa
import pyarrow.compute as pc

from sparkify.lake.events import normalize_user_id

# The quotes are optional, single or escaped, because a rejected line is often not valid JSON.
_FIELD = r"""(?<![a-z]){}\\?["']?\s*[:=]\s*(?:"((?:[^"\\]|\\.)*)"|\\?["']?([^"',}}\\\s]+))"""
_USER_ID, _FIRST_NAME, _LAST_NAME = (
    re.compile(_FIELD.format(key), re.IGNORECASE)
    for key in ("user_?id", "first_?name", "last_?name")
)


def hash_identifier(*values: str) -> str:
    """Return the digest of a user id, or of a first name and a last name."""
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()


def hash_full_names(events: pa.Table) -> set[str]:
    """Return the digests of the full names in `events`."""
    names = zip(events["firstName"].to_pylist(), events["lastName"].to_pylist(), strict=True)
    return {hash_identifier(*name) for name in set(names) if all(name)}


def match_forgotten_events(events: pa.Table, digests: Set[str]) -> pa.ChunkedArray:
    """Return the mask of the `events` whose userId has one of `digests`."""
    user_ids = pc.unique(events["userId"]).drop_null().to_pylist()
    forgotten_ids = [user_id for user_id in user_ids if hash_identifier(user_id) in digests]
    return pc.is_in(events["userId"], pa.array(forgotten_ids, pa.string()))


def is_forgotten_text(text: str, digests: Set[str]) -> bool:
    """Return whether the rejected `text` holds data of a user with one of `digests`."""
    user_ids = [normalize_user_id(value) or "" for value in _extract_values(_USER_ID, text)]
    if any(hash_identifier(user_id) in digests for user_id in user_ids):
        return True
    first_names, last_names = _extract_values(_FIRST_NAME, text), _extract_values(_LAST_NAME, text)
    # A line that has a complete id for each name belongs to another user with the same name.
    if len(user_ids) >= len(first_names) and text.rstrip().endswith("}"):
        return False
    return any(
        hash_identifier(first_name, last_name) in digests
        for first_name in first_names
        for last_name in last_names
    )


def _extract_values(pattern: re.Pattern[str], text: str) -> list[str]:
    """Return the values of the field `pattern` in `text`, with JSON escapes decoded."""
    values = []
    for quoted_value, bare_value in pattern.findall(text):
        try:
            values.append(bare_value or json.loads(f'"{quoted_value}"'))
        except ValueError:
            values.append(quoted_value)
    return values
