"""Lays a model out, given the types of its real tables: its stored columns, aggregations and definitions."""

import re
from collections.abc import Iterable, Mapping

from sparkcube.model.cube import Model
from sparkcube.model.dimensions import Dimension
from sparkcube.model.fields import Expr, Field
from sparkcube.model.groups import MeasureGroup
from sparkcube.model.hidden import Hidden
from sparkcube.model.inputs import inputs_of, plain_column
from sparkcube.model.layout import (
    DATE_TYPES,
    Aggregation,
    DimensionLayout,
    GroupLayout,
    type_of_input,
    value_id,
    with_levels,
)
from sparkcube.model.names import Names, reaches, visible
from sparkcube.sql.expressions import identity
from sparkcube.words import fingerprint, fold

MAX_DEFAULT_AGGREGATIONS = 12


def lay_out_dimension(dimension: Dimension, types: Mapping[str, str], time_zone: str) -> DimensionLayout:
    # The name of Unknown counts where a snowflake's miss writes it into the member.
    unknown = dimension.unknown_name if dimension.joins else ""
    columns = {
        name: "a_" + fingerprint(identity(attribute.expr.sql), types[name], isinstance(name, Hidden) or unknown)
        for name, attribute in dimension.attributes.items()
    }
    table = fingerprint(
        [(fold(name), s.location.name, s.format, s.identity) for name, s in dimension.sources.items()],
        [[(identity(ours.sql), fold(its)) for ours, its in join.on] for join in dimension.joins.values()],
        [columns[name] for name in dimension.identity],
        sorted(set(columns.values())),
        dimension.duplicate_key.action,
        time_zone,
    )
    return DimensionLayout(table, dict(types), columns)


def lay_out_group(
    model: Model,
    group: MeasureGroup,
    dimensions: Mapping[str, DimensionLayout],
    source_types: Mapping[str, str],
    found: Mapping[str, str],
    padded: Iterable[str] = (),
) -> GroupLayout:
    """`found` has the types of the fact's attributes, and of states, values, calls and inputs."""
    names = Names.of_group(model.dimensions, group)
    types, columns = dict(found), {}
    bases = {Field("", n): (found["@" + n], identity(a.expr.sql)) for n, a in group.attributes.items()}
    for role, dimension in names.roles.items():
        stored = dimensions[dimension.name]
        bases |= {Field(role, n): (t, stored.columns[n] + dimension.unknown_name) for n, t in stored.types.items()}
    for base, (type_, meaning) in bases.items():
        for alias, own_type in with_levels(base, type_).items():
            types[alias], columns[alias] = own_type, "a_" + fingerprint(fold(alias), meaning, type_)
    for call in group.calls.values():
        inputs = [columns[field.alias] for field in call.expr.fields]
        for id_ in [value_id(call.value)] if call.value else [state.id for state in call.states]:
            columns[id_] = id_[:2] + fingerprint(id_, types[id_], inputs)
    definition = _definition(group, names, columns) | {"time_zone": model.time_zone, "columns": dict(source_types)}
    fingerprints = {part: fingerprint(value) for part, value in definition.items()}
    return GroupLayout(
        types,
        columns,
        dict(source_types),
        _aggregations(group, names, types, columns),
        fingerprints,
        _input_columns(group, source_types, types, columns) if group.keeps_detail else {},
        tuple(sorted(alias for alias in padded if alias in columns)),
    )


def _input_columns(
    group: MeasureGroup, source_types: Mapping[str, str], types: Mapping[str, str], columns: Mapping[str, str]
) -> dict[str, str]:
    return {
        id_: "e_" + fingerprint(id_, types[id_], [columns[each.alias] for each in expr.fields])
        for id_, expr in inputs_of(group, lambda expr: type_of_input(expr, source_types, types)).items()
        if not plain_column(expr) and _is_storable(types[id_])
    }


def _is_storable(type_: str) -> bool:
    """Delta takes no NULL type, no interval, and no odd name inside a struct."""
    return bool(re.fullmatch(r"[\w<>:,()]+", type_)) and not re.search(r"\bvoid\b", type_)


def _definition(group: MeasureGroup, names: Names, columns: Mapping[str, str]) -> dict[str, object]:
    def reads(expr: Expr | None) -> object:
        return None if expr is None else (identity(expr.sql), [columns[field.alias] for field in expr.fields])

    definition: dict[str, object] = {
        "measures": sorted({column for id_, column in columns.items() if id_.startswith("s_")}),
        "filter": reads(group.filter),
        "partition_by": [columns[field.alias] for field in names.keyed(group.partition_by)],
        "batch_ids": [reads(group.inserted), reads(group.updated)],
        "storage": group.keeps_detail,
    }
    for name, link in group.roles.items():
        discards = [rule.action == "discard" for rule in link.rules.values()]
        targets = [columns[field.alias] for field in link.to]
        parts: list[object] = [list(map(reads, link.inputs)), targets, discards]
        definition[f"link to {fold(name)}"] = [*parts, link.padded] if link.padded else parts
    return definition


def _aggregations(
    group: MeasureGroup, names: Names, types: Mapping[str, str], columns: Mapping[str, str]
) -> dict[str, Aggregation]:
    def aggregation(fields: Iterable[Field], value: str = "", prefix: str = "") -> Aggregation:
        stored = names.stored_with((*fields, *group.partition_by))
        shown = ", ".join(field.name for field in stored if not field.hidden) or "total"
        id_ = fingerprint(sorted(columns[field.alias] for field in stored), columns.get(value))
        return Aggregation(id_, prefix + shown, stored, value)

    sets = _default_sets(group, names, types) if group.aggregations is None else group.aggregations or ((),)
    out = [aggregation(fields) for fields in sets] if group.states else []
    # One copy of the distinct values serves every aggregation, so it never outgrows the facts.
    family = tuple(dict.fromkeys(field for fields in sets for field in fields))
    for name, measure in group.measures.items():
        out += [aggregation(family, value_id(c.value), f"values of {name} by ") for c in measure.calls if c.value]
    unique: dict[str, Aggregation] = {}
    for each in out:
        unique.setdefault(each.id, each)
    return unique


def _default_sets(group: MeasureGroup, names: Names, types: Mapping[str, str]) -> list[tuple[Field, ...]]:
    """The total, the top of each hierarchy (or a dimension's first attribute), and each fact attribute."""
    tops: list[Field] = []
    for role, dimension in names.roles.items():
        firsts = [levels[0]._replace(role=role) for levels in dimension.hierarchies.values()]
        tops += firsts or [Field(role, name) for name in visible(dimension.attributes)[:1]]
    tops += [Field("", name) for name in visible(group.attributes)]
    tops = [f._replace(level="month") if not f.level and types[f.alias] in DATE_TYPES else f for f in tops]
    times = tuple(measure.time for measure in group.measures.values() if measure.time)
    sets = [times, *((field, *times) for field in tops if reaches(group, field))]
    return sets[:MAX_DEFAULT_AGGREGATIONS]
