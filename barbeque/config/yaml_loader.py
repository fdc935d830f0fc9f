"""The job file format."""

from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import yaml

from barbeque.config import identifiers
from barbeque.config.condition import validate_condition
from barbeque.config.date_range import Period
from barbeque.config.identifiers import TableName
from barbeque.config.models import (
    COUNT_COLUMN,
    DAY_COLUMN,
    FUNCTIONS,
    ROW_COUNT,
    Check,
    Column,
    Job,
)
from barbeque.config.yaml_nodes import Section, ValueFormat, parse_yaml_file
from etl_common.checks import CheckLevel
from etl_common.errors import UsageError

DEFAULT_PADDING_DAYS = 1


def _create_choice_format(choices: Iterable[str]) -> ValueFormat:
    """Return the format that accepts one of `choices` in any letter case."""
    return ValueFormat("(?i)" + "|".join(choices), ", ".join(choices))


_FIELD = ValueFormat(
    identifiers.FIELD,
    "the name of a column, such as brand_id or customer.country; not an SQL expression",
)
_CONDITION = ValueFormat("(?s).*", "one SQL condition, as it would follow WHERE")
_OPERAND = ValueFormat(identifiers.COLUMN, "cnt, or the name of an earlier aggregate")
_JOB_FORMATS = {
    "name": ValueFormat(
        identifiers.TABLE, "a table name of letters, digits, _ and -, without its dataset"
    ),
    "type": _create_choice_format(["day_partition_preserving"]),
    "table": ValueFormat(identifiers.TABLE_PATH, "dataset.table or project.dataset.table"),
    "target_dataset": ValueFormat(identifiers.DATASET, "dataset or project.dataset"),
    "condition_sql": _CONDITION,
    "partition_field": ValueFormat(identifiers.COLUMN, "the source's partition column"),
    "time_field": _FIELD,
    "partition_padding": ValueFormat(r"(?i)(?:day_)?\d{1,3}", "day_0, day_1 and so on to day_999"),
    "timezone": ValueFormat(r"(?a)\w[\w+/-]{0,63}", "an IANA time zone, such as Asia/Kolkata"),
    "period": _create_choice_format(Period),
    "keys": None,
    "aggr": None,
    "checks": None,
}
_KEY_FORMATS = {
    "field": _FIELD,
    "alias": ValueFormat(identifiers.COLUMN, "a column name, such as total_amount"),
}
_AGGREGATE_FORMATS = {
    "field": _FIELD,
    "func": _create_choice_format(FUNCTIONS),
    "alias": _KEY_FORMATS["alias"],
    "condition_sql": _CONDITION,
    "quantile": ValueFormat(r"0?\.[0-9]{1,3}", "a fraction with up to 3 decimals, such as 0.95"),
    "numerator": _OPERAND,
    "denominator": _OPERAND,
}
# The keys that an aggregate can have besides `func` and `alias`.
_DEFAULT_PARAMETERS = ("field", "condition_sql")
_PARAMETERS_BY_FUNCTION = {
    "approx_quantile": (*_DEFAULT_PARAMETERS, "quantile"),
    "ratio": ("numerator", "denominator"),
}
_CHECK_FORMATS = {
    "name": ValueFormat(r".{1,200}", "one line of text"),
    "sql": ValueFormat(r"(?s).+", "a query for the offending rows of `summary`"),
    "level": _create_choice_format(CheckLevel),
}


def list_job_files(paths: Iterable[Path]) -> list[Path]:
    """Return the distinct files of `paths`, with each directory expanded recursively."""
    files: dict[Path, Path] = {}
    for path in paths:
        matches = _list_yaml_files(path) if path.is_dir() else [path]
        if not matches:
            raise UsageError(f"{path}: the directory has no .yml or .yaml file")
        files |= {match.resolve(): match for match in matches}
    return list(files.values())


def read_job(path: Path) -> Job:
    """Read the job file `path`, with every validation that needs no BigQuery metadata."""
    root = Section(path, parse_yaml_file(path), "", _JOB_FORMATS)
    root.get_optional("type")
    name, source = root.get_required("name"), TableName.from_string(root.get_required("table"))
    target = TableName.from_string(
        f"{root.get_optional('target_dataset') or source.dataset}.{name}"
    )
    columns = {DAY_COLUMN: Column(DAY_COLUMN, None), COUNT_COLUMN: ROW_COUNT}
    keys = [_read_key(path, node, columns) for node in root.list_items("keys")]
    aggregates = [_read_aggregate(path, node, columns) for node in root.list_items("aggr")]
    return Job(
        path=path,
        source=source,
        target=TableName(target.project or source.project, target.dataset, name),
        keys=tuple(keys),
        aggregates=tuple(filter(None, aggregates)),
        condition=_validate_sql(root, "condition_sql", root.get_optional("condition_sql")),
        partition_field=root.get_optional("partition_field"),
        time_field=root.get_optional("time_field"),
        padding_days=_read_padding_days(root),
        timezone=_read_timezone(root),
        period=Period((root.get_optional("period") or Period.DAY).lower()),
        checks=tuple(_read_check(path, node) for node in root.list_items("checks")),
    )


def _list_yaml_files(directory: Path) -> list[Path]:
    """Return the YAML files under `directory`, except hidden ones."""
    return sorted(
        path
        for path in directory.rglob("*")
        if path.suffix.lower() in (".yml", ".yaml")
        and not any(part.startswith(".") for part in path.relative_to(directory).parts)
    )


def _read_padding_days(root: Section) -> int:
    """Read `partition_padding`, which applies only with `time_field`."""
    time_field, padding = root.get_optional("time_field"), root.get_optional("partition_padding")
    if padding is None:
        return DEFAULT_PADDING_DAYS if time_field else 0
    padding_days = int(padding.rpartition("_")[2])
    if padding_days and not time_field:
        raise root.create_error("partition_padding", "needs time_field, the event time column")
    return padding_days


def _read_timezone(root: Section) -> ZoneInfo | None:
    """Read `timezone`. UTC is represented as None."""
    name = root.get_optional("timezone")
    if name is None or name.upper() in ("UTC", "ETC/UTC"):
        return None
    try:
        return ZoneInfo(name)
    except ZoneInfoNotFoundError, ValueError, OSError:
        description = root.formats["timezone"].description
        raise root.create_error("timezone", f"cannot be {name!r}", description) from None


def _validate_sql(section: Section, key: str, sql: str | None) -> str:
    """Return `sql`, the value of `key`, in a form that is safe between parentheses."""
    try:
        return validate_condition(sql or "")
    except ValueError as error:
        raise section.create_error(key, str(error), section.formats[key].description) from None


def _read_key(path: Path, node: yaml.Node, columns: dict[str, Column]) -> Column:
    """Read a key, which is a column name or a `field` with an `alias`, and add it to `columns`."""
    if isinstance(node, yaml.ScalarNode):
        entry = yaml.ScalarNode(node.tag, "field"), node
        node = yaml.MappingNode(node.tag, [entry], node.start_mark)
    section = Section(path, node, "keys", _KEY_FORMATS)
    field = section.get_required("field")
    name = section.get_optional("alias") or field.replace(".", "_")
    return _register_column(section, Column(name, field), columns)


def _read_aggregate(path: Path, node: yaml.Node, columns: dict[str, Column]) -> Column | None:
    """Read an aggregate and add it to `columns`. Return None for the implicit `cnt`."""
    section = Section(path, node, "aggr", _AGGREGATE_FORMATS)
    func = section.get_required("func").lower()
    accepted_keys = ("func", "alias", *_PARAMETERS_BY_FUNCTION.get(func, _DEFAULT_PARAMETERS))
    for key in section.values:
        if key not in accepted_keys:
            raise section.create_error(key, f"not used by {func}", ", ".join(accepted_keys))
    if func == "ratio":
        operands = tuple(_read_operand(section, key, columns) for key in accepted_keys[2:])
        ratio = Column(section.get_required("alias"), None, func, operands=operands)
        return _register_column(section, ratio, columns)
    field = section.get_optional("field") if func == "count" else section.get_required("field")
    condition = _validate_sql(section, "condition_sql", section.get_optional("condition_sql"))
    quantile = Decimal(section.get_required("quantile")) if func == "approx_quantile" else None
    name = section.get_optional("alias")
    if field is not None:
        suffix = func if quantile is None else f"p{(quantile * 100).normalize():f}"
        name = name or f"{field}_{suffix}".replace(".", "_")
    elif not condition and name in (None, COUNT_COLUMN):
        return None
    column = Column(name or section.get_required("alias"), field, func, condition, quantile)
    return _register_column(section, column, columns)


def _read_operand(section: Section, key: str, columns: dict[str, Column]) -> Column:
    """Return the aggregate in `columns` that `key` names."""
    name = section.get_required(key)
    if (column := columns.get(name.lower())) and column.func:
        return column
    accepted = ", ".join(column.name for column in columns.values() if column.func)
    raise section.create_error(key, f"{name} is not an earlier aggregate", accepted)


def _register_column(section: Section, column: Column, columns: dict[str, Column]) -> Column:
    """Add `column` to `columns` under its lower-case name, which must be unused."""
    if columns.setdefault(column.name.lower(), column) is not column:
        raise section.create_error(
            "", f"the summary already has a column {column.name}; remove this entry or set alias"
        )
    return column


def _read_check(path: Path, node: yaml.Node) -> Check:
    """Read one entry of `checks`."""
    section = Section(path, node, "checks", _CHECK_FORMATS)
    return Check(
        section.get_required("name"),
        _validate_sql(section, "sql", section.get_required("sql").removesuffix(";")),
        CheckLevel((section.get_optional("level") or CheckLevel.FAIL).lower()),
    )
