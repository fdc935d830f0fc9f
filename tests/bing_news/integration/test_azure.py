"""The Azure scorer on the real SDK, against a mock with the service's limits and errors."""

import json

import pytest
from werkzeug import Response

from tests.bing_news.support import (
    build_article,
    build_url,
    read_articles,
    run_cli,
    run_pipeline,
    write_bing_file,
)

API_PATH = "/language/:analyze-text"
PROBABILITIES = {
    "positive": {"positive": 0.9, "neutral": 0.1, "negative": 0},
    "negative": {"positive": 0, "neutral": 0.2, "negative": 0.8},
    "mixed": {"positive": 0.5, "neutral": 0.1, "negative": 0.4},
}
TITLES = [
    "This is the negative story of the day " * 200,
    "The reviews of the film are mixed",
    "Die Regierung beschließt einen neuen Haushalt",
    "Le gouvernement annonce une réforme",
    "The text of this one is unreadable",
]


def build_error_response(status, code, message, headers=None):
    body = json.dumps({"error": {"code": code, "message": message}})
    return Response(body, status, headers, content_type="application/json")


def build_document_error(document, code, message):
    inner_error = {"code": code, "message": message}
    error = {"code": "InvalidArgument", "message": "Invalid document.", "innererror": inner_error}
    return {"id": document["id"], "error": error}


def handle_request(request):
    if request.headers["Ocp-Apim-Subscription-Key"] != "valid-key":
        return build_error_response(401, "401", "Access denied due to invalid subscription key.")
    documents = request.json["analysisInput"]["documents"]
    if len(documents) > 10 or request.content_length > 1_000_000:
        return build_error_response(400, "InvalidDocumentBatch", "Max 10 records are permitted.")
    predictions, errors = [], []
    for document in documents:
        if not 0 < len(document["text"]) <= 5120 or "unreadable" in document["text"]:
            errors.append(build_document_error(document, "InvalidDocument", "Invalid text."))
        elif document["language"] not in ("en", "de"):
            errors.append(build_document_error(document, "UnsupportedLanguageCode", "Invalid."))
        else:
            label = next((name for name in PROBABILITIES if name in document["text"]), "positive")
            prediction = {"sentiment": label, "confidenceScores": PROBABILITIES[label]}
            predictions.append(prediction | {"id": document["id"], "sentences": [], "warnings": []})
    results = {"documents": predictions, "errors": errors, "modelVersion": "2025-01-01"}
    body = json.dumps({"kind": "SentimentAnalysisResults", "results": results})
    return Response(body, content_type="application/json")


@pytest.fixture
def azure_environment(httpserver):
    httpserver.expect_request(API_PATH).respond_with_handler(handle_request)
    return {"AZURE_LANGUAGE_ENDPOINT": httpserver.url_for(""), "AZURE_LANGUAGE_KEY": "valid-key"}


@pytest.fixture
def input_file(tmp_path):
    return write_bing_file(tmp_path / "input.json", *map(build_article, range(25)))


@pytest.fixture
def multilingual_file(tmp_path):
    articles = (
        build_article(index, name=title, description=None) for index, title in enumerate(TITLES)
    )
    return write_bing_file(tmp_path / "multilingual.json", *articles)


def test_document_errors_leave_only_those_articles_unscored(
    output_directory, multilingual_file, azure_environment, caplog
):
    run_pipeline(output_directory, multilingual_file, scorer="azure", env=azure_environment)
    table = [row for _, row in sorted(read_articles(output_directory).items())]
    assert [(row["sentiment"], row["sentiment_score"]) for row in table] == [
        ("negative", -0.8),
        ("neutral", 0.1),
        ("positive", 0.9),
        (None, None),
        (None, None),
    ]
    assert "did not score 'The text of this one" in caplog.text


def test_another_scorer_keeps_scores_in_languages_that_it_does_not_support(
    output_directory, multilingual_file, azure_environment
):
    run_pipeline(output_directory, multilingual_file, scorer="azure", env=azure_environment)
    run_cli("score", "--output", output_directory, "--scorer", "vader")
    table = read_articles(output_directory)
    assert [table[build_url(index)]["scorer"] for index in (1, 2)] == ["vader", "azure"]


def test_scores_received_before_a_quota_error_are_not_requested_again(
    output_directory, input_file, azure_environment, httpserver
):
    httpserver.expect_oneshot_request(API_PATH).respond_with_response(
        build_error_response(429, "429", "Rate limit is exceeded.", {"Retry-After": "1"})
    )
    httpserver.expect_oneshot_request(API_PATH).respond_with_handler(handle_request)
    httpserver.expect_oneshot_request(API_PATH).respond_with_response(
        build_error_response(403, "403", "Out of call volume quota.")
    )
    result = run_pipeline(
        output_directory, input_file, scorer="azure", env=azure_environment, exit_code=1
    )
    assert "Out of call volume quota" in result.stderr
    assert sum(row["scorer"] == "azure" for row in read_articles(output_directory).values()) == 10
    for expected in ("15 scored", "0 scored"):
        result = run_cli("score", "-o", output_directory, "--scorer=azure", env=azure_environment)
        assert result.stdout.startswith(expected)
    assert len(httpserver.log) == 5


def test_missing_variables_are_named(output_directory, input_file):
    result = run_pipeline(output_directory, input_file, scorer="azure", exit_code=2)
    assert "AZURE_LANGUAGE_KEY" in result.stderr


def test_invalid_key_is_reported_without_its_value(output_directory, input_file, azure_environment):
    env = azure_environment | {"AZURE_LANGUAGE_KEY": "s3cret"}
    result = run_pipeline(output_directory, input_file, scorer="azure", env=env, exit_code=1)
    assert "invalid subscription key" in result.stderr
    assert "s3cret" not in result.output
