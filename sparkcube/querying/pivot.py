"""Turns the members of some attributes into columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from sparkcube.errors import QueryError
from sparkcube.querying.cells import value_column
from sparkcube.querying.cuts import Cut, Grouping
from sparkcube.querying.parts import aggregated
from sparkcube.querying.query import SUBTOTAL, Query, Value
from sparkcube.querying.rows import Rows
from sparkcube.sql.select import Select, ordered, select, union_all
from sparkcube.sql.values import value_sql
from sparkcube.words import fold

MOST_COLUMNS = 2000


@dataclass(frozen=True)
class Pivoted:
    """One column."""

    name: str
    value: Value
    position: int
    """Of its value in the query."""
    member: tuple[object, ...]


def pivoted_columns(rows: Rows, query: Query, levels: Sequence[tuple[Select, Sequence[Grouping]]]) -> list[Pivoted]:
    """In the members' order. Each level is its cells, and the groupings of theirs that become columns."""
    shape = Cut(tuple(levels[0][1]))
    names = [*shape.keys, *shape.orders]
    branches = []
    for cells, groupings in levels:
        own = Cut(tuple(groupings))
        branches.append(select(cells, dict(zip(names, (*own.keys, *own.orders), strict=True))))
    order = [f"{column.name} ASC NULLS LAST" for each in shape.groupings for column in (*each.orders, *each.columns)]
    members = aggregated(union_all(branches), shape.keys, shape.orders, {}).rows
    most = MOST_COLUMNS // len(query.values)
    found = rows.fetch(ordered(select(members, {name: name for name in shape.keys}), order, most + 1)).to_pylist()
    if len(found) > most:
        raise QueryError(f"this would have over {MOST_COLUMNS:,} columns. Narrow `where`, or move `columns` to `by`.")
    taken, columns = {fold(name) for name in (*(key.name for key in query.by), SUBTOTAL)}, []
    for member in found:
        shown = [member[each.columns[0].name] for each in shape.groupings]
        label = "_".join(_label(value, rows.layout.model.time_zone) for value in shown) or "''"
        for position, value in enumerate(query.values):
            name = _unused(f"{label}_{value.name}" if query.values[1:] else label, taken)
            columns.append(Pivoted(name, value, position, tuple(member.values())))
    return columns


def pivot(cells: Select, rows: Cut, groupings: Sequence[Grouping], columns: Sequence[Pivoted]) -> Select:
    """A row for each cell of `rows`, with a column `_p0`, `_p1`... for each of `columns`."""
    keys, values = Cut(tuple(groupings)).keys, {}
    for i, column in enumerate(columns):
        is_member = " AND ".join(f"{key} <=> {value_sql(v)}" for key, v in zip(keys, column.member, strict=True))
        values[f"_p{i}"] = f"max(CASE WHEN {is_member} THEN {value_column(column.position)} END)"
    return aggregated(cells, rows.keys, rows.orders, values).rows


def _label(value: object, time_zone: str) -> str:
    """The same from every engine."""
    if isinstance(value, datetime) and value.tzinfo:
        return str(value.astimezone(ZoneInfo(time_zone)))
    return "NULL" if value is None else str(value + 0.0 if isinstance(value, float) else value)


def _unused(name: str, taken: set[str]) -> str:
    """Two members can have one name."""
    found, copies = name, 1
    while fold(found) in taken:
        copies += 1
        found = f"{name} ({copies})"
    taken.add(fold(found))
    return found
