"""Rows that have the keys of a cut and some values, and how they are put side by side."""

from collections.abc import Sequence
from dataclasses import dataclass

from sparkcube.sql.quoting import quote
from sparkcube.sql.select import Columns, Join, Select, grouped, same, select, union_all


@dataclass(frozen=True)
class Part:
    rows: Select
    values: Sequence[str]
    """The names of its other columns."""


def aggregated(
    rows: Select, keys: Sequence[str], orders: Sequence[str], values: Columns, joins: Sequence[Join] = ()
) -> Part:
    firsts = {name: f"min({quote(name)})" for name in orders}
    return Part(grouped(rows, keys, firsts | dict(values), joins=joins), list(values))


def side_by_side(parts: Sequence[Part], keys: Sequence[str], orders: Sequence[str]) -> Part:
    """By union and grouping, under which NULL members meet and nothing fans out."""
    if len(parts) == 1:
        return parts[0]
    names = [name for part in parts for name in part.values]
    branches = [
        select(part.rows, same([*keys, *orders]) | dict.fromkeys(names, "NULL") | same(part.values)) for part in parts
    ]
    return aggregated(union_all(branches), keys, orders, {name: f"max({quote(name)})" for name in names})
