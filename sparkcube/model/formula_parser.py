"""Parses one formula, and gives its names and its time and share functions their meaning in a model."""

from collections.abc import Iterable
from functools import cache

from sparkcube.model.cube import Model
from sparkcube.model.fields import Field
from sparkcube.model.formulas import Column, Formula, Name, Nested, Parts, Text, Within, least_length, require_short
from sparkcube.model.measures import AGGREGATES
from sparkcube.model.names import Names, split
from sparkcube.model.terms import Total, Window
from sparkcube.sql.expressions import ExpressionError, FunctionCall, parse, replace_calls, require_stable, rewrite
from sparkcube.sql.quoting import quote
from sparkcube.words import Spellings, find, suggest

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
_FUNCTIONS = {*_USAGE, *_ALIASES, *AGGREGATES}


class FormulaParser:
    def __init__(self, model: Model) -> None:
        self._cube, self._names = model.name, Names.of_cube(model)
        self._known = Spellings([*model.measures, *model.calculations])
        # Many formulas follow the same few dates and hierarchies.
        self._time, self._attributes = cache(self._find_time), cache(self._find_attributes)

    def name(self, name: str) -> Name:
        found = find(name, self._known)
        if not found:
            raise ExpressionError(f"{self._cube} has no measure '{name}'.{suggest(name, self._known)}")
        return Name(found)

    def parse(self, text: str, columns: Iterable[str] = ()) -> Formula:
        parts, known_columns = Parts(), Spellings(columns)

        def column(dotted: list[str]) -> str:
            name = ".".join(dotted)
            if quote(name) in parts.formulas:
                return quote(name)
            found = find(name, known_columns)
            return parts.stand_in(Column(found) if found else self.name(name))

        parse(text)
        require_stable(text)
        sql = rewrite(replace_calls(text, _FUNCTIONS, lambda call: parts.stand_in(self._function(call))), column)
        formula = parts.of_sql(sql)
        require_short(least_length(formula))
        return formula

    def _function(self, call: FunctionCall) -> Formula:
        name = _ALIASES.get(call.name, call.name)
        if name in AGGREGATES:
            raise ExpressionError(f"{name} is an aggregate, which belongs in a measure. Calculations use measures.")
        value, *rest = call.arguments
        counts = len(rest) == 2 and name in ("rolling", "previous") and rest[1].isdigit() and int(rest[1]) > 0
        if not (value and ("total" in name or counts or (len(rest) == 1 and name != "rolling"))):
            raise ExpressionError(f"write {name} as {_USAGE[name]}.")
        if "total" not in name and "parent" not in name:
            return Within(self._window(name, rest), self.parse(value))
        over = tuple(field for text in rest for field in self._attributes(text)) or None
        part = self.parse(value)
        whole = Within(Total(over, one_level="parent" in name), part)
        if "share" not in name:
            return whole
        return Text((Nested(part), " / nullif(", Nested(whole, calls=1), ", 0)"), divides=True)

    def _find_attributes(self, text: str) -> tuple[Field, ...]:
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

    def _find_time(self, text: str) -> tuple[tuple[Field, ...], Field | None]:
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
