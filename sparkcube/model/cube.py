"""A resolved model."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

from sparkcube.model.dimensions import Dimension
from sparkcube.model.groups import MeasureGroup
from sparkcube.model.sources import Inbox, Location, Source


@dataclass(frozen=True)
class Calculation:
    sql: str
    description: str = ""
    format: str = ""


@dataclass(frozen=True)
class Check:
    expect: str
    by: tuple[str, ...] = ()
    where: str = ""
    on_failure: Literal["fail", "warn"] = "fail"
    description: str = ""


@dataclass(frozen=True)
class Model:
    name: str
    store: Location
    time_zone: str
    dimensions: dict[str, Dimension]
    groups: dict[str, MeasureGroup]
    calculations: dict[str, Calculation] = field(default_factory=dict)
    description: str = ""
    checks: dict[str, Check] = field(default_factory=dict)

    @property
    def measures(self) -> dict[str, MeasureGroup]:
        """The group of each measure."""
        return {name: group for group in self.groups.values() for name in group.measures}

    @property
    def used_dimensions(self) -> list[Dimension]:
        return list({dimension.name: dimension for dimension in self.roles.values()}.values())

    @property
    def sources(self) -> list[Source]:
        dimensions = [source for dimension in self.dimensions.values() for source in dimension.sources.values()]
        return [*(group.source for group in self.groups.values()), *dimensions]

    @property
    def pushed(self) -> dict[Inbox, Source]:
        """The sources that take pushed rows, by where they stand in the model."""
        sources = {Inbox(self.name, name): group.source for name, group in self.groups.items()}
        for name, dimension in self.dimensions.items():
            sources |= {Inbox("", f"{name}.{join}" if join else name): s for join, s in dimension.sources.items()}
        return {place: source for place, source in sources.items() if source.pushed}

    def with_sources(self, change: Callable[[Source], Source]) -> "Model":
        groups = {name: replace(group, source=change(group.source)) for name, group in self.groups.items()}
        dimensions = {}
        for name, dimension in self.dimensions.items():
            joins = {alias: replace(join, source=change(join.source)) for alias, join in dimension.joins.items()}
            dimensions[name] = replace(dimension, source=change(dimension.source), joins=joins)
        return replace(self, groups=groups, dimensions=dimensions)

    @property
    def roles(self) -> dict[str, Dimension]:
        return {name: self.dimensions[r.dimension] for g in self.groups.values() for name, r in g.roles.items()}
