"""The tables that an answer's SQL reads, which each engine supplies in its own way."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from sparkcube.model.fields import Field
from sparkcube.model.layout import Aggregation
from sparkcube.model.names import at_level
from sparkcube.querying.routing import Choice
from sparkcube.sql.quoting import quote
from sparkcube.store.state import CubeState


@dataclass(frozen=True)
class StoredRows:
    group: str
    layer: str
    aggregation: str


@dataclass(frozen=True)
class FactRows:
    """The counted facts, with their own columns and these fields."""

    group: str
    fields: frozenset[Field]
    reason: str = field(default="", compare=False)


@dataclass(frozen=True)
class MemberRows:
    dimension: str


Relation = StoredRows | FactRows | MemberRows


class Engine(Protocol):
    def sizes(self, group: str, layer: str) -> dict[str, int]: ...

    def fetch(self, sql: str, relations: dict[str, Relation]) -> Sequence[Sequence[Any]]: ...


@dataclass
class Relations:
    """Names each relation as the SQL is written."""

    state: CubeState
    used: dict[str, Relation] = field(default_factory=dict)

    def name(self, relation: Relation) -> str:
        known = next((name for name, other in self.used.items() if other == relation), f"_r{len(self.used)}_")
        self.used[known] = relation
        return known

    def within(self, sql: str) -> dict[str, Relation]:
        return {name: relation for name, relation in self.used.items() if name in sql}

    def rows(self, group: str, choice: Choice, fields: Collection[Field]) -> str:
        """A SELECT with each field under its alias, beside stored states or the fact's columns."""
        aggregation = choice.aggregation
        if aggregation is None:
            return f"SELECT * FROM {self.name(FactRows(group, frozenset(fields), choice.reason))}"
        stored = self.state.layout.groups[group]
        values = [aggregation.value] if aggregation.value else self.state.layout.model.groups[group].states
        columns = [f"{self._derived(group, aggregation, f)} AS {f.sql}" for f in sorted(fields)]
        relation = self.name(StoredRows(group, aggregation.layer, aggregation.id))
        return f"SELECT {', '.join([*columns, *(stored.columns[id_] for id_ in values)])} FROM {relation}"

    def members(self, role: str, fields: Collection[Field]) -> str:
        """A SELECT of every member of a role, with each field under its alias."""
        dimension = self.state.layout.model.roles[role]
        stored = self.state.layout.dimensions[dimension.name].columns
        columns = [f"{at_level(stored[f.attribute], f.level)} AS {quote(f.alias)}" for f in sorted(fields)]
        return f"SELECT {', '.join(columns)} FROM {self.name(MemberRows(dimension.name))}"

    def _derived(self, group: str, aggregation: Aggregation, wanted: Field) -> str:
        stored = self.state.layout.groups[group]
        if wanted in aggregation.fields:
            return stored.columns[wanted.alias]
        held = next(each for each in aggregation.fields if stored.holds(each, wanted))
        return at_level(stored.columns[held.alias], wanted.level)
