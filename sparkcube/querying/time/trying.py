"""Tries the groupings and conditions of a question on every day, to learn which dates each one selects."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import pyarrow.compute

from sparkcube.errors import QueryError
from sparkcube.model.fields import Expr, Field
from sparkcube.model.filters import Filter, InList, Range, in_words
from sparkcube.querying.cuts import Grouping
from sparkcube.querying.time.attributes import Kind
from sparkcube.querying.time.axis import Axis
from sparkcube.querying.time.dates import Run
from sparkcube.querying.time.days import DAY, Days, PlainDays, TableDays, whole_years
from sparkcube.sql.comparisons import Use, uses_of
from sparkcube.sql.quoting import quote
from sparkcube.sql.select import extend, grouped
from sparkcube.sql.substituting import replace_words
from sparkcube.sql.values import value_sql

Step = Grouping | Filter
Member = tuple[Any, ...]
Stretches = list[tuple[Run, Member]]
"""The runs of days over which some values stay the same."""


@dataclass(frozen=True)
class Tried:
    """Only the steps that speak of the date are in it."""

    selected: Mapping[Filter, list[Run]]
    members: Mapping[Grouping, Stretches]
    values: Mapping[Field, Stretches]
    """Of the fields that the conditions read."""
    span: Run
    """The days that `members` and `values` cover."""


def over_days(expr: Expr, days: Days) -> Expr:
    sql, fields = expr.sql, list[Field]()
    # Through names of their own, as one field's SQL can hold another field.
    for i, field in enumerate(expr.fields):
        sql = replace_words(sql, field.sql, f"_sparkcube_field{i}")
    for i, field in enumerate(expr.fields):
        derived = days.derived(field).expr
        sql = replace_words(sql, f"_sparkcube_field{i}", derived.sql)
        fields += derived.fields
    return Expr(sql, fields=tuple(fields))


def try_on_days(steps: Sequence[Step], axis: Axis) -> Tried:
    days = axis.days
    kinds = {field: days.derived(field).kind for step in steps for field in _read_by(step).fields}
    fields = [field for field, kind in kinds.items() if kind == Kind.DATE]
    steps = [step for step in steps if _is_of_the_date(step, kinds)]
    values = {f"_v{i}": over_days(Expr.of(field), days) for i, field in enumerate(fields)}
    keys = {c.name: over_days(c.expr, days) for step in steps if isinstance(step, Grouping) for c in step.columns}
    filters = {f"_f{i}": step for i, step in enumerate(steps) if not isinstance(step, Grouping)}
    flags = {name: _flag(each, kinds, days) for name, each in filters.items()}
    if not steps:
        return Tried({}, {}, {}, axis.of_facts)
    table = _fetch(axis, values, keys, flags)
    for name, field in zip(values, fields, strict=True):
        if f"{name}_varies" in table.column_names and pyarrow.compute.any(table[f"{name}_varies"]).as_py():
            kinds[field] = _finer_than_days(field, axis)
    steps = [step for step in steps if _is_of_the_date(step, kinds)]
    selected = {each: _selected(table, name) for name, each in filters.items() if each in steps}
    span = _worth_listing(axis, selected.values())
    table = table.filter((pyarrow.compute.field(DAY) >= span[0]) & (pyarrow.compute.field(DAY) <= span[1]))
    members = {step: _stretches(table, [c.name for c in step.columns]) for step in steps if isinstance(step, Grouping)}
    read = {field for each in selected for field in each.fields}
    own = {field: _stretches(table, [name]) for name, field in zip(values, fields, strict=True) if field in read}
    return Tried(selected, members, own, span)


def _read_by(step: Step) -> Expr:
    if isinstance(step, Grouping):
        return replace(step.key.expr, fields=step.fields)
    return Expr(step.sql, fields=step.fields)


def _is_of_the_date(step: Step, kinds: Mapping[Field, Kind]) -> bool:
    """If not, it holds for the facts that a window reads as it does for any. What is neither is refused."""
    expr, found = _read_by(step), set()
    for field in expr.fields:
        kind = kinds[field]
        if kind == Kind.UNCLEAR:
            raise QueryError(
                f"{field.owner.name} comes from the same columns as the date that this time function follows, in a "
                "way that cannot be carried to other dates. Use a level of that date, or compute it from that alone."
            )
        if kind == Kind.INSTANT and not isinstance(step, InList | Range):
            uses = uses_of(expr.sql, field.sql)
            if uses not in ({Use.DAY}, {Use.CLOCK}):
                _refuse_instant(step, field)
            kind = Kind.OTHER if uses == {Use.CLOCK} else kind
        found.add(kind != Kind.OTHER)
    if len(found) > 1:
        kind_of_step = (
            "an entry of its own in `by`" if isinstance(step, Grouping) else "a condition of its own, joined by AND"
        )
        raise QueryError(f"with a time function, time needs {kind_of_step}: {in_words(expr.sql)}.")
    return found == {True}


def _refuse_instant(step: Step, field: Field) -> NoReturn:
    if isinstance(step, Grouping):
        raise QueryError(f"a time function needs a level of {field.name} in `by`, such as {field.name}.day.")
    raise QueryError(
        f"a time function cannot tell which days this selects: {in_words(step.sql)}. "
        f"Write a range of {field.name}, or a condition on {field.name}.day."
    )


def _finer_than_days(field: Field, axis: Axis) -> Kind:
    """What to make of a calendar's attribute that has several values on one day."""
    if not axis.calendar.dated:
        raise QueryError(
            f"{field.owner.name} splits the periods of a calendar with no date attribute. "
            "Select by the hierarchy's levels, or put the condition in a FILTER inside the time function."
        )
    date = axis.days.date if isinstance(axis.days, TableDays) else None
    return Kind.INSTANT if date and field in date.fields else Kind.OTHER


def _flag(filter_: Filter, kinds: Mapping[Field, Kind], days: Days) -> Expr:
    """1 on the days that a condition selects. One on a timestamp selects those that it touches."""
    expr = over_days(_read_by(filter_), days)
    if isinstance(filter_, InList | Range) and kinds[filter_.field] == Kind.INSTANT:
        type_, day = days.rows.layout.types[filter_.field.alias], days.derived(filter_.field).expr.sql
        start, end = (f"CAST(date_from_unix_date(unix_date(CAST({day} AS DATE)) + {n}) AS {type_})" for n in (0, 1))
        if isinstance(filter_, InList):
            tests = [f"({start} <= {value_sql(v)} AND {end} > {value_sql(v)})" for v in filter_.values]
            expr = replace(expr, sql=" OR ".join(tests) or "false")
        else:
            high = replace_words(replace(filter_, low=None).sql, filter_.field.sql, start)
            expr = replace(expr, sql=f"{end} > {value_sql(filter_.low.value)} AND {high}" if filter_.low else high)
    return replace(expr, sql=f"CASE WHEN {expr.sql} THEN 1 ELSE 0 END")


def _fetch(axis: Axis, values: Mapping[str, Expr], keys: Mapping[str, Expr], flags: Mapping[str, Expr]) -> Any:
    """One row for each day."""
    rows = axis.days.select({**values, **keys, **flags}, axis.span)
    if not isinstance(axis.days, PlainDays):
        columns = {name: f"min({quote(name)})" for name in (*values, *keys)} | {name: f"max({name})" for name in flags}
        for name in values:
            columns[f"{name}_varies"] = (
                f"count({name}) > 0 AND (count({name}) < count(*) OR min({name}) <> max({name}))"
            )
        rows = grouped(rows, [DAY], columns)
    first, last = axis.calendar.known.span
    return axis.days.rows.fetch(extend(rows, where=[f"{DAY} BETWEEN {first} AND {last}"])).sort_by(DAY).combine_chunks()


def _selected(table: Any, flag: str) -> list[Run]:
    encoded, days = pyarrow.compute.run_end_encode(table[flag].chunk(0)), table[DAY].chunk(0)
    ends = encoded.run_ends.to_pylist()
    places = [
        (start, end - 1) for start, end, on in zip([0, *ends], ends, encoded.values.to_pylist(), strict=False) if on
    ]
    numbers = days.take(pyarrow.array([i for place in places for i in place], pyarrow.int64())).to_pylist()
    return list(zip(numbers[::2], numbers[1::2], strict=True))


def _worth_listing(axis: Axis, selections: Collection[Sequence[Run]]) -> Run:
    """The years of the facts, and those where a condition starts or ends."""
    if not isinstance(axis.days, PlainDays):
        return axis.calendar.known.span
    near = range(axis.span[0] + 366, axis.span[1] - 365)
    ends = [day for runs in selections if runs for day in (runs[0][0], runs[-1][1]) if day in near]
    return whole_years(min([*ends, axis.of_facts[0]]), max([*ends, axis.of_facts[1]]), 0)


def _stretches(table: Any, names: Sequence[str]) -> Stretches:
    out: Stretches = []
    members = zip(*(table[name].to_pylist() for name in names), strict=True)
    for day, member in zip(table[DAY].to_pylist(), members, strict=True):
        if out and out[-1][1] == member:
            out[-1] = (out[-1][0][0], day), member
        else:
            out.append(((day, day), member))
    return out
