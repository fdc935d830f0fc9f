"""Read a CSV file of labelled headlines."""

from pathlib import Path
from typing import NamedTuple

from bing_news.sentiment.base import LABELS
from etl_common.csv_input import normalize_column_name, read_rows
from etl_common.errors import PipelineError


class Example(NamedTuple):
    """A headline and its expected label."""

    text: str
    label: str


def read_examples(path: Path) -> list[Example]:
    """Return the `text` and `label` columns of `path`. Other columns are ignored."""
    rows = read_rows(path, {"text", "label"}.issubset, "text and label")
    column_names = [normalize_column_name(name) for name in next(rows).cells]
    examples = [
        _parse_example(row.cells, column_names, f"{path}:{row.line_number}") for row in rows
    ]
    if not examples:
        raise PipelineError(f"{path}: no rows below the header")
    return examples


def _parse_example(cells: list[str], column_names: list[str], source_location: str) -> Example:
    """Validate one row. `source_location` is the prefix of error messages."""
    if "".join(cells[len(column_names) :]).strip():
        raise PipelineError(
            f"{source_location}: too many columns ({len(cells)}, expected {len(column_names)}); "
            "quote a text that contains the delimiter"
        )
    values = dict(zip(column_names, map(str.strip, cells), strict=False))
    text, label = values.get("text", ""), values.get("label", "").lower()
    if label not in LABELS:
        raise PipelineError(f"{source_location}: label {label!r} is not one of {', '.join(LABELS)}")
    if not text:
        raise PipelineError(f"{source_location}: text is empty")
    return Example(text, label)
