"""What one operation on a cube works with."""

import logging
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from sparkcube.compute.star import Members
from sparkcube.errors import SparkCubeError, StoreError
from sparkcube.lake.cube_table import Draft, Stored
from sparkcube.lake.dimension_table import StoredDimension
from sparkcube.lake.session import child_session, doing, explained, setting, side_by_side
from sparkcube.lake.sources import Pinned, pin, secrets_of
from sparkcube.lake.tables import Commit, Table, probe
from sparkcube.model.cube import Model
from sparkcube.model.dimensions import Dimension
from sparkcube.model.layout import DimensionLayout, Layout
from sparkcube.model.sources import Location, Source
from sparkcube.modelfile.load import Loaded
from sparkcube.results.runs import Event, Moment
from sparkcube.store.places import dimension_in, in_store

log = logging.getLogger("sparkcube")

Progress = Callable[[Event], object]


@dataclass
class Memory:
    """What a `Cube` keeps between operations. Each entry is checked against the table before it is used."""

    commits: dict[Location, Commit] = field(default_factory=dict)
    cubes: dict[str, Stored] = field(default_factory=dict)
    dimensions: dict[str, StoredDimension] = field(default_factory=dict)
    layout: tuple[Any, Layout] | None = None
    sizes: dict[tuple[str | None, str, str], dict[str, int]] = field(default_factory=dict)
    recorded_run: str = ""


@dataclass
class Context:
    user: SparkSession
    loaded: Loaded
    memory: Memory
    progress: Progress | None = None
    time_zone: str | None = None
    """Of the stored cube, where that and not the model's counts."""
    timings: dict[str, float] = field(default_factory=dict)

    @property
    def model(self) -> Model:
        return self.loaded.model

    @cached_property
    def spark(self) -> SparkSession:
        return child_session(self.user, self.time_zone or self.model.time_zone)

    def members(self, dimension: Dimension, layout: DimensionLayout, frame: DataFrame, count: int) -> Members:
        return Members(dimension, layout, frame, count if self._broadcasts else None)

    @cached_property
    def _broadcasts(self) -> bool:
        return setting(self.user, "spark.sql.autoBroadcastJoinThreshold") != "-1"

    def in_zone(self, time_zone: str) -> "Context":
        return self if time_zone == (self.time_zone or self.model.time_zone) else replace(self, time_zone=time_zone)

    def table(self, location: Location) -> Table:
        return Table(self.spark, location, self.memory.commits)

    def pin(self, source: Source) -> Pinned:
        return self.pins([source])[0]

    def pins(self, sources: Sequence[Source]) -> list[Pinned]:
        """In no order of time. A Delta table that is named twice is pinned once."""
        probed = probe([self.table(source.location) for source in sources if source.format == "delta"])

        def one(i: int) -> tuple[int, Pinned]:
            return i, pin(self.user, self.table(sources[i].location), sources[i], probed)

        firsts = [sources.index(source) if source.format == "delta" else i for i, source in enumerate(sources)]
        pinned = dict(side_by_side(self.spark, one, set(firsts)))
        return [pinned[i] for i in firsts]

    def stored(self, kind: str = "") -> Stored:
        with self.explained(StoreError, f"cannot read the store {self.model.store}"):
            table = self.table(in_store(self.model.store, self.model.name, kind))
            return self.remember(Stored.open(table, self.memory.cubes.get(kind)), kind)

    def draft(self) -> Draft:
        cube, staging = side_by_side(self.spark, self.stored, ["", "staging"])
        return Draft(cube, staging)

    def remember(self, stored: Stored, kind: str = "") -> Stored:
        self.memory.cubes[kind] = stored
        return stored

    def dimension(self, table: str) -> StoredDimension:
        return self.dimensions([table])[table]

    def dimensions(self, names: Collection[str]) -> dict[str, StoredDimension]:
        """By the name of their table."""
        tables = {name: self.table(dimension_in(self.model.store, name)) for name in names}
        probed = probe(list(tables.values()))

        def one(name: str) -> tuple[str, StoredDimension]:
            table = tables[name]
            return name, StoredDimension.open(table, table.latest(probed), self.memory.dimensions.get(name))

        stored = dict(side_by_side(self.spark, one, tables))
        self.memory.dimensions |= stored
        return stored

    def tell(self, kind: str, message: str, done: int = 0, total: int = 0) -> None:
        log.info("%s: %s", self.model.name, message)
        if self.progress:
            self.progress(Event(Moment(kind), message, done, total))

    @contextmanager
    def explained(self, kind: type[SparkCubeError], what: str, advice: str = "") -> Iterator[None]:
        with explained(kind, what, secrets_of(self.model), advice):
            yield

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Time a stage, and name its Spark jobs."""
        start = time.monotonic()
        try:
            with doing(self.spark, f"{self.model.name}, {name}"):
                yield
        finally:
            self.timings[name] = round(self.timings.get(name, 0) + time.monotonic() - start, 3)
