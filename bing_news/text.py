"""Text normalization and digests that identity, stories and topics share."""

import hashlib
import re
import unicodedata

_LATIN_ACCENTS = re.compile("[\u0300-\u036f]")


def remove_accents(text: str) -> str:
    """Return `text` without accents, compatibility forms and typographic apostrophes."""
    if text.isascii():
        return text
    decomposed = unicodedata.normalize("NFKD", text).replace("\u2019", "'").replace("\u2018", "'")
    return unicodedata.normalize("NFC", _LATIN_ACCENTS.sub("", decomposed))


def compute_digest(*parts: object) -> str:
    """Return 16 hexadecimal digits that identify `parts`. The result is stored format."""
    content = "\0".join(map(str, parts)).encode(errors="replace")
    return hashlib.blake2b(content, digest_size=8).hexdigest()
