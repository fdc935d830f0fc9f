"""Render the HQL files. A value reaches a statement only as an escaped literal."""

import re
from string import Template

from zomato_etl.app.config.job_config import JobConfig

# Beeline splits at `;`, Hive substitutes `${...}`, and both may assume another encoding.
_NEEDS_ESCAPE = re.compile(r"[^A-Za-z0-9 _.,:/=+@()-]|-(?=-)")


def quote_literal(text: str) -> str:
    """Quote `text` so that Hive and Spark both read it back unchanged."""

    def escape_character(match: re.Match[str]) -> str:
        """Return the matched character as escaped UTF-16 code units."""
        units = match[0].encode("utf-16-be", "replace").hex(" ", 2).split()
        return "".join(f"\\u{unit}" for unit in units)

    return f"'{_NEEDS_ESCAPE.sub(escape_character, text)}'"


def render_template(config: JobConfig, name: str, **values: str) -> str:
    """Return the statement in `hive/<name>.hql`, without its comment lines."""
    lines = config.workspace.find_resource(f"hive/{name}.hql").read_text("utf-8-sig").splitlines()
    statement = "\n".join(line for line in lines if not line.lstrip().startswith("--"))
    rendered = Template(statement).safe_substitute(
        database=f"`{config.settings.database}`", **values
    )
    return rendered.strip().removesuffix(";")
