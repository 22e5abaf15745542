"""Processes one dimension: from its pinned tables to a generation of members."""

import time
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcube.compute import members as compute
from sparkcube.compute.star import Members
from sparkcube.errors import ProcessError
from sparkcube.lake.dimension_table import StoredDimension
from sparkcube.lake.evidence import only_appended
from sparkcube.lake.fence import Outrun
from sparkcube.lake.sources import Pinned, identified
from sparkcube.model.dimensions import Dimension
from sparkcube.model.layout import DimensionLayout
from sparkcube.processing.context import Context
from sparkcube.processing.dimensions.checks import Checked, checked_members, require_consistent
from sparkcube.processing.dimensions.difference import Difference
from sparkcube.results.runs import Action, DimensionStep
from sparkcube.store.state import DimensionState, Generation, Reading
from sparkcube.words import counted

ATTEMPTS = 10
SNAPSHOT_ATTEMPTS = 5


@dataclass(frozen=True)
class Processed:
    members: Members
    stored: StoredDimension
    state: DimensionState
    """In a plan, the state that a run would store."""
    step: DimensionStep
    resting: bool = False
    """Skipped for its interval, although its source may have moved on."""

    @property
    def generation(self) -> Generation:
        return Generation(self.members.layout.table, self.state.number, self.state.tokens[self.state.number])


@dataclass
class DimensionRun:
    context: Context
    dimension: Dimension
    layout: DimensionLayout
    pins: Mapping[str, Pinned]
    write: bool
    allow_empty: bool = False

    def process(self, stored: StoredDimension, kind: str) -> Processed:
        """`kind` is a dimension's process type, or "skip". A rival's commit is no failure: look again."""
        with self.context.explained(ProcessError, f"cannot process the dimension {self.dimension.name}"):
            for _ in range(ATTEMPTS):
                try:
                    return self._attempt(stored, kind)
                except Outrun:
                    stored = self.context.dimension(self.layout.table)
        raise ProcessError(f"other runs keep changing the dimension {self.dimension.name}. Try again later.")

    def _attempt(self, stored: StoredDimension, kind: str) -> Processed:
        state = stored.state
        if kind == "clear":
            cleared = DimensionState(number=state.number + 1, cubes=state.cubes)
            empty = compute.opened(self._flat().selectExpr("*", "1 AS _copies").where("false"), cleared.number)
            return self._finish(stored, cleared, "clear", "back to unprocessed", empty)
        if state.processed and kind not in ("full", "data"):
            self._identify(state)
            if self._versioned and self._readings == state.read and (kind == "add" or not state.edits_wait):
                return self._finish(stored, state, "skip", "no change")
            if kind in ("skip", "index"):
                return self._finish(stored, state, "skip", "left as it is, as asked")
            if kind == "default" and time.time() * 1000 - state.processed_ms < self.dimension.interval_minutes * 60_000:
                return replace(self._finish(stored, state, "skip", "processed within its interval"), resting=True)
        self._settle(state)
        if not state.processed:
            return self._first(stored)
        return self._add(stored) if kind == "add" else self._update(stored, kind)

    def _first(self, stored: StoredDimension) -> Processed:
        new = self._checked(self._flat())
        require_consistent(self.dimension, self.layout, new.frame)
        following = self._following(stored.state, new.members, new.duplicates)
        reason = f"never processed; {counted(new.members, 'member')}"
        return self._finish(stored, following, "full", reason, compute.opened(new.frame, following.number), new.frame)

    def _update(self, stored: StoredDimension, kind: str) -> Processed:
        state, name = stored.state, self.dimension.name
        new, found = self._compared(stored, kind)
        require_consistent(self.dimension, self.layout, new.frame)
        if state.members and not new.members and not self.allow_empty:
            raise ProcessError(
                f"the source of the dimension {name} has no rows, where it had {state.members:,}. The cube is "
                "unchanged. If that is intended, pass --allow-empty, or allow_empty=True."
            )
        for attribute, key in found.moved.items():
            raise ProcessError(
                f"{name}.{attribute} is rigid, but it changed for the member {key}. Mend the source, or accept "
                "the change by processing the dimension with the type 'full'. The cube is unchanged."
            )
        if not (found.added or found.edited or found.deleted):
            same = replace(state, read=self._readings, edits_wait=False)
            return self._finish(stored, same, "full" if kind == "full" else "skip", "no change in what the model reads")
        following = self._following(state, new.members, new.duplicates)
        versions = found.applied(stored.versions(), new.frame, following.number)
        reason = f"{found.added:,} added, {found.edited:,} edited, {found.deleted:,} deleted"
        return self._finish(stored, following, "full" if kind == "full" else "update", reason, versions, new.frame)

    def _compared(self, stored: StoredDimension, kind: str) -> tuple[Checked, Difference]:
        """The source's members, and how they differ from the stored ones."""
        state, rows, old = stored.state, self._flat(), stored.members(stored.state.number)
        keys = compute.identity_of(self.dimension, self.layout)
        rigid = {n: self.layout.columns[n] for n, a in self.dimension.attributes.items() if a.rigid and kind != "full"}
        if self._versioned and not state.duplicates:
            # The comparison also shows repeated keys, and with none the members need no check of their own.
            single = rows.selectExpr("*", "1 AS _copies")
            found = Difference.of(old, single, keys, rigid)
            if not found.repeated:
                return Checked(single, state.members + found.added - found.deleted, 0), found
        new = self._checked(rows)
        return new, Difference.of(old, new.frame, keys, rigid)

    def _add(self, stored: StoredDimension) -> Processed:
        state, current = stored.state, stored.members(stored.state.number)
        appended = only_appended(self.pins[""], state.read.get(""))
        rows = self._flat(appended)
        key = self.layout.columns[self.dimension.key[0]]
        if appended is None and self.dimension.rising_key:
            highest = current.selectExpr(f"max({key})").collect()[0][0]
            rows = rows if highest is None else rows.where(F.col(key) > F.lit(highest))
        keys = compute.identity_of(self.dimension, self.layout)
        new = self._checked(compute.with_keys(rows, current.select(*keys), "left_anti"))
        everyone = current.unionByName(new.frame)
        if new.members:
            require_consistent(self.dimension, self.layout, everyone)
        outer_same = all(p.versioned and p.reading == state.read.get(name) for name, p in self.pins.items() if name)
        waits = state.edits_wait or appended is None or not outer_same or rows.count() > new.members
        if not new.members:
            return self._finish(stored, replace(state, read=self._readings, edits_wait=waits), "skip", "no new members")
        following = self._following(state, state.members + new.members, state.duplicates + new.duplicates)
        reason = f"{new.members:,} added" + ("; any edits wait for an update" if waits else "")
        versions = compute.opened(new.frame, following.number)
        return self._finish(stored, replace(following, edits_wait=waits), "add", reason, versions, everyone)

    @property
    def _versioned(self) -> bool:
        return all(pinned.versioned for pinned in self.pins.values())

    @property
    def _readings(self) -> dict[str, Reading]:
        return {name: pinned.reading for name, pinned in self.pins.items()}

    def _identify(self, state: DimensionState) -> None:
        self.pins = {name: identified(pinned, state.read.get(name)) for name, pinned in self.pins.items()}

    def _settle(self, state: DimensionState) -> None:
        """Pin until no table moves between two rounds, so that the versions all stood at one moment.

        If they keep moving, the last round stands; its order still puts outer tables no earlier than the key table.
        """
        for _ in range(SNAPSHOT_ATTEMPTS):
            again = self.context.pins([pinned.source for pinned in self.pins.values()])
            if [p.reading.version for p in again] == [p.reading.version for p in self.pins.values()]:
                break
            self.pins = {name: self.context.pin(source) for name, source in self.dimension.sources.items()}
        self._identify(state)

    def _flat(self, key_table: DataFrame | None = None) -> DataFrame:
        tables = {name: pinned.frame for name, pinned in self.pins.items()}
        return compute.flatten(self.dimension, self.layout, tables if key_table is None else tables | {"": key_table})

    def _checked(self, rows: DataFrame) -> Checked:
        return checked_members(self.dimension, self.layout, rows, pinned=self._versioned)

    def _following(self, state: DimensionState, members: int, duplicates: int) -> DimensionState:
        number = state.number + 1
        tokens = state.tokens | {number: uuid.uuid4().hex[:16]}
        return DimensionState(
            number, tokens, self._readings, members, duplicates, False, int(time.time() * 1000), state.cubes
        )

    def _finish(
        self,
        stored: StoredDimension,
        state: DimensionState,
        action: str,
        reason: str,
        versions: DataFrame | None = None,
        planned: DataFrame | None = None,
    ) -> Processed:
        """`planned` is what a plan, which stores nothing, takes as the members."""
        state = replace(state, cubes=tuple(sorted({*state.cubes, self.context.model.name})))
        if self.write and state != stored.state:
            stored = stored.commit(state, versions, append=action == "add")
            self.context.memory.dimensions[self.layout.table] = stored
        frame = stored.members(state.number) if self.write or planned is None else planned
        members = self.context.members(self.dimension, self.layout, frame, state.members)
        return Processed(
            members, stored, state, DimensionStep(self.dimension.name, Action(action), reason, state.members)
        )
