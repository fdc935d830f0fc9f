"""Random deliveries, corrections, rollbacks, withdrawals, rebuilds and kills, against a model."""

import random
import shutil

import pytest

from tests.zomato_etl.fakes import FakeWorkspace
from tests.zomato_etl.model import TableModel, choose_delivery

KILL_POINTS = [0, 1, 2, "spark", 3, "archive", *[None] * 10]


def run_with_random_kill(job, rng, operation, **options):
    """Run `operation`. After a kill, either repeat its command or resume."""
    run = job.run_modules(operation=operation, kill_after=rng.choice(KILL_POINTS), **options)
    if run.status != "SUCCESS":
        if operation in ("rollback", "rebuild") and rng.random() < 0.5:
            job.run_modules(operation=operation)
        else:
            job.run_modules(resume=True)


@pytest.mark.parametrize("seed", range(8))
def test_tables_match_model_after_random_operations(job, seed):
    rng, model = random.Random(seed), TableModel()
    job.settings |= {
        "check_levels": "shrunk_filedate:warn",
        "archive_compression": rng.choice(["none", "gzip"]),
    }
    for step in range(12):
        action = rng.choice(["load"] * 4 + ["rollback"] * 2 + ["withdraw", "rebuild", "relocate"])
        if action == "load" or not model.files:
            model.load_files(choose_delivery(rng, job))
            run_with_random_kill(job, rng, "load")
        elif action == "rollback":
            model.roll_back()
            run_with_random_kill(job, rng, "rollback")
        elif action == "withdraw":
            filedate, stem = rng.choice(sorted(model.files))
            stem = rng.choice([stem, ""])
            model.withdraw_input(filedate, stem)
            selection = ("", f"{stem}_{filedate}.json") if stem else (filedate, "")
            run_with_random_kill(job, rng, "withdraw", selection=selection)
        else:
            if action == "relocate":
                old_job, job = job, FakeWorkspace(job.root.with_name(f"copy_{step}"))
                job.settings = old_job.settings
                for path in old_job.archive_directory.iterdir():
                    shutil.copyfile(path, job.archive_directory / path.name)
            run_with_random_kill(job, rng, "rebuild")
        job.assert_tables(model.get_ids_by_filedate())
        assert list(job.json_directory.iterdir()) == []
