"""Run the job in the test process, with an in-memory metastore and a Python summary."""

import csv
import json
import re
import shutil
from collections import Counter, defaultdict
from contextlib import nullcontext
from dataclasses import asdict
from functools import cached_property
from pathlib import Path

from etl_common.errors import PipelineError
from tests.zomato_etl.support import ZomatoWorkspace
from zomato_etl.app.commands.status import build_status_report
from zomato_etl.app.commands.verify import find_differences
from zomato_etl.app.config.job_config import load_job_config
from zomato_etl.app.context import JobContext
from zomato_etl.app.hadoop.backend import ClusterBackend
from zomato_etl.app.orchestration import archiving, run_lifecycle
from zomato_etl.app.orchestration.run_lifecycle import RunRequest
from zomato_etl.app.state.runs import Operation
from zomato_etl.spark.contract import LoadPlan, LoadResult, RowCounts


class SimulatedKill(BaseException):
    """Ends a run without letting it record anything."""


def get_local_path(location):
    return Path(location.removeprefix("file:"))


class FakeHive:
    """The statements that the job sends to HiveServer2. Tables are keyed by `database`.`name`."""

    def __init__(self):
        self.locations = {}
        self.partitions = defaultdict(set)
        self.statements = []

    def run_statements(self, statements):
        for statement in statements:
            self.run_query(statement)

    def run_query(self, statement, setup=()):
        self.statements.append(statement)
        name = re.search(r"`\w+`(\.`\w+`)?", statement)[0]
        specs = re.findall(r"partition \((.*)\)", statement)
        partitions = {
            "/".join(map("=".join, re.findall(r"(\w+) = '(.*?)'", spec))) for spec in specs
        }
        rows = []
        if statement.startswith("show tables"):
            rows = [[table.split("`")[3]] for table in self.locations if table.startswith(name)]
        elif statement.startswith("show partitions"):
            rows = [[partition] for partition in self.partitions[name]]
        elif statement.startswith("describe formatted"):
            rows = [["Location", self.locations[name]]]
        elif statement.startswith("select p_filedate, count"):
            rows = Counter(row[0] for row in self.read_rows(name)).items()
        elif statement.startswith("create"):
            location = re.search(r"location '(.*)'", statement)
            self.locations[name] = location and location[1]
        elif "add if not exists" in statement:
            self.partitions[name] |= partitions
        elif "drop if exists" in statement:
            self.partitions[name] -= partitions
        return ["name"], rows

    def read_rows(self, name):
        """Return the partition values and then the CSV values of each row of the table `name`."""
        return [
            (*(part.partition("=")[2] for part in partition.split("/")), *row)
            for partition in self.partitions[name]
            for path in get_local_path(f"{self.locations[name]}/{partition}").glob("[!.]*")
            for row in csv.reader(path.read_text().splitlines())
        ]


def run_fake_spark_app(scratch_directory):
    """Keep each restaurant's row with the most votes, and publish it as a CSV file."""
    plan = LoadPlan(**json.loads((scratch_directory / "plan.json").read_text()))
    rows = [
        (re.search(r"filedate=(\d+)", location)[1], row)
        for location in plan.source_files
        for row in csv.reader(get_local_path(location).read_text().splitlines())
    ]
    rows.sort(key=lambda item: int(item[1][19] or 0))
    partitions = defaultdict(list)
    for (filedate, _), row in {(filedate, row[0]): row for filedate, row in rows if row[9]}.items():
        country = plan.countries.get(row[2], "NA")
        if plan.country_filters[filedate] in ("", country):
            partitions[filedate, country].append(row)
    summary_directory = get_local_path(plan.summary_location)
    for filedate, country in plan.country_filters.items():
        name = f"p_filedate={filedate}" + (country and f"/p_country_name={country}")
        shutil.rmtree(summary_directory / name, ignore_errors=True)
    for (filedate, country), partition_rows in partitions.items():
        directory = summary_directory / f"p_filedate={filedate}/p_country_name={country}"
        directory.mkdir(parents=True)
        with (directory / "part").open("w") as file:
            csv.writer(file).writerows(partition_rows)
    groups = [(*key, "Green", "Indian", len(values)) for key, values in partitions.items()]
    counts = RowCounts(plan.record_count, sum(group[-1] for group in groups))
    (scratch_directory / "result.json").write_text(
        json.dumps(asdict(LoadResult({}, True, counts, groups)))
    )


class FakeBackend(ClusterBackend):
    def open_session(self, *, use_timeout=True):
        return nullcontext(self._config.workspace.hive)


class FakeContext(JobContext):
    def __init__(self, config, *, read_only=False):
        super().__init__(config, read_only=read_only)
        self.backend = FakeBackend(config)

    @cached_property
    def database(self):
        database = super().database
        database.execute("pragma synchronous = off")
        return database


class FakeWorkspace(ZomatoWorkspace):
    """`run_modules` takes the steps of zomato_wrapper.sh."""

    def __init__(self, root):
        super().__init__(root)
        self.hive = FakeHive()

    def open_context(self, read_only=True, **overrides):
        settings = self.settings | overrides
        config = load_job_config(self, [f"{key}={value}" for key, value in settings.items()])
        return FakeContext(config, read_only=read_only)

    def run_modules(
        self, *modules, operation="load", resume=False, selection=(), kill_after=None, **overrides
    ):
        """Return the run. `kill_after` is 0 for the start, a module, "spark" or "archive"."""

        def pass_checkpoint(name):
            if name == kill_after:
                raise SimulatedKill

        request = RunRequest(modules or (1, 2, 3), resume, Operation(operation), "", *selection)
        context = self.open_context(read_only=False, **overrides)
        run = None
        try:
            context, run, _ = plan = run_lifecycle.plan_run(context, request)
            run_lifecycle.start_run(plan)
            pass_checkpoint(0)
            for module in run.modules:
                if run_lifecycle.run_module(context, run, module):
                    run_fake_spark_app(self.scratch_directory)
                    pass_checkpoint("spark")
                    run_lifecycle.register_summary(context, run)
                pass_checkpoint(module)
            for snapshot_path, archive_path in archiving.list_archive_moves(context):
                snapshot_path.replace(archive_path)
            pass_checkpoint("archive")
            run_lifecycle.complete_run(context, run)
        except PipelineError as error:
            if run:
                context.history.record_failure(run, str(error))
            raise
        except SimulatedKill:
            pass
        return run

    def withdraw_input(self, filedate="", file_name="", **options):
        return self.run_modules(operation="withdraw", selection=(filedate, file_name), **options)

    def get_status(self, **overrides):
        return build_status_report(self.open_context(**overrides))

    def list_differences(self):
        return find_differences(self.open_context())

    def read_raw_ids(self, database="zomato"):
        """Return the filedate and the restaurant id of each row of the raw table."""
        return sorted(
            (row[0], int(row[1])) for row in self.hive.read_rows(f"`{database}`.`zomato`")
        )

    def read_summary_ids(self, database="zomato"):
        rows = self.hive.read_rows(f"`{database}`.`zomato_summary`")
        return sorted((row[0], int(row[2])) for row in rows)

    def assert_tables(self, ids_by_filedate):
        """Assert that both tables have exactly these restaurants, and agree with the state."""
        expected = sorted((day, key) for day, ids in ids_by_filedate.items() for key in ids)
        assert self.read_raw_ids() == expected
        assert self.read_summary_ids() == sorted(set(expected))
        assert self.list_differences() == []
