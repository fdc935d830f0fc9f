"""`validate`: check a file of messages offline."""

import sys
from collections import Counter
from collections.abc import Iterator
from typing import BinaryIO

from schema_consumer.bigquery.row_encoder import RowEncoder
from schema_consumer.commands.message_files import check_messages
from schema_consumer.config import MessageConfig
from schema_consumer.errors import InvalidMessageError
from schema_consumer.messages import models
from schema_consumer.messages.parser import ACTIONS, MessageParser
from schema_consumer.messages.row_conversion import get_insert_id
from schema_consumer.messages.schema_inference import infer_new_fields, remove_empty_unknown_keys
from schema_consumer.messages.table_schema import (
    Fields,
    check_same_schema,
    find_difference,
    merge_fields,
)


def validate_file(file: BinaryIO, config: MessageConfig) -> str:
    """Print each problem in `file` and raise if there is one, or else return a summary."""
    validator = Validator(config)
    count = check_messages(file, file.name, validator.find_errors, include_detail=True)
    if validator.unknown_tables:
        names = ", ".join(sorted(validator.unknown_tables))
        print(f"Values were not checked for tables not created here: {names}", file=sys.stderr)
    return f"{file.name}: {count} messages, all valid"


def plan_file(file: BinaryIO, config: MessageConfig) -> str:
    """Validate `file`, and return one line for each change that applying it would make."""
    validator = Validator(config)
    check_messages(file, file.name, validator.find_errors, include_detail=False)
    return "\n".join(
        f"would {change}" + (f": {row_count} rows" if row_count else "")
        for change, row_count in validator.changes.items()
    )


class Validator:
    """Checks messages in order, and rows against the tables that earlier messages create."""

    def __init__(self, config: MessageConfig) -> None:
        self.unknown_tables: set[str] = set()
        self.changes: Counter[str] = Counter()
        self._parser = MessageParser(config)
        self._add_new_fields = config.on_new_field == "add"
        self._created_fields: dict[str, Fields] = {}
        self._encoders: dict[str, RowEncoder] = {}

    def find_errors(self, body: bytes) -> list[InvalidMessageError]:
        """Return the errors for which the consumer would reject the next message or its rows."""
        try:
            message = self._parser.parse_body(body)
        except InvalidMessageError as error:
            return [error]
        change = f"{ACTIONS[type(message)]} {models.format_resource(message.resource)}"
        self.changes[change] += len(getattr(message, "rows", ()))
        try:
            if isinstance(message, models.Insert):
                return list(self._find_row_errors(message))
            self._track_schema(message)
        except InvalidMessageError as error:
            return [error.prefix_path(models.SCHEMA_PATH)]
        return []

    def _track_schema(self, message: models.Message) -> None:
        """Apply a create, update or delete to the known schemas."""
        resource = message.resource
        if isinstance(message, models.CreateTable):
            fields = message.build_schema()
            if resource not in self._created_fields:
                self._created_fields[resource], self._encoders[resource] = (
                    fields,
                    RowEncoder(fields),
                )
            elif find_difference(self._created_fields[resource], fields):
                check_same_schema(self._encoders[resource].fields, fields)
        elif isinstance(message, models.UpdateTable) and resource in self._encoders:
            self._encoders[resource] = RowEncoder(
                message.merge_schema(self._encoders[resource].fields)
            )
        elif isinstance(message, models.DeleteTable | models.DeleteDataset):
            for key in [key for key in self._created_fields if models.is_within(key, resource)]:
                del self._created_fields[key]

    def _find_row_errors(self, message: models.Insert) -> Iterator[InvalidMessageError]:
        """Check the keys of each row and, if the table's schema is known, its values."""
        if message.resource not in self._encoders:
            self.unknown_tables.add(models.format_resource(message.resource))
        for index, row in enumerate(message.rows):
            try:
                get_insert_id(row)
                if message.resource in self._encoders:
                    self._check_record(message.resource, row["json"])
            except InvalidMessageError as error:
                yield error.prefix_path(f"{models.SCHEMA_PATH}.rows[{index}]")

    def _check_record(self, resource: str, record: object) -> None:
        """Encode `record`, with the columns that `--on-new-field add` would add."""
        encoder = self._encoders[resource]
        if self._add_new_fields:
            if new_fields := infer_new_fields(encoder.fields, [record]):
                encoder = RowEncoder(merge_fields(encoder.fields, new_fields, has_rows=True))
            record = remove_empty_unknown_keys(encoder.fields, record)
        encoder.encode_row(record)
        self._encoders[resource] = encoder
