"""Determine from the last checkpoint which rows of redelivered messages are already stored."""

import logging
from collections import defaultdict, deque
from collections.abc import Callable, Collection
from dataclasses import dataclass

from schema_consumer.bigquery.checkpoint import (
    WHOLE_MESSAGE,
    Checkpoint,
    InsertIdEntry,
    PlannedAppend,
    Progress,
)

log = logging.getLogger(__name__)

_MAX_HISTORY_LENGTH = 100_000


@dataclass(frozen=True)
class BrokerState:
    """What the broker's token queue shows about earlier acknowledgements."""

    unused_tokens: Collection[str]
    has_restarted: bool


class RedeliveryIndex:
    """The progress of the messages that the broker is expected to deliver again.

    Messages are identified by content. Equal messages are interchangeable, so each redelivery
    takes one entry, and any further equal message is new.
    """

    def __init__(self, entries: Collection[Progress] = (), history: Collection[bytes] = ()) -> None:
        self.possibly_requeued_keys = list(history)
        self._entries: defaultdict[bytes, deque[Progress]] = defaultdict(deque)
        for progress in entries:
            self._entries[progress.key].append(progress)

    def take_progress(self, key: bytes, is_redelivered: bool) -> Progress:
        """Return the recorded progress of the next message, or an empty one."""
        if self.possibly_requeued_keys and key not in self._entries:
            self._detect_lost_acknowledgements(key, is_redelivered)
        if not is_redelivered or key not in self._entries:
            return Progress(key, [])
        progress = self._entries[key].popleft()
        if not self._entries[key]:
            del self._entries[key]
        return progress

    def list_entries(self) -> list[Progress]:
        """Return the entries of the messages that have not arrived yet."""
        return [progress for entries in self._entries.values() for progress in entries]

    def clear(self) -> None:
        """Discard all entries, because every redelivery has arrived."""
        self._entries.clear()
        self.possibly_requeued_keys = []

    def _detect_lost_acknowledgements(self, key: bytes, is_redelivered: bool) -> None:
        """Expect the acknowledged messages from `key` on again, if `key` is one of them.

        A broker that crashes loses its most recent acknowledgements. If the producer repeats
        messages, as a key that occurs twice shows, a redelivery is no evidence of such a loss.
        """
        history, self.possibly_requeued_keys = self.possibly_requeued_keys, []
        if is_redelivered and history.count(key) == 1:
            for requeued_key in history[history.index(key) :]:
                self._entries[requeued_key].appendleft(Progress(requeued_key, [WHOLE_MESSAGE]))


def recover_progress(
    checkpoints: list[Checkpoint],
    broker_state: BrokerState,
    finalize_stream: Callable[[str], int | None],
    find_dead_letters: Callable[[set[str]], set[str]],
) -> tuple[RedeliveryIndex, list[InsertIdEntry]]:
    """Resolve the plans of the last checkpoint. Also return the insertIds that were written.

    `finalize_stream` returns a stream's final row count, or None if the stream no longer exists.
    """
    if not checkpoints:
        return RedeliveryIndex(), []
    *earlier_checkpoints, latest = checkpoints
    written_ids = []
    for append in latest.appends:
        written_ids += _resolve_append(latest.messages, append, finalize_stream(append.stream_name))
    if latest.dead_letters:
        published_ids = find_dead_letters({letter.letter_id for letter in latest.dead_letters})
        for letter in latest.dead_letters:
            if letter.letter_id in published_ids:
                latest.messages[letter.message_index].finished_rows.append(letter.row_index)
    is_acknowledged = bool(latest.ack_token) and latest.ack_token not in broker_state.unused_tokens
    unacknowledged_keys = [] if is_acknowledged else latest.acknowledged_keys
    entries = [Progress(key, [WHOLE_MESSAGE]) for key in unacknowledged_keys] + latest.messages
    history = list(latest.possibly_requeued_keys)
    if broker_state.has_restarted:
        for checkpoint in checkpoints if is_acknowledged else earlier_checkpoints:
            history += checkpoint.acknowledged_keys
    if entries:
        log.info("Recovered the progress of %d unacknowledged messages", len(entries))
    return RedeliveryIndex(entries, history[-_MAX_HISTORY_LENGTH:]), written_ids


def _resolve_append(
    messages: list[Progress], append: PlannedAppend, row_count: int | None
) -> list[InsertIdEntry]:
    """Record the outcome of each row of `append` in `messages`. Return the written insertIds."""
    rows = list(zip(append.message_indexes, append.row_indexes, strict=True))
    if row_count is None:
        uncertain_rows = defaultdict(list)
        for message_index, row_index in rows:
            uncertain_rows[message_index].append(row_index)
        for message_index, row_indexes in uncertain_rows.items():
            messages[message_index].uncertain_rows += tuple(row_indexes)
        return []
    written_count = max(0, row_count - append.offset)
    for message_index, row_index in rows[:written_count]:
        messages[message_index].finished_rows.append(row_index)
    return list(filter(None, append.id_entries[:written_count]))
