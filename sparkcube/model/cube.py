"""A resolved model."""

from dataclasses import dataclass, field

from sparkcube.model.dimensions import Dimension
from sparkcube.model.groups import MeasureGroup
from sparkcube.model.sources import Location


@dataclass(frozen=True)
class Calculation:
    sql: str
    description: str = ""
    format: str = ""


@dataclass(frozen=True)
class Model:
    name: str
    store: Location
    time_zone: str
    dimensions: dict[str, Dimension]
    groups: dict[str, MeasureGroup]
    calculations: dict[str, Calculation] = field(default_factory=dict)
    description: str = ""

    @property
    def measures(self) -> dict[str, MeasureGroup]:
        """The group of each measure."""
        return {name: group for group in self.groups.values() for name in group.measures}

    @property
    def used_dimensions(self) -> list[Dimension]:
        return list({dimension.name: dimension for dimension in self.roles.values()}.values())

    @property
    def roles(self) -> dict[str, Dimension]:
        return {name: self.dimensions[r.dimension] for g in self.groups.values() for name, r in g.roles.items()}
