"""Resolves the links by which measure groups reach dimensions."""

from dataclasses import replace

from sparkcube.model.dimensions import Dimension, ErrorRule, Role
from sparkcube.model.fields import Attribute, Expr, Field
from sparkcube.model.hidden import Hidden, Purpose
from sparkcube.model.names import Names, member_field, require_name, split, visible
from sparkcube.modelfile.scope import Scope, fact_expression, member_expression
from sparkcube.modelfile.spec import GroupSpec, LinkSpec
from sparkcube.sql.expressions import ExpressionError, identity
from sparkcube.words import counted, find, fold, suggest


def resolve_roles(scope: Scope, group: str, spec: GroupSpec, dimensions: dict[str, Dimension]) -> dict[str, Role]:
    """The roles of a group. A reference adds its link, as a hidden attribute, to the dimension that it goes through."""
    roles: dict[str, Role] = {}
    waiting = dict(spec.dimensions)
    while waiting:
        ready = [name for name, link in waiting.items() if not find(link.via, waiting)] or list(waiting)
        for name in ready:
            link = waiting.pop(name)
            with scope.document.at("measure_groups", group, "dimensions", name):
                require_name(name, roles)
                roles[name] = _role(scope, name, link, spec, roles, dimensions)
    return roles


def _role(
    scope: Scope,
    name: str,
    link: LinkSpec,
    group: GroupSpec,
    earlier: dict[str, Role],
    dimensions: dict[str, Dimension],
) -> Role:
    wanted = link.dimension or name
    target = find(wanted, dimensions)
    if not target:
        raise ExpressionError(f"the model has no dimension '{wanted}'.{suggest(wanted, dimensions)}")
    via = find(link.via, earlier) or ""
    if link.via and not via:
        raise ExpressionError(f"'via' needs another dimension of this group, not '{link.via}'.{suggest(via, earlier)}")
    key = tuple(_link(earlier[via], text, dimensions) if via else fact_expression(text) for text in link.key)
    dimension = dimensions[target]
    to = tuple(member_field(name, dimension, split(text)) for text in link.to)
    to = to or tuple(Field(name, attribute) for attribute in dimension.key)
    if len(key) != len(to):
        raise ExpressionError(f"this gives {counted(len(key), 'key column')}, but {target} needs {len(to)}.")
    if dimension.is_dated != bool(link.at):
        raise ExpressionError(
            f"{target} has 'valid_from', so say which date of the fact picks the member: {{key: ..., at: ...}}."
            if dimension.is_dated
            else f"'at' needs 'valid_from' and 'valid_to' on {target}."
        )
    seen = Names(name, {role: dimensions[r.dimension] for role, r in earlier.items()}, {})
    rules = (link.errors, group.errors, scope.spec.dimensions[target].errors)
    return Role(
        name=name,
        dimension=target,
        key=key,
        to=to,
        reach=_reach(name, dimension, link, to),
        at=fact_expression(link.at, seen) if link.at else None,
        via=via,
        key_not_found=scope.rule("key_not_found", ErrorRule("convert"), *rules),
        null_key=scope.rule("null_key", ErrorRule("convert"), *rules),
    )


def _link(via: Role, text: str, dimensions: dict[str, Dimension]) -> Expr:
    through = dimensions[via.dimension]
    attribute = find(text, visible(through.attributes))
    expr = through.attributes[attribute].expr if attribute else member_expression(text, list(through.joins))
    field = Field(via.name, Hidden(Purpose.LINK, tag=identity(expr.sql)))
    dimensions[via.dimension] = replace(through, attributes=through.attributes | {field.attribute: Attribute(expr)})
    return Expr.of(field)


def _reach(role: str, dimension: Dimension, link: LinkSpec, to: tuple[Field, ...]) -> tuple[Field, ...] | None:
    names = Names(role, {role: dimension}, {})
    parents = {level._replace(role=role) for levels in dimension.hierarchies.values() for level in levels[:-1]}
    above_key = all(field in parents or field.level not in ("", "day") for field in to)
    grain = link.grain or (link.to if above_key else [])
    reached = [field for text in grain for field in names.levels([fold(role), *split(text)])]
    return tuple(dict.fromkeys(reached)) if grain else None
