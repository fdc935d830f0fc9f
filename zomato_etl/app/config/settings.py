"""Settings, by flag, then environment, then `zomato.properties`, then default."""

import configparser
import difflib
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal, get_args, get_origin

import msgspec
from msgspec import Meta

from etl_common.errors import PipelineError, UsageError
from zomato_etl.app.parsing.extra_fields import parse_extra_fields
from zomato_etl.app.parsing.filedates import find_filedate

DEFAULT_DATABASE = "zomato"
DEFAULT_LOG_TABLE = "zomato_summary_log"
FILTER_KEYS = ("filedate", "from_date", "to_date", "country", "historical")
_DATE_KEYS = ("base_date", "filedate", "from_date", "to_date")
_TABLE_KEYS = ("raw_table", "country_table", "summary_table", "log_table")
_IDENTIFIER = re.compile(r"[a-z][a-z0-9_]{0,127}")
_SECRET_KEY = re.compile(r"(secret|password|token|(secret|access)\.?key)$", re.IGNORECASE)

Seconds = Annotated[int, Meta(ge=1)]
RetentionDays = Annotated[int, Meta(ge=0, le=36500)]


class Settings(msgspec.Struct, frozen=True):
    """Every setting. `script/zomato.properties` explains each."""

    database: str = DEFAULT_DATABASE
    raw_table: str = "zomato"
    country_table: str = "dim_country"
    summary_table: str = "zomato_summary"
    log_table: str = DEFAULT_LOG_TABLE

    hdfs_root: str = "hdfs/zomato_etl_{user}"
    country_file: str = "zomato_raw_files/country_code.csv"

    base_date: str = "20190609"
    max_reject_percent: Annotated[float, Meta(ge=0, le=100)] = 5
    settle_seconds: Annotated[float, Meta(ge=0)] = 1
    extra_fields: str = ""
    on_bad_file: Literal["fail", "quarantine"] = "fail"
    check_levels: str = ""
    accept_check: str = ""

    archive_compression: Literal["none", "gzip"] = "none"
    raw_retention_days: RetentionDays = 0
    csv_retention_days: RetentionDays = 30
    reject_retention_days: RetentionDays = 90
    history_retention_days: RetentionDays = 400

    filedate: str = ""
    from_date: str = ""
    to_date: str = ""
    country: str = ""
    historical: bool = False

    step_timeout_seconds: Seconds = 7200
    hive_timeout_seconds: Seconds = 300
    log_retention_days: Annotated[int, Meta(ge=1)] = 7
    stale_after_hours: Annotated[float, Meta(gt=0)] = 36
    notify_urls: str = ""

    warehouse_port: Annotated[int, Meta(ge=0, le=65535)] = 0

    hive_url: str = ""
    hive_user: str = ""
    hive_password_file: str = ""
    kerberos_principal: str = ""
    kerberos_keytab: str = ""
    spark_submit: str = ""
    beeline: str = ""
    hdfs: str = "hdfs"
    java_home: str = ""
    hadoop_conf_dir: str = ""
    hive_conf_dir: str = ""
    spark_conf_dir: str = ""

    spark: dict[str, str] = {}

    @property
    def embedded(self) -> bool:
        """Whether Hive is the workspace's own warehouse."""
        return not self.hive_url

    @property
    def filters(self) -> dict[str, str | bool]:
        """The settings that request a manual or historical load, where set."""
        return {name: getattr(self, name) for name in FILTER_KEYS if getattr(self, name)}

    @property
    def environment(self) -> dict[str, str]:
        """The variables that name the cluster's Java and configuration directories."""
        names = ("java_home", "hadoop_conf_dir", "hive_conf_dir", "spark_conf_dir")
        return {name.upper(): getattr(self, name) for name in names if getattr(self, name)}


_TYPES = {field.name: field.type for field in msgspec.structs.fields(Settings)}
del _TYPES["spark"]


def load_settings(
    properties_path: Path, overrides: Iterable[str] = (), *, use_environment: bool = True
) -> Settings:
    """Merge the sources. Each of `overrides` is `key=value`; a blank value means the default."""
    provided = {
        key: (text, str(properties_path)) for key, text in _read_properties(properties_path).items()
    }
    for key in _TYPES if use_environment else ():
        if (variable := f"ZOMATO_{key.upper()}") in os.environ:
            provided[key] = (os.environ[variable], variable)
    if "accept_check" in provided:
        raise UsageError(
            f"{provided['accept_check'][1]}: accept_check is for one run; use check_levels"
        )
    for override in overrides:
        key, separator, text = override.partition("=")
        if not separator:
            raise UsageError(f"--set {override}: expected KEY=VALUE")
        if (key := _normalize_key(key)) == "notify_urls":
            raise UsageError("notify_urls is secret: set it in the file or as ZOMATO_NOTIFY_URLS")
        if key == "accept_check" and key in provided:
            text = f"{provided[key][0]},{text}"
        provided[key] = (text, "command line")

    spark_conf = {key: provided.pop(key)[0] for key in list(provided) if key.startswith("spark.")}
    values = {
        key: _convert_setting(key, text.strip(), origin) for key, (text, origin) in provided.items()
    }
    settings = msgspec.convert(
        {
            **{key: value for key, value in values.items() if value != ""},
            "spark": {key: value for key, value in spark_conf.items() if value},
        },
        Settings,
    )
    _validate_combination(settings)
    parse_extra_fields(settings.extra_fields)
    return settings


def read_notify_urls(properties_path: Path) -> str:
    """Return the setting notify_urls, also if the other settings are invalid."""
    if "ZOMATO_NOTIFY_URLS" in os.environ:
        return os.environ["ZOMATO_NOTIFY_URLS"]
    try:
        text = properties_path.read_text("utf-8-sig", errors="replace")
    except OSError:
        return ""
    match = re.search(r"(?im)^[ \t]*notify_urls[ \t]*[=:](.*)", text)
    return _strip_quotes(match[1].strip()) if match else ""


def _strip_quotes(text: str) -> str:
    """Remove one pair of enclosing quotes from `text`."""
    return re.sub(r"""^(["'])(.*)\1$""", r"\2", text)


def _normalize_key(key: str) -> str:
    """Return `key` in lower case, unless it is one of Spark's, which are case-sensitive."""
    key = key.strip()
    return key if key.startswith("spark.") else key.lower()


def _read_properties(path: Path) -> dict[str, str]:
    """Read `key=value` lines."""
    parser = configparser.ConfigParser(interpolation=None, comment_prefixes=("#", "!", ";"))
    parser.optionxform = _normalize_key  # type: ignore[assignment]
    try:
        lines = path.read_text("utf-8-sig").splitlines()
        parser.read_file(["[settings]", *map(str.strip, lines)])
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise UsageError(f"{path}: byte {error.start} is not UTF-8; save it as UTF-8") from None
    except configparser.DuplicateOptionError as error:
        line = (error.lineno or 1) - 1
        raise UsageError(f"{path}, line {line}: {error.option} is set twice") from None
    except configparser.ParsingError as error:  # its own message would show the line's secrets
        raise UsageError(f"{path}, line {error.errors[0][0] - 1}: expected key=value") from None
    return {
        key: _strip_quotes(value)
        for section in parser.sections()
        for key, value in parser[section].items()
    }


def _convert_setting(key: str, text: str, origin: str) -> object:
    """Convert the `text` of the setting `key`. `origin` names its source in an error."""
    if key not in _TYPES:
        close_matches = difflib.get_close_matches(key, _TYPES, n=1)
        hint = (
            f"did you mean {close_matches[0]}?"
            if close_matches
            else f"accepted: {', '.join(_TYPES)}, spark.*"
        )
        raise UsageError(f"{origin}: unknown setting {key}; {hint}")
    if not text:
        return ""
    try:
        if key in _DATE_KEYS:
            if filedate := find_filedate(text):
                return filedate
            raise PipelineError("expected a date such as 20190609 or 2019-06-09")
        if key in ("database", *_TABLE_KEYS):
            if _IDENTIFIER.fullmatch(text.lower()):
                return text.lower()
            raise PipelineError("expected a letter and then letters, digits or underscores")
        if get_origin(_TYPES[key]) is Literal:
            if text.lower() in (choices := get_args(_TYPES[key])):
                return text.lower()
            raise PipelineError(f"expected {' or '.join(choices)}")
        return msgspec.convert(text, _TYPES[key], strict=False)
    except (PipelineError, msgspec.ValidationError) as error:
        raise UsageError(f"{origin}: {key}={text}: {error}") from None


def _validate_combination(settings: Settings) -> None:
    """Raise UsageError for settings that are valid singly but not together."""
    if len({getattr(settings, table) for table in _TABLE_KEYS}) < len(_TABLE_KEYS):
        raise UsageError(f"{', '.join(_TABLE_KEYS)} must be four different names")
    has_range = settings.from_date or settings.to_date
    if bool(settings.filedate) + bool(has_range) + settings.historical > 1:
        raise UsageError("choose one of --filedate, --from/--to and --historical")
    if settings.to_date and settings.from_date > settings.to_date:
        raise UsageError(f"--from {settings.from_date} is after --to {settings.to_date}")
    if settings.hive_url and not settings.hive_url.startswith("jdbc:hive2://"):
        raise UsageError("hive_url: expected jdbc:hive2://HOST:PORT/")
    if bool(settings.kerberos_principal) != bool(settings.kerberos_keytab):
        raise UsageError("set both kerberos_principal and kerberos_keytab, or neither")
    if "password=" in settings.hive_url.lower():
        raise UsageError("hive_url: a password would show in `ps`; use hive_password_file")
    for key in filter(_SECRET_KEY.search, settings.spark):
        raise UsageError(f"{key} would show in `ps` and the log; set it in spark-defaults.conf")
    if settings.spark.get("spark.submit.deployMode", "client") != "client":
        raise UsageError("spark.submit.deployMode: only client is accepted")
