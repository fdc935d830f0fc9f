"""The exceptions that end the processing of a message, a session or a run."""

from collections.abc import Callable, Iterable

from etl_common.errors import PipelineError

_MAX_VALUE_LENGTH = 60
_MAX_TEXT_LENGTH = 1000


class InvalidMessageError(Exception):
    """A message or row cannot succeed unchanged, and so becomes a dead letter.

    `path` locates the invalid field. `reason` never contains a row's values, so it can be logged.
    Text that may contain them belongs in `detail`, which `str()` omits.
    """

    def __init__(self, reason: str, path: str = "", detail: str = "") -> None:
        super().__init__(reason)
        self.reason = reason
        self.path = path
        self.detail = detail

    def prefix_path(self, parent_path: str) -> InvalidMessageError:
        """Return a copy of this error whose path starts with `parent_path`."""
        separator = "." if self.path and not self.path.startswith("[") else ""
        return InvalidMessageError(self.reason, f"{parent_path}{separator}{self.path}", self.detail)

    def format_line(self, *, include_detail: bool) -> str:
        """Return the error as one printable line."""
        parts = (self.path, self.reason, self.detail if include_detail else "")
        text = ": ".join(filter(None, parts))[:_MAX_TEXT_LENGTH]
        return text if text.isprintable() else repr(text)[1:-1]

    def __str__(self) -> str:
        return self.format_line(include_detail=False)


class BigQueryRequestError(InvalidMessageError):
    """BigQuery is available and rejected one request with the HTTP status `status_code`."""

    def __init__(self, status_code: int, reason: str) -> None:
        super().__init__(f"BigQuery rejected the request: {reason}")
        self.status_code = status_code


class SessionExpiredError(PipelineError):
    """The writer's state is outdated. A new session recovers from the last checkpoint."""


class ShutdownError(Exception):
    """Shutdown interrupted the work. The unacknowledged messages stay on the queue."""


def map_catching_errors[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> list[Result | InvalidMessageError]:
    """Return the result of `function` for each of `items`, or its InvalidMessageError."""
    results: list[Result | InvalidMessageError] = []
    for item in items:
        try:
            results.append(function(item))
        except InvalidMessageError as error:
            # A copy, because the traceback of `error` would form a cycle with `results`.
            results.append(InvalidMessageError(error.reason, error.path, error.detail))
    return results


def format_value(value: object) -> str:
    """Return the `repr` of `value`, truncated to fit in an error message."""
    text = repr(value)
    return text if len(text) <= _MAX_VALUE_LENGTH else f"{text[:_MAX_VALUE_LENGTH]}..."
