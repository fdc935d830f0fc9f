from schema_consumer.bigquery.checkpoint import (
    WHOLE_MESSAGE,
    Checkpoint,
    PlannedAppend,
    PlannedDeadLetter,
    Progress,
)
from schema_consumer.bigquery.recovery import BrokerState, recover_progress

FINISHED, NEW = [WHOLE_MESSAGE], []


def redeliver_messages(
    checkpoints, keys, *, tokens=(), has_restarted=False, row_count=0, letters=()
):
    """Return the finished rows of each one-letter key, when they are redelivered in order."""
    state = BrokerState(tokens, has_restarted)
    index, _ = recover_progress(checkpoints, state, lambda _: row_count, lambda _: set(letters))
    return [index.take_progress(key.encode(), True).finished_rows for key in keys]


def build_acknowledgement(keys, token="token"):
    return Checkpoint(acknowledged_keys=[key.encode() for key in keys], ack_token=token)


def test_rows_below_the_final_row_count_are_finished():
    append = PlannedAppend("stream", 10, [0, 0, 1, 1], [0, 1, 0, 1], [None] * 4)
    checkpoint = Checkpoint([Progress(b"a", []), Progress(b"b", [])], [append])
    assert redeliver_messages([checkpoint], "ab", row_count=13) == [[0, 1], [0]]


def test_only_published_dead_letters_are_finished():
    letters = [PlannedDeadLetter("x", 0, 3), PlannedDeadLetter("y", 0, 5)]
    checkpoint = Checkpoint([Progress(b"a", [])], dead_letters=letters)
    assert redeliver_messages([checkpoint], "a", letters={"y"}) == [[5]]


def test_unused_token_means_that_the_finished_messages_return():
    assert redeliver_messages([build_acknowledgement("aa")], "aaa", tokens={"token"}) == [
        FINISHED,
        FINISHED,
        NEW,
    ]


def test_used_token_means_that_an_equal_message_is_new():
    assert redeliver_messages([build_acknowledgement("aa")], "a") == [NEW]


def test_without_a_token_an_equal_redelivery_is_finished():
    assert redeliver_messages([build_acknowledgement("a", None)], "aa") == [FINISHED, NEW]


def test_broker_restart_can_requeue_the_last_acknowledged_messages():
    checkpoints = [build_acknowledgement("abc"), build_acknowledgement("de")]
    assert redeliver_messages(checkpoints, "cdea", has_restarted=True) == [FINISHED] * 3 + [NEW]


def test_broker_restart_does_not_merge_repeated_messages():
    assert redeliver_messages([build_acknowledgement("aaa")], "aa", has_restarted=True) == [
        NEW,
        NEW,
    ]


def test_first_delivery_is_always_new():
    state = BrokerState({"token"}, has_restarted=True)
    index, _ = recover_progress([build_acknowledgement("a")], state, lambda _: 0, set)
    assert index.take_progress(b"a", is_redelivered=False).finished_rows == NEW
