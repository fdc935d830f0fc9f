"""Read the list of Indian cuisines."""

import re
import unicodedata
from pathlib import Path

from etl_common.errors import UsageError


def read_cuisines(path: Path) -> list[str]:
    """Return the sorted, lower-case names in `path`, one per line or cell. `#` starts a comment."""
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UsageError(f"{path}: byte {error.start} is not UTF-8; save it as UTF-8") from None
    text = re.sub(r"#.*", "", unicodedata.normalize("NFC", text))
    names = (" ".join(cell.split()).strip(" \"'").lower() for cell in re.split(r"[,;|\t\n]", text))
    return sorted(set(filter(None, names)))
