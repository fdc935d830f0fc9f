"""Merge an adapter into BERT weights and export them as 8-bit ONNX models, one for each stage.

The graph is built here because the exporters of Optimum and transformers require PyTorch.
"""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper
from onnxruntime.quantization import quantize_dynamic
from safetensors.numpy import load_file

from bing_news.sentiment.embedding.base_model import ATTENTION_HEAD_COUNT, HIDDEN_SIZE, LAYER_COUNT
from etl_common.filesystem import write_atomically

_OPSET_VERSION, _IR_VERSION = 23, 11  # the first versions with the Attention operator
_LAYER_NORM_EPSILON = 1e-12

type Weights = dict[str, np.ndarray]


def export_stages(weights_path: Path, adapter_path: Path, stage_paths: Sequence[Path]) -> None:
    """Write the embeddings and then each encoder layer to `stage_paths`, as models of one text.

    The first maps `token_ids` and `position_ids` to hidden states; the others map `hidden_states`.
    """
    weights = _merge_adapter(load_file(weights_path), load_file(adapter_path))
    logging.disable(logging.WARNING)  # the quantizer logs every node to the root logger
    try:
        for model, stage_path in zip(_build_stages(weights), stage_paths, strict=True):
            with write_atomically(stage_path) as path:
                # `reduce_range` prevents integer overflow on processors without VNNI.
                quantize_dynamic(model, path, ["MatMul"], per_channel=True, reduce_range=True)
    finally:
        logging.disable(logging.NOTSET)


def _build_stages(weights: Weights) -> Iterator[ModelProto]:
    """Yield the model of the embeddings, and that of each encoder layer."""
    builder = _GraphBuilder(weights)
    id_inputs = [
        helper.make_tensor_value_info(name, TensorProto.INT64, [1, "tokens"])
        for name in ("token_ids", "position_ids")
    ]
    yield builder.build_model(id_inputs, builder.add_embeddings())
    for index in range(LAYER_COUNT):
        builder = _GraphBuilder(weights)
        output_name = builder.add_encoder_layer("hidden_states", f"encoder.layer.{index}")
        yield builder.build_model([_describe_hidden_states("hidden_states")], output_name)


def _describe_hidden_states(name: str) -> ValueInfoProto:
    """Return the type and the shape of the tensor `name`, which has a row for each token."""
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, "tokens", HIDDEN_SIZE])


def _merge_adapter(weights: Weights, adapter: Weights) -> Weights:
    """Return `weights` with `NAME.up @ NAME.down` of `adapter` added to each `NAME.weight`."""
    module_names = [key.removesuffix(".up") for key in adapter if key.endswith(".up")]
    return weights | {
        f"{name}.weight": weights[f"{name}.weight"]
        + np.matmul(adapter[f"{name}.up"], adapter[f"{name}.down"], dtype=np.float32)
        for name in module_names
    }


class _GraphBuilder:
    """Builds an ONNX graph. The `add` methods take and return the names of tensors."""

    def __init__(self, weights: Weights) -> None:
        self._weights = weights
        self._nodes: list[NodeProto] = []
        self._initializers: list[TensorProto] = []

    def add_embeddings(self) -> str:
        """Add the token and position lookups. The token type of a single text is always 0."""
        words, positions, token_types = (
            self._weights[f"embeddings.{kind}_embeddings.weight"]
            for kind in ("word", "position", "token_type")
        )
        return self._add_normalized_sum(
            self._add_node("Gather", self._add_constant(words), "token_ids"),
            self._add_node(
                "Gather", self._add_constant(positions + token_types[0]), "position_ids"
            ),
            "embeddings",
        )

    def add_encoder_layer(self, hidden_states: str, name: str) -> str:
        """Add the self-attention and feed-forward blocks of the layer `name`."""
        projections = (
            self._add_linear(hidden_states, f"{name}.attention.self.{projection}")
            for projection in ("query", "key", "value")
        )
        context = self._add_node(
            "Attention",
            *projections,
            q_num_heads=ATTENTION_HEAD_COUNT,
            kv_num_heads=ATTENTION_HEAD_COUNT,
        )
        context = self._add_linear(context, f"{name}.attention.output.dense")
        hidden_states = self._add_normalized_sum(hidden_states, context, f"{name}.attention.output")
        intermediate = self._add_linear(hidden_states, f"{name}.intermediate.dense")
        output = self._add_linear(self._add_node("Gelu", intermediate), f"{name}.output.dense")
        return self._add_normalized_sum(hidden_states, output, f"{name}.output")

    def build_model(self, inputs: list[ValueInfoProto], output_name: str) -> ModelProto:
        """Return the model that maps `inputs` to the tensor `output_name`."""
        output = _describe_hidden_states(output_name)
        return helper.make_model(
            helper.make_graph(self._nodes, "bert", inputs, [output], self._initializers),
            opset_imports=[helper.make_opsetid("", _OPSET_VERSION)],
            ir_version=_IR_VERSION,
        )

    def _add_linear(self, input_name: str, name: str) -> str:
        """Add the linear module `name`."""
        weight = self._add_constant(self._weights[f"{name}.weight"].T)
        product = self._add_node("MatMul", input_name, weight)
        return self._add_node("Add", product, self._add_constant(self._weights[f"{name}.bias"]))

    def _add_normalized_sum(self, left: str, right: str, name: str) -> str:
        """Add the sum of `left` and `right`, followed by the LayerNorm of the module `name`."""
        parameters = (
            self._add_constant(self._weights[f"{name}.LayerNorm.{parameter}"])
            for parameter in ("weight", "bias")
        )
        total = self._add_node("Add", left, right)
        return self._add_node("LayerNormalization", total, *parameters, epsilon=_LAYER_NORM_EPSILON)

    def _add_node(self, operator: str, *input_names: str, **attributes: Any) -> str:
        """Add an `operator` node with one output."""
        output_name = f"value_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, input_names, [output_name], **attributes))
        return output_name

    def _add_constant(self, array: np.ndarray) -> str:
        """Add `array` as an initializer."""
        name = f"weight_{len(self._initializers)}"
        self._initializers.append(numpy_helper.from_array(array, name))
        return name
