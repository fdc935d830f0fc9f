"""Serialize rows as the protobuf messages that the Storage Write API accepts."""

from typing import Any, NamedTuple

from google.protobuf import descriptor_pool, message_factory, wrappers_pb2
from google.protobuf.descriptor_pb2 import (
    DescriptorProto,
    FieldDescriptorProto,
    FileDescriptorProto,
)

from schema_consumer.errors import InvalidMessageError, map_catching_errors
from schema_consumer.messages.row_conversion import build_record_converter, get_protobuf_name
from schema_consumer.messages.table_schema import Fields, get_mode, get_subfields, get_type

MAX_ROW_BYTES = 9_900_000
_PROTOBUF_TYPES = {  # The other scalar types are sent as string literals.
    "BOOLEAN": FieldDescriptorProto.TYPE_BOOL,
    "BYTES": FieldDescriptorProto.TYPE_BYTES,
    "DATE": FieldDescriptorProto.TYPE_INT32,
    "FLOAT": FieldDescriptorProto.TYPE_DOUBLE,
    "INTEGER": FieldDescriptorProto.TYPE_INT64,
    "TIMESTAMP": FieldDescriptorProto.TYPE_INT64,
}
# The wire tag of the field option `google.cloud.bigquery.storage.v1.column_name`.
_COLUMN_NAME_TAG = wrappers_pb2.UInt64Value(value=454943157 << 3 | 2).SerializeToString()[1:]


class RowFormat(NamedTuple):
    """The properties that all rows of one append request must share."""

    encoder: RowEncoder
    null_columns: tuple[str, ...]  # columns with a default value that the rows set to null


type EncodedRow = tuple[bytes, RowFormat]


class RowEncoder:
    """Converts and serializes the rows of one table schema."""

    def __init__(self, fields: Fields) -> None:
        self.fields = fields
        self.descriptor = _build_descriptor("Row", fields)
        self.default_format = RowFormat(self, ())
        pool = descriptor_pool.DescriptorPool()
        pool.Add(FileDescriptorProto(name="row.proto", message_type=[self.descriptor]))
        self.message_class = message_factory.GetMessageClass(pool.FindMessageTypeByName("Row"))
        self._convert_record = build_record_converter(fields)
        self._columns_with_default = {
            field["name"]: get_protobuf_name(field["name"])
            for field in fields
            if field.get("defaultValueExpression")
        }

    def encode_row(self, record: Any) -> EncodedRow:
        """Return the serialized `json` object of a row, and the format of its request."""
        [result] = self.encode_rows([record])
        if isinstance(result, InvalidMessageError):
            raise result
        return result

    def encode_rows(self, records: list[Any]) -> list[EncodedRow | InvalidMessageError]:
        """Return the result of `encode_row`, or its error, for each of `records`."""
        converted = map_catching_errors(self._convert_record, records)
        return map_catching_errors(self._serialize_values, converted)

    def _serialize_values(self, values: dict[str, Any] | InvalidMessageError) -> EncodedRow:
        """Serialize a converted record, or raise the error of its conversion."""
        if isinstance(values, InvalidMessageError):
            raise values.prefix_path("json")
        data = self.message_class(**values).SerializeToString()
        if len(data) > MAX_ROW_BYTES:
            reason = f"the row is too large: over {MAX_ROW_BYTES:,} bytes"
            raise InvalidMessageError(reason, detail=f"{len(data):,} bytes")
        if not self._columns_with_default:
            return data, self.default_format
        columns = self._columns_with_default.items()
        null_columns = tuple(name for name, key in columns if values.get(key, "") is None)
        return data, RowFormat(self, null_columns)


def _build_descriptor(name: str, fields: Fields) -> DescriptorProto:
    """Return a self-contained proto2 message type with one field per column."""
    descriptor = DescriptorProto(name=name)
    for number, field in enumerate(fields, 1):
        is_repeated = get_mode(field) == "REPEATED"
        protobuf_field = descriptor.field.add(
            name=get_protobuf_name(field["name"]),
            json_name=f"field{number}",  # the default names of `a_b` and `aB` would collide
            number=number,
            label="LABEL_REPEATED" if is_repeated else "LABEL_OPTIONAL",
            type=_PROTOBUF_TYPES.get(get_type(field), FieldDescriptorProto.TYPE_STRING),
        )
        if protobuf_field.name != field["name"]:
            value = wrappers_pb2.StringValue(value=field["name"]).SerializeToString()[1:]
            protobuf_field.options.MergeFromString(_COLUMN_NAME_TAG + value)
        if subfields := get_subfields(field):
            protobuf_field.type = FieldDescriptorProto.TYPE_MESSAGE
            protobuf_field.type_name = f"{name}_Record{number}"
            descriptor.nested_type.append(_build_descriptor(protobuf_field.type_name, subfields))
    return descriptor
