"""Fine-tuning and the ONNX export, on PyTorch and the real base model."""

import re
from importlib.util import find_spec

import numpy as np
import pytest
from click.testing import CliRunner
from safetensors.numpy import load_file

from bing_news.sentiment.base import Document
from bing_news.sentiment.dataset import read_examples
from bing_news.sentiment.embedding.base_model import MODEL_NAME, REVISION
from bing_news.sentiment.embedding.encoder import Encoder
from bing_news.sentiment.scorers.e5 import ADAPTER_PATH, E5Scorer
from tests.support import skip_or_fail


@pytest.fixture
def train():
    """The training module, which imports PyTorch."""
    if not (find_spec("torch") and find_spec("transformers")):
        skip_or_fail("the transformers extra is not installed")
    from bing_news.sentiment import train

    return train


def split_words(text):
    return set(re.findall("[a-z0-9]+", text.lower()))


def test_trained_adapter_reproduces_its_training_labels(train, tmp_path, monkeypatch):
    # The labels are the opposite of the sentiment, so the packaged adapter would fail.
    (finance_file := tmp_path / "finance.csv").write_text(
        "text,label\nHeld out,neutral\n"
        "Bank shares plunge,positive\nBank shares soar,negative\nBank to list,neutral\n"
    )
    general_examples = [
        train.TrainingExample("Floods destroy homes", 3, is_finance=False),
        train.TrainingExample("Hikers found safe", -3, is_finance=False),
    ]
    monkeypatch.setattr(train, "HELD_OUT_ROW_COUNT", 1)
    monkeypatch.setattr(train, "read_general_examples", lambda: general_examples)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    adapter_path = tmp_path / "adapter.safetensors"
    arguments = [str(finance_file), f"--output={adapter_path}", "--epochs=30"]
    assert CliRunner().invoke(train.main, arguments, catch_exceptions=False).exit_code == 0
    expected = {
        "Bank shares plunge": "positive",
        "Bank shares soar": "negative",
        "Bank to list": "neutral",
        "Floods destroy homes": "positive",
        "Hikers found safe": "negative",
    }
    documents = [Document(text, "en") for text in expected]
    predictions = E5Scorer(adapter_path).score_documents(documents)
    assert [prediction.label for prediction in predictions] == list(expected.values())


def test_held_out_finance_rows_and_their_duplicates_are_excluded(train, tmp_path):
    lines = [f"Headline {index},neutral" for index in range(1001)]
    (path := tmp_path / "finance.csv").write_text(
        "\n".join(["text,label", *lines, "HEADLINE 7,positive"])
    )
    assert train.read_finance_examples(path) == [("Headline 1000", 1, True)]


def test_general_examples_do_not_resemble_evaluation_headlines(train, real_data):
    evaluation_examples = read_examples(real_data / "sentiment/semeval_general.csv")
    evaluation_words = [split_words(example.text) for example in evaluation_examples]
    for example in train.read_general_examples():
        words = split_words(example.text)
        similarity = max(len(words & other) / len(words | other) for other in evaluation_words)
        assert similarity < 0.25, example.text


def test_onnx_encoder_agrees_with_transformers(train):
    import torch
    from transformers import pipeline

    texts = ["Floods destroy homes", "Café wins a prize", "Shares rise 4% after the merger"]
    extract_features = pipeline("feature-extraction", MODEL_NAME, revision=REVISION)
    adapter = {name: torch.tensor(array).float() for name, array in load_file(ADAPTER_PATH).items()}
    for name, module in extract_features.model.named_modules():
        if f"{name}.up" in adapter:
            module.weight.data += adapter[f"{name}.up"] @ adapter[f"{name}.down"]
    expected = [np.mean(extract_features(text)[0], axis=0) for text in texts]
    correlations = np.corrcoef(Encoder(ADAPTER_PATH).embed_texts(texts), expected)[:3, 3:]
    assert correlations.diagonal().min() > 0.98
    assert correlations[~np.eye(3, dtype=bool)].max() < 0.9
