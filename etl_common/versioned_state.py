"""JSON state files with a top-level `version` field."""

import msgspec

from etl_common.errors import PipelineError


class CorruptStateError(PipelineError):
    """A state file is not valid JSON of the expected type."""


class _VersionHeader(msgspec.Struct):
    """The field that every format version has."""

    version: int


def read_format_version(content: bytes, location: object, supported_version: int) -> int:
    """Return the format version of `content`. Reject one above `supported_version`."""
    version = decode_state(content, _VersionHeader, location).version
    check_format_version(version, location, supported_version)
    return version


def check_format_version(version: int, location: object, supported_version: int) -> None:
    """Raise PipelineError if the state at `location` was written by a newer release."""
    if version > supported_version:
        raise PipelineError(
            f"{location} has format version {version}, and this release supports versions up to "
            f"{supported_version}: upgrade batch-pipelines"
        )


def decode_state[State](content: bytes, state_type: type[State], location: object) -> State:
    """Decode `content`, which was read from `location`, as `state_type`."""
    try:
        return msgspec.json.decode(content, type=state_type)
    except msgspec.DecodeError as error:
        raise CorruptStateError(f"{location} is corrupt ({error})") from error
