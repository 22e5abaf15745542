"""A question as it is asked, and with its names resolved."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import NotRequired, TypedDict

from sparkcube.errors import QueryError
from sparkcube.model.cube import Model
from sparkcube.model.fields import Field
from sparkcube.model.layout import Layout
from sparkcube.model.measures import AGGREGATES
from sparkcube.model.names import Names, visible
from sparkcube.sql.expressions import (
    ExpressionError,
    FunctionCall,
    conjuncts,
    fill_parameters,
    replace_calls,
    require_stable,
    rewrite,
)
from sparkcube.sql.quoting import literal
from sparkcube.words import find, fold, suggest, unknown_option

SUBTOTAL = "subtotal"
_CLOCKS = {"curdate", "current_date", "current_timestamp", "getdate", "localtimestamp", "now"}

Many = str | Sequence[str]


class Options(TypedDict):
    """The keywords that `query` and `explain` take after `limit`; docs/querying.md explains them."""

    having: NotRequired[str | None]
    per: NotRequired[Many | None]
    subtotals: NotRequired[bool]
    empty: NotRequired[bool]
    parameters: NotRequired[Mapping[str, object] | None]
    using: NotRequired[str | None]


@dataclass(frozen=True)
class Question:
    measures: Many
    by: Many | None = None
    where: str | None = None
    order: Many | None = None
    limit: int | None = None
    having: str | None = None
    per: Many | None = None
    subtotals: bool = False
    empty: bool = False
    parameters: Mapping[str, object] | None = None
    using: str | None = None

    @classmethod
    def asked(
        cls, measures: Many, by: Many | None, where: str | None, order: Many | None, limit: int | None, options: Options
    ) -> "Question":
        if problem := unknown_option(options, Options.__annotations__):
            raise QueryError(problem)
        names = [name for each in (measures, by, order, options.get("per")) for name in listed(each)]
        if wrong := [text for text in (*names, where or "", options.get("having") or "") if not isinstance(text, str)]:
            raise QueryError(f"names and conditions are text, and {wrong[0]!r} is not. Join conditions with AND.")
        return cls(measures, by, where, order, limit, **options)

    @classmethod
    def of_members(
        cls, model: Model, attributes: Many, where: str | None, parameters: Mapping[str, object] | None
    ) -> "Question":
        """A role's name stands for all its attributes."""
        by = []
        for name in listed(attributes):
            if (role := find(name, model.roles)) and not find(name, Names.of_cube(model).attributes):
                dimension = model.roles[role]
                levels = {level.name for hierarchy in dimension.hierarchies.values() for level in hierarchy}
                by += [
                    f"{role}.{n}" for n in (*dimension.hierarchies, *visible(dimension.attributes)) if n not in levels
                ]
            else:
                by.append(name)
        return cls((), by, where, empty=True, parameters=parameters)


@dataclass(frozen=True)
class Condition:
    """One conjunct of `where`."""

    sql: str
    fields: frozenset[Field]


class Resolver:
    """Gives the names in questions their meaning in one cube."""

    def __init__(self, layout: Layout, parameters: Mapping[str, object] | None) -> None:
        self.names, self._parameters = Names.of_cube(layout.model), parameters or {}
        self.types = {key: type_ for stored in layout.groups.values() for key, type_ in stored.types.items()}

    def by(self, names: Many | None) -> tuple[Field, ...]:
        return tuple(dict.fromkeys(self._typed(field) for name in listed(names) for field in self.names.levels(name)))

    def where(self, text: str | None) -> tuple[Condition, ...]:
        if not text or not text.strip():
            return ()
        seen: set[Field] = set()

        def column(parts: list[str]) -> str:
            field = self._typed(self.names.field(parts))
            seen.add(field)
            return field.sql

        sql = rewrite(self.filled(text), column)
        require_stable(sql, allowed=_CLOCKS)
        replace_calls(sql, AGGREGATES, _refuse_aggregate)
        return tuple(Condition(part, frozenset(f for f in seen if f.sql in part)) for part in conjuncts(sql))

    def filled(self, text: str) -> str:
        def value(name: str) -> str:
            if name not in self._parameters:
                raise ExpressionError(f"the parameter :{name} has no value.{suggest(name, self._parameters)}")
            return _literal(self._parameters[name])

        return fill_parameters(text, value)

    def _typed(self, field: Field) -> Field:
        if field.alias not in self.types:
            raise ExpressionError(f"{field.base.name} is not a date, so it has no level '{field.level}'.")
        return field


def all_of(where: Sequence[Condition]) -> str:
    return " AND ".join(f"({condition.sql})" for condition in where) or "true"


def listed(names: Many | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def column_name(field: Field) -> str:
    return field.name.replace(".", "_")


def measure_column(text: str, known: Sequence[str]) -> tuple[str, str | None]:
    """The column's name, and the formula if the text is one rather than a name."""
    if name := find(text.strip().strip("`"), known):
        return name, None
    if re.fullmatch(r"[\w ]+", text) and not re.search(r"\sas\s", text, re.I):
        return text.strip(), None
    named = re.fullmatch(r"(.+)\s+as\s+(\w+|`[^`]+`)\s*", text, re.I | re.S)
    return (named[2].strip("`"), named[1]) if named else (text, text)


def sort_key(text: str) -> tuple[str, bool]:
    """The name in `name`, `name desc` or `-name`, and whether it descends."""
    match = re.fullmatch(r"\s*(-)?(.*?)(?:\s+(asc|desc))?\s*", text, re.I | re.S)
    assert match is not None
    return match[2], bool(match[1]) or fold(match[3] or "") == "desc"


@contextmanager
def as_query_error() -> Iterator[None]:
    try:
        yield
    except ExpressionError as error:
        raise QueryError(str(error)) from None


def _refuse_aggregate(call: FunctionCall) -> str:
    raise ExpressionError(f"`where` is a condition on attributes, and {call.name} is an aggregate. Use `having`.")


def _literal(value: object) -> str:
    match value:
        case None | bool():
            return {None: "NULL", True: "true", False: "false"}[value]
        case str():
            return literal(value)
        case int() | Decimal() if math.isfinite(value):
            return f"{Decimal(value):f}" if value >= 0 else f"({Decimal(value):f})"
        case float():
            return f"CAST('{value}' AS DOUBLE)"
        case datetime():
            return f"CAST('{value.isoformat(' ')}' AS TIMESTAMP)"
        case date():
            return f"DATE '{value}'"
        case list() | tuple() | set() | frozenset() if value:
            return ", ".join(map(_literal, value))
    raise ExpressionError(
        f"a parameter is text, a number, a date, None, or a list of those with at least one: {value!r}."
    )
