"""A model with the types of its real tables: the stored columns, aggregations and definitions."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from sparkcube.model.cube import Model
from sparkcube.model.fields import DATE_LEVELS, Expr, Field
from sparkcube.model.groups import MeasureGroup
from sparkcube.model.hidden import AttributeName
from sparkcube.model.inputs import input_id, inputs_of, plain_column
from sparkcube.model.links import with_their_links
from sparkcube.model.names import Names, gives
from sparkcube.sql.expressions import ExpressionError, identity
from sparkcube.sql.lengths import as_stored
from sparkcube.words import fingerprint, fold

DATE_TYPES = ("date", "timestamp", "timestamp_ntz")
INTEGER_TYPES = ("tinyint", "smallint", "int", "bigint")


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
    return as_stored(source_types.get(column, "") if column else types.get(input_id(expr), ""))


def evaluated_inputs(group: MeasureGroup, layout: GroupLayout) -> dict[str, Expr]:
    """By their column in the detail."""
    inputs = inputs_of(group, layout.input_type) if layout.inputs else {}
    return {column: inputs[id_] for id_, column in layout.inputs.items()}


def detail_needed(layout: Layout, name: str, fields: Iterable[Field], exprs: Iterable[Expr] = ()) -> set[str]:
    """The columns of the detail that some fields and expressions are computed from."""
    group, exprs = layout.model.groups[name], list(exprs)
    needed = with_their_links(list(group.roles.values()), [*fields, *(f for expr in exprs for f in expr.fields)])
    for each in needed:
        exprs += group.roles[each.role].inputs if each.role else [group.attributes[each.attribute].expr]
    return {layout.groups[name].detail_column(column.lower()) for expr in exprs for _, column in expr.columns}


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
