"""`zomato verify`: compare the state, the archive, the files and Hive."""

from etl_common.locks import hold_exclusive_lock
from zomato_etl.app.context import JobContext
from zomato_etl.app.modules import verification

REPAIR_ADVICE = "`zomato rebuild` recreates the state and the tables from the archive."


def find_differences(context: JobContext) -> list[str]:
    """Return all differences. The lock is held, so that no run changes anything meanwhile."""
    with context.backend.keep_running():
        context.workspace.create_state_directories()
        with (
            hold_exclusive_lock(context.workspace.lock_path),
            context.backend.open_session(use_timeout=False) as session,
        ):
            file_differences = list(verification.compare_files(context, read_content=True))
            return [
                *verification.compare_manifest(context),
                *verification.compare_archive(context),
                *file_differences,
                *verification.compare_hive(context, session, count_rows=not file_differences),
            ]
