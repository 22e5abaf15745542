"""Writes one parsed formula as SQL, in which `+` and `-` take an empty measure as 0."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import assert_never

from sparkcube.model.formulas import Across, Formula, Name, Nested, Number, Sum, Text, Within, require_short
from sparkcube.model.terms import Term, Time, Window
from sparkcube.sql.expressions import ExpressionError

# Spark's analyser stops after 100 passes. It needs one for each nested call, and two for each layer of columns.
MAX_DEPTH = 600
CALL_DEPTH = 10
# Spark's search for common subexpressions doubles with each coalesce inside another, so one counts as this many calls.
_NESTED_COALESCE = 3
# An operand up to this long may be written twice, for its value and for its emptiness.
_SHORT = 200


@dataclass(frozen=True)
class Sql:
    """A formula as SQL, and what its users need to know of it."""

    text: str
    length: int
    """With every calculation in it written out."""
    depth: int = 0
    """How deep its brackets go with every calculation in it written out. A call counts `CALL_DEPTH`."""
    text_depth: int = 0
    """How deep they go in `text`, where a column may stand for a calculation."""
    layer: int = 0
    """How many SELECTs must come first, to give those columns."""
    needs_brackets: bool = True
    has_measures: bool = False
    keeps_null: bool = False
    """Its NULL can mean more than "no facts": a division by zero, or a measure that is unreached or no number."""
    times: frozenset[Time] = frozenset()
    """The dates and hierarchies that its time functions follow."""
    zeroed: "Zeroed | None" = None
    """What a sum hands to the next sum, so that a chain of them neither doubles nor nests calls."""

    @property
    def may_be_zero(self) -> bool:
        return self.has_measures and not self.keeps_null


@dataclass(frozen=True)
class Zeroed:
    total: Sql
    """The value, but 0 where that is empty."""
    tests: Sql
    """Conditions with commas between. The value is empty unless one of them holds."""


def write(formula: Formula, around: Term, named: Callable[[Term], Sql]) -> Sql:
    """`named` gives the SQL of each term in it."""
    match formula:
        case Name(name):
            return named(replace(around, subject=name))
        case Across():
            return named(replace(around, subject=formula))
        case Number(sql):
            return _join([sql])
        case Within(scope):
            inner = write(formula.formula, formula.inside(around), named)
            return _following(scope, inner) if isinstance(scope, Window) else inner
        case Sum():
            return _sum(formula, [write(operand, around, named) for operand in formula.operands])
        case Text():
            return _text(formula, [write(inner, around, named) for inner in formula.formulas])
        case _:
            assert_never(formula)


def typed_like(across: Across, inner: Sql) -> Sql:
    """SQL with no aggregate that has the kind of type which `across` has, to check a model with."""
    if across.function in ("rank", "count_per"):
        return _join(["IF((", inner, ") IS NULL, 0L, 1L)"], calls=1)
    if across.function in ("min_per", "max_per"):
        return _join(["(", inner, ")"], calls=1)
    return _join(["abs(", inner, ")" if across.function == "sum_per" else ") / 1"], calls=1)


def column_values(sql: Sql) -> list[str]:
    """What an earlier SELECT must give for `from_columns`: a value and, for a sum, whether it is not empty."""
    if sql.zeroed:
        return [sql.zeroed.total.text, f"true IN ({sql.zeroed.tests.text})"]
    return [sql.text]


def from_columns(sql: Sql, value: str, not_empty: str) -> Sql:
    """The same formula, read from the columns of an earlier SELECT."""

    def column(part: Sql, name: str) -> Sql:
        return replace(part, text=name, text_depth=0, layer=sql.layer + 1)

    if sql.zeroed:
        return _unless_empty(column(sql.zeroed.total, value), column(sql.zeroed.tests, not_empty))
    return column(sql, value)


def _following(window: Window, inner: Sql) -> Sql:
    if not all(map(window.time.goes_with, inner.times)):
        raise ExpressionError("time functions inside each other must follow the same date or calendar.")
    times = inner.times | {window.time}
    if inner.zeroed:
        return _unless_empty(replace(inner.zeroed.total, times=times), inner.zeroed.tests)
    return replace(inner, times=times)


def _text(text: Text, inner: Sequence[Sql]) -> Sql:
    if text.scales and (zeroed := inner[0].zeroed):
        return _unless_empty(_filled(text, [zeroed.total]), zeroed.tests)
    filled = _filled(text, inner)
    return replace(filled, keeps_null=filled.keeps_null or text.divides)


def _filled(text: Text, inner: Sequence[Sql]) -> Sql:
    pieces: list[str | Sql] = []
    remaining = iter(inner)
    for piece in text.pieces:
        if isinstance(piece, Nested):
            pieces.append(_join([_bracketed(next(remaining))], piece.brackets, piece.calls))
        else:
            pieces.append(piece)
    return _join(pieces)


def _sum(formula: Sum, operands: Sequence[Sql]) -> Sql:
    """Empty operands count as 0, unless all are empty."""
    values = [_or_zero(each) if each.may_be_zero else _bracketed(each) for each in operands]
    others = [written for written, each in zip(formula.operands, operands, strict=True) if not each.may_be_zero]
    if others:
        # One of these settles it: if it is NULL so is the sum, and if not, not all are empty.
        total = _signed(values, formula.signs)
        never_empty = total.has_measures and all(isinstance(each, Number) for each in others)
        return _unless_empty(total, _join(["true"])) if never_empty else total
    longest = max(range(len(operands)), key=lambda i: operands[i].length)
    if operands[longest].zeroed or operands[longest].length <= _SHORT:
        return _unless_empty(_signed(values, formula.signs), _tests(operands))
    # Written only once, it stays NULL where the rest are empty too, and so makes the sum NULL.
    rest = [each for i, each in enumerate(operands) if i != longest]
    zero = _unless_empty(_join(["0"]), _tests(rest))
    values[longest] = _join(["coalesce(", operands[longest], ", ", zero, ")"], calls=_NESTED_COALESCE)
    return _signed(values, formula.signs)


def _signed(values: Sequence[Sql], signs: Sequence[str]) -> Sql:
    pieces: list[str | Sql] = [values[0]]
    for sign, value in zip(signs, values[1:], strict=True):
        pieces += [f" {sign} ", value]
    return _join(pieces)


def _or_zero(sql: Sql) -> Sql:
    return _bracketed(sql.zeroed.total) if sql.zeroed else _join(["coalesce(", sql, ", 0)"], calls=1)


def _tests(operands: Sequence[Sql]) -> Sql:
    pieces: list[str | Sql] = []
    for operand in operands:
        pieces += [", ", operand.zeroed.tests] if operand.zeroed else [", ", _bracketed(operand), " IS NOT NULL"]
    return _join(pieces[1:])


def _unless_empty(total: Sql, tests: Sql) -> Sql:
    # A list rather than OR, which would nest as deep as the sum is long.
    sql = _join(["CASE WHEN true IN (", tests, ") THEN ", total, " END"], brackets=1)
    return replace(sql, zeroed=Zeroed(total, tests))


def _bracketed(sql: Sql) -> Sql:
    return _join(["(", sql, ")"], brackets=1) if sql.needs_brackets else sql


def _join(pieces: Sequence[str | Sql], brackets: int = 0, calls: int = 0) -> Sql:
    """`brackets` and `calls` say how many of each enclose the pieces that are formulas."""
    parts = [piece for piece in pieces if isinstance(piece, Sql)]
    length = sum(len(piece) if isinstance(piece, str) else piece.length for piece in pieces)
    depth = brackets + calls * CALL_DEPTH + max((part.depth for part in parts), default=0)
    require_short(length)
    if depth > MAX_DEPTH:
        raise ExpressionError(
            f"this calculation is too deep once expanded; the limit is {MAX_DEPTH} levels of brackets, where those of "
            f"a function count {CALL_DEPTH}. Shorten the chain of calculations that it builds on."
        )
    return Sql(
        text="".join(piece if isinstance(piece, str) else piece.text for piece in pieces),
        length=length,
        depth=depth,
        text_depth=brackets + calls + max((part.text_depth for part in parts), default=0),
        layer=max((part.layer for part in parts), default=0),
        has_measures=any(part.has_measures for part in parts),
        keeps_null=any(part.keeps_null for part in parts),
        times=frozenset().union(*(part.times for part in parts)),
    )
