"""A model with the types of its real tables: the stored columns, aggregations and definitions."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from sparkcube.model.cube import Model
from sparkcube.model.dimensions import Dimension
from sparkcube.model.fields import DATE_LEVELS, Expr, Field
from sparkcube.model.groups import MeasureGroup
from sparkcube.model.hidden import AttributeName, Hidden
from sparkcube.model.inputs import input_id, inputs_of, plain_column
from sparkcube.model.names import Names, gives, reaches, visible
from sparkcube.sql.expressions import ExpressionError, identity
from sparkcube.sql.lengths import char_length
from sparkcube.words import fingerprint, fold

DATE_TYPES = ("date", "timestamp", "timestamp_ntz")
INTEGER_TYPES = ("tinyint", "smallint", "int", "bigint")
MAX_DEFAULT_AGGREGATIONS = 12


@dataclass(frozen=True)
class Aggregation:
    id: str
    name: str
    fields: tuple[Field, ...]
    value: str = ""
    """For the distinct layer: the id of the expression whose values it keeps, as one more grouping column."""

    @property
    def layer(self) -> Literal["cells", "distinct"]:
        return "distinct" if self.value else "cells"


@dataclass(frozen=True)
class DimensionLayout:
    table: str
    """A fingerprint of the definition, so that cubes that define it alike share it."""
    types: dict[AttributeName, str]
    columns: dict[AttributeName, str]

    def respelt(self, names: Iterable[str]) -> "DimensionLayout":
        """With its attributes spelt as in a later model, where only letter case differs."""
        spelling = {fold(name): name for name in names}
        types = {spelling.get(fold(name), name): type_ for name, type_ in self.types.items()}
        columns = {spelling.get(fold(name), name): column for name, column in self.columns.items()}
        return DimensionLayout(self.table, types, columns)


@dataclass(frozen=True)
class GroupLayout:
    types: dict[str, str]
    """By field alias, by state, value, call and input id, and by `measure_key` and `link_key`."""
    columns: dict[str, str]
    """The stored column of each field alias, state and value."""
    source_types: dict[str, str]
    """Of the fact's columns that are read. CHAR is not text here, as its padding is part of its value."""
    aggregations: dict[str, Aggregation]
    definition: dict[str, str]
    """A fingerprint of each part whose edit makes stored partitions useless."""
    inputs: dict[str, str] = field(default_factory=dict)
    """By id, the detail's column for each input that is more than a column of the fact."""
    padded: tuple[str, ...] = ()
    """The aliases of the fields that are a CHAR."""

    def type_of(self, field: Field) -> str:
        return self.types[field.alias]

    def detail_column(self, column: str) -> str:
        return "f_" + fingerprint(column, self.source_types[column])

    def input_type(self, expr: Expr) -> str:
        return type_of_input(expr, self.source_types, self.types)

    @property
    def inputs_mark(self) -> str:
        """What a partition records once its detail has these inputs."""
        return fingerprint(sorted(self.inputs.values())) if self.inputs else ""

    def holder(self, aggregation: Aggregation, wanted: Field) -> Field | None:
        """The field of an aggregation that gives another."""
        return next((held for held in aggregation.fields if self.holds(held, wanted)), None)

    def holds(self, held: Field, wanted: Field) -> bool:
        """Like `gives`, knowing that the day of a date is the date."""
        is_date = self.types.get(held.base.alias) == "date"
        return gives(held.base if is_date and held.level == "day" else held, wanted)


@dataclass(frozen=True)
class Layout:
    model: Model
    dimensions: dict[str, DimensionLayout]
    groups: dict[str, GroupLayout]

    @cached_property
    def types(self) -> dict[str, str]:
        """Those of all its measure groups, which agree where they share a field."""
        return {key: type_ for stored in self.groups.values() for key, type_ in stored.types.items()}

    @cached_property
    def padded(self) -> frozenset[str]:
        return frozenset(alias for stored in self.groups.values() for alias in stored.padded)

    def typed(self, field: Field) -> Field:
        if field.alias not in self.types:
            raise ExpressionError(f"{field.base.name} is not a date, so it has no level '{field.level}'.")
        return field

    def names(self, group: str) -> Names:
        return Names.of_group(self.model.dimensions, self.model.groups[group])

    def stored_columns(self) -> dict[str, str]:
        """The type of each column that aggregations use."""
        columns: dict[str, str] = {}
        for name, stored in self.groups.items():
            keys = [key for a in stored.aggregations.values() for key in (*(f.alias for f in a.fields), a.value) if key]
            columns |= {stored.columns[key]: stored.types[key] for key in (*keys, *self.model.groups[name].states)}
        return columns

    def partition_fields(self, group: str) -> tuple[Field, ...]:
        return self.names(group).keyed(self.model.groups[group].partition_by)


def value_id(value: Expr) -> str:
    return "v_" + identity(value.sql)


def measure_key(name: str) -> str:
    return f"measure {name}"


def link_key(role: str, i: int) -> str:
    return f"key {i} of {role}"


def type_of_input(expr: Expr, source_types: Mapping[str, str], types: Mapping[str, str]) -> str:
    """Empty if it is not known."""
    column = plain_column(expr)
    type_ = source_types.get(column, "") if column else types.get(input_id(expr), "")
    return "string" if char_length(type_) else type_


def evaluated_inputs(group: MeasureGroup, layout: GroupLayout) -> dict[str, Expr]:
    """By their column in the detail."""
    inputs = inputs_of(group, layout.input_type) if layout.inputs else {}
    return {column: inputs[id_] for id_, column in layout.inputs.items()}


def inputs_read_members(group: MeasureGroup, layout: GroupLayout) -> bool:
    """Whether the stored detail goes out of date when a member changes."""
    return any(expr.fields for expr in evaluated_inputs(group, layout).values())


def subtracts(group: MeasureGroup, layout: GroupLayout) -> bool:
    """Whether rows can be taken out of every stored cell exactly."""
    exact = (
        state.merge == "count" or (state.merge == "sum" and layout.types[state.id] != "double")
        for state in group.states.values()
    )
    return all(exact) and not any(call.value for call in group.calls.values())


def is_numeric(type_: str) -> bool:
    return bool(re.match(r"(tinyint|smallint|int|bigint|float|double)$|decimal", type_))


def is_plain(type_: str) -> bool:
    return is_numeric(type_) or type_ in (*DATE_TYPES, "string", "boolean", "binary")


def with_levels(field: Field, type_: str) -> dict[str, str]:
    """The types, by alias, of an attribute and of any date levels that it has."""
    levels = DATE_LEVELS if type_ in DATE_TYPES else ()
    return {field.alias: type_} | {field._replace(level=n).alias: "int" if n == "year" else "date" for n in levels}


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
