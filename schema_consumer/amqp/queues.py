"""Declare queues, and discover the type and arguments of existing ones."""

import re
from dataclasses import dataclass
from typing import Any

import pika
from pika.exceptions import ChannelClosedByBroker

from etl_common.errors import UsageError
from schema_consumer.amqp.connection import RPC_TIMEOUT_SECONDS

# A classic queue has no delivery limit, so reading it without acknowledging loses nothing.
CLASSIC_QUEUE_ARGUMENTS = {"x-queue-type": "classic"}
_DEFAULT_DELIVERY_LIMIT = 20
_MISMATCH = re.compile(
    r"inequivalent arg '([\w-]+)'.* current is (?:none|(?:the value )?'(.*?)'(?: of type '\w+')?)$"
)


@dataclass(frozen=True)
class QueueProfile:
    """The properties of a queue that affect how it is consumed safely."""

    delivery_limit: int | None
    is_auto_delete: bool
    allows_exclusive_consumer: bool

    def is_near_delivery_limit(self, is_redelivered: bool, properties: Any) -> bool:
        """Return whether a message has used three quarters of the deliveries that it may have."""
        if not is_redelivered or self.delivery_limit is None:
            return False
        delivery_count = (properties.headers or {}).get("x-delivery-count")
        return isinstance(delivery_count, int) and delivery_count >= self.delivery_limit * 3 // 4


def get_queue_status(connection: pika.Connection, queue: str) -> Any:
    """Return the `message_count` and `consumer_count` of `queue`, or None if it does not exist."""
    try:
        return _send_declare(connection, queue, passive=True)
    except ChannelClosedByBroker as error:
        # A queue whose node is down also gets a 404, and must not be taken for a missing one.
        if error.reply_code != 404 or "no queue" not in error.reply_text:
            raise
        return None


def ensure_queue(
    connection: pika.Connection, queue: str, arguments: dict[str, Any] | None = None
) -> None:
    """Declare `queue` as durable unless it exists. Without `arguments`, it has the default type."""
    if get_queue_status(connection, queue):
        return
    try:
        _send_declare(connection, queue, arguments=arguments or {"x-delivery-limit": -1})
    except ChannelClosedByBroker as error:
        if error.reply_code != 406:
            raise
        if not get_queue_status(connection, queue):  # Only a quorum queue accepts a limit.
            _send_declare(connection, queue, arguments=arguments)


def try_lock_queue(connection: pika.Connection, queue: str) -> bool:
    """Try to become the only consumer of `queue` until `connection` closes.

    The lock is an exclusive queue, because a quorum queue ignores a consumer's `exclusive` flag.
    """
    try:
        _send_declare(
            connection,
            f"{queue}.lock",
            durable=False,
            exclusive=True,
            arguments=CLASSIC_QUEUE_ARGUMENTS,
        )
    except ChannelClosedByBroker as error:
        if error.reply_code != 405:
            raise
        return False
    return True


def inspect_queue(
    connection: pika.Connection, queue: str, delivery_limit: int | None = None
) -> QueueProfile:
    """Return the profile of the existing `queue`. `delivery_limit` overrides the queue's own."""
    properties, is_complete = _discover_properties(connection, queue)
    queue_type = properties.get("x-queue-type", "classic") if is_complete else None
    if properties.get("x-queue-type") == "stream":
        raise UsageError(
            f"queue {queue} is a stream, which keeps acknowledged messages and would be read from "
            "its end; use a classic or quorum queue"
        )
    if delivery_limit is None:
        delivery_limit = properties.get("x-delivery-limit", _DEFAULT_DELIVERY_LIMIT)
    is_unlimited = queue_type == "classic" or delivery_limit < 0
    return QueueProfile(
        delivery_limit=None if is_unlimited else delivery_limit,
        is_auto_delete=properties["auto_delete"],
        allows_exclusive_consumer=is_complete and not properties.get("x-single-active-consumer"),
    )


def _discover_properties(connection: pika.Connection, queue: str) -> tuple[dict[str, Any], bool]:
    """Return the flags and arguments of `queue`, and whether all of them were discovered.

    AMQP cannot read them, but the error of a mismatched declaration states one current value.
    """
    properties: dict[str, Any] = {"durable": True, "auto_delete": False, **CLASSIC_QUEUE_ARGUMENTS}
    discovered_names = set()
    while True:
        arguments = {name: value for name, value in properties.items() if name.startswith("x-")}
        flags = {name: properties[name] for name in ("durable", "auto_delete")}
        try:
            _send_declare(connection, queue, arguments=arguments, **flags)
            return properties, True
        except ChannelClosedByBroker as error:
            match = _MISMATCH.search(error.reply_text)
        if not match or match[1] in discovered_names:
            return properties, False
        name, text = match.groups()
        discovered_names.add(name)
        if text is None:
            properties.pop(name, None)
        elif re.fullmatch(r"-?\d+", text):
            properties[name] = int(text)
        else:
            properties[name] = {"true": True, "false": False}.get(text, text)


def _send_declare(connection: pika.Connection, queue: str, **options: Any) -> Any:
    """Send `queue.declare` on a temporary channel, because an error closes the channel."""
    channel = connection.channel(timeout=RPC_TIMEOUT_SECONDS)
    try:
        options = {"durable": True, "timeout": RPC_TIMEOUT_SECONDS} | options
        return channel.queue_declare(queue, **options).method
    finally:
        channel.abort()
