"""Detect the language of a headline. A feed's declared language is often an unchanged default.

py3langid compares byte n-grams, of which a headline has few: it reads "sales decline" as Spanish.
Its log-probabilities are therefore adjusted by a prior for each language and by dictionary lookups.
All adjustments are in nats; a complete sentence gives its language a margin of 30 or more.
"""

import re
from functools import cache

import py3langid
from spellchecker import SpellChecker

UNKNOWN_LANGUAGE = "und"

_MAX_CHARACTERS = 400
_WORD_PATTERN = re.compile(r"[^\W\d_]+")
# Nigerian Pidgin (pcm) shares most of its n-grams with English headlines.
_LOG_PRIORS = {"en": 0, **dict.fromkeys(("de", "es", "fr", "it", "nl", "pt"), -4), "pcm": -99}
_DEFAULT_LOG_PRIOR = -14
_MIN_WORD_LENGTH = 4  # shorter dictionary words occur in many languages
_ENGLISH_WORD_WEIGHT = 7
_CAPITALIZED_ENGLISH_WORD_WEIGHT = 3  # it can be a name in a foreign headline
_FOREIGN_WORD_WEIGHT = -8


def detect_language(text: str) -> str:
    """Return the ISO 639 code of `text`, or `UNKNOWN_LANGUAGE` if it has no letters."""
    text = text[:_MAX_CHARACTERS]
    if not any(map(str.isalpha, text)):
        return UNKNOWN_LANGUAGE
    language = py3langid.classify(text)[0]
    if language == "en" or not re.search("[A-Za-z]", text):
        return language
    scores = {
        code: log_probability + _LOG_PRIORS.get(code, _DEFAULT_LOG_PRIOR)
        for code, log_probability in py3langid.rank(text)
    }
    scores["en"] += sum(map(_get_word_weight, _WORD_PATTERN.findall(text)))
    return max(scores, key=scores.__getitem__)


def _get_word_weight(word: str) -> int:
    """Return the evidence of `word` for English. An unknown capitalized word counts as a name."""
    if word.lower() not in _load_english_dictionary():
        return _FOREIGN_WORD_WEIGHT if word.islower() else 0
    if len(word) < _MIN_WORD_LENGTH:
        return 0
    return _ENGLISH_WORD_WEIGHT if word.islower() else _CAPITALIZED_ENGLISH_WORD_WEIGHT


@cache
def _load_english_dictionary() -> SpellChecker:
    """Return pyspellchecker's English word list."""
    return SpellChecker(language="en")
