"""The last step of every operation: rebuild the outdated tables, and commit."""

from collections.abc import Iterable
from datetime import UTC, datetime

from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from etl_common.checks import CheckResult
from etl_common.errors import PipelineError
from etl_common.output import show_progress
from sparkify.lake.layout import REJECTS_FILE
from sparkify.lake.manifest import Change, Manifest, TableFile
from sparkify.lake.rebuild_plan import plan_rebuild
from sparkify.lake.rejects import format_rejects_file
from sparkify.lake.transaction import LakeTransaction
from sparkify.storage import SessionFactory


def commit_manifest(
    get_session: SessionFactory,
    transaction: LakeTransaction,
    manifest: Manifest,
    command: str,
    *,
    warnings: Iterable[CheckResult] = (),
    rebuild_all: bool = False,
) -> Manifest:
    """Build the table files of `manifest.current`, commit, and return the committed manifest.

    A dry run builds nothing and returns the manifest that the transaction started from.
    """
    snapshot = manifest.current
    if corrupt_parts := transaction.corrupt_parts & snapshot.parts.keys():
        raise PipelineError(
            f"{transaction.storage.location}/{min(corrupt_parts)} is missing or corrupt: "
            "`sparkify run --verify` repairs the lake"
        )
    if transaction.is_dry_run:
        return transaction.base
    if manifest.previous and not transaction.corrupt_parts.isdisjoint(manifest.previous.parts):
        manifest = replace(manifest, previous=None)
    plan = plan_rebuild(transaction, snapshot, rebuild_all=rebuild_all)
    files = dict(transaction.base.files)
    if plan.needs_engine:
        with show_progress("Building the tables"):
            from sparkify.tables.writer import TableWriter  # imports PySpark

            files = TableWriter(get_session(), transaction, snapshot).write_tables(plan)
    if plan.includes_rejects:
        content = format_rejects_file(transaction.parts, snapshot)
        transaction.stage_content(REJECTS_FILE, content)
        row_count = snapshot.count_rows("rejects")
        files[REJECTS_FILE] = TableFile(len(content), xxh3_64_intdigest(content), row_count)
    change = Change(command, datetime.now(UTC), list(warnings))
    manifest = replace(manifest, files=files, last_change=change)
    transaction.commit(manifest)
    return manifest
