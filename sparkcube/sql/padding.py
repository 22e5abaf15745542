"""Writes out how SQL compares a CHAR, for columns that are stored as plain text: trailing spaces do not count."""

from collections.abc import Container, Iterator
from dataclasses import replace

from sqlglot import exp

from sparkcube.sql.comparisons import COMPARISONS
from sparkcube.sql.expressions import parse
from sparkcube.sql.tokens import Word, after_group, syntax_at, text_of, words_of

Span = tuple[int, int]
"""The first word, and the one after the last."""

_SIGNS = {"=", "==", "<>", "!=", "<", "<=", ">", ">=", "<=>"}
_ENDS_OPERAND = {*_SIGNS, ",", "and", "or", "not", "is", "as", "when", "then", "else", "where"}


def unpadded(sql: str, padded: Container[str], also_padded: Container[str] = ()) -> str:
    """Wherever one of the `padded` columns is compared with constants, or with other CHARs."""
    words, spans = words_of(sql), set[Span]()
    places = {word.start: i for i, word in enumerate(words)}
    for operands in _compared(parse(sql)):
        columns = [each for each in operands if isinstance(each, exp.Column) and not each.table]
        constants = [each for each in operands if not each.find(exp.Column) and not each.is_number]
        if len(columns) + len(constants) < len(operands) or not any(each.name in padded for each in columns):
            continue
        if all(each.name in padded or each.name.lower() in also_padded for each in columns):
            own = [places[each.this.meta["start"]] for each in columns]
            texts = [places[each.meta["start"]] for each in constants if each.is_string]
            spans |= {(i, i + 1) for i in (*own, *texts)} | {span for i in own for span in _beside(words, i)}
    for first, end in spans:
        words[first] = replace(words[first], text=f"rtrim({words[first].text}")
        words[end - 1] = replace(words[end - 1], text=f"{words[end - 1].text})")
    return text_of(words) if spans else sql


def _compared(tree: exp.Expr) -> Iterator[list[exp.Expr]]:
    for node in tree.find_all(*COMPARISONS):
        yield [each.unnest() for each in node.iter_expressions()]
    for case in tree.find_all(exp.Case):
        if case.this:
            yield [case.this.unnest(), *(each.this.unnest() for each in case.args["ifs"])]


def _beside(words: list[Word], i: int) -> Iterator[Span]:
    """What the column at `i` is compared with. The tree does not say where such an operand starts and ends."""
    if i and words[i - 1].syntax in _SIGNS:
        yield _start_before(words, i - 1), i - 1
    i += 1 + (syntax_at(words, i + 1) == "not")
    operator = syntax_at(words, i)
    if operator in _SIGNS or operator == "between":
        end = _end_after(words, i + 1)
        yield i + 1, end
        if operator == "between":
            yield end + 1, _end_after(words, end + 1)
    elif operator == "in":
        end = i + 1
        while syntax_at(words, end) != ")":
            start, end = end + 1, _end_after(words, end + 1)
            yield start, end


def _end_after(words: list[Word], i: int) -> int:
    while i < len(words) and words[i].syntax not in {*_ENDS_OPERAND, ")", "]", "end"}:
        i = after_group(words, i)
    return i


def _start_before(words: list[Word], end: int) -> int:
    depth = 0
    for i in reversed(range(end)):
        syntax = words[i].syntax
        depth += (syntax in (")", "]", "end")) - (syntax in ("(", "[", "case"))
        if depth < 0 or (depth == 0 and syntax in _ENDS_OPERAND):
            return i + 1
    return 0
