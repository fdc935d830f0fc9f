"""`dead-letters`: select, show, export, replay and purge rejected messages."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from fnmatch import fnmatchcase
from itertools import islice
from typing import Any, BinaryIO

from etl_common.errors import PipelineError
from etl_common.output import print_json, print_table
from schema_consumer.amqp.dead_letters import DeadLetterQueue, StoredLetter
from schema_consumer.errors import InvalidMessageError
from schema_consumer.messages.decoder import decode_body
from schema_consumer.messages.splitter import split_messages

_PREVIEW_LENGTH = 80
_ID_COMMENT = re.compile(rb"^# dead letter (\S+?):.*\n", re.MULTILINE)
_UNSAFE_ACTIONS = ("update", "delete")


@dataclass(frozen=True)
class LetterFilter:
    """The options that select dead letters. A letter must match all that are set."""

    ids: tuple[str, ...] = ()
    reason: str | None = None
    table_pattern: str | None = None
    action: str | None = None
    since: datetime | None = None
    limit: int | None = None

    def select_letters(
        self, queue: DeadLetterQueue
    ) -> Iterator[tuple[StoredLetter, dict[str, str]]]:
        """Yield the matching letters of `queue` with their descriptions, oldest first."""
        described = ((letter, describe_letter(letter)) for letter in queue)
        return islice(
            (pair for pair in described if self._matches_description(pair[1])), self.limit
        )

    def _matches_description(self, description: dict[str, str]) -> bool:
        """Return whether the letter with `description` is selected."""
        text = f"{description['path']}: {description['reason']}".lower()
        return (
            (not self.ids or description["id"] in self.ids)
            and (not self.reason or self.reason.lower() in text)
            and (not self.table_pattern or fnmatchcase(description["table"], self.table_pattern))
            and self.action in (None, description["action"])
            and (not self.since or description["time"] >= self.since.isoformat())
        )


def describe_letter(letter: StoredLetter) -> dict[str, str]:
    """Return the fields that `list --json` prints."""
    action, table = _get_action_and_table(letter.body)
    return {
        "id": letter.letter_id,
        **{name: letter.get_header(name) for name in ("time", "path", "reason", "detail")},
        "action": action,
        "table": table,
        "message": letter.body.decode(errors="backslashreplace"),
    }


def print_letters(queue: DeadLetterQueue, selection: LetterFilter, as_json: bool) -> None:
    """Print the selected letters as JSON lines, or as a table with truncated bodies."""
    descriptions = (description for _, description in selection.select_letters(queue))
    if as_json:
        for description in descriptions:
            print(json.dumps(description))
        return
    columns = ("id", "time", "path", "reason", "message")
    previews = (item | {"message": item["message"][:_PREVIEW_LENGTH]} for item in descriptions)
    print_table(columns, ([preview[column] for column in columns] for preview in previews))


def print_summary(queue: DeadLetterQueue, selection: LetterFilter, as_json: bool) -> None:
    """Print the number of letters for each table, field and reason, most frequent first."""
    counts = Counter(
        (item["table"], re.sub(r"\[\d+]", "[]", item["path"]), item["reason"])
        for _, item in selection.select_letters(queue)
    )
    columns = ("count", "table", "path", "reason")
    rows = [(count, *group) for group, count in counts.most_common()]
    if as_json:
        print_json([dict(zip(columns, row, strict=True)) for row in rows])
    else:
        print_table(columns, rows)


def export_letters(queue: DeadLetterQueue, selection: LetterFilter, file: BinaryIO) -> int:
    """Write the selected bodies as a message file, each after a comment with its id and reason."""
    count = 0
    for letter, item in selection.select_letters(queue):
        error = InvalidMessageError(item["reason"], item["path"], item["detail"])
        comment = f"# dead letter {item['id']}: {error.format_line(include_detail=True)}"
        file.write(b"%b\n%b\n" % (comment.encode(), letter.body.strip()))
        count += 1
    return count


def read_corrections(file: BinaryIO) -> dict[str, bytes]:
    """Return the body under each id comment of an exported and edited `file`."""
    preamble, *parts = _ID_COMMENT.split(file.read().removeprefix(b"\xef\xbb\xbf"))
    if not parts or any(split_messages(preamble.splitlines(keepends=True))):
        raise PipelineError(f"{file.name}: expected a '# dead letter ID:' line above each message")
    corrections = {}
    for letter_id, text in zip(parts[::2], parts[1::2], strict=True):
        bodies = [body for _, body in split_messages(text.splitlines(keepends=True))]
        if len(bodies) > 1:
            raise PipelineError(
                f"{file.name}: expected one message for dead letter {letter_id.decode()}, "
                f"found {len(bodies)}"
            )
        if bodies:
            corrections[letter_id.decode()] = bodies[0]
    if not corrections:
        raise PipelineError(f"{file.name} contains no messages")
    return corrections


def replay_letters(
    queue: DeadLetterQueue,
    destination: str,
    selection: LetterFilter,
    corrections: dict[str, bytes] | None,
    dry_run: bool,
) -> str:
    """Move the selected letters to `destination`, and return a summary.

    An old update or delete could undo later messages, so it moves only if `--id` or `--action`
    names it. With `corrections`, only their letters move, with the corrected bodies.
    """
    moved_count = skipped_count = 0
    for letter, item in selection.select_letters(queue):
        body = letter.body if corrections is None else corrections.get(item["id"])
        if body is None:
            continue
        is_named = selection.ids or selection.action
        if not is_named and _get_action_and_table(body)[0] in _UNSAFE_ACTIONS:
            skipped_count += 1
            continue
        moved_count += 1
        if not dry_run:
            queue.move_letter(letter, destination, body)
    summary = (
        f"{moved_count} dead letters {'would be ' if dry_run else ''}replayed to {destination}"
    )
    if skipped_count:
        summary += (
            f"; {skipped_count} updates and deletes were kept: name them with --id or --action"
        )
    return summary


def purge_letters(queue: DeadLetterQueue, selection: LetterFilter, dry_run: bool) -> str:
    """Delete the selected letters, and return a summary."""
    count = 0
    for letter, _ in selection.select_letters(queue):
        count += 1
        if not dry_run:
            queue.delete_letter(letter)
    return f"{count} dead letters {'would be ' if dry_run else ''}deleted"


def _get_action_and_table(body: bytes) -> tuple[str, str]:
    """Return the action and the `dataset.table` of a possibly invalid message, as far as known."""
    try:
        message: Any = decode_body(body)
        schema = message["data"]["schema"]
        keys = ["dataset", "table"] if str(message["target"]).lower() == "table" else ["dataset"]
        names = [schema.get(key) for key in keys[:-1]] + [
            schema.get(keys[-1]) or schema.get("name")
        ]
        return str(message["action"]).lower(), ".".join(map(str, filter(None, names)))
    except InvalidMessageError, TypeError, KeyError, AttributeError:
        return "", ""
