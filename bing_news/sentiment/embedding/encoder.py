"""Sentence embeddings from the fine-tuned e5-small-v2, quantized to 8 bits, on ONNX Runtime."""

import hashlib
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from pathlib import Path

import numpy as np
import onnxruntime

from bing_news.sentiment.embedding.base_model import (
    LAYER_COUNT,
    MODEL_NAME,
    REVISION,
    HeadlineTokenizer,
    fetch_model_file,
)
from etl_common.filesystem import get_cache_directory, write_atomically
from etl_common.locks import hold_exclusive_lock
from etl_common.output import show_progress

_CACHE_VERSION = 3  # increment when `export_stages` writes different graphs
_TEXTS_PER_TASK = 16


class Encoder:
    """Computes mean-pooled embeddings with the base model and the adapter at `adapter_path`."""

    def __init__(self, adapter_path: Path) -> None:
        stage_paths, tokenizer_path = _ensure_cached_model(adapter_path)
        self._tokenizer = HeadlineTokenizer(tokenizer_path)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._embeddings, *self._layers = (
            onnxruntime.InferenceSession(
                path,
                options,
                providers=["CPUExecutionProvider"],
                disabled_optimizers=["SkipLayerNormFusion"],  # slower than the unfused operators
            )
            for path in stage_paths
        )

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        """Return one row for each of `texts`, using every available core."""
        with ThreadPoolExecutor(os.process_cpu_count()) as pool:
            chunks = pool.map(self._embed_chunk, batched(texts, _TEXTS_PER_TASK, strict=False))
            return np.array([row for chunk in chunks for row in chunk], dtype=np.float64)

    def _embed_chunk(self, texts: Sequence[str]) -> list[np.ndarray]:
        """Apply each layer to all `texts` in turn, while its weights are in the processor's cache.

        Each call has one text. A batch shares quantization scales, so its texts affect each other.
        """
        states = list(map(self._embed_tokens, texts))
        for layer in self._layers:
            states = [layer.run(None, {"hidden_states": state})[0] for state in states]
        return [state[0].mean(axis=0) for state in states]

    def _embed_tokens(self, text: str) -> np.ndarray:
        """Return the hidden states of `text` before the first layer."""
        token_ids = np.array([self._tokenizer.encode_text(text)], dtype=np.int64)
        position_ids = np.arange(token_ids.size, dtype=np.int64)[None]
        return self._embeddings.run(None, {"token_ids": token_ids, "position_ids": position_ids})[0]


def _ensure_cached_model(adapter_path: Path) -> tuple[list[Path], Path]:
    """Return the paths of the ONNX stages and the tokenizer, creating them on the first call."""
    cache_directory = get_cache_directory("e5") / f"{REVISION}-{_CACHE_VERSION}"
    adapter_digest = hashlib.sha256(adapter_path.read_bytes()).hexdigest()
    stage_paths = [
        cache_directory / f"{adapter_digest[:16]}-{index}.onnx" for index in range(1 + LAYER_COUNT)
    ]
    tokenizer_path = cache_directory / "tokenizer.json"
    with hold_exclusive_lock(cache_directory / ".lock", wait=True):
        if not tokenizer_path.exists():
            with write_atomically(tokenizer_path) as temporary_path:
                fetch_model_file("tokenizer.json").copy(temporary_path)
        if not all(map(Path.exists, stage_paths)):
            weights_path = fetch_model_file("model.safetensors")
            from bing_news.sentiment.embedding.onnx_export import export_stages

            with show_progress(f"Quantizing {MODEL_NAME} to 8 bits"):
                export_stages(weights_path, adapter_path, stage_paths)
    return stage_paths, tokenizer_path
