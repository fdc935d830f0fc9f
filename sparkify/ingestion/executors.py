"""Decode input files on the executors of Apache Spark.

An executor's JVM reads the bytes, since Python has no access to Hadoop file systems there, and a
Python worker decodes them. The driver receives the finished parts and stores them.
"""

import functools
import io
import itertools
import logging
import re
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

import etl_common
import sparkify
from etl_common.spark.errors import extract_error_message
from sparkify.ingestion import splits
from sparkify.ingestion.decoding import DecodingRules, SplitDecoder, TaskResult
from sparkify.ingestion.discovery import InputFile, get_compression_suffix
from sparkify.ingestion.splits import InputSplit, read_blocks
from sparkify.lake.manifest import INPUT_KINDS, InputKind, Part
from sparkify.lake.parts import EncodedPart, PartStore
from sparkify.storage.base import Storage, has_jvm

if TYPE_CHECKING:
    from pyspark import SparkContext
    from pyspark.sql import SparkSession

log = logging.getLogger(__name__)

type Contents = Iterable[tuple[InputSplit, Iterable[bytes]]]

_LINES_PER_BLOCK = 500
_MAX_BINARY_FILE_BYTES = 2**31 - 1  # the limit of Spark's `binaryFile` source
_GLOB_CHARACTER = re.compile(r"[*?\[\]{}\\]")


def can_use_executors(spark: SparkSession, storage: Storage) -> bool:
    """Return whether the executors of `spark` can decode the remote `storage`, and benefit."""
    if not has_jvm(spark):
        return False
    context = spark.sparkContext
    if str(context.master).startswith("local") and storage.supports_workers:
        return False
    return _prepare_executors(context)


def decode_on_executors(
    spark: SparkSession,
    files: Sequence[InputFile],
    storage: Storage,
    store: PartStore,
    rules: DecodingRules,
) -> list[tuple[TaskResult, dict[str, Part]]]:
    """Decode those of `files` that Spark can read, and store their parts in `store`."""
    from pyspark import StorageLevel

    datasets = []
    for kind in INPUT_KINDS:
        whole_files = {}
        for file in (file for file in files if file.kind == kind):
            url, size = f"{storage.root}/{file.name}", file.version.size
            split = InputSplit(file.name, file.delivery_id, 0, size, size)
            if size > splits.SPLIT_BYTES and not get_compression_suffix(file.name):
                datasets.append(_decode_large_file(spark, url, split, kind, rules))
            elif size <= _MAX_BINARY_FILE_BYTES:
                whole_files[url] = split
        if whole_files:
            datasets.append(_decode_whole_files(spark, whole_files, kind, rules))
    if not datasets:
        return []
    items = spark.sparkContext.union(datasets).persist(StorageLevel.DISK_ONLY)
    outputs = []
    parts: dict[str, Part] = {}
    try:
        items.count()  # `toLocalIterator` alone would compute one partition at a time
        for item in items.toLocalIterator(prefetchPartitions=True):
            if isinstance(item, EncodedPart):
                parts |= store.store_part(item)
            else:
                outputs.append((item, parts))
                parts = {}
    finally:
        items.unpersist()
    return outputs


@functools.cache
def _prepare_executors(context: SparkContext) -> bool:
    """Ship this package to the executors, and return whether their Python can run it."""
    from pyspark import SparkFiles

    # Spark deletes its root directory on exit, and serves the archive from there until then.
    archive_path = Path(tempfile.mkdtemp(dir=SparkFiles.getRootDirectory()), "sparkify_code.zip")
    with zipfile.ZipFile(archive_path, "w") as archive:
        for package in (sparkify, etl_common):
            directory = Path(package.__path__[0])
            for path in directory.rglob("*.py"):
                archive.write(path, path.relative_to(directory.parent))
    try:
        context.addPyFile(str(archive_path))
        probe = functools.partial(_decode_contents, "log_data", DecodingRules(0))
        context.parallelize([], 1).mapPartitions(probe).collect()
    except Exception as error:  # Py4J, pickling and the worker's import all raise their own types
        log.warning(
            "Decoding on the driver, because the executors cannot run the decoder. They need the "
            "driver's Python version with msgspec, pyarrow and xxhash. The error was: %s",
            extract_error_message(str(error)),
        )
        return False
    return True


def _decode_whole_files(
    spark: SparkSession, files: dict[str, InputSplit], kind: InputKind, rules: DecodingRules
) -> Any:
    """Return the RDD that decodes `files`, which are keyed by URL, each as one split."""
    total_size = sum(split.decompressed_size for split in files.values())
    task_count = max(spark.sparkContext.defaultParallelism, total_size // splits.SPLIT_BYTES)
    rows = spark.read.format("binaryFile").load(list(map(_escape_glob, files)))
    shared_files = spark.sparkContext.broadcast(files)

    def decode_partition(partition: Iterable[Any]) -> Iterator[EncodedPart | TaskResult]:
        """Decode the files of one partition."""
        contents = (
            (split, read_blocks(split, io.BytesIO(content)))
            for url, content in partition
            if (split := shared_files.value.get(url))
        )
        return _decode_contents(kind, rules, contents)

    return rows.select("path", "content").coalesce(task_count).rdd.mapPartitions(decode_partition)


def _decode_large_file(
    spark: SparkSession, url: str, file: InputSplit, kind: InputKind, rules: DecodingRules
) -> Any:
    """Return the RDD that decodes the uncompressed `file` at `url`, in Spark's own splits."""
    lines = spark.read.text(_escape_glob(url), lineSep="\n")
    rows = lines.selectExpr("_metadata.file_block_start", "cast(value as binary)")

    def decode_partition(partition: Iterable[Any]) -> Iterator[EncodedPart | TaskResult]:
        """Decode the lines of one partition."""
        contents = (
            (replace(file, start=start), map(_join_lines, itertools.batched(run, _LINES_PER_BLOCK)))  # noqa: B911
            for start, run in itertools.groupby(partition, lambda row: row[0])
        )
        return _decode_contents(kind, rules, contents)

    return rows.rdd.mapPartitions(decode_partition)


def _decode_contents(
    kind: InputKind, rules: DecodingRules, contents: Contents
) -> Iterator[EncodedPart | TaskResult]:
    """Yield the parts of `contents`, and then the result of the task."""
    decoder = SplitDecoder(kind, rules)
    yield from decoder.decode_splits(contents)
    yield decoder.result


def _join_lines(rows: Iterable[Any]) -> bytes:
    """Return the block of the lines in the second column of `rows`."""
    return b"\n".join(row[1] for row in rows) + b"\n"


def _escape_glob(url: str) -> str:
    """Escape the characters of `url` that Hadoop would interpret as a glob."""
    return _GLOB_CHARACTER.sub(r"\\\g<0>", url)
