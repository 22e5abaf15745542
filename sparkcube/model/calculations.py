"""Follows calculations through each other: to check each of a model's once, and to expand those of a question."""

from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from sparkcube.model.cube import Model
from sparkcube.model.formula_parser import FormulaParser
from sparkcube.model.formula_sql import Sql, column_values, from_columns, typed_like, write
from sparkcube.model.formulas import Formula, divides, names_in, uses
from sparkcube.model.groups import MeasureGroup
from sparkcube.model.terms import Term
from sparkcube.sql.expressions import ExpressionError, parse
from sparkcube.sql.select import Select, extend
from sparkcube.words import some

# Parsers recurse on brackets, so a calculation that nests this deep becomes a column of an inner SELECT.
MOST_TEXT_DEPTH = 20

_PLAIN = Term("")
T = TypeVar("T", bound=Hashable)


class Formulas:
    """Compiles formulas over measures, collecting the terms that they need."""

    def __init__(self, parser: FormulaParser, may_be_zero: Callable[[Term], bool]) -> None:
        """`may_be_zero` says whether `+` and `-` take a term as 0 when it is empty."""
        self.terms: list[Term] = []
        """Measures, and formulas across members."""
        self._parser, self._groups, self._may_be_zero = parser, parser.model.measures, may_be_zero
        self._written: dict[Term, Sql] = {}
        self._layers: dict[int, dict[str, str]] = {}

    def compile(self, formula: Formula) -> Sql:
        for term, _ in _deepest_first(uses(formula, _PLAIN), self._uses, self._written):
            if self._is_calculation(term):
                self._written[term] = self._calculation(term)
            else:
                self.terms.append(term)
                self._written[term] = _term_sql(term, self._groups, self._may_be_zero)
        return write(formula, _PLAIN, self._written.__getitem__)

    def over(self, terms: Select) -> Select:
        """Rows that have a column for each term, with the further columns that the compiled formulas read."""
        for _, columns in sorted(self._layers.items()):
            terms = extend(terms, columns)
        return terms

    def _is_calculation(self, term: Term) -> bool:
        return isinstance(term.subject, str) and term.subject not in self._groups

    def _uses(self, term: Term) -> Iterable[Term]:
        return uses(self._parser.calculation(term.subject), term) if self._is_calculation(term) else ()

    def _calculation(self, term: Term) -> Sql:
        sql = write(self._parser.calculation(term.subject), term, self._written.__getitem__)
        if sql.text_depth < MOST_TEXT_DEPTH:
            return sql
        names = term.id, f"{term.id}_not_empty"
        for value, name in zip(column_values(sql), names, strict=False):
            self._layers.setdefault(sql.layer, {})[name] = value
        return from_columns(sql, *names)


@dataclass
class Checked:
    """A calculation that uses a faulty one is neither sound nor at fault."""

    sound: dict[str, Sql] = field(default_factory=dict)
    """Over a column `Term(name).id` for each name that it uses, whatever the scopes around that."""
    faults: dict[str, ExpressionError] = field(default_factory=dict)
    uses: dict[str, list[str]] = field(default_factory=dict)


def check_calculations(
    model: Model, formulas: Mapping[str, Formula], may_be_zero: Callable[[Term], bool] = lambda term: True
) -> Checked:
    """Write each calculation once, and expand none. `formulas` has those that could be parsed."""
    groups, checked = model.measures, Checked()
    checked.uses = {name: names_in(formula) for name, formula in formulas.items()}
    columns: dict[str, Sql] = {}

    def named(term: Term) -> Sql:
        if isinstance(term.subject, str):
            return columns[term.subject]
        return typed_like(term.subject, write(term.subject.formula, _PLAIN, named))

    for name, path in _deepest_first(formulas, lambda name: checked.uses.get(name, ()), ()):
        if name in groups:
            columns[name] = _term_sql(Term(name), groups, may_be_zero)
        elif again := [used for used in checked.uses.get(name, ()) if used in path]:
            checked.faults[name] = _circle(list(path), again[0])
        elif name in formulas and all(used in columns for used in checked.uses[name]):
            try:
                checked.sound[name] = write(formulas[name], _PLAIN, named)
            except ExpressionError as error:
                checked.faults[name] = error
            else:
                columns[name] = from_columns(checked.sound[name], Term(name).id, not_empty="true")
    return checked


def names_behind(parser: FormulaParser, formulas: Iterable[Formula]) -> list[str]:
    """The measures and calculations that formulas use, however indirectly."""

    def named_by(name: str) -> list[str]:
        return names_in(parser.calculation(name)) if name in parser.model.calculations else []

    return [name for name, _ in _deepest_first((n for each in formulas for n in names_in(each)), named_by, ())]


def _term_sql(term: Term, groups: Mapping[str, MeasureGroup], may_be_zero: Callable[[Term], bool]) -> Sql:
    # A quotient's NULL can mean division by zero, and `a / b - 1` must not become -1.
    name = term.subject
    is_quotient = isinstance(name, str) and divides(parse(groups[name].measures[name].formula))
    keeps_null = is_quotient or not may_be_zero(term)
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
