"""Follows calculations through each other: to check each of a model's once, and to expand those of a question."""

from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import TypeVar

from sparkcube.model.cube import Model
from sparkcube.model.formula_parser import FormulaParser
from sparkcube.model.formula_sql import Sql, column_values, from_columns, write
from sparkcube.model.formulas import Formula, divides, uses
from sparkcube.model.groups import MeasureGroup
from sparkcube.model.terms import Term
from sparkcube.sql.expressions import ExpressionError, parse
from sparkcube.words import some

# Parsers recurse on brackets, so a calculation that nests this deep becomes a column of an inner SELECT.
MOST_TEXT_DEPTH = 20

_PLAIN = Term("")
T = TypeVar("T", bound=Hashable)


class Formulas:
    """Compiles names and expressions over measures, collecting the terms that they need."""

    def __init__(self, model: Model, may_be_zero: Callable[[Term], bool] = lambda term: True) -> None:
        """`may_be_zero` says whether `+` and `-` take a term as 0 when it is empty."""
        self.terms: dict[str, Term] = {}
        self.used: set[str] = set()
        """The measures and calculations that were named."""
        self._groups, self._may_be_zero = model.measures, may_be_zero
        self._parser = FormulaParser(model)
        self._parsed = cache(lambda name: self._parser.parse(model.calculations[name].sql))
        self._written: dict[Term, Sql] = {}
        self._layers: dict[int, list[str]] = {}

    def named(self, name: str) -> Sql:
        return self._expand(self._parser.name(name), {})

    def formula(self, text: str, columns: Mapping[str, Sql] | None = None) -> Sql:
        """`columns` has further names, already compiled: the columns of a question."""
        return self._expand(self._parser.parse(text, columns or ()), columns or {})

    def over(self, terms: str) -> str:
        """A SELECT that has a column for each term, with the further columns that the compiled formulas read."""
        for _, columns in sorted(self._layers.items()):
            terms = f"SELECT *, {', '.join(columns)} FROM ({terms}) AS terms"
        return terms

    def _expand(self, formula: Formula, columns: Mapping[str, Sql]) -> Sql:
        for term, _ in _deepest_first(uses(formula, _PLAIN), self._uses, self._written):
            self.used.add(term.measure)
            self._written[term] = self._measure(term) if term.measure in self._groups else self._calculation(term)
        return write(formula, _PLAIN, self._written.__getitem__, columns)

    def _uses(self, term: Term) -> Iterable[Term]:
        return () if term.measure in self._groups else uses(self._parsed(term.measure), term)

    def _measure(self, term: Term) -> Sql:
        self.terms[term.id] = term
        return _measure_sql(term, self._groups[term.measure], self._may_be_zero)

    def _calculation(self, term: Term) -> Sql:
        sql = write(self._parsed(term.measure), term, self._written.__getitem__, {})
        if sql.text_depth < MOST_TEXT_DEPTH:
            return sql
        names = term.id, f"{term.id}_not_empty"
        for value, name in zip(column_values(sql), names, strict=False):
            self._layers.setdefault(sql.layer, []).append(f"{value} AS {name}")
        return from_columns(sql, *names)


@dataclass
class Checked:
    """A calculation that uses a faulty one is neither sound nor at fault."""

    sound: dict[str, Sql] = field(default_factory=dict)
    """Over a column `Term(name).id` for each name that it uses, whatever the windows and totals around that."""
    faults: dict[str, ExpressionError] = field(default_factory=dict)
    uses: dict[str, list[str]] = field(default_factory=dict)


def check_calculations(
    model: Model, formulas: Mapping[str, Formula], may_be_zero: Callable[[Term], bool] = lambda term: True
) -> Checked:
    """Write each calculation once, and expand none. `formulas` has those that could be parsed."""
    groups, checked = model.measures, Checked()
    checked.uses = {name: [term.measure for term in uses(formula, _PLAIN)] for name, formula in formulas.items()}
    columns: dict[str, Sql] = {}
    for name, path in _deepest_first(formulas, lambda name: checked.uses.get(name, ()), ()):
        if name in groups:
            columns[name] = _measure_sql(Term(name), groups[name], may_be_zero)
        elif again := [used for used in checked.uses.get(name, ()) if used in path]:
            checked.faults[name] = _circle(list(path), again[0])
        elif name in formulas and all(used in columns for used in checked.uses[name]):
            try:
                checked.sound[name] = write(formulas[name], _PLAIN, lambda term: columns[term.measure], {})
            except ExpressionError as error:
                checked.faults[name] = error
            else:
                columns[name] = from_columns(checked.sound[name], Term(name).id, not_empty="true")
    return checked


def _measure_sql(term: Term, group: MeasureGroup, may_be_zero: Callable[[Term], bool]) -> Sql:
    # A quotient's NULL can mean division by zero, and `a / b - 1` must not become -1.
    keeps_null = divides(parse(group.measures[term.measure].formula)) or not may_be_zero(term)
    return Sql(term.id, len(term.id), needs_brackets=False, has_measures=True, keeps_null=keeps_null)


def _circle(path: list[str], again: str) -> ExpressionError:
    names = [path[-1], *path[path.index(again) :]]
    shown = " > ".join(names) if len(names) <= 12 else some(names[1:], 12)
    return ExpressionError(f"calculations refer to each other in a circle: {shown}.")


def _deepest_first(
    starts: Iterable[T], needs: Callable[[T], Iterable[T]], done: Container[T]
) -> Iterator[tuple[T, Mapping[T, object]]]:
    """Each item once, after those that it needs, with the path to it. Recursion would overflow on a long chain."""
    seen: set[T] = set()
    path: dict[T, Iterator[T]] = {}
    unvisited_starts = iter(starts)
    while True:
        last = next(reversed(path), None)
        candidates = unvisited_starts if last is None else path[last]
        item = next((each for each in candidates if each not in seen and each not in done), None)
        if item is not None:
            seen.add(item)
            path[item] = iter(needs(item))
        elif last is not None:
            yield last, path
            path.popitem()
        else:
            return
