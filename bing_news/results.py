"""What each step did. The commands print these, and `--json` shows their field names."""

from pathlib import Path

import msgspec

from bing_news.ingestion.fetcher import SourceResult


class LoadResult(msgspec.Struct):
    """The change to the table."""

    table: Path
    article_count: int
    added_count: int = 0
    updated_count: int = 0
    removed_count: int = 0
    relabelled_count: int = 0


class ScoreResult(msgspec.Struct):
    """The work of the scorer."""

    scorer: str
    scored_count: int
    unscored_count: int


class RunResult(msgspec.Struct):
    """The results of the steps that ran. Any of `errors` makes the exit code 1."""

    sources: list[SourceResult] | None = None
    load: LoadResult | None = None
    score: ScoreResult | None = None
    dashboard: Path | None = None
    sent_alert_count: int = 0
    errors: list[str] = []
