import click
import pytest
from click.testing import CliRunner

from etl_common.errors import UsageError
from etl_common.spark.errors import extract_error_message
from etl_common.spark.java import require_supported_java
from etl_common.spark.session import engine_option, open_spark_session


@pytest.mark.parametrize(
    ("args", "env", "engine"),
    [
        ([], {}, "sail"),
        ([], {"PYSPARK_GATEWAY_PORT": "1"}, "spark"),
        ([], {"ETL_ENGINE": "Spark"}, "spark"),
        (["--engine", "sail"], {"ETL_ENGINE": "spark"}, "sail"),
    ],
)
def test_engine_flag_overrides_environment_and_default(args, env, engine):
    command = click.command("show")(engine_option(lambda engine: click.echo(engine)))
    assert CliRunner().invoke(command, args, env=env).output == f"{engine}\n"


def test_unknown_engine_error_lists_choices():
    with pytest.raises(UsageError, match="use sail, spark or"), open_spark_session("flink", "test"):
        pass


def test_missing_java_error_has_install_command(monkeypatch, tmp_path):
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    with pytest.raises(UsageError, match="install Java 25"), open_spark_session("spark", "test"):
        pass


@pytest.mark.parametrize("version", ["1.8.0_472", "17.0.9", "24"])
def test_java_older_than_25_is_rejected(monkeypatch, tmp_path, version):
    java = tmp_path / "bin" / "java"
    java.parent.mkdir()
    java.write_text(f"#!/bin/sh\necho 'openjdk version \"{version}\"' >&2\n")
    java.chmod(0o755)
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    with pytest.raises(UsageError, match=f"is version {version}: install Java 25"):
        require_supported_java()


@pytest.mark.parametrize(
    "text",
    [
        "org.apache.spark.sql.AnalysisException: no table t\n\tat org.apache.spark.Foo",
        "Error running query: no table t;\n'Project [*]\n+- 'UnresolvedRelation [t]",
        "no table t\n\nJVM stacktrace:\nFoo",
    ],
)
def test_error_message_excludes_class_plan_and_stack_trace(text):
    assert extract_error_message(text) == "no table t"
