"""Resolves a dimension."""

from dataclasses import replace
from functools import partial

from sparkcube.model.dimensions import Dimension, ErrorRule, Join
from sparkcube.model.fields import Attribute, Expr, Field
from sparkcube.model.hidden import KNOWN, VALID_FROM, VALID_TO, Hidden, Purpose
from sparkcube.model.names import member_field, require_name, split
from sparkcube.model.sources import Inbox
from sparkcube.modelfile.scope import Scope, member_expression
from sparkcube.modelfile.spec import DimensionSpec
from sparkcube.sql.expressions import ExpressionError
from sparkcube.words import Spellings


def resolve_dimension(scope: Scope, name: str, spec: DimensionSpec) -> Dimension:
    place, at = ("dimensions", name), scope.document.at
    joins: dict[str, Join] = {}
    for alias, join in spec.joins.items():
        with at(*place, "joins", alias):
            require_name(alias, joins)
            on = tuple((member_expression(ours, list(joins)), its.strip("`")) for ours, its in join.keys.items())
            joins[alias] = Join(scope.source(join.source, (*place, "joins", alias), Inbox("", f"{name}.{alias}")), on)
    attributes = _hidden_attributes(scope, name, spec)
    attributes |= scope.attributes(spec.attributes, place, partial(member_expression, joins=list(spec.joins)))
    with at(*place, "rising_key"):
        if spec.rising_key and (len(spec.key) > 1 or spec.valid_from):
            raise ExpressionError("'rising_key' needs a key of one column that is unique to each row.")
    dimension = Dimension(
        name=name,
        source=scope.source(spec.source, place, Inbox("", name)),
        key=tuple(Hidden(Purpose.KEY, tag=i) for i in range(len(spec.key))),
        joins=joins,
        attributes=attributes,
        hierarchies={},
        duplicate_key=scope.rule("duplicate_key", ErrorRule("fail"), spec.errors),
        unknown_name=spec.unknown.name,
        unknown_visible=spec.unknown.visible,
        rising_key=spec.rising_key,
        interval_minutes=spec.interval_minutes,
        description=spec.description,
    )
    hierarchies: dict[str, tuple[Field, ...]] = {}
    taken = Spellings(spec.attributes)
    for hierarchy, levels in spec.hierarchies.items():
        with at(*place, "hierarchies", hierarchy):
            require_name(hierarchy, taken)
            taken.add(hierarchy)
            hierarchies[hierarchy] = tuple(dict.fromkeys(member_field("", dimension, split(n)) for n in levels))
    return replace(dimension, hierarchies=hierarchies)


def _hidden_attributes(scope: Scope, name: str, spec: DimensionSpec) -> dict[str, Attribute]:
    place, at = ("dimensions", name), scope.document.at
    attributes: dict[str, Attribute] = {KNOWN: Attribute(Expr("true"))}
    with at(*place, "key"):
        attributes |= {
            Hidden(Purpose.KEY, tag=i): Attribute(member_expression(text, [])) for i, text in enumerate(spec.key)
        }
    with at(*place, "valid_from" if spec.valid_from else "valid_to"):
        if bool(spec.valid_from) != bool(spec.valid_to):
            raise ExpressionError("a type 2 dimension needs both 'valid_from' and 'valid_to'.")
        if spec.valid_from:
            for bound, text in ((VALID_FROM, spec.valid_from), (VALID_TO, spec.valid_to)):
                attributes[bound] = Attribute(member_expression(text, list(spec.joins)))
    return attributes
