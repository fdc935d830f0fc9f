"""Read YAML mappings with errors that name the file, the line and the key.

This module reads YAML nodes, not constructed values: a node has a line number, a duplicate key
stays visible, and columns named `on`, `no` or `null` stay strings.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import yaml

from etl_common.errors import UsageError

MAX_FILE_BYTES = 256 * 1024


class ValueFormat(NamedTuple):
    """The regular expression that a value must match, and its description for errors."""

    pattern: str
    description: str


class Section:
    """A YAML mapping. `formats` has its accepted keys, with None for a key that holds a list."""

    def __init__(
        self, path: Path, node: yaml.Node, label: str, formats: Mapping[str, ValueFormat | None]
    ) -> None:
        self.path, self.node, self.label = path, node, label
        self.formats = {key: value for key, value in formats.items() if value}
        self.values: dict[str, yaml.Node] = {}
        if not isinstance(node, yaml.MappingNode):
            raise self.create_error("", "expected `key: value` lines", ", ".join(formats))
        for key_node, value_node in node.value:
            key = key_node.value.lower() if isinstance(key_node, yaml.ScalarNode) else "?"
            if key in self.values or key not in formats:
                problem = "duplicate key" if key in self.values else "unknown key"
                raise self.create_error(key, problem, ", ".join(formats), key_node)
            self.values[key] = value_node

    def create_error(
        self, key: str, problem: str, accepted: str = "", node: yaml.Node | None = None
    ) -> UsageError:
        """Return the error for `problem` at `key`, or at `node` if that is provided."""
        line_number = (node or self.values.get(key, self.node)).start_mark.line + 1
        key_path = ".".join(filter(None, (self.label, key)))
        message = ": ".join(filter(None, (f"{self.path}:{line_number}", key_path, problem)))
        return UsageError(f"{message}; accepted: {accepted}" if accepted else message)

    def get_optional(self, key: str) -> str | None:
        """Return the validated text of `key`, or None. A `field` can be a column named null."""
        node = self.values.get(key)
        if node is None or (_is_null(node) and not (key == "field" and node.value)):
            return None
        pattern, description = self.formats[key]
        if not isinstance(node, yaml.ScalarNode) or not node.tag.startswith("tag:yaml.org"):
            raise self.create_error(key, "expected one value", description)
        text = node.value.strip()
        if key == "field" and text == "*":
            return None
        if not re.fullmatch(pattern, text):
            raise self.create_error(key, f"cannot be {text!r}", description)
        return text

    def get_required(self, key: str) -> str:
        """Return the validated text of `key`."""
        if (text := self.get_optional(key)) is None:
            raise self.create_error(key, "missing", self.formats[key].description)
        return text

    def list_items(self, key: str) -> list[yaml.Node]:
        """Return the items of the list `key`. A single item needs no dash."""
        node = self.values.get(key)
        if node is None or _is_null(node):
            return []
        return node.value if isinstance(node, yaml.SequenceNode) else [node]


def parse_yaml_file(path: Path) -> yaml.Node:
    """Return the root node of the job file `path`."""
    with path.open("rb") as file:
        content = file.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise UsageError(f"{path}: a job file may have at most {MAX_FILE_BYTES // 1024} KiB")
    try:
        node = yaml.compose(content, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        cause = ", ".join(filter(None, (error.context, error.problem)))
        raise UsageError(f"{path}{line}: not valid YAML: {cause}") from None
    except yaml.YAMLError:
        raise UsageError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except RecursionError:
        raise UsageError(f"{path}: nested too deeply for a job file") from None
    if node is None:
        raise UsageError(f"{path}: empty; a job needs at least name and table")
    return node


def _is_null(node: yaml.Node) -> bool:
    """Return whether the value of `node` is omitted or written as null."""
    return node.tag.endswith(":null")
