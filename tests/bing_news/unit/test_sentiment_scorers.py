import pytest

from bing_news.sentiment.base import Document
from bing_news.sentiment.evaluate import LabelResult, evaluate_scorer, print_evaluation
from bing_news.sentiment.registry import create_scorer
from etl_common.errors import UsageError


@pytest.fixture
def evaluation(tmp_path):
    (path := tmp_path / "rows.csv").write_text(
        "text,label\n"
        "Rescued children celebrate a wonderful homecoming,positive\n"
        "Rescued children celebrate a wonderful homecoming,neutral\n"
        "Committee to meet on Tuesday,neutral\n"
        "Dozens killed as earthquake destroys villages,negative\n"
        "Die Regierung beschließt einen neuen Haushalt,negative\n"
    )
    return evaluate_scorer(path, create_scorer("vader"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [("A ‘wonderful’ year", "positive"), ("It isn’t good", "negative"), ("Chaos…", "negative")],
)
def test_vader_reads_words_beside_typographic_punctuation(text, expected):
    [prediction] = create_scorer("vader").score_documents([Document(text, "en")])
    assert prediction.label == expected


def test_unscored_row_counts_as_a_false_negative(evaluation):
    predicted_counts = {"negative": 1, "neutral": 0, "positive": 0, "unscored": 1}
    assert evaluation.labels[0] == LabelResult("negative", 2, predicted_counts, 2 / 3)


def test_evaluation_output_ends_with_accuracy_and_macro_f1(evaluation, capsys):
    print_evaluation(evaluation)
    assert capsys.readouterr().out.endswith("accuracy 0.600\nmacro-F1 0.667\n")


def test_labels_require_a_hugging_face_scorer():
    with pytest.raises(UsageError, match="not --scorer=vader"):
        create_scorer("vader", labels=["negative", "positive"])


def test_azure_endpoint_requires_https(monkeypatch):
    monkeypatch.setenv("AZURE_LANGUAGE_ENDPOINT", "http://language.invalid")
    monkeypatch.setenv("AZURE_LANGUAGE_KEY", "key")
    with pytest.raises(UsageError, match="must start with https://"):
        create_scorer("azure")
