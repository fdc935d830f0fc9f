"""Scoring through the command line, and the default scorer on the real model."""

import subprocess
import sys

import pytest

from bing_news.sentiment.base import Document
from bing_news.sentiment.embedding.base_model import (
    MODEL_NAME,
    HeadlineTokenizer,
    fetch_model_file,
)
from bing_news.sentiment.scorers.e5 import E5Scorer
from etl_common.errors import PipelineError
from etl_common.filesystem import get_cache_directory
from tests.bing_news.support import (
    build_article,
    build_url,
    count_commits,
    read_articles,
    run_cli,
    run_pipeline,
    write_bing_file,
)
from tests.support import run_command, skip_or_fail

POSITIVE = "Rescued children celebrate a wonderful homecoming"
NEGATIVE = "Dozens killed as earthquake destroys villages"
NEUTRAL = "Committee to meet on Tuesday"
GERMAN = "Die Regierung beschließt einen neuen Haushalt für das kommende Jahr"


@pytest.fixture(scope="module")
def e5_scorer():
    """The default scorer, with its model in the cache directory."""
    scorer = E5Scorer()
    try:
        score_texts(scorer, NEUTRAL)
    except PipelineError as error:
        skip_or_fail(str(error))
    return scorer


@pytest.fixture
def input_file(tmp_path):
    titles = enumerate([POSITIVE, NEGATIVE, NEUTRAL, GERMAN, None])
    articles = (build_article(index, name=title, description=None) for index, title in titles)
    return write_bing_file(tmp_path / "input.json", *articles)


@pytest.fixture
def labelled_file(tmp_path):
    (path := tmp_path / "labelled.csv").write_text(f"text,label\n{POSITIVE},positive\n")
    return path


@pytest.fixture
def offline_environment(e5_scorer, tmp_path):
    """An empty cache, and `tmp_path` as a model directory that has only the tokenizer."""
    (tmp_path / "tokenizer.json").symlink_to(fetch_model_file("tokenizer.json"))
    return {"BING_NEWS_MODEL_DIR": tmp_path, "XDG_CACHE_HOME": tmp_path, "HF_HUB_OFFLINE": "1"}


def score_texts(scorer, *texts):
    return list(scorer.score_documents([Document(text, "en") for text in texts]))


def parse_macro_f1(result):
    name, value = result.stdout.splitlines()[-1].split()
    assert name == "macro-F1"
    return float(value)


@pytest.mark.parametrize(("scorer", "model_id"), [("e5", "e5-v2"), ("vader", "vader")])
def test_only_english_articles_are_scored(output_directory, input_file, scorer, model_id, request):
    if scorer == "e5":
        request.getfixturevalue("e5_scorer")
    run_pipeline(output_directory, input_file, scorer=scorer)
    table = [row for _, row in sorted(read_articles(output_directory).items())]
    assert [row["sentiment"] for row in table] == ["positive", "negative", "neutral", None, None]
    assert [row["scorer"] for row in table] == [model_id] * 3 + [None] * 2
    assert [row["language"] for row in table] == ["en", "en", "en", "de", "und"]
    positive, negative, neutral, *unscored = (row["sentiment_score"] for row in table)
    assert -1 <= negative < neutral < positive <= 1
    assert unscored == [None, None]


def test_rerun_scores_and_commits_nothing(output_directory, input_file):
    run_pipeline(output_directory, input_file, scorer="vader")
    commit_count = count_commits(output_directory)
    assert "\n0 scored" in run_pipeline(output_directory, input_file, scorer="vader").stdout
    assert count_commits(output_directory) == commit_count


def test_only_new_and_changed_headlines_are_scored(output_directory, tmp_path, input_file):
    run_pipeline(output_directory, input_file, scorer="vader")
    second_file = write_bing_file(
        tmp_path / "second.json",
        build_article(0, name=NEGATIVE, description=None),
        build_article(1, name=NEGATIVE, description=None, category="Science"),
        build_article(7, name=POSITIVE),
    )
    result = run_pipeline(output_directory, second_file, scorer="vader")
    assert "1 added, 2 updated\n2 scored" in result.stdout
    assert read_articles(output_directory)[build_url(0)]["sentiment"] == "negative"


def test_overwrite_keeps_the_scores_of_unchanged_headlines(output_directory, input_file):
    run_pipeline(output_directory, input_file, scorer="vader")
    result = run_pipeline(
        output_directory, input_file, scorer="vader", options=["--mode=overwrite"]
    )
    assert "\n0 scored" in result.stdout


def test_unknown_scorer_is_rejected_before_any_output(output_directory, input_file):
    assert (
        "use e5, vader"
        in run_pipeline(output_directory, input_file, scorer="best", exit_code=2).stderr
    )
    assert not output_directory.exists()


def test_invalid_labelled_file_exits_with_code_1(labelled_file):
    labelled_file.write_text("text,label\nA,happy\n")
    assert "labelled.csv:2: label 'happy'" in run_cli("evaluate", labelled_file, exit_code=1).stderr


def test_missing_model_still_gives_table_and_dashboard(output_directory, tmp_path, input_file):
    env = {"BING_NEWS_MODEL_DIR": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    result = run_pipeline(output_directory, input_file, scorer="e5", env=env, exit_code=1)
    assert "tokenizer.json is missing" in result.stderr
    assert len(read_articles(output_directory)) == 5
    assert (output_directory / "dashboard.html").exists()


def test_model_directory_with_other_weights_is_rejected(
    offline_environment, labelled_file, tmp_path
):
    (tmp_path / "model.safetensors").write_bytes(b"truncated")
    result = run_command(
        "bing-news", "evaluate", labelled_file, env=offline_environment, check=False
    )
    assert f"model.safetensors is not from {MODEL_NAME}" in result.stderr


def test_model_is_exported_offline_without_warnings(offline_environment, labelled_file, tmp_path):
    (tmp_path / "model.safetensors").symlink_to(fetch_model_file("model.safetensors"))
    result = run_command("bing-news", "evaluate", labelled_file, env=offline_environment)
    assert parse_macro_f1(result) == 1
    assert "warning" not in result.stderr.lower()


def test_long_text_is_truncated_between_the_special_tokens(e5_scorer):
    tokenizer = HeadlineTokenizer(fetch_model_file("tokenizer.json"))
    assert tokenizer.encode_text("Hello world") == [101, 7592, 2088, 102]
    assert tokenizer.encode_text("hello " * 1000) == [101, *[7592] * 62, 102]


def test_score_is_independent_of_the_other_headlines(e5_scorer):
    [expected] = score_texts(e5_scorer, NEUTRAL)
    _, actual, _ = score_texts(e5_scorer, POSITIVE, NEUTRAL, NEGATIVE * 500)
    assert actual == (expected.label, pytest.approx(expected.score, abs=1e-9))


def test_default_scorer_does_not_import_pytorch(e5_scorer, labelled_file):
    code = (
        "import sys; from bing_news.cli import main;"
        "main(['evaluate', sys.argv[1]], standalone_mode=False); sys.exit('torch' in sys.modules)"
    )
    stdout = subprocess.check_output([sys.executable, "-c", code, labelled_file], text=True)
    assert stdout.endswith("macro-F1 1.000\n")


def test_default_scorer_writes_no_telemetry_id(e5_scorer, labelled_file, tmp_path, monkeypatch):
    (cache_directory := tmp_path / ".cache").mkdir()
    (cache_directory / "batch-pipelines").symlink_to(get_cache_directory(""))
    for name in ("ORT_DISABLE_TELEMETRY", "CI"):  # ONNX Runtime disables telemetry if CI is set
        monkeypatch.delenv(name, raising=False)
    env = {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(cache_directory)}
    run_command("bing-news", "evaluate", labelled_file, env=env)
    assert [path.name for path in cache_directory.iterdir()] == ["batch-pipelines"]


@pytest.mark.parametrize(
    ("dataset", "held_out_lines", "min_macro_f1"),
    [("semeval_general", slice(2, None, 2), 0.64), ("sentfin_finance", slice(1, 1001), 0.86)],
)
def test_macro_f1_on_held_out_rows(
    e5_scorer, real_data, labelled_file, dataset, held_out_lines, min_macro_f1
):
    lines = (real_data / f"sentiment/{dataset}.csv").read_text().splitlines()
    labelled_file.write_text("\n".join([lines[0], *lines[held_out_lines]]))
    assert parse_macro_f1(run_cli("evaluate", labelled_file)) >= min_macro_f1
