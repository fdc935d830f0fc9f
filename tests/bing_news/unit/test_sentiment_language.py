import pytest
from hypothesis import given
from hypothesis import strategies as st

from bing_news.sentiment.language import detect_language


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Acme Q3 net up 12 pc", "en"),
        ("STOCKS FALL AS OIL JUMPS", "en"),
        ("Reservoirs Run Dry", "en"),
        ("Le gouvernement annonce une réforme", "fr"),
        ("Sube el paro en Madrid", "es"),
        ("東京で地震がありました", "ja"),
        ("2025 !!", "und"),
    ],
)
def test_language_is_detected(text, expected):
    assert detect_language(text) == expected


@pytest.mark.parametrize("company", ["Northwind", "Contoso", "Siemens", "Nestlé"])
@pytest.mark.parametrize(
    "predicate", ["misses revenue targets", "Q2 sales decline", "CFO resigns", "raises dividend"]
)
def test_short_english_headline_with_latinate_words_is_english(company, predicate):
    assert detect_language(f"{company} {predicate}") == "en"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Northwind senkt die Prognose", "de"),
        ("Neues Update für Windows", "de"),
        ("Northwind supprime des postes", "fr"),
        ("Northwind taglia le stime", "it"),
        ("Northwind verlaagt de prijzen", "nl"),
        ("Apple представила новый iPhone", "ru"),
    ],
)
def test_english_name_does_not_make_a_foreign_headline_english(text, expected):
    assert detect_language(text) == expected


@given(st.text())
def test_any_text_gets_a_language_code(text):
    language = detect_language(text)
    assert language.isalpha()
    assert (language == "und") == (not any(map(str.isalpha, text)))
