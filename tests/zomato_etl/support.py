"""A workspace that tests use as a user does, and builders of input with obvious results."""

import json
import os
import sqlite3
import subprocess
import tarfile
from contextlib import closing
from datetime import datetime
from pathlib import Path

import psutil

from tests.support import run_command
from zomato_etl.app.commands.init import initialize_workspace
from zomato_etl.app.config.job_config import load_job_config
from zomato_etl.app.config.workspace import Workspace
from zomato_etl.app.context import JobContext

API_ERROR = {"code": 440, "status": "", "message": "API limit exceeded"}
EMPTY_PAGE = {"results_found": 0, "restaurants": []}


def build_restaurant(
    restaurant_id, country=1, rating="4.1", votes="10", address="1, High Street", **fields
):
    return {
        "id": str(restaurant_id),
        "name": f"Place {restaurant_id}",
        "location": {
            "country_id": country,
            "city": "Kochi",
            "address": address,
            "locality": "Fort",
            "locality_verbose": "Fort, Kochi",
            "longitude": "76.25",
            "latitude": "9.5",
        },
        "cuisines": "Cafe",
        "average_cost_for_two": 400,
        "currency": "Rs.",
        "has_table_booking": 1,
        "has_online_delivery": 0,
        "is_delivering_now": 0,
        "switch_to_order_menu": 0,
        "price_range": 2,
        "user_rating": {"aggregate_rating": rating, "rating_text": "Good", "votes": votes},
        **fields,
    }


def build_restaurants(*restaurant_ids, **fields):
    return [build_restaurant(restaurant_id, **fields) for restaurant_id in restaurant_ids]


def build_page(*restaurants):
    return {"results_found": 1, "restaurants": [{"restaurant": record} for record in restaurants]}


def list_names(directory):
    """Return the sorted names in `directory`, without any manifest."""
    return sorted(path.name for path in directory.iterdir() if path.suffix != ".manifest")


def set_modification_date(path, filedate):
    os.utime(path, (0, datetime.fromisoformat(f"{filedate}T12").timestamp()))


class ZomatoWorkspace(Workspace):
    """An initialized workspace. Commands get `settings` as environment variables."""

    def __init__(self, root):
        super().__init__(root)
        initialize_workspace(self)
        self.country_path = self.root / "zomato_raw_files" / "country_code.csv"
        self.settings = {"settle_seconds": "0"}

    def build_environment(self, **variables):
        settings = {f"ZOMATO_{key.upper()}": value for key, value in self.settings.items()}
        return {**os.environ, **{key: str(value) for key, value in (settings | variables).items()}}

    def load_config(self):
        return load_job_config(self, [f"{key}={value}" for key, value in self.settings.items()])

    def open_context(self):
        return JobContext(self.load_config(), read_only=True)

    def deliver_files(self, name, *restaurants, modified=None):
        """Write an input file. `modified` is its modification date, as yyyymmdd."""
        path = self.json_directory / name
        path.write_text(json.dumps([build_page(*restaurants), API_ERROR, EMPTY_PAGE]))
        if modified:
            set_modification_date(path, modified)
        return path

    def start_wrapper(self, *arguments, prefix=(), **variables):
        return subprocess.Popen(
            [*prefix, self.wrapper_path, *arguments],
            cwd="/",
            env=self.build_environment(**variables),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def run_wrapper(self, *arguments, exit_code=0, **options):
        """Run the wrapper, by default with `-m all`, and return its stdout and stderr."""
        process = self.start_wrapper(*(arguments or ("-m", "all")), **options)
        output = process.communicate()[0]
        assert process.returncode == exit_code, output
        return output

    def run_zomato(self, *arguments, check=True, **variables):
        environment = self.build_environment(**variables)
        return run_command("zomato", "-w", self.root, *arguments, check=check, env=environment)

    def get_status(self):
        return json.loads(self.run_zomato("status", "--json", check=False).stdout)

    def run_query(self, statement):
        """Return the rows of `statement` from the running server."""
        context = self.open_context()
        with context.backend.open_session() as session:
            return list(
                map(tuple, session.run_query(statement, [f"use {context.settings.database}"])[1])
            )

    def read_summary(self, columns="p_filedate, p_country_name, restaurant_id"):
        return sorted(self.run_query(f"select {columns} from zomato_summary"))

    def list_summary_partitions(self):
        return sorted(name for (name,) in self.run_query("show partitions zomato_summary"))

    def get_table_directory(self, name):
        return Path(self.load_config().tables.root_location.removeprefix("file:"), name)

    def list_server_processes(self):
        processes = psutil.process_iter(["cwd", "name"])
        return [
            process for process in processes if process.info["cwd"] == str(self.warehouse_directory)
        ]


def extract_format_v1(name, workspace):
    """Extract the fixture `name` into `workspace`, and rewrite the locations in its state."""
    with tarfile.open(
        Path(__file__).with_name("fixtures") / "format_v1" / f"{name}.tar.gz"
    ) as archive:
        archive.extractall(workspace.root, filter="data")
    workspace.settings["hdfs_root"] = "hdfs/zomato_etl"
    with closing(sqlite3.connect(workspace.database_path)) as connection, connection:
        for table in ("marks", "tallies"):
            statement = f"update {table} set target = replace(target, '/tmp/zomato_format_v1', ?)"
            connection.execute(statement, [str(workspace.root)])
