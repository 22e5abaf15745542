"""What one operation on a cube works with."""

import logging
import time
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from sparkcube.compute.star import Members
from sparkcube.errors import SparkCubeError, StoreError
from sparkcube.lake.cube_table import Stored
from sparkcube.lake.dimension_table import StoredDimension
from sparkcube.lake.draft import Draft
from sparkcube.lake.failures import explained
from sparkcube.lake.session import child_session, doing, setting, side_by_side
from sparkcube.lake.settings import ANY_VERSION
from sparkcube.lake.sources import Pinned, forget_listing, pin, secrets
from sparkcube.lake.tables import Commit, Table, probe
from sparkcube.model.cube import Model
from sparkcube.model.dimensions import Dimension
from sparkcube.model.layout import DimensionLayout, Layout
from sparkcube.model.sources import Inbox, Location, Source
from sparkcube.modelfile.load import Loaded
from sparkcube.results.runs import Event, Moment
from sparkcube.store.places import Kind, dimension_in, in_store
from sparkcube.store.state import CubeState, KeptMembers

log = logging.getLogger("sparkcube")

Progress = Callable[[Event], object]


@dataclass
class Memory:
    """What a `Cube` keeps between operations. What can go out of date is checked before it is used."""

    commits: dict[Location, Commit] = field(default_factory=dict)
    cubes: dict[Kind, Stored] = field(default_factory=dict)
    dimensions: dict[str, StoredDimension] = field(default_factory=dict)
    inboxes: dict[Inbox, Location] | None = None
    checked_pushes: list[object] = field(default_factory=list)
    layout: tuple[Any, Layout] | None = None
    memos: dict[str | None, dict[Hashable, Any]] = field(default_factory=dict)
    calendars: dict[str, tuple[object, list[str]]] = field(default_factory=dict)
    """By role: what was looked at, and the faults that it has."""
    recorded_runs: dict[str, float] = field(default_factory=dict)
    """By id: through how many seconds of a run the history is known to have its record."""

    @property
    def published(self) -> CubeState | None:
        """As it was last seen."""
        return self.cubes[Kind.CUBE].state if Kind.CUBE in self.cubes else None

    def of_version(self, token: str | None) -> dict[Hashable, Any]:
        """What questions have found out about one commit of the cube. Only the last two asked about are kept."""
        memo = self.memos.get(token, {})
        others = [(other, its) for other, its in self.memos.items() if other != token]
        self.memos = dict([*others[-1:], (token, memo)])
        return memo


@dataclass(frozen=True)
class Context:
    user: SparkSession
    loaded: Loaded
    memory: Memory
    time_zone: str
    session: Callable[[], SparkSession]
    progress: Progress | None = None
    timings: dict[str, float] = field(default_factory=dict)
    preferred: Mapping[str, str] = field(default_factory=dict)
    """Further settings for its session."""

    @classmethod
    def of(cls, user: SparkSession, loaded: Loaded, memory: Memory, progress: Progress | None = None) -> "Context":
        zone = loaded.model.time_zone
        return cls(user, loaded, memory, zone, cache(partial(child_session, user, zone)), progress)

    def in_zone(self, zone: str) -> "Context":
        """For the stored cube, whose time zone counts until the next is published."""
        if zone == self.time_zone:
            return self
        return replace(self, time_zone=zone, session=cache(partial(child_session, self.user, zone, self.preferred)))

    def for_earlier_versions(self) -> "Context":
        session = cache(partial(child_session, self.user, self.time_zone, ANY_VERSION))
        return replace(self, session=session, preferred=ANY_VERSION)

    @property
    def model(self) -> Model:
        return self.loaded.model

    @property
    def spark(self) -> SparkSession:
        return self.session()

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

    def afresh(self, pinned: Pinned) -> Pinned:
        """A source with no versions as it is by now. One that has them stays as it was pinned."""
        if pinned.versioned:
            return pinned
        forget_listing(self.user, pinned.table, pinned.source)
        return self.pin(pinned.source)

    def stored(self, kind: Kind = Kind.CUBE) -> Stored:
        with self.explained(StoreError, f"cannot read the store {self.model.store}"):
            table = self.table(in_store(self.model.store, self.model.name, kind))
            stored = self.memory.cubes[kind] = Stored.open(table, self.memory.cubes.get(kind))
        return stored

    def draft(self) -> Draft:
        """The published cube, with the tables of its staged and held work beside it."""
        cube, staging, held = side_by_side(self.spark, self.stored, [Kind.CUBE, Kind.STAGING, Kind.HELD])
        return Draft(cube, staging, held)

    def remember(self, draft: Draft) -> None:
        self.memory.cubes |= {Kind.CUBE: draft.cube, Kind.STAGING: draft.staging, Kind.HELD: draft.held}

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

    def members(self, dimension: Dimension, layout: DimensionLayout, frame: DataFrame, count: int) -> Members:
        return Members(dimension, layout, frame, count if self._broadcasts else None)

    def recorded_members(self, state: CubeState, name: str) -> Members | None:
        """The generation of a dimension that a cube was built from, if it is still stored."""
        generation, layout = state.dimensions[name], state.layout
        stored = self.dimension(generation.table)
        if not stored.state.holds(generation):
            return None
        frame = stored.members(generation.number)
        return self.members(layout.model.dimensions[name], layout.dimensions[name], frame, stored.state.members)

    def kept_members(self, kept: KeptMembers) -> DataFrame | None:
        """Those that a frozen partition froze with, if they are still stored."""
        stored = self.dimension(kept.generation.table)
        if not stored.state.holds(kept.generation):
            return None
        frame = stored.members(kept.generation.number)
        return frame.where("_copies = 1") if kept.converts else frame

    def tell(self, moment: Moment, message: str, done: int = 0, total: int = 0) -> None:
        log.info("%s: %s", self.model.name, message)
        if self.progress:
            self.progress(Event(moment, message, done, total))

    @contextmanager
    def explained(self, kind: type[SparkCubeError], what: str, advice: str = "") -> Iterator[None]:
        with explained(kind, what, secrets(self.model.sources), advice):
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

    @cached_property
    def _broadcasts(self) -> bool:
        return setting(self.user, "spark.sql.autoBroadcastJoinThreshold") != "-1"
