"""`sparkify/etl.py` for spark-submit, but it prints the name of each file that the driver opens."""

import sys

from sparkify.cli import main
from sparkify.ingestion import splits
from sparkify.storage.hadoop import HadoopStorage

original_open = HadoopStorage.open


def print_and_open(storage, name):
    sys.stdout.write(f"the driver opens {name}\n")
    return original_open(storage, name)


HadoopStorage.open = print_and_open
splits.SPLIT_BYTES = 2000  # a small file then takes the path of a large one
main(["run", *sys.argv[1:]], prog_name="sparkify")
