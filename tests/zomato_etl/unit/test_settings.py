import re

import pytest

from etl_common.errors import UsageError
from tests.support import ROOT
from zomato_etl.app.config.job_config import load_job_config
from zomato_etl.app.config.settings import Settings, load_settings
from zomato_etl.spark.schema import COLUMNS, DERIVED_COLUMNS, FIELDS, PARTITION_COLUMNS


def test_shipped_properties_are_the_defaults():
    assert load_settings(ROOT / "zomato_etl/script/zomato.properties") == Settings()


def test_every_setting_is_documented():
    reference = (ROOT / "docs/zomato_settings.md").read_text()
    assert [key for key in Settings.__struct_fields__ if f"`{key}" not in reference] == []


def test_flag_overrides_environment_which_overrides_file(tmp_path, monkeypatch):
    (tmp_path / "p").write_text("\ufeffDATABASE = a\r\nraw_table: a\r\n  log_table='a1'\r\n")
    monkeypatch.setenv("ZOMATO_DATABASE", "b")
    monkeypatch.setenv("ZOMATO_RAW_TABLE", "b")
    settings = load_settings(tmp_path / "p", ["database=c"])
    assert (settings.database, settings.raw_table, settings.log_table) == ("c", "b", "a1")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("databse=x", "did you mean database"),
        ("database=a;drop", "expected a letter"),
        ("max_reject_percent=101", "<= 100"),
        ("filedate=01/02/2020", "could be"),
        ("hdfs_root=hdfs://host:8020/a[1]", "cannot work under a path with \\["),
        ("notify_urls=x", "is secret"),
        ("hive_url=jdbc:hive2://h:1/;password=x", "hive_password_file"),
        ("spark.hadoop.fs.s3a.secret.key=x", "spark-defaults.conf"),
        ("on_bad_file=skip", "expected fail or quarantine"),
        ("extra_fields=url", "expected PATH:TYPE"),
        ("extra_fields=location.city:string", "'city' is invalid or in use"),
        ("extra_fields=a:int as x`y", "is invalid or in use"),
    ],
)
def test_invalid_setting_is_a_usage_error(job, override, message):
    with pytest.raises(UsageError, match=message):
        load_job_config(job, [override])


def test_accept_check_cannot_be_permanent(job):
    job.properties_path.write_text("accept_check=missing_field\n")
    with pytest.raises(UsageError, match="is for one run"):
        load_job_config(job)


def read_ddl_columns(name):
    return re.findall(
        r"(\w+) +(\w+) +comment", (ROOT / f"zomato_etl/hive/ddl/{name}.hql").read_text()
    )


def test_ddl_matches_the_schema():
    assert read_ddl_columns("create_zomato") == [
        (name, "string") for name in [*COLUMNS, "filedate"]
    ]
    summary_columns = read_ddl_columns("create_zomato_summary")
    assert summary_columns[:20] == [(field.column, field.type) for field in FIELDS]
    assert [name for name, _ in summary_columns[20:]] == DERIVED_COLUMNS + PARTITION_COLUMNS
