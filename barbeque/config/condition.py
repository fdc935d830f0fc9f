"""Validate user SQL, so that it cannot close the parentheses that it is embedded in."""

import re

_TOKEN = re.compile(
    r"""
      (?P<comment> (?:--|\#) [^\r\n]* | /\* .*? \*/ )
    | (?P<triple> '{3} | "{3} ) (?: \\. | [^\\] )*? (?P=triple)
    | (?! '{3} | "{3} ) (?P<quote> ['"`] ) (?: \\. | [^\\\r\n] )*? (?P=quote)
    | (?P<unclosed> ['"`] | /\* )
    | \w+
    | .
    """,
    re.VERBOSE | re.DOTALL,
)


def validate_condition(condition: str) -> str:
    """Return `condition` without comments. Raise ValueError if it is unbalanced or has a `;`."""
    depth = 0
    tokens = []
    for token in _TOKEN.finditer(condition):
        text = token[0]
        depth += (text == "(") - (text == ")")
        location = f"{text} at character {token.start() + 1}"
        if token["unclosed"]:
            raise ValueError(f"the {location} is never closed")
        if depth < 0 or text == ";":
            raise ValueError(f"the {location} would end the condition")
        tokens.append(" " if token["comment"] else text)
    if depth:
        raise ValueError("a ( is never closed")
    return "".join(tokens).strip()


def list_tokens(condition: str) -> list[str]:
    """Split `condition` into literals and words, so that whitespace changes compare equal."""
    return [token[0] for token in _TOKEN.finditer(condition) if not token[0].isspace()]
