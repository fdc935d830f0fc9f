"""Parse a message body, and apply the checks that need no request to BigQuery."""

import re
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

import msgspec

from etl_common.errors import UsageError
from schema_consumer.config import MessageConfig
from schema_consumer.errors import InvalidMessageError, format_value
from schema_consumer.messages.decoder import decode_body, encode_json
from schema_consumer.messages.models import (
    MAX_ROW_COUNT,
    MESSAGE_TYPES,
    SCHEMA_PATH,
    CreateTable,
    Insert,
    Message,
    TableMessage,
)

_NAME_PATTERNS = {
    "dataset": re.compile(r"\w+", re.ASCII),
    # `$` is excluded: with a partition decorator, two names would refer to one table.
    "table": re.compile(r"[^\x00-\x2c./:-@[-^`{-\x7f]++(?: [^\x00-\x2c./:-@[-^`{-\x7f]++)*+"),
}
_MAX_NAME_LENGTH = 1024
ACTIONS = {
    message_type: action
    for message_types in MESSAGE_TYPES.values()
    for action, message_type in message_types.items()
}
_ALLOW_RULE = re.compile(r"([\w*?]+)(?::([a-z]+(?:\+[a-z]+)*))?", re.ASCII)


class _Data(msgspec.Struct, forbid_unknown_fields=True):
    """The `data` object. Ignoring another key, such as `where`, could change the meaning."""

    schema: dict


class _Envelope(msgspec.Struct):
    """The top-level keys of a message. Producers may add their own, such as a trace id."""

    target: str
    action: str
    data: _Data


class MessageParser:
    """Parses the bodies of one queue or file according to `--table` and `--allow`."""

    def __init__(self, config: MessageConfig) -> None:
        if not _NAME_PATTERNS["dataset"].fullmatch(config.state_dataset):
            raise UsageError(f"--state-dataset={config.state_dataset}: expected a dataset name")
        self._state_dataset = config.state_dataset
        self._plain_table = _parse_table_option(config.table) if config.table else None
        self._allow_rules = [_parse_allow_rule(rule) for rule in config.allow]
        self._is_allowed = lru_cache(maxsize=1024)(self._match_allow_rules)

    def parse_body(self, body: bytes) -> Message:
        """Return the message in `body`, or raise InvalidMessageError."""
        if self._plain_table:
            return _parse_plain_rows(body, *self._plain_table)
        message = parse_message(body)
        if not self._is_allowed(message.dataset, action := ACTIONS[type(message)]):
            is_reserved = message.dataset == self._state_dataset
            cause = "is the --state-dataset" if is_reserved else f"has no --allow rule for {action}"
            raise InvalidMessageError(f"dataset {message.dataset} {cause}", SCHEMA_PATH)
        return message

    def encode_single_row(self, message: Insert, row_index: int, insert_id: str | None) -> bytes:
        """Return a body that inserts only one row of `message`, with `insert_id` if it is set."""
        row = message.rows[row_index]
        if self._plain_table:
            return encode_json([row["json"]] if type(row["json"]) is list else row["json"])
        rows = [row | {"insertId": insert_id} if insert_id else row]
        schema = {"dataset": message.dataset, "name": message.table, "rows": rows}
        return encode_json({"target": "table", "action": "insert", "data": {"schema": schema}})

    def _match_allow_rules(self, dataset: str, action: str) -> bool:
        """Return whether `action` is permitted in `dataset`."""
        return dataset != self._state_dataset and (
            not self._allow_rules
            or any(
                fnmatchcase(dataset, pattern) and action in actions
                for pattern, actions in self._allow_rules
            )
        )


def parse_message(body: bytes) -> Message:
    """Return the message in `body`, which has a `target`, an `action` and `data.schema`."""
    envelope = _convert_struct(decode_body(body), _Envelope)
    if not (message_types := MESSAGE_TYPES.get(envelope.target.lower())):
        reason = f"{format_value(envelope.target)} is not one of {', '.join(MESSAGE_TYPES)}"
        raise InvalidMessageError(reason, "target")
    if not (message_type := message_types.get(envelope.action.lower())):
        reason = f"{format_value(envelope.action)} is not one of {', '.join(message_types)}"
        raise InvalidMessageError(reason, "action")
    try:
        message = _convert_struct(envelope.data.schema, message_type)
        if isinstance(message, TableMessage):
            resolve_name("dataset", "", message.dataset)
            message.table = resolve_name("table", message.name, message.table)
            if type(message) is CreateTable:
                message.build_schema()
                message.build_layout()
        else:
            message.dataset = resolve_name("dataset", message.name, message.dataset)
    except InvalidMessageError as error:
        raise error.prefix_path(SCHEMA_PATH) from None
    return message


@lru_cache(maxsize=1024)
def resolve_name(key: str, name: str, key_value: str) -> str:
    """Return the name under the key `name` or under `key`. A valid name is safe in a URL."""
    if name and key_value and name != key_value:
        raise InvalidMessageError(f"'name' and '{key}' disagree", key)
    if not (resolved_name := name or key_value):
        raise InvalidMessageError(f"the {key} is not named", "name" if key == "table" else key)
    if len(resolved_name) > _MAX_NAME_LENGTH or not _NAME_PATTERNS[key].fullmatch(resolved_name):
        reason = f"{format_value(resolved_name)} is not a {key} name"
        raise InvalidMessageError(reason, "name" if name else key)
    return resolved_name


def _parse_plain_rows(body: bytes, dataset: str, table: str) -> Insert:
    """Return an insert of the row, or of the array of rows, in `body`."""
    value = decode_body(body)
    records = value if type(value) is list else [value]
    if len(records) > MAX_ROW_COUNT:
        raise InvalidMessageError(f"the message has {len(records):,} rows, over {MAX_ROW_COUNT:,}")
    return Insert(dataset=dataset, table=table, rows=[{"json": record} for record in records])


def _parse_table_option(text: str) -> tuple[str, str]:
    """Return the dataset and the table of `--table`."""
    dataset, _, table = text.partition(".")
    try:
        return resolve_name("dataset", "", dataset), resolve_name("table", "", table)
    except InvalidMessageError as error:
        raise UsageError(f"--table={text}: expected DATASET.TABLE; {error.reason}") from None


def _parse_allow_rule(text: str) -> tuple[str, set[str]]:
    """Return the dataset pattern and the actions of one `--allow` rule."""
    all_actions = set(ACTIONS.values())
    if match := _ALLOW_RULE.fullmatch(text):
        actions = set(match[2].split("+")) if match[2] else all_actions
        if actions <= all_actions:
            return match[1], actions
    raise UsageError(
        f"--allow={text}: expected DATASET or DATASET:ACTION+ACTION, such as 'shop_*:create+insert'"
        f"; the actions are {', '.join(sorted(all_actions))}"
    )


def _convert_struct[Model](value: Any, struct_type: type[Model]) -> Model:
    """Convert `value` to `struct_type`, or raise an error with the path of the invalid field."""
    try:
        return msgspec.convert(value, struct_type, strict=False)
    except msgspec.ValidationError as error:
        reason, _, path = str(error).partition(" - at `$")
        if key_match := re.search(r"(?:required|unknown) field `(.*)`", reason):
            path = f"{path.rstrip('`')}.{key_match[1]}"
        raise InvalidMessageError(reason[0].lower() + reason[1:], path.strip(".`")) from None
