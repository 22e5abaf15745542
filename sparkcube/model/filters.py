"""A condition on attributes, as values: members in a list, a range, or SQL with the fields that it reads."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from sqlglot import exp

from sparkcube.model.fields import Expr, Field
from sparkcube.model.measures import AGGREGATES
from sparkcube.sql.expressions import (
    ExpressionError,
    FunctionCall,
    as_call,
    conjuncts,
    parse,
    replace_calls,
    require_stable,
    rewrite,
)
from sparkcube.sql.tokens import Word, after_group, text_of, words_of
from sparkcube.sql.values import Written, value_sql

_CLOCKS = {"curdate", "current_date", "current_timestamp", "getdate", "localtimestamp", "now"}
_MIRRORED = {"=": "=", "==": "=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}


@dataclass(frozen=True)
class InList:
    field: Field
    values: tuple[object, ...]
    """None stands for the NULL member."""

    @property
    def fields(self) -> tuple[Field, ...]:
        return (self.field,)

    @property
    def sql(self) -> str:
        values = [value_sql(value) for value in self.values if value is not None]
        tests = [f"{self.field.sql} IS NULL"] if None in self.values else []
        if values:
            tests.append(self.field.sql + (f" IN ({', '.join(values)})" if values[1:] else f" = {values[0]}"))
        return " OR ".join(tests) or "false"


@dataclass(frozen=True)
class Bound:
    value: object
    included: bool = True


@dataclass(frozen=True)
class Range:
    field: Field
    low: Bound | None = None
    high: Bound | None = None

    @property
    def fields(self) -> tuple[Field, ...]:
        return (self.field,)

    @property
    def sql(self) -> str:
        tests = [
            f"{self.field.sql} {sign}{'=' if bound.included else ''} {value_sql(bound.value)}"
            for sign, bound in ((">", self.low), ("<", self.high))
            if bound
        ]
        return " AND ".join(tests) or "true"


@dataclass(frozen=True)
class Condition:
    sql: str
    """In which each field is its `Field.sql`."""
    fields: tuple[Field, ...]


Filter = InList | Range | Condition
FieldOf = Callable[[list[str]], Field]
"""Gives a dotted name its meaning."""


def over_attributes(text: str, field_of: FieldOf) -> Expr:
    """An expression in a question, where today's date is allowed."""
    seen: dict[Field, None] = {}

    def column(parts: list[str]) -> str:
        field = field_of(parts)
        seen[field] = None
        return field.sql

    sql = rewrite(text, column)
    require_stable(sql, allowed=_CLOCKS)
    replace_calls(sql, AGGREGATES, _refuse_aggregate)
    return Expr(sql, fields=tuple(seen))


def parse_filters(text: str, field_of: FieldOf) -> tuple[Filter, ...]:
    """One for each of the conditions that AND joins."""
    expr = over_attributes(text, field_of)
    fields = {field.sql: field for field in expr.fields}
    return tuple(_filter(part, fields) for part in conjuncts(expr.sql))


def in_words(sql: str) -> str:
    """SQL over fields, for a message."""
    return text_of([Word(w.text[2:-1], spaced=w.spaced) if w.text.startswith("`@") else w for w in words_of(sql)])


def _filter(sql: str, fields: Mapping[str, Field]) -> Filter:
    words = words_of(sql)
    places = [i for i, word in enumerate(words) if word.text in fields]
    condition = Condition(sql, tuple(dict.fromkeys(fields[words[i].text] for i in places)))
    tree = parse(sql)
    if len(places) != 1 or len(list(tree.find_all(exp.Predicate, exp.Connector, exp.Not))) != 1:
        return condition
    if not any(isinstance(operand, exp.Column) for operand in tree.iter_expressions()):
        return condition
    field = condition.fields[0]
    if places == [0] and words[1].key == "in":
        return InList(field, tuple(map(Written, as_call(text_of(words[1:])).arguments)))
    if places == [0] and words[1].key == "between":
        return _between(field, words[2:])
    if places == [0] and words[1].key in _MIRRORED:
        return _compared(field, words[1].key, words[2:])
    if places == [len(words) - 1] and words[-2].key in _MIRRORED:
        return _compared(field, _MIRRORED[words[-2].key], words[:-2])
    return condition


def _between(field: Field, bounds: list[Word]) -> Range:
    i = 0
    while bounds[i].key != "and":
        i = after_group(bounds, i)
    return Range(field, Bound(Written(text_of(bounds[:i]))), Bound(Written(text_of(bounds[i + 1 :]))))


def _compared(field: Field, operator: str, constant: Sequence[Word]) -> Filter:
    value = Written(text_of(list(constant)))
    if operator.startswith("="):
        return InList(field, (value,))
    bound = Bound(value, included=operator.endswith("="))
    return Range(field, low=bound) if operator.startswith(">") else Range(field, high=bound)


def _refuse_aggregate(call: FunctionCall) -> str:
    raise ExpressionError(
        f"only attributes can stand here, and {call.name} is an aggregate. A condition on measures is `having`."
    )
