"""Train a low-rank adapter (LoRA) for the encoder's upper layers, and the scorer's heads."""

import logging
import random
from collections import defaultdict
from collections.abc import Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np
import torch
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional as F
from transformers import BertConfig, BertModel, get_linear_schedule_with_warmup

from bing_news.sentiment.base import LABELS
from bing_news.sentiment.embedding.base_model import (
    ATTENTION_HEAD_COUNT,
    HIDDEN_SIZE,
    LAYER_COUNT,
    HeadlineTokenizer,
    fetch_model_file,
)

log = logging.getLogger(__name__)

_FROZEN_LAYER_COUNT = 4
_RANK = 16
_BATCH_SIZE = 16
_ADAPTER_LEARNING_RATE = 5e-4
_HEAD_LEARNING_RATE = 5e-3
_WARMUP_FRACTION = 0.1
_MAX_GRADIENT_NORM = 1
_GATE_LOSS_WEIGHT = 0.3
_HEAD_SIZES = {"finance": len(LABELS), "general": 1, "gate": 1}
_SEED = 0


class TrainingExample(NamedTuple):
    """A headline. `target` is an index into `LABELS` if `is_finance`, else a valence."""

    text: str
    target: int
    is_finance: bool


class _AdaptedLinear(nn.Module):
    """A frozen linear module plus the trainable update `up @ down`, which starts at zero."""

    def __init__(self, base: nn.Linear) -> None:
        super().__init__()
        self.base = base
        self.down = nn.Linear(base.in_features, _RANK, bias=False).weight
        self.up = nn.Parameter(torch.zeros(base.out_features, _RANK))

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        """Apply the base module and the update to `inputs`."""
        return self.base(inputs) + inputs @ self.down.T @ self.up.T


def train_adapter(examples: Sequence[TrainingExample], epoch_count: int) -> dict[str, np.ndarray]:
    """Return the tensors of the adapter and the heads, in 16-bit floating point."""
    torch.manual_seed(_SEED)
    model = _load_base_model()
    tokenizer = HeadlineTokenizer(fetch_model_file("tokenizer.json"))
    token_ids = [tokenizer.encode_text(example.text) for example in examples]
    frozen_states = _compute_frozen_states(model, token_ids)
    upper_layers = _add_adapters(model)
    heads = nn.ModuleDict({name: nn.Linear(HIDDEN_SIZE, n) for name, n in _HEAD_SIZES.items()})
    for parameter in heads.parameters():
        nn.init.zeros_(parameter)
    adapter = {name: value for name, value in model.named_parameters() if value.requires_grad}
    parameters = adapter | dict(heads.named_parameters())

    rng = random.Random(_SEED)
    batches = [batch for _ in range(epoch_count) for batch in _build_batches(token_ids, rng)]
    optimizer = torch.optim.AdamW(
        [
            {"params": list(adapter.values()), "lr": _ADAPTER_LEARNING_RATE},
            {"params": list(heads.parameters()), "lr": _HEAD_LEARNING_RATE},
        ],
        fused=True,
    )
    warmup_step_count = int(_WARMUP_FRACTION * len(batches))
    scheduler = get_linear_schedule_with_warmup(optimizer, warmup_step_count, len(batches))
    for step, batch in enumerate(batches, 1):
        embeddings = upper_layers(torch.stack([frozen_states[index] for index in batch])).mean(1)
        loss = _compute_loss(heads, embeddings, [examples[index] for index in batch])
        loss.backward()
        nn.utils.clip_grad_norm_(parameters.values(), _MAX_GRADIENT_NORM)
        optimizer.step()
        scheduler.step()
        optimizer.zero_grad()
        if step % 100 == 0:
            log.info("Step %d of %d: loss %.3f", step, len(batches), loss.item())
    return {name: value.detach().half().numpy() for name, value in parameters.items()}


def _load_base_model() -> BertModel:
    """Return the pretrained encoder, frozen and without dropout."""
    config = BertConfig(
        hidden_size=HIDDEN_SIZE,
        intermediate_size=4 * HIDDEN_SIZE,
        num_hidden_layers=LAYER_COUNT,
        num_attention_heads=ATTENTION_HEAD_COUNT,
    )
    model = BertModel(config, add_pooling_layer=False)
    weights = load_file(fetch_model_file("model.safetensors"))
    model.load_state_dict({name: weights[name] for name in model.state_dict()})
    return model.eval().requires_grad_(False)


def _compute_frozen_states(model: BertModel, token_ids: list[list[int]]) -> dict[int, torch.Tensor]:
    """Return the output of the frozen layers by example index, for reuse in every epoch."""
    frozen_layers = nn.Sequential(model.embeddings, *model.encoder.layer[:_FROZEN_LAYER_COUNT])
    states: dict[int, torch.Tensor] = {}
    for batch in _build_batches(token_ids, random.Random(_SEED)):
        outputs = frozen_layers(torch.tensor([token_ids[index] for index in batch]))
        states.update(zip(batch, outputs, strict=True))
    return states


def _add_adapters(model: BertModel) -> nn.Sequential:
    """Wrap each linear module above the frozen layers, and return those upper layers."""
    upper_layers = nn.Sequential(*model.encoder.layer[_FROZEN_LAYER_COUNT:])
    for name, module in list(upper_layers.named_modules()):
        if isinstance(module, nn.Linear):
            upper_layers.set_submodule(name, _AdaptedLinear(module))
    return upper_layers


def _build_batches(token_ids: list[list[int]], rng: random.Random) -> list[tuple[int, ...]]:
    """Return shuffled batches of example indexes. Equal lengths in a batch avoid padding."""
    indexes_by_length = defaultdict(list)
    for index in rng.sample(range(len(token_ids)), len(token_ids)):
        indexes_by_length[len(token_ids[index])].append(index)
    batches = [
        batch
        for indexes in indexes_by_length.values()
        for batch in batched(indexes, _BATCH_SIZE, strict=False)
    ]
    rng.shuffle(batches)
    return batches


def _compute_loss(
    heads: nn.ModuleDict, embeddings: torch.Tensor, examples: list[TrainingExample]
) -> torch.Tensor:
    """Return the loss of each example under the head of its domain, plus the gate's loss."""
    targets = torch.tensor([example.target for example in examples])
    is_finance = torch.tensor([example.is_finance for example in examples])
    finance_logits = heads["finance"](embeddings[is_finance])
    valences = heads["general"](embeddings[~is_finance])[:, 0]
    gate_logits = heads["gate"](embeddings)[:, 0]
    return (
        F.cross_entropy(finance_logits, targets[is_finance], reduction="sum")
        + F.mse_loss(valences, targets[~is_finance].float(), reduction="sum")
        + _GATE_LOSS_WEIGHT
        * F.binary_cross_entropy_with_logits(gate_logits, is_finance.float(), reduction="sum")
    ) / _BATCH_SIZE
