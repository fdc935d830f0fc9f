"""Reduce the errors of Spark, Sail and HiveServer2 to their message."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from etl_common.errors import PipelineError

_MAX_MESSAGE_LENGTH = 2000
_STACK_TRACE_OR_PLAN = re.compile(r";?\n\s*(?:at |JVM stacktrace|'?[A-Z]\w+ \[|'\w+|\+- )|;\n")
_EXCEPTION_PREFIX = re.compile(r"Error running query: |(?:\w+\.)+\w+(?:Exception|Error): ")


def extract_error_message(text: str) -> str:
    """Return `text` without exception class names, the query plan and the stack trace."""
    message = _STACK_TRACE_OR_PLAN.split(text.strip(), maxsplit=1)[0]
    return _EXCEPTION_PREFIX.sub("", message).strip()[:_MAX_MESSAGE_LENGTH]


@contextmanager
def translate_spark_errors(prefix: str = "") -> Iterator[None]:
    """Raise a PySpark or Py4J error of the block as a PipelineError that starts with `prefix`."""
    try:
        yield
    except Exception as error:
        # The module name is compared so that a run without Spark does not import PySpark.
        if type(error).__module__.partition(".")[0] not in ("pyspark", "py4j"):
            raise
        raise PipelineError(prefix + extract_error_message(str(error))) from error
