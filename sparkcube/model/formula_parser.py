"""Parses one formula, and gives its names and its cube functions their meaning in a model."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache

from sparkcube.model.cube import Model
from sparkcube.model.fields import Field
from sparkcube.model.filters import parse_filters
from sparkcube.model.formulas import Across, Formula, Name, Nested, Parts, Text, Within, least_length, require_short
from sparkcube.model.measures import AGGREGATES
from sparkcube.model.names import Names, UnknownNameError, split
from sparkcube.model.terms import Ignoring, Move, Narrowed, PartOf, Time, Total, Window
from sparkcube.sql.expressions import ExpressionError, FunctionCall, parse, replace_calls, require_stable, rewrite
from sparkcube.sql.filtering import FILTERED, filters_as_calls
from sparkcube.sql.quoting import quote
from sparkcube.words import Spellings, find, suggest

_TO_DATE = {"ytd": "year", "qtd": "quarter", "mtd": "month", "wtd": "week"}
_MOVES = {
    **dict.fromkeys([*_TO_DATE, "period_to_date"], Move.TO_DATE),
    "at": Move.AT,
    "previous": Move.PREVIOUS,
    "last_year": Move.LAST_YEAR,
    "rolling": Move.ROLLING,
    "running": Move.RUNNING,
}
_ACROSS = ("rank", "avg_per", "sum_per", "min_per", "max_per", "count_per")
_USAGE = {
    **{name: f"{name}(revenue, order_date)" for name in (*_TO_DATE, "last_year", "running")},
    **{name: f"{name}(revenue, customer.name)" for name in _ACROSS},
    "period_to_date": "period_to_date(revenue, date.quarter)",
    "previous": "previous(revenue, order_date) or previous(revenue, date.calendar, 2)",
    "rolling": "rolling(revenue, order_date, 3)",
    "at": "at(buyers, date.year)",
    "parent": "parent(revenue, customer.geography)",
    "share_of_parent": "share_of_parent(revenue, customer.geography)",
    "total": "total(revenue) or total(revenue, customer)",
    "share_of_total": "share_of_total(revenue) or share_of_total(revenue, customer)",
    "ignoring": "ignoring(revenue, product.category) or ignoring(revenue, product)",
    FILTERED: "revenue FILTER (WHERE product.category = 'Bikes')",
}
_ALIASES = {"same_period_last_year": "last_year"}
_FUNCTIONS = {*_USAGE, *_ALIASES, *AGGREGATES}


class FormulaParser:
    def __init__(self, model: Model) -> None:
        self.model, self._names = model, Names.of_cube(model)
        self._known = Spellings([*model.measures, *model.calculations])
        self.calculation = cache(lambda name: self.parse(model.calculations[name].sql))
        # Many formulas follow the same few dates and hierarchies.
        self._time, self._attributes = cache(self._find_time), cache(self._find_attributes)

    def name(self, name: str) -> Name:
        found = find(name, self._known)
        if not found:
            raise UnknownNameError(f"{self.model.name} has no measure '{name}'.{suggest(name, self._known)}", name)
        return Name(found)

    def parse(self, text: str, columns: Mapping[str, Formula] | None = None) -> Formula:
        """`columns` has further names: the columns of a question, as `having` can use them."""
        text = filters_as_calls(text)
        parse(text)
        require_stable(text)
        return self._formula(text, columns or {})

    def _formula(self, text: str, columns: Mapping[str, Formula]) -> Formula:
        parts = Parts()

        def column(dotted: list[str]) -> str:
            name = ".".join(dotted)
            if quote(name) in parts.formulas:
                return quote(name)
            found = find(name, columns)
            return parts.stand_in(columns[found] if found else self.name(name))

        sql = replace_calls(text, _FUNCTIONS, lambda call: parts.stand_in(self._function(call, columns)))
        formula = parts.of_sql(rewrite(sql, column))
        require_short(least_length(formula))
        return formula

    def _function(self, call: FunctionCall, columns: Mapping[str, Formula]) -> Formula:
        name = _ALIASES.get(call.name, call.name)
        if name in AGGREGATES:
            raise ExpressionError(f"{name} is an aggregate, which belongs in a measure. Calculations use measures.")
        value, *rest = call.arguments
        if call.distinct or not all(call.arguments) or not _takes(name, rest):
            raise ExpressionError(f"write {'FILTER' if name == FILTERED else name} as {_USAGE[name]}.")
        formula = self._formula(value, columns)
        if name == FILTERED:
            return Within(Narrowed(parse_filters(rest[0], self._names.field)), formula)
        if name in _MOVES:
            return Within(self._window(name, rest), formula)
        if name in _ACROSS:
            return Across(name, self._names.levels(rest[0]), formula)
        over = tuple(field for text in rest for field in self._attributes(text))
        if name == "ignoring":
            return Within(Ignoring(over), formula)
        total = Total(over or None, one_level=name in ("parent", "share_of_parent"))
        if name in ("total", "parent"):
            return Within(total, formula)
        part, whole = Within(PartOf(total), formula), Within(total, formula)
        return Text((Nested(part), " / nullif(", Nested(whole, calls=1), ", 0)"), divides=True)

    def _find_attributes(self, text: str) -> tuple[Field, ...]:
        role = find(text.strip("`"), self._names.roles)
        return (Field(role, ""),) if role else self._names.hierarchy(text) or (self._names.field(text),)

    def _window(self, name: str, arguments: list[str]) -> Window:
        time, level = self._time(arguments[0])
        window = Window(_MOVES[name], time, count=int(arguments[1]) if arguments[1:] else 1)
        if name in _TO_DATE:
            return replace(window, period=_TO_DATE[name])
        if name in ("at", "period_to_date") and level is None:
            raise ExpressionError(f"{name} needs a level, as in {_USAGE[name]}.")
        return window if name in ("last_year", "running") else replace(window, level=level)

    def _find_time(self, text: str) -> tuple[Time, Field | None]:
        """What a name follows, and the level of it that the name picks."""
        names, parts = self._names, split(text)
        role = find(parts[0], names.roles)
        if role and len(parts) == 1 and not find(parts[0], names.attributes):
            return Time(role), None
        if role and (levels := names.hierarchy(text)):
            return _following(levels, find(parts[1], names.roles[role].hierarchies) or ""), None
        field = names.field(text)
        hierarchies = list(names.roles[field.role].hierarchies) if field.role else []
        named = find(parts[1], hierarchies) if len(parts) > 2 else None
        paths: dict[tuple[Field, ...], Time] = {}
        for hierarchy in [named] if named else hierarchies:
            levels = names.hierarchy([field.role, hierarchy]) or ()
            if field in levels:
                paths.setdefault(levels[: levels.index(field)], _following(levels, hierarchy))
        if paths:
            # A level with other parents in another hierarchy goes with whichever the question uses.
            return next(iter(paths.values())) if len(paths) == 1 else Time(field.role), field
        return Time(field.role, field.base), field if field.level else None


def _following(levels: tuple[Field, ...], hierarchy: str) -> Time:
    """A hierarchy of one date's levels is that date."""
    role, bases = levels[0].role, {level.base for level in levels}
    return Time(role, levels[0].base) if len(bases) == 1 else Time(role, hierarchy=hierarchy)


def _takes(name: str, rest: list[str]) -> bool:
    """Whether these arguments may follow the function's first."""
    if name in ("total", "share_of_total"):
        return True
    if name == "ignoring":
        return bool(rest)
    counts = len(rest) == 2 and rest[1].isdecimal() and int(rest[1][:9]) > 0 and name in ("rolling", "previous")
    return counts or (len(rest) == 1 and name != "rolling")
