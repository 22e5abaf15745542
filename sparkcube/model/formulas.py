"""A parsed formula: the names that it uses, its sums, and the SQL around them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from sqlglot import exp

from sparkcube.model.fields import Field
from sparkcube.model.filters import Filter
from sparkcube.model.terms import Ignoring, Narrowed, Scope, Term, Total
from sparkcube.sql.expressions import ExpressionError, parse
from sparkcube.sql.quoting import quote
from sparkcube.sql.tokens import words_of

_ARITHMETIC = (exp.Column, exp.Identifier, exp.Paren, exp.Mul, exp.Div, exp.Neg)
_NOT_FUNCTIONS = {"and", "or", "not", "in", "between", "div", "case", "when", "then", "else", "cast"}
MAX_FORMULA = 200_000


@dataclass(frozen=True)
class Name:
    """A measure or a calculation."""

    name: str


@dataclass(frozen=True)
class Within:
    """A formula in other periods, over a total, or under other conditions."""

    scope: Scope
    formula: "Formula"

    def inside(self, around: Term) -> Term:
        return replace(around, scopes=(*around.scopes, self.scope))


@dataclass(frozen=True)
class Across:
    """A formula for each member of an attribute: ranked among the others, or aggregated over them."""

    function: str
    levels: tuple[Field, ...]
    """The attribute, after the levels above it."""
    formula: "Formula"


@dataclass(frozen=True)
class Sum:
    operands: tuple["Formula", ...]
    signs: tuple[str, ...]
    """The `+` or `-` before each operand but the first."""


@dataclass(frozen=True)
class Number:
    sql: str


@dataclass(frozen=True)
class Nested:
    """A formula within other SQL, and how many of that SQL's plain brackets and function calls enclose it."""

    formula: "Formula"
    brackets: int = 0
    calls: int = 0


@dataclass(frozen=True)
class Text:
    """Any other SQL."""

    pieces: tuple[str | Nested, ...]
    divides: bool = False
    scales: bool = False
    """It only multiplies or divides one formula by fixed numbers, so it keeps 0 as 0 and NULL as NULL."""

    @property
    def formulas(self) -> list["Formula"]:
        return [piece.formula for piece in self.pieces if isinstance(piece, Nested)]

    @cached_property
    def least_length(self) -> int:
        return len(self.pieces) + sum(map(least_length, self.formulas))


Formula = Name | Number | Within | Across | Sum | Text


def uses(formula: Formula, around: Term) -> Iterator[Term]:
    """The terms of a formula, each with the scopes that it stands in. What is inside an `Across` is part of that."""
    match formula:
        case Name(name):
            yield replace(around, subject=name)
        case Across():
            yield replace(around, subject=formula)
        case Within():
            yield from uses(formula.formula, formula.inside(around))
        case Sum(operands=parts) | Text(formulas=parts):
            for part in parts:
                yield from uses(part, around)


def walk(formula: Formula) -> Iterator[Formula]:
    """A formula, and all those in it."""
    yield formula
    match formula:
        case Within() | Across():
            yield from walk(formula.formula)
        case Sum(operands=parts) | Text(formulas=parts):
            for part in parts:
                yield from walk(part)


def names_in(formula: Formula) -> list[str]:
    return list(dict.fromkeys(each.name for each in walk(formula) if isinstance(each, Name)))


def filters_of(part: Formula) -> tuple[Filter, ...]:
    """Those of one part of a formula, and not of the parts inside it."""
    return part.scope.filters if isinstance(part, Within) and isinstance(part.scope, Narrowed) else ()


def fields_needed(part: Formula) -> list[Field]:
    """What rows must have for one part of a formula, besides what the question names."""
    return list(part.levels) if isinstance(part, Across) else [f for each in filters_of(part) for f in each.fields]


def fields_named(part: Formula) -> list[Field]:
    if isinstance(part, Within) and isinstance(part.scope, Ignoring | Total):
        return list(part.scope.over or ())
    return fields_needed(part)


def least_length(formula: Formula) -> int:
    """Of its SQL. Shares inside shares double it each time, with no calculation named."""
    match formula:
        case Text():
            return formula.least_length
        case Within() | Across():
            return least_length(formula.formula)
        case Sum(operands):
            return sum(map(least_length, operands))
    return 1


def divides(tree: exp.Expr) -> bool:
    """Whether a NULL from this can mean division by zero. `rewrite` has put each such divisor in a `nullif`."""
    return tree.find(exp.Nullif, exp.SafeDivide) is not None


def require_short(length: int) -> None:
    if length > MAX_FORMULA:
        raise ExpressionError(
            f"this calculation is too long once expanded; the limit is {MAX_FORMULA:,} characters. "
            "Make some of it measures."
        )


class Parts:
    """The formulas found within a formula. A column stands in for each while the SQL around them is parsed."""

    def __init__(self) -> None:
        self.formulas: dict[str, Formula] = {}

    def stand_in(self, formula: Formula) -> str:
        column = quote(f"@{len(self.formulas)}")  # no measure's name can have an @
        self.formulas[column] = formula
        return column

    def of_sql(self, sql: str) -> Formula:
        """Every column in `sql` is a stand-in."""
        tree = parse(sql)
        if tree.find(exp.Add, exp.Sub) or all(isinstance(n, _ARITHMETIC) or n.is_number for n in tree.walk()):
            return self._of_tree(tree)
        # With nothing to take apart, the user's own words are kept.
        return Text(self._pieces(sql), divides(tree))

    def _of_tree(self, tree: exp.Expr) -> Formula:
        tree = tree.unnest()
        if _is_sum(tree):
            return self._of_sum(tree)
        if tree.is_number:
            return Number(tree.sql("spark"))
        if isinstance(tree, exp.Column):
            return self.formulas[quote(tree.name)]
        for inner in list(filter(_is_sum, tree.walk(prune=_is_sum))):
            column = parse(self.stand_in(self._of_sum(inner)))
            bracketed = inner.parent if isinstance(inner.parent, exp.Paren) else inner
            bracketed.replace(column)
        return Text(self._pieces(tree.sql("spark")), divides(tree), _scales_a_column(tree))

    def _of_sum(self, tree: exp.Expr) -> Sum:
        operands, signs = [], []
        while _is_sum(tree):
            operands.append(tree.expression)
            signs.append("+" if isinstance(tree, exp.Add) else "-")
            tree = tree.this
        operands.append(tree)
        return Sum(tuple(map(self._of_tree, reversed(operands))), tuple(reversed(signs)))

    def _pieces(self, sql: str) -> tuple[str | Nested, ...]:
        pieces: list[str | Nested] = []
        open_is_call: list[bool] = []
        before = ""
        for word in words_of(sql):
            if word.spaced and pieces:
                pieces.append(" ")
            if word.text in self.formulas:
                pieces.append(Nested(self.formulas[word.text], open_is_call.count(False), open_is_call.count(True)))
            else:
                pieces.append(word.text)
            if word.key in ("(", "[", "case"):
                open_is_call.append(word.key == "(" and before.isidentifier() and before not in _NOT_FUNCTIONS)
            elif word.key in (")", "]", "end") and open_is_call:
                open_is_call.pop()
            before = word.key
        return tuple(pieces)


def _is_sum(node: exp.Expr) -> bool:
    return isinstance(node, exp.Add | exp.Sub)


def _scales_a_column(node: exp.Expr) -> bool:
    while not isinstance(node, exp.Column):
        if isinstance(node, exp.Paren | exp.Neg):
            node = node.this
        elif isinstance(node, exp.Mul | exp.Div) and node.right.unnest().is_number:
            node = node.left
        elif isinstance(node, exp.Mul) and node.left.unnest().is_number:
            node = node.right
        else:
            return False
    return True
