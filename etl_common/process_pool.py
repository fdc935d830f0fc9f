"""A process pool whose workers exit with the parent process."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from contextlib import contextmanager

from etl_common.errors import PipelineError


@contextmanager
def open_process_pool(worker_count: int, hint: str = "") -> Iterator[ProcessPoolExecutor]:
    """Yield a pool, and kill its workers if the block raises. `hint` ends a worker-crash error."""
    pool = ProcessPoolExecutor(
        worker_count, multiprocessing.get_context("spawn"), _initialize_worker
    )
    try:
        yield pool
    except BrokenProcessPool as error:
        raise PipelineError(f"a process that read the input died{hint}") from error
    except BaseException:
        for worker in multiprocessing.active_children():
            worker.kill()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def _initialize_worker() -> None:
    """Ignore SIGINT, which the parent handles, and exit when the parent exits or is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def exit_with_parent() -> None:
        """Block until the parent process has exited, then exit."""
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()
