"""The durable record of the writer's state. The order of the fields is stored format.

The writer stores a checkpoint before it appends rows, publishes dead letters or acknowledges
messages. The checkpoint lists what is about to happen, and recovery finds out how much did.
"""

from msgspec import Struct

FORMAT_VERSION = 1
WHOLE_MESSAGE = -1  # the row index that stands for an entire message

type InsertIdEntry = tuple[int, int]  # the hash of a table and insertId, and the row's checksum


class Progress(Struct, array_like=True, gc=False):
    """The rows of one message that need no further work. `key` is a hash of the message."""

    key: bytes
    finished_rows: list[int]
    uncertain_rows: tuple[int, ...] = ()  # sent to a stream whose row count is unknown


class PlannedAppend(Struct, array_like=True):
    """Rows that are appended from `offset` on, in order. The three lists are parallel."""

    stream_name: str
    offset: int
    message_indexes: list[int]
    row_indexes: list[int]
    id_entries: list[InsertIdEntry | None]


class PlannedDeadLetter(Struct, array_like=True):
    """A dead letter that is being published."""

    letter_id: str
    message_index: int
    row_index: int


class Checkpoint(Struct, array_like=True):
    """A complete snapshot. A `message_index` refers to `messages`, which is in queue order."""

    messages: list[Progress] = []
    appends: list[PlannedAppend] = []
    dead_letters: list[PlannedDeadLetter] = []
    # The finished messages that are acknowledged next, in one transaction with `ack_token`.
    acknowledged_keys: list[bytes] = []
    ack_token: str | None = None
    # Messages whose acknowledgements a restart of the broker may have lost, in order.
    possibly_requeued_keys: list[bytes] = []
