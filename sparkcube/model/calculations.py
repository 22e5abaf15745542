"""Turns a calculation into a formula over terms: measures, each perhaps moved in time or taken over a total."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from sqlglot import exp

from sparkcube.model.cube import Model
from sparkcube.model.fields import Field
from sparkcube.model.measures import AGGREGATES
from sparkcube.model.names import Names, split
from sparkcube.sql.expressions import ExpressionError, FunctionCall, parse, replace_calls, require_stable, rewrite
from sparkcube.words import find, fingerprint, suggest

_TO_DATE = {"ytd": "year", "qtd": "quarter", "mtd": "month", "wtd": "week"}
_USAGE = {
    **{name: f"{name}(revenue, order_date)" for name in _TO_DATE},
    "period_to_date": "period_to_date(revenue, date.quarter)",
    "previous": "previous(revenue, order_date) or previous(revenue, date.calendar, 2)",
    "last_year": "last_year(revenue, order_date)",
    "rolling": "rolling(revenue, order_date, 3)",
    "at": "at(buyers, date.year)",
    "parent": "parent(revenue, customer.geography)",
    "share_of_parent": "share_of_parent(revenue, customer.geography)",
    "total": "total(revenue) or total(revenue, customer)",
    "share_of_total": "share_of_total(revenue) or share_of_total(revenue, customer)",
}
_ALIASES = {"same_period_last_year": "last_year"}
MAX_FORMULA = 200_000


@dataclass(frozen=True)
class Window:
    """The periods that stand in for the current one."""

    kind: str
    """to_date, at, previous, last_year or rolling."""
    time: tuple[Field, ...]
    """A hierarchy's levels, or one date attribute."""
    level: Field | None = None
    count: int = 1


@dataclass(frozen=True)
class Total:
    """Attributes of `by` to aggregate over; with `one_level`, only the finest of them."""

    over: tuple[Field, ...] | None
    """None for all. A field with no attribute stands for its whole role."""
    one_level: bool = False


@dataclass(frozen=True)
class Term:
    measure: str
    windows: tuple[Window, ...] = ()
    """The outermost first."""
    totals: tuple[Total, ...] = ()

    @property
    def id(self) -> str:
        return "t_" + fingerprint(repr(self))


_PLAIN = Term("")


class Formulas:
    """Compiles names and expressions over measures, collecting the terms that they need."""

    def __init__(self, model: Model, may_be_zero: Callable[[Term], bool] = lambda term: True) -> None:
        """`may_be_zero` says whether `+` and `-` take a term as 0 when it is empty."""
        self.terms: dict[str, Term] = {}
        self.used: set[str] = set()
        """The measures and calculations that were named."""
        self._model, self._names, self._may_be_zero = model, Names.of_cube(model), may_be_zero

    def named(self, name: str, around: Term = _PLAIN, inside: tuple[str, ...] = ()) -> str:
        known = [*self._model.measures, *self._model.calculations]
        found = find(name, known)
        if not found:
            raise ExpressionError(f"{self._model.name} has no measure '{name}'.{suggest(name, known)}")
        self.used.add(found)
        if found in inside:
            raise ExpressionError(f"calculations refer to each other in a circle: {' > '.join((*inside, found))}.")
        if found in self._model.calculations:
            return f"({self.formula(self._model.calculations[found].sql, around, (*inside, found))})"
        term = replace(around, measure=found)
        self.terms[term.id] = term
        return term.id

    def formula(
        self, text: str, around: Term = _PLAIN, inside: tuple[str, ...] = (), known: Mapping[str, str] | None = None
    ) -> str:
        """`known` has further names, already compiled: the columns of a question."""
        parts: dict[str, str] = {}

        def part(sql: str) -> str:
            parts[key := f"_part{len(parts)}_"] = sql
            return key

        def expanded(sql: str) -> str:
            sql = re.sub(r"_part\d+_", lambda match: parts.get(match[0], match[0]), sql)
            if len(sql) > MAX_FORMULA:
                raise ExpressionError("this calculation is too long once expanded. Make some of it measures.")
            return sql

        def column(dotted: list[str]) -> str:
            name = ".".join(dotted)
            if known and (found := find(name, known)):
                return part(f"({known[found]})")
            return name if name in parts else part(self.named(name, around, inside))

        parse(text)
        require_stable(text)
        functions = {*_USAGE, *_ALIASES, *AGGREGATES}
        flat = replace_calls(text, functions, lambda call: part(f"({self._function(call, around, inside)})"))
        return expanded(self._empty_as_zero(rewrite(flat, column), expanded))

    def _empty_as_zero(self, sql: str, expanded: Callable[[str], str]) -> str:
        def may_be_zero(operand: exp.Expr) -> bool:
            text = expanded(operand.sql("spark"))
            terms = [term for id_, term in self.terms.items() if id_ in text]
            # A quotient's NULL can mean division by zero, and `a / b - 1` must not become -1.
            measures = (self._model.measures[term.measure].measures[term.measure] for term in terms)
            divides = "nullif(" in " ".join([text, *(measure.formula for measure in measures)]).lower()
            return bool(terms) and not divides and all(map(self._may_be_zero, terms))

        tree = exp.paren(parse(sql))
        chains = [node for node in tree.walk(bfs=False) if _is_sum(node) and not _is_sum(node.parent)]
        for chain in reversed(chains):
            total = chain.copy()
            operands = [node for node in total.walk(prune=lambda n: not _is_sum(n)) if not _is_sum(node)]
            empty = exp.and_(*(exp.paren(operand).is_(exp.null()) for operand in operands))
            for operand in filter(may_be_zero, operands):
                operand.replace(exp.Coalesce(this=operand.copy(), expressions=[exp.Literal.number(0)]))
            chain.replace(exp.case().when(empty, exp.null()).else_(total))
            expanded(tree.sql("spark"))
        return tree.sql("spark") if chains else sql

    def _function(self, call: FunctionCall, around: Term, inside: tuple[str, ...]) -> str:
        name = _ALIASES.get(call.name, call.name)
        if name in AGGREGATES:
            raise ExpressionError(f"{name} is an aggregate, which belongs in a measure. Calculations use measures.")
        value, *rest = call.arguments
        counts = len(rest) == 2 and name in ("rolling", "previous") and rest[1].isdigit() and int(rest[1]) > 0
        if not (value and ("total" in name or counts or (len(rest) == 1 and name != "rolling"))):
            raise ExpressionError(f"write {name} as {_USAGE[name]}.")
        if "total" in name or "parent" in name:
            over = tuple(field for text in rest for field in self._attributes(text)) or None
            whole = self.formula(value, replace(around, totals=(*around.totals, Total(over, "parent" in name))), inside)
            return f"({self.formula(value, around, inside)}) / nullif({whole}, 0)" if "share" in name else whole
        window = self._window(name, rest)
        if around.windows and around.windows[0].time != window.time:
            raise ExpressionError("time functions inside each other must follow the same date or hierarchy.")
        return self.formula(value, replace(around, windows=(*around.windows, window)), inside)

    def _attributes(self, text: str) -> tuple[Field, ...]:
        role = find(text.strip("`"), self._names.roles)
        return (Field(role, ""),) if role else self._names.hierarchy(text) or (self._names.field(text),)

    def _window(self, name: str, arguments: list[str]) -> Window:
        count = int(arguments[1]) if len(arguments) > 1 else 1
        time, level = self._time(arguments[0])
        if name in ("at", "period_to_date"):
            if level is None:
                raise ExpressionError(f"{name} needs a level, as in {_USAGE[name]}.")
            return Window("at" if name == "at" else "to_date", time, level)
        if name not in _TO_DATE and name != "last_year":
            return Window(name, time, level, count)
        period = _TO_DATE.get(name, "year")
        if len(time) == 1:
            level = time[0]._replace(level=period)
        else:
            named = [field for field in time if period in field.name.partition(".")[2].lower()]
            level = next(iter(named), time[0] if period == "year" else None)
        if level is None:
            raise ExpressionError(f"no level of {arguments[0]} is named like '{period}'. Use period_to_date.")
        return Window("last_year" if name == "last_year" else "to_date", time, level)

    def _time(self, text: str) -> tuple[tuple[Field, ...], Field | None]:
        """The hierarchy or date that a name follows, and the level of it that the name picks."""
        names = self._names
        if hierarchy := names.hierarchy(text):
            return _as_time(hierarchy), None
        field, parts = names.field(text), split(text)
        hierarchies = list(names.roles[field.role].hierarchies) if field.role else []
        chosen = [find(parts[1], hierarchies)] if len(parts) > 2 and find(parts[1], hierarchies) else hierarchies
        above = names.levels(text)
        for name in chosen:
            levels = names.hierarchy([field.role, str(name)]) or ()
            if levels[: len(above)] == above:
                return _as_time(levels), field
        return (field.base,), field if field.level else None


def _as_time(levels: tuple[Field, ...]) -> tuple[Field, ...]:
    """A hierarchy of one date's levels is that date."""
    return (levels[0].base,) if len({level.base for level in levels}) == 1 else levels


def _is_sum(node: exp.Expr | None) -> bool:
    return isinstance(node, exp.Add | exp.Sub)
