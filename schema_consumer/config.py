"""The settings of the writer and the consumer. The field names are those of the options."""

import math
from dataclasses import dataclass
from typing import Literal

DEFAULT_STATE_DATASET = "schema_consumer_state"


@dataclass(frozen=True, kw_only=True)
class MessageConfig:
    """How message bodies are interpreted, and which messages are permitted."""

    table: str | None = None
    allow: tuple[str, ...] = ()
    on_new_field: Literal["dead-letter", "add"] = "dead-letter"
    state_dataset: str = DEFAULT_STATE_DATASET


@dataclass(frozen=True, kw_only=True)
class WriterConfig(MessageConfig):
    """How rows are batched and sent to BigQuery."""

    batch_rows: int = 10_000
    batch_bytes: int = 5_000_000
    senders: int = 1
    recreate_wait: float = 0
    retry_for: float = math.inf


@dataclass(frozen=True, kw_only=True)
class ConsumerConfig:
    """How a queue is consumed."""

    queue: str
    dead_letter_queue: str
    prefetch: int = 4000
    batch_seconds: float = 0.5
    drain_seconds: float = 20.0
    log_seconds: float = 10.0
    delivery_limit: int | None = None
    until_empty: bool = False
