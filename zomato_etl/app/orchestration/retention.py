"""Delete old rejects, unloaded CSV files and run history. The archive is never pruned."""

import time
from pathlib import Path

from zomato_etl.app.context import JobContext

_SECONDS_PER_DAY = 24 * 3600


def apply_retention(context: JobContext) -> None:
    """Apply reject_retention_days, csv_retention_days and history_retention_days; 0 keeps all."""
    workspace, settings = context.workspace, context.settings
    _delete_old_files(workspace.reject_directory, "zomato_*.jsonl", settings.reject_retention_days)
    # Module 2 converts a file again if it still needs its CSV.
    _delete_old_files(workspace.csv_directory, "zomato_*.csv", settings.csv_retention_days)
    if settings.history_retention_days:
        context.history.delete_runs_before(
            time.time() - settings.history_retention_days * _SECONDS_PER_DAY
        )


def _delete_old_files(directory: Path, pattern: str, retention_days: int) -> None:
    """Delete the files under `directory` that match `pattern` and exceed `retention_days`."""
    cutoff = time.time() - retention_days * _SECONDS_PER_DAY
    for path in directory.rglob(pattern) if retention_days else ():
        if path.stat().st_mtime < cutoff:
            path.unlink()
