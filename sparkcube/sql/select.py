"""Statements, built with sqlglot. Each expression in them is text that is written out as it stands."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from sqlglot import exp

from sparkcube.sql.quoting import quote

Select = exp.Select
Columns = Mapping[str, str]
"""The SQL of each column, by its name."""


class Join(NamedTuple):
    rows: Select
    alias: str
    on: Sequence[str] = ()
    kind: str = "INNER"


def select(
    source: Select | str | None,
    columns: Columns,
    *,
    where: Iterable[str] = (),
    joins: Iterable[Join] = (),
    group_by: Iterable[str] = (),
) -> Select:
    """From other rows, which are called `s`; from a table, by its name; or from nothing."""
    return _select(source, _named(columns) or [_verbatim("1")], where, joins, group_by)


def extend(
    source: Select | str, columns: Columns | None = None, *, where: Iterable[str] = (), joins: Iterable[Join] = ()
) -> Select:
    """As `select`, with all the columns of the source first."""
    where, joins = list(where), list(joins)
    if isinstance(source, Select) and not (columns or where or joins):
        return source
    return _select(
        source, [exp.Column(this=exp.Star(), table=_verbatim("s")), *_named(columns or {})], where, joins, ()
    )


def grouped(source: Select, keys: Sequence[str], aggregates: Columns, *, joins: Iterable[Join] = ()) -> Select:
    """`keys` are the names of columns."""
    return select(source, {**same(keys), **aggregates}, joins=joins, group_by=map(quote, keys))


def distinct(source: Select, names: Iterable[str]) -> Select:
    return select(source, same(names)).distinct(copy=False)


def union_all(branches: Sequence[Select]) -> Select:
    if len(branches) == 1:
        return branches[0]
    # Halved, as a chain would nest as deep as it is long.
    half = len(branches) // 2
    union = exp.union(union_all(branches[:half]), union_all(branches[half:]), distinct=False, copy=False)
    return exp.Select(expressions=[exp.Star()]).from_(_aliased(union, "u"), copy=False)


def ordered(rows: Select, order: Sequence[str], limit: int | None = None) -> Select:
    if order:
        rows.set("order", exp.Order(expressions=list(map(_verbatim, order))))
    return rows if limit is None else rows.limit(limit, copy=False)


def same(names: Iterable[str], table: str = "") -> dict[str, str]:
    """Columns that keep their names."""
    return {name: f"{table}.{quote(name)}" if table else quote(name) for name in names}


def matching(names: Iterable[str], table: str) -> list[str]:
    """The conditions that join a table to `s` on columns of the same names. NULL matches NULL."""
    return [f"s.{quote(name)} <=> {table}.{quote(name)}" for name in names]


def over(partition_by: Iterable[str], order: Sequence[str] = ()) -> str:
    """A window, by the names of the columns that partition it."""
    keys = ", ".join(map(quote, partition_by))
    parts = [f"PARTITION BY {keys}" if keys else "", f"ORDER BY {', '.join(order)}" if order else ""]
    return f"OVER ({' '.join(filter(None, parts))})"


def tables_in(rows: Select) -> set[str]:
    return {table.name for table in rows.find_all(exp.Table)}


def text(rows: Select) -> str:
    # These few clauses are the same in every dialect, and Spark's would search the tree for things to rewrite.
    return rows.sql(copy=False)


def _select(
    source: Select | str | None,
    columns: list[exp.Expr],
    where: Iterable[str],
    joins: Iterable[Join],
    group_by: Iterable[str],
) -> Select:
    rows = exp.Select(expressions=columns)
    if isinstance(source, str):
        rows.from_(exp.table_(source, alias="s"), copy=False)
    elif source is not None:
        rows.from_(_aliased(source, "s"), copy=False)
    for join in joins:
        on = _all_of(join.on) or exp.true()
        rows.append("joins", exp.Join(this=_aliased(join.rows, join.alias), on=on, **_KINDS[join.kind]))
    if condition := _all_of(where):
        rows.set("where", exp.Where(this=condition))
    if keys := list(map(_verbatim, group_by)):
        rows.set("group", exp.Group(expressions=keys))
    return rows


_KINDS = {"INNER": {"kind": "INNER"}, "LEFT": {"side": "LEFT"}}


def _named(columns: Columns) -> list[exp.Expr]:
    return [exp.Alias(this=_verbatim(sql), alias=_verbatim(quote(name))) for name, sql in columns.items()]


def _aliased(rows: exp.Query, alias: str) -> exp.Subquery:
    return rows.subquery(alias, copy=False)


def _all_of(conditions: Iterable[str]) -> exp.Expr | None:
    parts = [exp.Paren(this=_verbatim(condition)) for condition in conditions]
    return exp.and_(*parts, copy=False) if parts else None


def _verbatim(sql: str) -> exp.Expr:
    # SQL that is regenerated from a tree can mean something else, so no expression becomes one here.
    return exp.Var(this=sql)
