"""The subset of Spark SQL for which Sail is known to return what Apache Spark returns.

It is an allowlist, so a construct that nobody has compared is never answered by Sail. Every entry
is exercised by the differential test, `test_sql_differential.py`.
"""

import itertools
import logging
import re
import textwrap
from collections.abc import Iterator

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.annotate_types import annotate_types
from sqlglot.optimizer.qualify import qualify
from sqlglot.tokens import Token, TokenType

from sparkify.lake.layout import COLUMN_TYPES

VERIFIED_FUNCTIONS = {
    *("count", "min", "max", "sum", "avg", "round", "abs", "coalesce", "nullif"),
    *("lower", "upper", "length", "row_number", "rank", "dense_rank", "lag", "lead"),
    *("year", "month", "day", "hour", "minute", "dayofweek", "date", "to_date"),
}

_TEXT, _NUMBER, _TIME = "text", "number", "time"
_TYPE_FAMILIES = {
    _TEXT: exp.DataType.TEXT_TYPES,
    _NUMBER: exp.DataType.NUMERIC_TYPES,
    _TIME: exp.DataType.TEMPORAL_TYPES,
}
_WORDS_BEFORE_PARENTHESIS = VERIFIED_FUNCTIONS | {
    *("select", "distinct", "from", "join", "on", "using", "where", "having", "by", "as", "over"),
    *("union", "all", "and", "or", "not", "in", "between", "when", "then", "else"),
}
_COMPARISONS = (exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE, exp.Between, exp.In)
_ARGUMENT_FAMILIES: dict[type, str] = {
    **dict.fromkeys((exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Neg), _NUMBER),
    **dict.fromkeys((exp.Sum, exp.Avg, exp.Round, exp.Abs), _NUMBER),
    **dict.fromkeys((exp.Lower, exp.Upper, exp.Length, exp.Like), _TEXT),
    **dict.fromkeys((exp.Year, exp.Month, exp.Day, exp.Hour, exp.Minute, exp.DayOfWeek), _TIME),
    **dict.fromkeys((exp.Date, exp.TsOrDsToDate, exp.TimeStrToTime, exp.Cast), _TIME),
}
# The clauses that a node may have, by sqlglot's argument names.
_CLAUSES: dict[type, set[str]] = {
    exp.Select: {
        *("with_", "distinct", "expressions", "from_", "joins", "where", "group", "having"),
        *("order", "limit"),
    },
    exp.Union: {"with_", "this", "expression", "distinct", "order", "limit"},
    exp.With: {"expressions"},
    exp.Table: {"this", "alias"},
    exp.Join: {"this", "side", "kind", "on", "using"},
    exp.Group: {"expressions"},
    exp.Window: {"this", "over", "partition_by", "order"},
    exp.Count: {"this", "big_int"},
    exp.Star: set(),
}
_NODE_TYPES = {
    *(*_COMPARISONS, *_ARGUMENT_FAMILIES, *_CLAUSES, exp.From, exp.Where, exp.Having, exp.Order),
    *(exp.Ordered, exp.Limit, exp.CTE, exp.Subquery, exp.Distinct, exp.TableAlias, exp.Alias),
    *(exp.Column, exp.Identifier, exp.Paren, exp.Literal, exp.Null, exp.Boolean),
    *(exp.And, exp.Or, exp.Not, exp.Is, exp.Case, exp.If, exp.Min, exp.Max, exp.Coalesce),
    *(exp.Nullif, exp.Lag, exp.Lead, exp.RowNumber, exp.Rank, exp.DenseRank, exp.DataType),
}
# Sail cannot parse the exponent notation in which it prints a very small or large double, so such
# a value is cast directly. Up to `_MAX_ROUND_SCALE` digits, a small one rounds to 0 either way.
_MAX_ROUND_SCALE = 4
_ROUND_TEMPLATE = """cast(cast(round(coalesce(
    try_cast(cast({value} as string) as decimal(38, 20)), cast({value} as decimal(38, 20))
), {scale}) as string) as double)"""
_PLAIN_STRING = re.compile(r"'[^'\\]*'")
_PLAIN_NUMBER = re.compile(r"\d{1,15}(\.\d{1,9})?")
_ANSI_STYLE = re.compile(r"\x1b\[\d+m")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d)?")
_EXPLAIN_PREFIX = re.compile(r"\A\s*explain\s", re.IGNORECASE)
_BASE_COLUMNS = {name.lower() for columns in COLUMN_TYPES.values() for name in columns}


def find_unverified_construct(query: str) -> str | None:
    """Describe the first construct of `query` that is outside the subset, if there is one."""
    query = _EXPLAIN_PREFIX.sub("", query)
    logging.getLogger("sqlglot").setLevel(logging.ERROR)
    try:
        if construct := _check_tokens(query):
            return construct
        tree = sqlglot.parse_one(query, "spark")
        if construct := next(filter(None, map(_check_syntax, tree.walk())), None):
            return construct
        tree = qualify(tree, dialect="spark", schema=dict(COLUMN_TYPES))
        tree = annotate_types(tree, dict(COLUMN_TYPES), dialect="spark")
    except (SqlglotError, RecursionError) as error:
        return f"this query ({_ANSI_STYLE.sub('', str(error).splitlines()[0])})"
    return next(filter(None, map(_check_types, tree.walk())), None)


def correct_query(query: str) -> str:
    """Rewrite each `round(x, n)` of the verified `query` to round the decimal digits of x.

    Spark does so, and returns 1.01 for `round(1.005, 2)`; Sail rounds the binary value to 1.0.
    """
    tokens = sqlglot.tokenize(query, "spark")
    for index, (name, parenthesis) in enumerate(itertools.pairwise(tokens)):
        if name.text.lower() == "round" and parenthesis.token_type is TokenType.L_PAREN:
            *commas, end = _find_argument_ends(tokens[index + 2 :])
            if commas:
                value = correct_query(query[parenthesis.end + 1 : commas[0].start])
                call = _ROUND_TEMPLATE.format(
                    value=value, scale=query[commas[0].end + 1 : end.start]
                )
                return query[: name.start] + call + correct_query(query[end.end + 1 :])
    return query


def _find_argument_ends(tokens: list[Token]) -> Iterator[Token]:
    """Yield the commas and the closing parenthesis of the arguments that `tokens` begin with."""
    depth = 0
    for token in tokens:
        if depth == 0 and token.token_type in (TokenType.COMMA, TokenType.R_PAREN):
            yield token
        depth += (token.token_type is TokenType.L_PAREN) - (token.token_type is TokenType.R_PAREN)
        if depth < 0:
            return


def _check_tokens(query: str) -> str | None:
    """Check what the syntax tree hides: the spelling of strings and of function names."""
    tokens = sqlglot.tokenize(query, "spark")
    for token, next_token in itertools.zip_longest(tokens, tokens[1:]):
        text = query[token.start : token.end + 1]
        next_type = next_token and next_token.token_type
        if token.token_type is TokenType.STRING:
            if not _PLAIN_STRING.fullmatch(text) or next_type is TokenType.STRING:
                return f"the quotes or escapes in {text}"
        elif token.token_type is TokenType.NUMBER:
            if not _PLAIN_NUMBER.fullmatch(text):
                return f"the number {text}"
        elif (
            next_type is TokenType.L_PAREN
            and text.isidentifier()
            and text.lower() not in _WORDS_BEFORE_PARENTHESIS
        ):
            return f"{text}(...)"
    return None


def _check_syntax(node: exp.Expr) -> str | None:
    """Check the kind of `node`, and the clauses that it has."""
    node_type = type(node)
    clauses = {name for name, value in node.args.items() if value}
    is_verified = node_type in _NODE_TYPES and clauses <= _CLAUSES.get(node_type, clauses)
    if isinstance(node, exp.Join):
        is_verified = is_verified and node.kind in ("", "INNER", "OUTER", "CROSS")
    elif isinstance(node, exp.Cast):
        is_verified = node.to.is_type("date")
    elif isinstance(node, exp.Round) and "decimals" in clauses:
        # `correct_query` would change the name of a column that has no alias.
        holder = node.find_ancestor(exp.Alias, exp.Where, exp.Having, exp.Order, exp.Select)
        if isinstance(holder, exp.Select):
            return f"{_describe_node(node)} without an alias"
    elif isinstance(node, exp.Subquery) and not isinstance(node.parent, exp.From | exp.Join):
        # A plain filter only: engines differ in how `not in` treats null.
        is_verified = isinstance(node.parent, exp.In) and all(
            isinstance(ancestor, exp.And | exp.Paren)
            for ancestor in _list_ancestors_below_where(node.parent)
        )
    return None if is_verified else _describe_node(node)


def _check_types(node: exp.Expr) -> str | None:
    """Check that `node` needs no implicit cast, and no decimal or overflowing arithmetic."""
    operands = _get_operands(node)
    families = {
        _get_type_family(operand) for operand in operands if not isinstance(operand, exp.Null)
    }
    if isinstance(node, _COMPARISONS) and _TIME in families:
        pattern = _ISO_DATE if any(operand.is_type("date") for operand in operands) else _ISO_TIME
        is_verified = all(
            _get_type_family(operand) == _TIME
            or (operand.is_string and pattern.fullmatch(operand.name))
            for operand in operands
        )
    elif type(node) in _ARGUMENT_FAMILIES:
        is_verified = families == {_ARGUMENT_FAMILIES[type(node)]}
    else:
        is_verified = len(families) <= 1 and None not in families
    if _is_decimal_literal(node):
        sibling_operands = _get_operands(node.parent) if node.parent else []
        is_verified = isinstance(node.parent, _COMPARISONS) or any(
            operand.is_type("double") and not isinstance(operand, exp.Literal)
            for operand in sibling_operands
        )
    elif isinstance(node, exp.Round) and len(operands) > 1:
        scale = operands[1]
        is_verified = (
            node.this.is_type("double")
            and scale.is_int
            and 0 <= int(scale.sql()) <= _MAX_ROUND_SCALE
        )
    elif isinstance(node, exp.Add | exp.Sub | exp.Mul | exp.Sum) and node.is_type("int", "bigint"):
        is_verified = is_verified and not _may_overflow(node, operands)
    return None if is_verified else f"the types in {_describe_node(node)}"


def _get_operands(node: exp.Expr) -> list[exp.Expr]:
    """Return the expressions of `node` whose types must agree or are restricted."""
    match node:
        case exp.In() if query := node.args.get("query"):
            return [node.this, *query.this.selects]
        case exp.Cast():
            return [node.this]
        case exp.Case():
            results = [branch.args["true"] for branch in node.args["ifs"]]
            return [*results, *filter(None, [node.args.get("default")])]
        case exp.If() if node.parent and (subject := node.parent.this):
            return [subject, node.this]
        case exp.Lag() | exp.Lead():
            return [node.this, *filter(None, [node.args.get("default")])]
        case exp.Union():
            return _find_mismatched_columns(node)
    if (
        isinstance(node, (*_COMPARISONS, exp.Coalesce, exp.Nullif))
        or type(node) in _ARGUMENT_FAMILIES
    ):
        return list(node.iter_expressions())
    return []


def _find_mismatched_columns(union: exp.Union) -> list[exp.Expr]:
    """Return the first pair of columns of `union` whose type families differ."""
    for left, right in zip(union.left.selects, union.right.selects, strict=False):
        if _get_type_family(left) != _get_type_family(right):
            return [left, right]
    return []


def _get_type_family(node: exp.Expr) -> str | None:
    """Return the type family of `node`, or None if its type is unknown or has no family."""
    if isinstance(node, exp.TsOrDsToDate) and node.this.type:
        return _TIME if _get_type_family(node.this) == _TIME else None
    for family, types in _TYPE_FAMILIES.items():
        if node.is_type(*types):
            return family
    return None


def _list_ancestors_below_where(node: exp.Expr) -> list[exp.Expr]:
    """Return the ancestors of `node` up to the nearest `where` clause."""
    parent = node.parent
    if parent is None or isinstance(parent, exp.Where):
        return []
    return [parent, *_list_ancestors_below_where(parent)]


def _is_decimal_literal(node: exp.Expr) -> bool:
    """Return whether `node` is a number with a fraction, which Spark types as decimal."""
    return isinstance(node, exp.Literal) and node.is_number and "." in node.name


def _may_overflow(node: exp.Expr, operands: list[exp.Expr]) -> bool:
    """Return whether the integer operation `node` may overflow, which only Spark reports."""
    if isinstance(node, exp.Sum):
        return any(column.name == "ts" for column in node.find_all(exp.Column))
    if not isinstance(node, exp.Mul):
        return node.is_type("int") and any(
            isinstance(operand, exp.Literal) and not _is_small_literal(operand)
            for operand in operands
        )
    factors = [operand for operand in operands if not _is_small_literal(operand)]
    return len(factors) > 1 or not all(
        isinstance(factor, exp.Count | exp.Sum)
        or (
            isinstance(factor, exp.Column)
            and (factor.name in _BASE_COLUMNS or factor.is_type("bigint"))
        )
        for factor in factors
    )


def _is_small_literal(node: exp.Expr) -> bool:
    """Return whether `node` is an integer literal below 100,000."""
    return isinstance(node, exp.Literal) and node.is_int and len(node.name) <= 5


def _describe_node(node: exp.Expr) -> str:
    """Return the beginning of the SQL text of `node`."""
    return f"`{textwrap.shorten(node.sql('spark').replace('`', ''), 60, placeholder='...')}`"
