"""BigQuery column type names."""

_TYPE_ALIASES = {
    "BIGDECIMAL": "BIGNUMERIC",
    "BOOL": "BOOLEAN",
    "DECIMAL": "NUMERIC",
    "FLOAT64": "FLOAT",
    "INT64": "INTEGER",
    "STRUCT": "RECORD",
}


def normalize_type_name(type_name: str) -> str:
    """Return the REST API's name for `type_name`, such as INTEGER for `int64`."""
    return _TYPE_ALIASES.get(type_name.upper(), type_name.upper())
