"""The pretrained model e5-small-v2: its dimensions, its files and its tokenizer."""

import hashlib
import os
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from etl_common.errors import PipelineError
from etl_common.output import show_progress

MODEL_NAME = "intfloat/e5-small-v2"
# The adapter is valid only for the weights of this revision.
REVISION = "ffb93f3bd4047442299a41ebb6fa998a38507c52"
MODEL_DIRECTORY_VARIABLE = "BING_NEWS_MODEL_DIR"
LAYER_COUNT = 12
ATTENTION_HEAD_COUNT = 12
HIDDEN_SIZE = 384
MAX_TOKENS = 64

_MAX_CHARACTERS = 2000  # bounds the tokenizer's work; `MAX_TOKENS` is the effective limit
_SHA256_BY_FILE_NAME = {
    "model.safetensors": "45bfa60070649aae2244fbc9d508537779b93b6f353c17b0f95ceccb1c5116c1",
    "tokenizer.json": "d241a60d5e8f04cc1b2b3e9ef7a4921b27bf526d9f6050ab90f9267a1f9e5c66",
}


class HeadlineTokenizer:
    """The model's tokenizer, with the same behaviour on tokenizers 0.23 and 1.x."""

    def __init__(self, tokenizer_path: Path) -> None:
        tokenizer: Any = Tokenizer.from_file(str(tokenizer_path))
        # From 1.0 on, only a compiled tokenizer has `encode`.
        self._tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer

    def encode_text(self, text: str) -> list[int]:
        """Return at most `MAX_TOKENS` token ids, from [CLS] to [SEP]."""
        *token_ids, separator_id = self._tokenizer.encode(text[:_MAX_CHARACTERS]).ids
        return [*token_ids[: MAX_TOKENS - 1], separator_id]


def fetch_model_file(file_name: str) -> Path:
    """Return the path of `file_name` in `MODEL_DIRECTORY_VARIABLE` if set, else download it."""
    if model_directory := os.environ.get(MODEL_DIRECTORY_VARIABLE):
        path = Path(model_directory, file_name)
        _verify_model_file(path)
        return path
    from huggingface_hub import hf_hub_download

    try:
        with show_progress(f"Fetching {file_name} of {MODEL_NAME}"):
            return Path(hf_hub_download(MODEL_NAME, file_name, revision=REVISION))
    except Exception as error:  # huggingface_hub's errors have no common base class
        raise PipelineError(
            f"could not download {MODEL_NAME} from huggingface.co ({type(error).__name__}); "
            f"offline, use --scorer=vader or set {MODEL_DIRECTORY_VARIABLE} to a copy of the model"
        ) from error


def _verify_model_file(path: Path) -> None:
    """Raise `PipelineError` unless `path` exists and has the SHA-256 of `REVISION`."""
    if not path.is_file():
        raise PipelineError(
            f"{MODEL_DIRECTORY_VARIABLE}: {path} is missing; copy it from {MODEL_NAME}"
        )
    with path.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() != _SHA256_BY_FILE_NAME[path.name]:
            raise PipelineError(
                f"{MODEL_DIRECTORY_VARIABLE}: {path} is not from {MODEL_NAME} at {REVISION}"
            )
