"""Read the Delta table with delta-rs, which needs no Spark session."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from deltalake import DeltaTable, QueryBuilder
from deltalake.exceptions import DeltaError

from bing_news.articles.location import get_table_path, get_table_version
from bing_news.articles.models import MICROSECONDS_PER_DAY, Article, Provenance
from bing_news.articles.schema import KEY_COLUMN, PUBLIC_COLUMNS
from bing_news.articles.stories import StoryHeadline
from etl_common.errors import PipelineError, UsageError

_FORMAT_1_COLUMNS = PUBLIC_COLUMNS[: PUBLIC_COLUMNS.index("first_seen")]
_PROVENANCE_DECODER = msgspec.json.Decoder(Provenance)
_TIME_COLUMNS = ("first_seen", "published_at")
_ARTICLE_SELECTION = ", ".join(
    f"cast({name} as bigint) as {name}" if name in _TIME_COLUMNS else name
    for name in Article.__struct_fields__
)


class ArticleReader:
    """Queries the table's latest version. `literal_directory` is from `create_literal_path`."""

    def __init__(self, output_directory: Path, literal_directory: Path) -> None:
        self._output_directory = output_directory
        self._literal_path = get_table_path(literal_directory)
        self.path = get_table_path(output_directory)

    def has_table(self) -> bool:
        """Return whether anything has been committed."""
        return get_table_version(self._output_directory) is not None

    def open_table(self) -> DeltaTable:
        """Open the table. Raise PipelineError if it is missing or is not a table of articles."""
        if not self.has_table():
            raise PipelineError(f"there is no table at {self.path}: start with `bing-news run`")
        try:
            table = DeltaTable(self._literal_path)
        except DeltaError as error:
            raise PipelineError(f"{self.path} cannot be read: {error}") from None
        if missing := set(_FORMAT_1_COLUMNS) - {field.name for field in table.schema().fields}:
            raise PipelineError(
                f"{self.path} is another table, without {', '.join(sorted(missing))}: "
                "choose another --output"
            )
        return table

    def has_format_1(self) -> bool:
        """Return whether the table exists and has the columns of format version 1."""
        return self.has_table() and all(
            field.name != "provenance" for field in self.open_table().schema().fields
        )

    def execute_query(self, sql: str) -> pa.RecordBatchReader:
        """Stream the result of `sql`, in which the table is `articles`."""
        result = QueryBuilder().register("articles", self.open_table()).execute(sql)
        return pa.RecordBatchReader.from_stream(result)

    def execute_user_query(self, sql: str) -> pa.Table:
        """Run a user's `select`, in which `articles` has only the public columns."""
        columns = ", ".join(f'"{name}"' for name in PUBLIC_COLUMNS)
        builder = QueryBuilder().register("stored_articles", self.open_table())
        view = f"with articles as (select {columns} from stored_articles)"
        try:
            result = builder.execute(f"{view} ({sql.strip().rstrip(';')}\n)")
            return pa.RecordBatchReader.from_stream(result).read_all()
        except (DeltaError, pa.ArrowException) as error:
            raise UsageError(f"the query must be one valid select statement: {error}") from None

    def iterate_rows(self, sql: str) -> Iterator[dict[str, Any]]:
        """Yield each row of `sql` as a dictionary."""
        for batch in self.execute_query(sql):
            yield from batch.to_pylist()

    def count_articles(self, condition: str = "true") -> int:
        """Count the articles that satisfy the SQL `condition`."""
        if not self.has_table():
            return 0
        return next(self.iterate_rows(f"select count(*) as n from articles where {condition}"))["n"]

    def list_keys(self, condition: str) -> set[str]:
        """Return the keys of the articles that satisfy the SQL `condition`."""
        if not self.has_table():
            return set()
        result = self.execute_query(f"select {KEY_COLUMN} from articles where {condition}")
        return set(result.read_all()[0].to_pylist())

    def read_articles(self, condition: str) -> list[Article]:
        """Return the articles that satisfy the SQL `condition`."""
        sql = f"select {_ARTICLE_SELECTION} from articles where {condition}"
        return [article for batch in self.execute_query(sql) for article in _build_articles(batch)]

    def read_matching_articles(self, match_keys: Collection[int]) -> list[Article]:
        """Return the articles that have one of `match_keys`, oldest first."""
        value_set = pa.array(match_keys, pa.int64())
        articles: list[Article] = []
        for batch in self.execute_query(f"select {_ARTICLE_SELECTION}, match_keys from articles"):
            is_match = pc.is_in(pc.list_flatten(batch["match_keys"]), value_set)
            indexes = pc.unique(pc.list_parent_indices(batch["match_keys"]).filter(is_match))
            if len(indexes):
                rows = _convert_string_views(batch.drop_columns("match_keys")).take(indexes)
                articles += _build_articles(rows)
        return sorted(articles, key=lambda article: (article.first_seen, article.canonical_url))

    def read_story_headlines(self, days: Collection[int]) -> list[StoryHeadline]:
        """Return the headlines of the articles of `days`, which are counted from the epoch."""
        timestamp = "cast(coalesce(published_at, first_seen) as bigint)"
        result = self.execute_query(
            f"select story_id, {timestamp} as time, coalesce(title, description) as headline, "
            f"provider from articles where {timestamp} / {MICROSECONDS_PER_DAY} "
            f"in ({', '.join(map(str, days))}) order by time, {KEY_COLUMN}"
        ).read_all()
        return list(
            map(StoryHeadline, *(column.to_pylist() for column in result.columns), strict=True)
        )


def quote_literal(text: str) -> str:
    """Return `text` as an SQL string literal."""
    return "'" + text.replace("'", "''") + "'"


def _convert_string_views(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Cast the string views of `batch`, which Arrow's `take` does not support, to strings."""
    types = {f.name: pa.string() if f.type == pa.string_view() else f.type for f in batch.schema}
    return batch.cast(
        pa.schema(types | dict.fromkeys(("sources", "topics"), pa.list_(pa.string())))
    )


def _build_articles(batch: pa.RecordBatch) -> Iterator[Article]:
    """Convert the rows of `_ARTICLE_SELECTION`."""
    columns: dict[str, Iterable[Any]] = batch.to_pydict()
    columns["provenance"] = map(_PROVENANCE_DECODER.decode, columns["provenance"])
    for name in ("sources", "topics"):
        columns[name] = map(tuple, columns[name])
    return map(Article, *columns.values(), strict=True)
