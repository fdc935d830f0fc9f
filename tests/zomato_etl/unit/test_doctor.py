import json

from click.testing import CliRunner

from zomato_etl.app.cli import main


def test_doctor_prints_a_failed_check_as_json(job):
    job.properties_path.write_text("databse=shop\n")
    result = CliRunner().invoke(main, ["doctor", "--json", "-w", job.root])
    detail = f"{job.properties_path}: unknown setting databse; did you mean database?"
    assert json.loads(result.stdout) == [{"name": "settings", "passed": False, "detail": detail}]
    assert result.exit_code == 1
