"""Joins the stored detail to its members. Spark has evaluated all that the model computes from a fact."""

from collections.abc import Callable
from dataclasses import replace

from sparkcube.errors import NeedsSparkError
from sparkcube.model.dimensions import Role
from sparkcube.model.fields import Expr, Field
from sparkcube.model.filters import in_words
from sparkcube.model.hidden import KNOWN
from sparkcube.model.inputs import input_id, plain_column
from sparkcube.model.layout import Layout
from sparkcube.model.links import discarded, matches, member_columns, with_their_links
from sparkcube.model.names import at_level
from sparkcube.querying.relations import FactRows
from sparkcube.sql.quoting import literal
from sparkcube.sql.select import Join, Select, distinct, extend, same, select
from sparkcube.store.state import CubeState


def require_detail(state: CubeState, facts: FactRows) -> None:
    if not state.layout.model.groups[facts.group].keeps_detail:
        raise NeedsSparkError(
            f"only the facts can answer this: {facts.reason}",
            f"Ask it with Spark, through a Cube, or give {facts.group} an aggregation or 'storage: detail'.",
        )


def star(state: CubeState, facts: FactRows, detail: str, members: Callable[[str], str]) -> Select:
    """`detail` is the name of its table, and `members` gives that of a dimension's."""
    group, stored = state.layout.model.groups[facts.group], state.layout.groups[facts.group]

    def column(expr: Expr) -> str:
        if name := plain_column(expr):
            return stored.detail_column(name)
        if input_id(expr) in stored.types and input_id(expr) not in stored.inputs:
            cause = f"the detail cannot store {in_words(expr.sql)}, which is {stored.input_type(expr)}"
            raise NeedsSparkError(cause, "Ask it with Spark, through a Cube.")
        if input_id(expr) not in stored.inputs or not state.has_inputs(facts.group):
            raise NeedsSparkError(
                f"the stored detail of {facts.group} lacks what the model computes from each fact",
                "Process the cube once, which adds that, or ask it with Spark, through a Cube.",
            )
        return stored.inputs[input_id(expr)]

    fields = with_their_links(list(group.roles.values()), [*facts.fields, *discarded(group.roles.values())[1]])
    own = {f.alias: at_level(column(group.attributes[f.attribute].expr), f.level) for f in sorted(fields) if not f.role}
    rows, linked = extend(detail, own), []
    for role in group.roles.values():
        if wanted := sorted(field for field in fields if field.role == role.name):
            key = role.key if role.via else tuple(Expr(column(expr)) for expr in role.key)
            linked.append(replace(role, key=key, at=Expr(column(role.at)) if role.at else None))
            rows = _joined(rows, state.layout, linked[-1], wanted, members(role.dimension))
    columns = same(field.alias for field in sorted(facts.fields)) | {input_id(e): column(e) for e in facts.inputs}
    if facts.whole:
        columns |= {name: stored.detail_column(name) for name in group.columns}
    condition, needed = discarded(linked)
    return select(rows, columns, where=[f"NOT ({condition})"] if needed else [])


def _joined(rows: Select, layout: Layout, role: Role, fields: list[Field], table: str) -> Select:
    stored, unknown = layout.dimensions[role.dimension], literal(layout.model.dimensions[role.dimension].unknown_name)
    columns = member_columns(role, fields, lambda field: at_level(stored.columns[field.attribute], field.level))
    members = select(table, columns) if role.reach is None else distinct(select(table, columns), columns)
    known = Field(role.name, KNOWN)
    values = same((field.alias for field in (*fields, known)), "members")
    for field in fields:
        if not field.hidden and layout.types[field.alias] == "string":
            values[field.alias] = f"CASE WHEN members.{known.sql} THEN members.{field.sql} ELSE {unknown} END"
    return extend(rows, values, joins=[Join(members, "members", [matches(role)], "LEFT")])
