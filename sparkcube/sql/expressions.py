"""Reading and editing a user's Spark SQL expression.

The tree is only looked at. Edits are made to the user's own tokens, because SQL regenerated from
a tree can mean something else: sqlglot turns `array(1, 2)[0]` into `ARRAY(0)`.
"""

from collections.abc import Callable, Container
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from sqlglot import exp
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.parsers.spark import SparkParser

from sparkcube.sql.keywords import WITHOUT_BRACKETS
from sparkcube.sql.quoting import quote
from sparkcube.sql.tokens import (
    Word,
    after_group,
    after_operand,
    is_keyword,
    key_at,
    syntax_at,
    text_of,
    tokens_of,
    words_of,
)
from sparkcube.words import fingerprint

MAX_LENGTH = 100_000

UNSTABLE = frozenset(
    """curdate current_catalog current_database current_date current_schema current_time current_timestamp
    current_timezone current_user getdate input_file_block_length input_file_block_start input_file_name java_method
    localtimestamp monotonically_increasing_id now rand randn random randstr reflect session_user shuffle
    spark_partition_id try_reflect uniform user uuid version""".split()  # noqa: SIM905
)
_MOVING_DATES = {"now", "today", "tomorrow", "yesterday"}


class ExpressionError(ValueError):
    """What is wrong with an expression or a name; the caller knows where it stands."""


@dataclass(frozen=True)
class FunctionCall:
    name: str
    arguments: tuple[str, ...]
    distinct: bool
    condition: str | None
    """Of its FILTER clause."""
    sql: str


class _Parser(SparkParser):
    # Spark has no such literal: `list[0]` is an element of the column `list`.
    ARRAY_CONSTRUCTORS: ClassVar[dict[str, Any]] = {}


def parse(text: str) -> exp.Expr:
    """The tree of one plain expression."""
    if len(text) > MAX_LENGTH:
        raise ExpressionError(f"the expression has {len(text):,} characters; the limit is {MAX_LENGTH:,}.")
    try:
        trees = [tree for tree in _Parser(dialect="spark").parse(tokens_of(text), text) if tree]
    except (SqlglotError, RecursionError) as error:
        near = error.errors[0].get("highlight") if isinstance(error, ParseError) and error.errors else None
        hint = _hint(text)
        raise ExpressionError(f"cannot read '{text}' as SQL" + (f", near '{near}'." if near else ".") + hint) from None
    if not trees:
        raise ExpressionError(f"cannot read '{text}' as SQL.")
    tree = trees[0] if len(trees) == 1 else None
    if isinstance(tree, exp.Alias):
        raise ExpressionError(f"'{text}' is not one expression. Put a name that has spaces in `backticks`.")
    if not isinstance(tree, exp.Condition | exp.Filter | exp.WithinGroup | exp.Interval | exp.Window):
        raise ExpressionError(f"'{text}' is not one SQL expression.{_hint(text)}")
    if tree.find(exp.Select, exp.Window):
        raise ExpressionError("subqueries and window functions are not allowed here. Put them in a view.")
    return tree


def require_stable(text: str, allowed: Container[str] = ()) -> None:
    """Refuse what gives another value tomorrow, as stored cells would then drift from a rebuild."""
    words = words_of(text)
    keys = [word.key for word in words] + ["", ""]
    keys = [key.strip("`") if after == "(" else key for key, after in zip(keys, [*keys[1:], ""], strict=True)]
    found = [
        key
        for i, key in enumerate(keys[:-2])
        if keys[i - 1] != "."
        and key not in allowed
        and (
            key in WITHOUT_BRACKETS
            or (key in UNSTABLE and keys[i + 1] == "(")
            or keys[i : i + 3] == ["unix_timestamp", "(", ")"]
            or (key.strip("'\"").lower() in _MOVING_DATES and key[0] in "'\"" and _is_dated(keys, i))
        )
    ]
    if found:
        column = " If it is a column, put it in `backticks`." if found[0] in WITHOUT_BRACKETS else ""
        raise ExpressionError(
            f"{found[0]} gives a different value on each run, so stored cells would go stale. "
            f"Use a fixed value, or put the condition in the question.{column}"
        )


def rewrite(text: str, column: Callable[[list[str]], str]) -> str:
    """Replace each column by `column(its dotted parts)`, and make division by zero NULL."""
    spans: dict[int, tuple[int, list[str]]] = {}
    for node in parse(text).find_all(exp.Column):
        if all("start" in part.meta for part in node.parts):
            spans[node.parts[0].meta["start"]] = (node.parts[-1].meta["end"], [part.name for part in node.parts])
    words: list[Word] = []
    done = -1
    for word in words_of(text):
        if word.start in spans:
            done, parts = spans[word.start]
            words.append(replace(word, text=column(parts)))
        elif word.start > done:
            words.append(word)
    return text_of(_guard_divisors(words))


def replace_calls(text: str, names: Container[str], substitute: Callable[[FunctionCall], str]) -> str:
    """Replace each outermost call of the named functions, with its FILTER, by `substitute(call)`."""
    words, out, i = words_of(text), [], 0
    while i < len(words):
        if (
            words[i].key.strip("`") in names
            and key_at(words, i + 1) == "("
            and (not i or "like" not in words[i - 1].key)
        ):
            call, end = _call(words, i)
            out.append(replace(words[i], text=substitute(call)))
            i = end
        else:
            out.append(words[i])
            i += 1
    return text_of(out)


def as_call(sql: str) -> FunctionCall:
    return _call(words_of(sql), 0)[0]


def conjuncts(sql: str) -> list[str]:
    """The conditions that AND joins at the top."""
    words = words_of(sql)
    if key_at(words, 0) == "(" and after_group(words, 0) == len(words):
        return conjuncts(text_of(words[1:-1]))
    cuts, between, i = [-1], False, 0
    while i < len(words):
        key = words[i].syntax
        if key == "or":
            return [sql]
        if key == "and" and not between:
            cuts.append(i)
        between = key == "between" or (between and key != "and")
        i = after_group(words, i)
    if len(cuts) == 1:
        return [sql]
    return [
        each
        for a, b in zip(cuts, [*cuts[1:], len(words)], strict=True)
        for each in conjuncts(text_of(words[a + 1 : b]))
    ]


def fill_parameters(text: str, value: Callable[[str], str]) -> str:
    """Replace each `:name` outside strings by `value(name)`."""
    try:
        words, out, i = words_of(text), [], 0
    except SqlglotError:
        return text  # parsing it will say what is wrong
    while i < len(words):
        named = words[i].key == ":" and key_at(words, i + 1).isidentifier()
        out.append(replace(words[i], text=value(words[i + 1].text), spaced=True) if named else words[i])
        i += 1 + named
    return text_of(out)


def identity(sql: str) -> str:
    """A fingerprint that spacing, comments and letter case outside strings do not change."""
    return fingerprint([word.key for word in words_of(sql)])


def path(parts: list[str]) -> str:
    return ".".join(map(quote, parts))


def _hint(text: str) -> str:
    """What may lie behind SQL that cannot be read."""
    if set(text) & set("\u2018\u2019\u201c\u201d"):
        return " Use plain quotes, not typographic ones."
    try:
        has_keyword = any(map(is_keyword, tokens_of(text)))
    except SqlglotError:
        return ""
    return " If a name is also a SQL keyword, put it in `backticks`." if has_keyword else ""


def _is_dated(keys: list[str], i: int) -> bool:
    return any(key.startswith(("date", "timestamp", "to_date")) for key in keys[max(i - 2, 0) : i + 3])


def _guard_divisors(words: list[Word]) -> list[Word]:
    # nullif rather than try_divide, which would also hide an overflow.
    for i in reversed(range(len(words) - 1)):
        if words[i].syntax in ("/", "%", "div") and words[i + 1].syntax != "interval":
            end = after_operand(words, i + 1)
            divisor = text_of(words[i + 1 : end])
            if not (divisor.replace(".", "", 1).isdigit() and float(divisor)):
                words[i + 1 : end] = [Word(f"nullif({divisor}, 0)", spaced=True)]
    return words


def _call(words: list[Word], i: int) -> tuple[FunctionCall, int]:
    end = after_group(words, i + 1)
    inner = words[i + 2 : end - 1]
    distinct = syntax_at(inner, 0) == "distinct"
    arguments: list[list[Word]] = [[]]
    j = int(syntax_at(inner, 0) in ("distinct", "all"))
    while j < len(inner):
        after = after_group(inner, j)
        if inner[j].key == ",":
            arguments.append([])
        else:
            arguments[-1] += inner[j:after]
        j = after
    if key_at(words, end) == "within":
        end = after_group(words, end + 2)
    condition = None
    if key_at(words, end) == "filter":
        start, end = end + 3, after_group(words, end + 1)
        condition = text_of(words[start : end - 1])
    return FunctionCall(
        words[i].key.strip("`"), tuple(map(text_of, arguments)), distinct, condition, text_of(words[i:end])
    ), end
