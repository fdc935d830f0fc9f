"""Decide where the input is decoded: in this process, in worker processes or on executors."""

import io
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from etl_common.errors import PipelineError
from etl_common.process_pool import open_process_pool
from sparkify.ingestion import splits
from sparkify.ingestion.decoding import DecodingRules, SplitDecoder, TaskResult
from sparkify.ingestion.discovery import InputFile
from sparkify.ingestion.executors import can_use_executors, decode_on_executors
from sparkify.ingestion.splits import InputSplit, group_splits, read_blocks
from sparkify.ingestion.worker_setup import configure_worker
from sparkify.lake.manifest import INPUT_KINDS, InputKind, Part
from sparkify.lake.parts import PartStore
from sparkify.storage import SessionFactory
from sparkify.storage.base import Storage

type TaskOutput = tuple[TaskResult, dict[str, Part]]

_MAX_CONCURRENT_DOWNLOADS = 16
_FILE_OVERHEAD_BYTES = 8000  # opening a file takes about as long as decoding this much


def decode_files(
    files: Sequence[InputFile],
    input_storage: Storage,
    store: PartStore,
    rules: DecodingRules,
    get_session: SessionFactory,
    worker_count: int,
) -> list[TaskOutput]:
    """Decode `files` to new parts in `store`."""
    outputs: list[TaskOutput] = []
    if files and input_storage.is_remote and can_use_executors(get_session(), input_storage):
        outputs = decode_on_executors(get_session(), files, input_storage, store, rules)
        # Spark does not read empty files, or names that begin with an underscore.
        decoded_ids = {summary.delivery_id for result, _ in outputs for summary in result.summaries}
        files = [file for file in files if file.delivery_id not in decoded_ids]
    tasks = [
        (kind, group)
        for kind in INPUT_KINDS
        for group in group_splits(
            (file for file in files if file.kind == kind),
            divide_files=input_storage.supports_workers,
        )
    ]
    total_size = sum(
        split.decompressed_size + _FILE_OVERHEAD_BYTES for _, group in tasks for split in group
    )
    use_workers = input_storage.supports_workers and store.writable_storage.supports_workers
    arguments = (input_storage, store.writable_storage, rules)
    if worker_count < 2 or total_size < splits.SPLIT_BYTES or not use_workers:
        return outputs + [_run_task(*arguments, task) for task in tasks]
    # This process occupies one core while the engine starts, so small input gets one worker,
    # and this process then decodes the second task itself.
    worker_task_count = len(tasks) if len(tasks) > 2 else 1
    with open_process_pool(min(worker_count, worker_task_count), "; try fewer --workers") as pool:
        pool.submit(configure_worker)  # before a task is unpickled, which imports PyArrow
        pending_outputs = pool.map(partial(_run_worker_task, *arguments), tasks[:worker_task_count])
        get_session()  # the engine starts while the workers decode
        local_outputs = [_run_task(*arguments, task) for task in tasks[worker_task_count:]]
        outputs += [*pending_outputs, *local_outputs]
        pool.shutdown(wait=False)  # the workers exit while this process continues
    return outputs


def _run_worker_task(*arguments: Any) -> TaskOutput:
    """Call `_run_task` in a worker process."""
    configure_worker()
    return _run_task(*arguments)


def _run_task(
    input_storage: Storage,
    output_storage: Storage,
    rules: DecodingRules,
    task: tuple[InputKind, list[InputSplit]],
) -> TaskOutput:
    """Decode the splits of `task`, and store their parts in `output_storage`."""
    kind, group = task
    decoder, store = SplitDecoder(kind, rules), PartStore(output_storage)
    parts: dict[str, Part] = {}
    for encoded_part in decoder.decode_splits(_read_splits(input_storage, group)):
        parts |= store.store_part(encoded_part)
    return decoder.result, parts


def _read_splits(
    storage: Storage, group: Sequence[InputSplit]
) -> Iterator[tuple[InputSplit, Iterable[bytes]]]:
    """Yield each split of `group` with its blocks. Small remote files are fetched concurrently."""

    def read_split(split: InputSplit) -> Iterator[bytes]:
        """Yield the blocks of `split`."""
        name, size = split.name, split.file_size
        try:
            is_small = size <= splits.BLOCK_BYTES
            stream = io.BytesIO(storage.read_prefix(name, size)) if is_small else storage.open(name)
            yield from read_blocks(split, stream)
        except OSError as error:
            raise PipelineError(f"{storage.location}/{name}: {error.strerror or error}") from error

    def prefetch_split(split: InputSplit) -> Iterable[bytes]:
        """Download `split` now if it is one small, uncompressed file."""
        is_small = split.decompressed_size == split.file_size <= splits.BLOCK_BYTES
        return list(read_split(split)) if is_small else read_split(split)

    if not storage.is_remote:
        yield from zip(group, map(read_split, group), strict=True)
        return
    with ThreadPoolExecutor(_MAX_CONCURRENT_DOWNLOADS) as pool:
        yield from zip(group, pool.map(prefetch_split, group), strict=True)
