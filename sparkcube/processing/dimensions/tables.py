"""The pinned tables of one dimension."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame

from sparkcube.compute.members import flatten, identity_of
from sparkcube.lake.sources import Pinned, identified
from sparkcube.model.dimensions import Dimension
from sparkcube.model.layout import DimensionLayout
from sparkcube.processing.context import Context
from sparkcube.store.state import DimensionState, Reading

SNAPSHOT_ATTEMPTS = 5


@dataclass(frozen=True)
class DimensionTables:
    dimension: Dimension
    layout: DimensionLayout
    pins: Mapping[str, Pinned]
    """By join; the key table has the empty name."""

    @property
    def versioned(self) -> bool:
        return all(pinned.versioned for pinned in self.pins.values())

    @property
    def readings(self) -> dict[str, Reading]:
        return {name: pinned.reading for name, pinned in self.pins.items()}

    @property
    def frames(self) -> dict[str, DataFrame]:
        return {name: pinned.frame for name, pinned in self.pins.items()}

    @property
    def identity(self) -> list[str]:
        """The stored columns that tell one member from another."""
        return identity_of(self.dimension, self.layout)

    def flat(self, key_table: DataFrame | None = None) -> DataFrame:
        """A row for each row of the key table, or of what stands in for it."""
        return flatten(self.dimension, self.layout, self.frames if key_table is None else self.frames | {"": key_table})

    def identified(self, state: DimensionState) -> "DimensionTables":
        return replace(self, pins={name: identified(p, state.read.get(name)) for name, p in self.pins.items()})

    def afresh(self, context: Context) -> "DimensionTables":
        return replace(self, pins={name: context.afresh(pinned) for name, pinned in self.pins.items()})

    def settled(self, context: Context) -> "DimensionTables":
        """Pinned until no table moves between two rounds, so that the versions all stood at one moment.

        If they keep moving, the last round stands; its order still puts outer tables no earlier than the key table.
        """
        pins = self.pins
        for _ in range(SNAPSHOT_ATTEMPTS):
            again = context.pins([pinned.source for pinned in pins.values()])
            if [p.reading.version for p in again] == [p.reading.version for p in pins.values()]:
                break
            pins = {name: context.pin(source) for name, source in self.dimension.sources.items()}
        return replace(self, pins=pins)
