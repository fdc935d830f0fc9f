"""Run the Spark jobs: cleaning, and each write to the Delta table as one commit."""

import os
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from importlib.metadata import version
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import pyarrow as pa
from pyarrow import parquet

from bing_news.articles.location import get_table_path, get_table_version
from bing_news.articles.models import Article, Copy, list_match_keys
from bing_news.articles.schema import ALL_COLUMNS, KEY_COLUMN
from bing_news.articles.staging import Batch, StagedFile, build_copies, write_staged_files
from etl_common.errors import PipelineError
from etl_common.spark.errors import translate_spark_errors

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

DELTA_VERSION = "4.4.1"

_TIMESTAMP = pa.timestamp("us", "UTC")
_NON_STRING_TYPES = {
    "first_seen": _TIMESTAMP,
    "published_at": _TIMESTAMP,
    "sentiment_score": pa.float64(),
    "sources": pa.list_(pa.string()),
    "topics": pa.list_(pa.string()),
    "match_keys": pa.list_(pa.int64()),
    "is_deleted": pa.bool_(),
}
_ROWS_PER_GROUP = 25_000
# This many articles stay in the processor's cache while each of their columns is converted.
_ROWS_PER_CONVERSION = 1000
_MAX_CONCURRENT_JOBS = 2


def build_delta_settings() -> dict[str, str]:
    """Return the settings that Apache Spark needs for Delta. The jars come from Maven."""
    spark_version = ".".join(version("pyspark").split(".")[:2])
    return {
        "spark.jars.packages": f"io.delta:delta-spark_{spark_version}_2.13:{DELTA_VERSION}",
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        # The default of 50 tasks for each read of the log is meant for a cluster.
        "spark.databricks.delta.snapshotPartitions": str(os.cpu_count()),
    }


def build_arrow_schema(columns: Iterable[str]) -> pa.Schema:
    """Return the Arrow schema of the table's `columns`."""
    return pa.schema({name: _NON_STRING_TYPES.get(name, pa.string()) for name in columns})


class ArticleWriter:
    """Writes the table. `get_session` starts Spark, and is called only when there is work."""

    def __init__(
        self,
        output_directory: Path,
        literal_directory: Path,
        get_session: Callable[[], SparkSession],
    ) -> None:
        self._output_directory, self._literal_directory = output_directory, literal_directory
        self._get_session = get_session
        # A file: URI keeps a cluster's engine from looking for the path on HDFS.
        self._table_uri = get_table_path(literal_directory).as_uri()

    def clean_batches(self, batches: Iterable[Batch], complete_only: bool) -> list[Copy]:
        """Clean the entries of `batches` with Spark, one job for each staged file.

        Spark cleans earlier files while this thread stages later ones.
        """
        with self._create_scratch_directory() as directory, self._translate_errors():
            pool = ThreadPoolExecutor(_MAX_CONCURRENT_JOBS)
            try:
                jobs = [
                    pool.submit(_collect_copies, self._plan_cleaning(file, complete_only), file)
                    for file in write_staged_files(batches, directory)
                ]
                return [copy for job in jobs for copy in job.result()]
            finally:
                pool.shutdown(cancel_futures=True)

    def replace_table(self, articles: Sequence[Article]) -> None:
        """Create the table with `articles`, or replace its rows and its schema."""
        from bing_news.articles.transform import add_day_column

        if get_table_version(self._output_directory) is None:
            self._check_directory_empty()
        with self._read_with_spark(_build_arrow_table(articles)) as rows:
            writer = add_day_column(rows).select(*ALL_COLUMNS).write.format("delta")
            writer.mode("overwrite").option("overwriteSchema", "true").save(self._table_uri)

    def merge_articles(self, articles: Sequence[Article], deleted_keys: Collection[str]) -> None:
        """Insert or replace `articles`, and delete the articles with `deleted_keys`."""
        from bing_news.articles.transform import add_day_column

        deletions = [{KEY_COLUMN: key, "is_deleted": True} for key in deleted_keys]
        table = _build_arrow_table(articles)
        table = pa.concat_tables([table, pa.Table.from_pylist(deletions, table.schema)])
        names = ", ".join(f"`{name}`" for name in ALL_COLUMNS)
        values = ", ".join(f"changes.`{name}`" for name in ALL_COLUMNS)
        with self._read_with_spark(table) as rows:
            self._execute_merge(
                add_day_column(rows),
                "when matched and changes.is_deleted then delete "
                f"when matched then update set {_format_assignments(ALL_COLUMNS)} "
                "when not matched and not changes.is_deleted "
                f"then insert ({names}) values ({values})",
            )

    def update_columns(self, table: pa.Table) -> None:
        """Set the columns of `table` in the articles whose keys it has."""
        columns = [name for name in table.column_names if name != KEY_COLUMN]
        with self._read_with_spark(table) as rows:
            self._execute_merge(
                rows, f"when matched then update set {_format_assignments(columns)}"
            )

    def _plan_cleaning(self, file: StagedFile, complete_only: bool) -> DataFrame:
        """Return the cleaned entries of `file`. Its lazy imports are not thread-safe."""
        from bing_news.articles import transform

        reader = self._get_session().read.schema(transform.STAGED_SCHEMA)
        # Sail infers a schema even if one is given, by default from 1,000 lines.
        reader = reader.option("schemaInferMaxRecords", 1)
        return transform.clean_entries(reader.json(file.path.as_uri()), complete_only)

    def _execute_merge(self, changes: DataFrame, clauses: str) -> None:
        """Merge `changes` into the table on its key."""
        changes.createOrReplaceTempView("news_changes")
        self._get_session().sql(
            f"merge into delta.`{self._table_uri}` articles using news_changes changes "
            f"on articles.{KEY_COLUMN} = changes.{KEY_COLUMN} {clauses}"
        ).collect()

    @contextmanager
    def _read_with_spark(self, table: pa.Table) -> Iterator[DataFrame]:
        """Yield `table` as a DataFrame, through a file, which has no size limit."""
        with self._create_scratch_directory() as directory, self._translate_errors():
            path = directory / "changes.parquet"
            parquet.write_table(
                table, path, _ROWS_PER_GROUP, use_dictionary=False, compression="none"
            )
            yield self._get_session().read.parquet(path.as_uri())

    @contextmanager
    def _create_scratch_directory(self) -> Iterator[Path]:
        """Yield an empty directory beside the table, which executors can access too."""
        directory = self._literal_directory / ".bing_news_scratch"
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir()
        try:
            yield directory
        finally:
            shutil.rmtree(directory, ignore_errors=True)

    def _translate_errors(self) -> AbstractContextManager[None]:
        """Report an engine's failure without its stack trace."""
        path = get_table_path(self._output_directory)
        return translate_spark_errors(f"Spark could not write {path}: ")

    def _check_directory_empty(self) -> None:
        """Refuse to create the table among a user's files. A killed write leaves only parts."""
        for path in get_table_path(self._output_directory).glob("[!._]*"):
            if not path.name.startswith("part-"):
                raise PipelineError(
                    f"{path} is in the table's directory: move it, or choose another --output"
                )


def _collect_copies(cleaned: DataFrame, file: StagedFile) -> list[Copy]:
    """Run the plan `cleaned`, return its rows as copies, and delete its input `file`."""
    output_directory = file.path.with_suffix("")
    cleaned.write.parquet(output_directory.as_uri(), compression="uncompressed")
    tables = [parquet.ParquetFile(path).read() for path in output_directory.glob("*.parquet")]
    file.path.unlink()
    shutil.rmtree(output_directory, ignore_errors=True)
    return build_copies(pa.concat_tables(tables), file.responses) if tables else []


def _build_arrow_table(articles: Sequence[Article]) -> pa.Table:
    """Convert `articles` to the columns that Spark writes, and `is_deleted`."""
    schema = build_arrow_schema([*Article.__struct_fields__, "match_keys", "is_deleted"])
    batches = []
    for chunk in batched(articles, _ROWS_PER_CONVERSION, strict=False):
        values = zip(*map(msgspec.structs.astuple, chunk), strict=True)
        columns: dict[str, Sequence] = dict(zip(Article.__struct_fields__, values, strict=True))
        provenances = columns["provenance"]
        columns["provenance"] = list(map(msgspec.json.Encoder().encode, provenances))
        columns["match_keys"] = [list_match_keys(item.sightings) for item in provenances]
        columns["is_deleted"] = [False] * len(chunk)
        batches.append(pa.record_batch(columns, schema=schema))
    return pa.Table.from_batches(batches, schema)


def _format_assignments(columns: Iterable[str]) -> str:
    """Return the assignments of a merge that copy `columns` from `changes`."""
    return ", ".join(f"`{name}` = changes.`{name}`" for name in columns)
