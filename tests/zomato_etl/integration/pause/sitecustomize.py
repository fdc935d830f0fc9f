"""Suspend a process at an audit event, so that a test can send a signal at that point.

PAUSE_POINT is `substring of the command line|audit event|substring of its arguments`.
"""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path

command_pattern, event_name, argument_pattern = os.environ["PAUSE_POINT"].split("|")


def pause_at_event(name, arguments):
    if name == event_name and argument_pattern in str(arguments):
        with suppress(FileExistsError):  # another worker has paused first
            Path(os.environ["PAUSE_MARKER"]).symlink_to(str(os.getpid()))
        time.sleep(300)


if command_pattern in " ".join(sys.orig_argv):
    sys.addaudithook(pause_at_event)
