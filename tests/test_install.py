"""Install each pipeline outside the checkout, with only its own extra and no constraints."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from etl_common import __version__
from tests.support import BIN, ROOT, run_command, skip_or_fail

pytestmark = pytest.mark.install

COMMAND_BY_EXTRA = {
    "sparkify": "sparkify",
    "news": "bing-news",
    "bbq": "bbq",
    "consumer": "schema-consumer",
}
DEMO_OUTPUT_BY_EXTRA = {
    "sparkify": "songplays",
    "news": " added",
    "bbq": "brand_id",
    "consumer": "rows",
}
ZOMATO_SCRIPT = """
    zomato init shop
    cd shop/zomato_etl
    cp ../zomato_raw_files/file[123].json source/json/
    ./script/zomato_wrapper.sh -m all
    zomato report
"""
FORMAT_1_COMMIT = "4b835df"


def run_shell(script, directory, check=True):
    """Run `script` in `directory`, with its virtual environment active."""
    result = subprocess.run(
        ["bash", "-ec", script],
        cwd=directory,
        env={**os.environ, "PATH": f"{directory}/venv/bin:{os.environ['PATH']}"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0 or not check, result.stdout + result.stderr
    return result


def install_requirements(directory, *requirements, python=sys.executable):
    run_command("uv", "venv", "--no-project", "--python", python, directory / "venv", cwd=directory)
    run_command("uv", "pip", "install", "-p", directory / "venv", *requirements, cwd=directory)


@pytest.fixture(autouse=True)
def _delete_environment(tmp_path):
    yield
    shutil.rmtree(tmp_path, ignore_errors=True)


@pytest.fixture(scope="session")
def source_urls(tmp_path_factory):
    directory = tmp_path_factory.mktemp("dist")
    run_command("uv", "build", "--wheel", "--python", BIN / "python", "--out-dir", directory, ROOT)
    return {"wheel": next(directory.glob("*.whl")).as_uri(), "git": f"git+{ROOT.as_uri()}"}


def test_zomato_runs_from_wheel_on_python_315_and_latest_pyspark(source_urls, tmp_path):
    if run_command("uv", "python", "find", "3.15", cwd=tmp_path, check=False).returncode:
        skip_or_fail("no Python 3.15: run 'uv python install 3.15'")
    requirement = f"batch-pipelines[zomato] @ {source_urls['wheel']}"
    install_requirements(tmp_path, requirement, python="3.15")
    result = run_shell(ZOMATO_SCRIPT, tmp_path)
    assert "300 rows in = 233 rows out" in result.stdout
    assert "Warning:" not in result.stderr


def test_zomato_runs_from_git(source_urls, tmp_path):
    requirement = f"batch-pipelines[zomato] @ {source_urls['git']}"
    install_requirements(tmp_path, requirement, "--constraint", ROOT / "constraints.txt")
    assert "300 rows in = 233 rows out" in run_shell(ZOMATO_SCRIPT, tmp_path).stdout


def test_upgraded_zomato_keeps_its_metastore_and_equals_a_clean_run(source_urls, tmp_path):
    """A metastore contains absolute paths, so release 0.1.0 writes this one during the test."""

    def load_samples(workspace, numbers):
        # After `-m all`, release 0.1.0 would leave a background process running.
        script = f"""
            cd {workspace}/zomato_etl
            cp -p ../zomato_raw_files/file[{numbers}].json source/json/
            for module in 1 2 3; do ./script/zomato_wrapper.sh -m $module; done
        """
        run_shell(script, tmp_path)

    def query_rows(workspace, query):
        result = run_shell(f"zomato -w {workspace} sql --json '{query}'", tmp_path)
        return [row | {"create_datetime": None} for row in json.loads(result.stdout)]

    install_requirements(
        tmp_path, f"batch-pipelines[zomato] @ {source_urls['git']}@{FORMAT_1_COMMIT}"
    )
    assert "0.1.0" in run_shell("zomato --version; zomato init upgraded", tmp_path).stdout
    load_samples("upgraded", "12")
    view_statement = "create view user_view as select * from zomato_summary"
    run_shell(f"zomato -w upgraded sql '{view_statement}'", tmp_path)

    requirement = f"batch-pipelines[zomato] @ {source_urls['wheel']}"
    run_command("uv", "pip", "install", "-p", tmp_path / "venv", requirement, cwd=tmp_path)
    assert __version__ in run_shell("zomato --version; zomato init clean", tmp_path).stdout
    load_samples("upgraded", "3")
    run_shell("zomato -w upgraded verify", tmp_path)
    run_shell("cp -p upgraded/zomato_raw_files/* clean/zomato_raw_files", tmp_path)
    load_samples("clean", "123")

    order = "order by p_filedate, restaurant_id"
    expected = query_rows("clean", f"select * from zomato_summary {order}")
    assert {row["p_filedate"] for row in expected} == {"20190609", "20190610", "20190611"}
    assert query_rows("upgraded", f"select * from user_view {order}") == expected


@pytest.mark.parametrize("origin", ["wheel", "git"])
@pytest.mark.parametrize("extra", COMMAND_BY_EXTRA)
def test_demo_runs_without_warnings(extra, origin, source_urls, tmp_path):
    install_requirements(tmp_path, f"batch-pipelines[{extra}] @ {source_urls[origin]}")
    result = run_shell(f"{COMMAND_BY_EXTRA[extra]} demo", tmp_path)
    assert DEMO_OUTPUT_BY_EXTRA[extra] in result.stdout
    assert "Warning:" not in result.stderr
    has_spark = run_shell("python -c 'import pyspark'", tmp_path, check=False).returncode == 0
    assert has_spark == (extra in ("sparkify", "news"))


def test_missing_extra_error_has_install_command(source_urls, tmp_path):
    install_requirements(tmp_path, source_urls["wheel"])
    scripts = {extra: f"{command} demo" for extra, command in COMMAND_BY_EXTRA.items()}
    scripts["zomato"] = "zomato init shop; zomato -w shop sql 'select 1'"
    for extra, script in scripts.items():
        result = run_shell(script, tmp_path, check=False)
        assert result.returncode != 0
        assert "Traceback" not in result.stderr
        assert result.stderr.splitlines()[-1].endswith(f"pip install '.[{extra}]'")


def test_make_run_succeeds_in_fresh_clone(tmp_path):
    subprocess.run(["git", "clone", "-q", ROOT, tmp_path / "a clone"], check=True)
    output = run_shell("make run", tmp_path / "a clone").stdout
    assert "300 rows in = 233 rows out" in output
    assert "World Cuisines" in output
    assert run_shell("git status --porcelain", tmp_path / "a clone").stdout == ""
