"""The environment that the settings give to subprocesses."""

import os

from click.testing import CliRunner

from zomato_etl.app.cli import main


def test_hdfs_gets_the_variables_of_the_settings(job, tmp_path):
    hdfs_path = tmp_path / "hdfs"
    hdfs_path.write_text('#!/bin/sh\necho "$HADOOP_CONF_DIR"\n')
    hdfs_path.chmod(0o755)
    context = job.open_context(hdfs=hdfs_path, hdfs_root="hdfs:///etl", hadoop_conf_dir="/a/conf")
    assert context.file_system.list_names("hdfs:///etl") == ["conf"]


def test_command_does_not_change_its_own_environment(job, tmp_path):
    config_path = tmp_path / "other.properties"
    config_path.write_text("java_home=/opt/jdk\nhadoop_conf_dir=/a/conf\n")
    variables = dict(os.environ)
    result = CliRunner().invoke(main, ["-w", job.root, "--config", config_path, "status"])
    assert result.stdout.startswith("STALE: Nothing has been loaded yet.")
    assert os.environ == variables
