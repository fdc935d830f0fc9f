"""Expected errors. A command prints each as one message, without a traceback."""


class PipelineError(Exception):
    """Processing failed. The message names the file, the position and the cause."""

    exit_code = 1


class UsageError(PipelineError):
    """An option or a setting is invalid. The message lists the accepted values."""

    exit_code = 2


class LockHeldError(PipelineError):
    """Another run holds the lock."""

    exit_code = 3


def format_error(error: BaseException, extra: str) -> str:
    """Return a one-line message for `error`. `extra` names the package extra to install."""
    if isinstance(error, ModuleNotFoundError):
        return (
            f"{error.name} is not installed; in the project directory run: pip install '.[{extra}]'"
        )
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error)
