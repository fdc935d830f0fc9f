"""Write the CSV and reject files of JSON files, on all cores if the input is large."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import msgspec

from etl_common.errors import PipelineError
from zomato_etl.app.parsing.csv_batches import (
    CsvBatch,
    InputStatistics,
    convert_range,
    convert_stream,
)
from zomato_etl.app.parsing.extra_fields import ExtraColumn
from zomato_etl.app.parsing.json_chunks import CHUNK_BYTES, split_file
from zomato_etl.app.state.content_hash import GZIP_ERRORS, is_compressed, open_content
from zomato_etl.spark.schema import FIELDS

MIN_PARALLEL_BYTES = 32 << 20
RANGE_BYTES = 3 * CHUNK_BYTES // 4  # a range is usually one chunk, which is not split again
_MIN_SPLIT_BYTES = 8 << 20
_ASSUMED_COMPRESSION_RATIO = 8


class ConversionTask(NamedTuple):
    """A JSON file, the name that its rejects carry, and the files to write."""

    content_path: Path
    input_name: str
    csv_path: Path
    reject_path: Path
    extra_columns: Sequence[ExtraColumn]


class ConversionResult(NamedTuple):
    """The outcome of a task. `error_message` is set if the file is not valid JSON."""

    statistics: InputStatistics
    csv_digest: str = ""
    first_reject: str = ""
    error_message: str = ""


def convert_files(tasks: Sequence[ConversionTask]) -> list[ConversionResult]:
    """Run `tasks` and return their results in order. The files are not synchronized to disk."""
    total_bytes = sum(
        path.stat().st_size * (_ASSUMED_COMPRESSION_RATIO if is_compressed(path.name) else 1)
        for path, *_ in tasks
    )
    worker_count = os.process_cpu_count() or 1
    if total_bytes < MIN_PARALLEL_BYTES or worker_count == 1:
        return list(map(_convert_sequentially, tasks))
    from etl_common.process_pool import open_process_pool

    with open_process_pool(worker_count) as pool:
        futures = {
            index: pool.submit(_convert_sequentially, task)
            for index, task in enumerate(tasks)
            if is_compressed(task.content_path.name)
            or task.content_path.stat().st_size < _MIN_SPLIT_BYTES
        }
        return [
            futures[index].result()
            if index in futures
            else _convert_ranges(task, pool, worker_count)
            for index, task in enumerate(tasks)
        ]


def _convert_ranges(task: ConversionTask, pool: Executor, worker_count: int) -> ConversionResult:
    """Convert the byte ranges of one file in `pool`, and write their rows in order."""
    if byte_ranges := split_file(task.content_path, RANGE_BYTES):
        convert = partial(convert_range, extra_columns=task.extra_columns)
        batch_lists = pool.map(convert, byte_ranges, buffersize=8 * worker_count)
        try:
            return _write_batches(task, chain.from_iterable(batch_lists))
        except PipelineError:
            pass  # a split point was wrong, or the file is: a sequential read finds out which
    return _convert_sequentially(task)


def _convert_sequentially(task: ConversionTask) -> ConversionResult:
    """Convert one file in this process."""
    with open_content(task.content_path) as stream:
        try:
            return _write_batches(task, convert_stream(stream, task.extra_columns))
        except PipelineError as error:
            error_message = str(error)
        except GZIP_ERRORS as error:
            error_message = f"byte {stream.tell():,}: truncated or damaged gzip: {error}"
    return ConversionResult(InputStatistics(), error_message=error_message)


def _write_batches(task: ConversionTask, batches: Iterable[CsvBatch]) -> ConversionResult:
    """Write `batches` to the two files of `task`."""
    statistics, digest, first_reject = InputStatistics(), hashlib.sha256(), ""
    headers = [*(field.header for field in FIELDS), *(column.name for column in task.extra_columns)]
    with task.csv_path.open("wb") as csv_file, task.reject_path.open("wb") as reject_file:
        csv_file.write(f"{','.join(headers)}\n".encode())
        for batch in batches:
            csv_file.write(batch.csv_bytes)
            digest.update(batch.csv_bytes)
            for offset, reject in batch.rejects:
                position = statistics.row_count + statistics.rejected_count + offset
                first_reject = first_reject or f"record {position:,}: {reject.reason}"
                line = {
                    "file": task.input_name,
                    "position": position,
                    **msgspec.structs.asdict(reject),
                }
                reject_file.write(msgspec.json.encode(line) + b"\n")
            statistics.add_statistics(batch.statistics)
    return ConversionResult(statistics, digest.hexdigest(), first_reject)
