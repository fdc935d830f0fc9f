"""The hf: scorer on transformers, with tiny classifiers whose outputs are known."""

from importlib.util import find_spec

import pytest

from bing_news.sentiment.base import Document
from bing_news.sentiment.registry import create_scorer
from etl_common.errors import PipelineError, UsageError
from tests.support import skip_or_fail

GENERIC_CLASSES = {"LABEL_0": 0.7, "LABEL_1": 0.2, "LABEL_2": 0.1}


@pytest.fixture(autouse=True)
def require_transformers():
    if not (find_spec("torch") and find_spec("transformers")):
        skip_or_fail("the transformers extra is not installed")


def save_classifier(model_directory, probabilities, model_card=""):
    """Save a BERT that returns `probabilities` for every text. Return its scorer name."""
    import torch
    from transformers import BertConfig, BertForSequenceClassification, BertTokenizer

    sizes = {"hidden_size": 4, "intermediate_size": 4, "num_attention_heads": 1}
    config = BertConfig(
        vocab_size=5, num_hidden_layers=1, id2label=dict(enumerate(probabilities)), **sizes
    )
    model = BertForSequenceClassification(config)
    model.classifier.weight.data.zero_()
    model.classifier.bias.data = torch.tensor(list(probabilities.values())).log()
    model.save_pretrained(model_directory)
    BertTokenizer().save_pretrained(model_directory)
    (model_directory / "README.md").write_text(model_card)
    return f"hf:{model_directory}"


def score_long_headline(scorer):
    [(label, score)] = scorer.score_documents([Document("a long headline " * 400, "en")])
    return label, round(score, 2)


@pytest.mark.parametrize(
    ("probabilities", "expected"),
    [
        ({"Positive": 0.1, "Negative": 0.7, "Neutral": 0.2}, ("negative", -0.6)),
        ({"NEG": 0.01, "POS": 0.99}, ("positive", 0.98)),
        ({"NEGATIVE": 0.3, "POSITIVE": 0.7}, ("neutral", 0.4)),
        (
            {"1 star": 0.1, "2 stars": 0.1, "3 stars": 0.3, "4 stars": 0.25, "5 stars": 0.25},
            ("positive", 0.3),
        ),
    ],
)
def test_class_names_are_mapped_to_labels(tmp_path, probabilities, expected):
    scorer = create_scorer(save_classifier(tmp_path, probabilities))
    assert score_long_headline(scorer) == expected


def test_generic_class_names_require_the_labels_option(tmp_path):
    scorer = create_scorer(save_classifier(tmp_path, GENERIC_CLASSES))
    with pytest.raises(UsageError, match="LABEL_0, LABEL_1, LABEL_2; give one label for each"):
        score_long_headline(scorer)


def test_labels_option_maps_classes_in_order(tmp_path):
    labels = ["neutral", "positive", "negative"]
    scorer = create_scorer(save_classifier(tmp_path, GENERIC_CLASSES), labels)
    assert score_long_headline(scorer) == ("neutral", 0.1)


@pytest.mark.parametrize(
    ("model_card", "languages", "expected"),
    [("", [], ["en"]), ("---\nlanguage: [de, fr]\n---\n", [], ["de", "fr"]), ("", ["fr"], ["fr"])],
)
def test_languages_come_from_the_option_or_the_card(tmp_path, model_card, languages, expected):
    name = save_classifier(tmp_path, {"neg": 0.5, "pos": 0.5}, model_card)
    scorer = create_scorer(name, languages=languages)
    assert list(filter(scorer.supports_language, ("en", "de", "fr", "und"))) == expected


def test_directory_without_a_model_is_reported(tmp_path):
    with pytest.raises(PipelineError, match="could not load"):
        score_long_headline(create_scorer(f"hf:{tmp_path}"))
