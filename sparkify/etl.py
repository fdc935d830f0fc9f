"""The job as two functions for an existing session, and as a script for `spark-submit`.

spark-submit sparkify/etl.py --input PATH --output PATH
"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parents[1])  # makes a checkout importable

from sparkify.operations.load import RunOptions, Summary, update_lake
from sparkify.session import use_existing_session
from sparkify.storage import Location

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def process_song_data(spark: SparkSession, input_data: Location, output_data: Location) -> Summary:
    """Update `songs` and `artists`, and the song ids of the plays already in the lake."""
    with use_existing_session(spark) as get_session:
        return update_lake(get_session, input_data, output_data, RunOptions(kinds=("song_data",)))


def process_log_data(spark: SparkSession, input_data: Location, output_data: Location) -> Summary:
    """Update `events`, `users`, `time` and `songplays`; in a lake without songs, those too."""
    with use_existing_session(spark) as get_session:
        return update_lake(get_session, input_data, output_data, RunOptions(kinds=("log_data",)))


if __name__ == "__main__":
    from sparkify.cli import main

    main(["run", *sys.argv[1:]], prog_name="sparkify")
