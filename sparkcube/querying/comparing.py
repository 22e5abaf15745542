"""Where SQL on stored values would mislead: a CHAR is padded, and text with an `order_by` does not sort as text."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import pyarrow

from sparkcube.errors import QueryError
from sparkcube.model.fields import Expr, Field
from sparkcube.model.filters import Bound, Condition, Filter, Range
from sparkcube.model.hidden import Purpose
from sparkcube.model.layout import Layout
from sparkcube.model.names import Names
from sparkcube.sql.comparisons import ordered_columns
from sparkcube.sql.expressions import parse
from sparkcube.sql.padding import unpadded
from sparkcube.sql.values import Written, value_sql
from sparkcube.words import suggest

ValuesOf = Callable[[Sequence[Field]], pyarrow.Table]
"""The distinct values of an attribute, and of the fields that serve it."""


def settled(filter_: Filter, layout: Layout, names: Names, values_of: ValuesOf) -> Filter:
    """The filter, with SQL that gives the same rows wherever they are stored."""
    for field in filter_.fields:
        layout.typed(field)
    if isinstance(filter_, Range) and names.sorts_by_order(filter_.field, layout.types):
        return _by_order(filter_, layout, names, values_of)
    sql = settled_expr(Expr(filter_.sql, fields=filter_.fields), layout, names).sql
    return filter_ if sql == filter_.sql else Condition(sql, filter_.fields)


def settled_expr(expr: Expr, layout: Layout, names: Names) -> Expr:
    for field in expr.fields:
        if names.sorts_by_order(field, layout.types) and field.alias in ordered_columns(expr.sql):
            raise QueryError(
                f"{field.name} sorts by its 'order_by', so a range of it must be a condition of its own, joined by "
                f"AND. Or list the members with IN. To compare text, write string({field.name})."
            )
    if not any(field.alias in layout.padded for field in expr.fields):
        return expr
    return replace(expr, sql=unpadded(expr.sql, layout.padded))


def _by_order(range_: Range, layout: Layout, names: Names, values_of: ValuesOf) -> Filter:
    field = range_.field
    orders = names.companions(field, Purpose.ORDER)
    places: dict[str, list[tuple[object, ...]]] = {}
    for name, *place in zip(*(column.to_pylist() for column in values_of([field, *orders]).columns), strict=True):
        if name is not None:
            places.setdefault(name.rstrip(" ") if field.alias in layout.padded else name, []).append(tuple(place))

    def placed(bound: Bound | None) -> Bound | None:
        if bound is None:
            return None
        name = _text_of(bound.value)
        found = places.get(name.rstrip(" ") if field.alias in layout.padded else name, [])
        if len(found) == 1 and None not in found[0]:
            return replace(bound, value=found[0])
        fault = "has no single place in that order." if found else f"is not one of them.{suggest(name, places)}"
        raise QueryError(
            f"a range of {field.name} goes by the order of its members, and '{name}' {fault} "
            f"To compare text, write string({field.name})."
        )

    low, high = placed(range_.low), placed(range_.high)
    if len(orders) == 1:
        return Range(orders[0], _first_part(low), _first_part(high))
    tests = [f"({_beyond(orders, sign, bound)})" for sign, bound in ((">", low), ("<", high)) if bound]
    return Condition(" AND ".join(tests), tuple(orders))


def _text_of(value: object) -> str:
    if isinstance(value, Written):
        tree = parse(value.sql).unnest()
        return tree.name if tree.is_string else value.sql
    return str(value)


def _first_part(bound: Bound | None) -> Bound | None:
    return replace(bound, value=bound.value[0]) if bound and isinstance(bound.value, tuple) else None


def _beyond(orders: Sequence[Field], sign: str, bound: Bound) -> str:
    """Compares several columns as a dictionary compares letters."""
    assert isinstance(bound.value, tuple)
    *leading, (field, value) = zip(orders, map(value_sql, bound.value), strict=True)
    sql = f"{field.sql} {sign}{'=' if bound.included else ''} {value}"
    for field, value in reversed(leading):
        sql = f"{field.sql} {sign} {value} OR ({field.sql} = {value} AND ({sql}))"
    return sql
