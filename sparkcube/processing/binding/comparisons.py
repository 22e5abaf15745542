"""Makes a measure group compare a dimension's attributes as a question does."""

from collections.abc import Container, Mapping
from dataclasses import replace

from sparkcube.model.fields import Expr
from sparkcube.model.groups import Call, MeasureGroup
from sparkcube.model.measures import rewritten
from sparkcube.model.names import Names
from sparkcube.modelfile.document import Document, Place
from sparkcube.sql.comparisons import ordered_columns
from sparkcube.sql.lengths import char_length
from sparkcube.sql.padding import unpadded


def as_in_sql(
    document: Document,
    group: MeasureGroup,
    names: Names,
    types: Mapping[str, str],
    padded: Container[str],
    source_types: Mapping[str, str],
) -> MeasureGroup:
    """A stored dimension holds a CHAR as plain text, so its comparisons are written out to pass over the padding."""
    place: Place = ("measure_groups", group.name)
    exprs = [((*place, "measures", name), call.expr) for name, m in group.measures.items() for call in m.calls]
    for here, expr in [*exprs, *([((*place, "filter"), group.filter)] if group.filter else [])]:
        for field in expr.fields:
            if names.sorts_by_order(field, types) and field.alias in ordered_columns(expr.sql):
                message = (
                    f"{field.name} sorts by its 'order_by', and this would compare its text. List the members with "
                    f"IN, or compare the attribute that it sorts by. To compare text, write string({field.name})."
                )
                document.report(here, message)
    own = {name for name, type_ in source_types.items() if char_length(type_)}

    def sql_of(expr: Expr) -> str:
        return unpadded(expr.sql, padded, own) if any(field.alias in padded for field in expr.fields) else expr.sql

    def compared(call: Call) -> Call:
        sql = sql_of(call.expr)
        return call if sql == call.expr.sql else rewritten(call, sql)

    filter_ = replace(group.filter, sql=sql_of(group.filter)) if group.filter else None
    return replace(group.with_calls(compared), filter=filter_)
