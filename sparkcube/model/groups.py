"""A measure group and its measures."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

from sparkcube.model.dimensions import Role
from sparkcube.model.fields import Attribute, Expr, Field
from sparkcube.model.hidden import AttributeName
from sparkcube.model.sources import Source


@dataclass(frozen=True)
class MeasureState:
    """A stored value that merges, from which aggregates are finished at query time."""

    id: str
    merge: Literal["sum", "count", "min", "max", "squares", "hll", "kll"]
    sql: str
    partners: tuple[str, ...] = ()
    """The states that its merge needs: a sum's count; the count and sum of squared deviations."""

    @property
    def counts_rows(self) -> bool:
        """Whether it is no more than the number of facts, which every cell has anyway."""
        return self.sql == "count(1)"


@dataclass(frozen=True)
class Call:
    """One aggregate function in a measure. With neither states nor a value, only the facts give it."""

    id: str
    function: str
    expr: Expr
    states: tuple[MeasureState, ...] = ()
    value: Expr | None = None
    """What a DISTINCT aggregate takes the distinct values of."""
    argument: str = ""
    """A percentile's fraction."""


@dataclass(frozen=True)
class Measure:
    formula: str
    """SQL whose columns are the ids of its calls."""
    calls: tuple[Call, ...]
    over_time: Literal["", "first", "last", "average"] = ""
    time: Field | None = None
    description: str = ""
    format: str = ""

    @property
    def is_additive(self) -> bool:
        """Whether it is a plain sum or count, whose total is the sum of its cells."""
        call = self.calls[0]
        is_plain = self.formula.strip("`() ") == call.id and not self.over_time
        return is_plain and call.function in ("sum", "count", "count_if") and bool(call.states)


@dataclass(frozen=True)
class Freeze:
    """Which partitions are frozen. It has one of the two."""

    before: str = ""
    keep_open: int = 0


@dataclass(frozen=True)
class MeasureGroup:
    name: str
    source: Source
    roles: dict[str, Role]
    """Each after those that it is reached through."""
    attributes: dict[AttributeName, Attribute]
    measures: dict[str, Measure] = field(default_factory=dict)
    filter: Expr | None = None
    partition_by: tuple[Field, ...] = ()
    aggregations: tuple[tuple[Field, ...], ...] | None = None
    """None asks for the default set."""
    inserted: Expr | None = None
    updated: Expr | None = None
    keeps_detail: bool = False
    description: str = ""
    freeze: Freeze | None = None
    keep_last: int | None = None

    @property
    def calls(self) -> dict[str, Call]:
        return {call.id: call for measure in self.measures.values() for call in measure.calls}

    def with_calls(self, change: Callable[[Call], Call]) -> "MeasureGroup":
        measures = {name: replace(m, calls=tuple(map(change, m.calls))) for name, m in self.measures.items()}
        return replace(self, measures=measures)

    @property
    def states(self) -> dict[str, MeasureState]:
        return {state.id: state for call in self.calls.values() for state in call.states}

    @property
    def columns(self) -> list[str]:
        """Every column of the fact table that the group reads, in lower case."""
        read = [
            *(attribute.expr for attribute in self.attributes.values()),
            *(expr for role in self.roles.values() for expr in role.inputs),
            *(call.expr for call in self.calls.values()),
            *filter(None, (self.filter, self.inserted, self.updated)),
        ]
        return sorted({column.lower() for expr in read for _, column in expr.columns})

    @property
    def placing(self) -> tuple[Field, ...]:
        """The fields that decide whether a fact counts, and in which partition."""
        return (*self.partition_by, *(self.filter.fields if self.filter else ()))
