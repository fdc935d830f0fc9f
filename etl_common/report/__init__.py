"""Single-file offline HTML pages with a shared style.

A pipeline's template extends `page.html` and uses the macros in `parts.html`. Values are escaped
unless a template marks them safe. Charts are Plotly figures as plain dictionaries. `page.js` adds
a data table to every chart and stacks the cells of any table that is wider than its container.
"""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from html import escape
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

from etl_common.filesystem import write_atomically

type Figure = dict[str, Any]

_MAX_TICK_LENGTH = 16


def write_page(output_path: Path, template_path: Path, /, **variables: object) -> None:
    """Render the template at `template_path` with `variables` and write it to `output_path`."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([template_path.parent, Path(__file__).parent]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template(template_path.name).stream(
        plotly_js=(files("plotly") / "package_data" / "plotly.min.js").read_text("utf-8"),
        written_at=datetime.now(UTC),
        **variables,
    )
    with write_atomically(output_path) as temporary_path:
        page.dump(str(temporary_path), "utf-8")


def build_bar_chart(
    labels: Sequence[object],
    series: Mapping[str, Sequence[float]],
    *,
    horizontal: bool = False,
    colours: Mapping[str, str | Sequence[str]] | None = None,
    unit: str = "",
) -> Figure:
    """Return a figure of stacked bars: one bar per label, with one segment per series."""
    label_axis, value_axis = ("y", "x") if horizontal else ("x", "y")
    # Plotly interprets a subset of HTML in labels and series names.
    escaped_labels = [escape(str(label), quote=False) for label in labels]
    traces = [
        {
            "type": "bar",
            "name": escape(name, quote=False),
            "orientation": "h" if horizontal else "v",
            label_axis: escaped_labels,
            value_axis: list(values),
            **({"marker": {"color": colours[name]}} if colours else {}),
        }
        for name, values in series.items()
    ]
    layout: dict[str, Any] = {
        "barmode": "stack",
        "showlegend": len(traces) > 1,
        "height": max(300, 24 * len(labels) + 110) if horizontal else 300,
        f"{label_axis}axis": {
            "type": "category",
            "showgrid": False,
            "autorange": "reversed" if horizontal else True,
        },
        f"{value_axis}axis": {"title": {"text": unit}},
    }
    if horizontal:  # a long label would leave a phone no width for the bars
        layout["yaxis"] |= {
            "tickvals": escaped_labels,
            "ticktext": [escape(_shorten_label(str(label)), quote=False) for label in labels],
        }
    return {"data": traces, "layout": layout}


def _shorten_label(label: str) -> str:
    """Return `label`, truncated with an ellipsis to `_MAX_TICK_LENGTH` characters."""
    return label if len(label) <= _MAX_TICK_LENGTH else f"{label[: _MAX_TICK_LENGTH - 1]}…"
