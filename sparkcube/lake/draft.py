"""The cube that a run builds: the published one, under any held work, under the batches that are staged."""

import time
import uuid
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from pyspark.sql import DataFrame

from sparkcube.lake.cube_table import Overlay, Stored
from sparkcube.lake.fence import Outrun
from sparkcube.store import lineage
from sparkcube.store.state import CubeState, Folder, GroupState, HeldFor, Staged


@dataclass(frozen=True)
class Draft:
    cube: Stored
    staging: Stored
    held: Stored
    on_held: bool = False
    """It goes on from the held work."""
    continues: bool = False
    """It goes on from the staged batches."""

    @property
    def has_held(self) -> bool:
        """Held work counts only while the cube that it was built on is the published one."""
        return _follows(self.held, self.cube)

    @property
    def base(self) -> Overlay:
        """The whole cube that staged batches start from."""
        return Overlay((self.cube, self.held) if self.on_held else (self.cube,))

    @property
    def top(self) -> Overlay:
        return Overlay((*self.base.tables, self.staging)) if self.continues else self.base

    @property
    def state(self) -> CubeState | None:
        return self.top.state

    @property
    def runs(self) -> list[dict[str, Any]]:
        """The records that the last commits carried, which are all that a killed run leaves."""
        records = [stored.state.run for stored in (self.staging, self.held) if stored.state and stored.state.run]
        if self.cube.state and self.cube.state.run:
            records.append(
                self.cube.state.run | {"generation": self.cube.head.generation, "version": self.cube.head.version}
            )
        return records

    def group(self, name: str) -> GroupState:
        return group_in(self.state, name)

    def with_held(self) -> "Draft":
        return replace(self, on_held=self.has_held, continues=False)

    def with_staged(self) -> "Draft":
        """Take up the staged batches if they start from its base."""
        return replace(self, continues=_follows(self.staging, self.base.tables[-1]))

    @property
    def unpublished(self) -> list[CubeState]:
        """Every state that a later run could still go on from."""
        has_staged = self.with_staged().continues or self.with_held().with_staged().continues
        return [stored.built for stored, counts in ((self.held, self.has_held), (self.staging, has_staged)) if counts]

    def stage(self, state: CubeState, parts: list[DataFrame], folders: set[Folder]) -> "Draft":
        earlier = self.staging.folders if self.continues else set()
        staged = Staged(self.base.token, tuple(sorted(earlier | folders)))
        state = replace(self._stamped(state, folders), staged=staged, held=None, holding=False)
        return replace(self, staging=self.staging.commit(state, parts, folders), continues=True)

    def hold(self, state: CubeState, reason: HeldFor) -> "Draft":
        """Keep all that is staged as the held work."""
        assert not state.blocked, "held work never mixes old and new"
        folders = self.staging.folders if self.continues else set()
        staged = Staged(self.cube.head.token, tuple(sorted(self.top.overlaid)))
        state = replace(self._stamped(state, ()), staged=staged, held=reason, holding=False)
        held = self.held.commit(state, self._rows_of(folders), folders)
        # The two tables have a fence each, so a rival may have published meanwhile.
        if Stored.open(self.cube.table, self.cube).head.token != self.cube.head.token:
            raise Outrun
        return Draft(self.cube, self.staging, held, on_held=True)

    def publish(self, state: CubeState, parts: list[DataFrame], folders: set[Folder]) -> "Draft":
        assert not state.blocked, "a published cube never mixes old and new"
        earlier = self.top.overlaid - folders
        state = replace(self._stamped(state, folders), staged=None, held=None, thawed={}, holding=False)
        state = lineage.succeeding(self.cube.state, self.cube.head.version, state, _now_ms())
        cube = self.cube.commit(state, [*parts, *self._rows_of(earlier)], folders | earlier)
        return Draft(cube, self.staging, self.held)

    def restore(self, target: Stored, run: dict[str, Any]) -> "Draft":
        """Publish an earlier version again. Only the folders that differ are copied."""
        present, earlier = self.cube.built, target.built
        folders = lineage.differing_folders(present, earlier)
        state = lineage.restored(present, earlier, target.head.version, _stamp(), _now_ms())
        rows = Overlay((target,)).rows(folders)
        cube = self.cube.commit(replace(state, run=run), [] if rows is None else [rows], folders)
        return Draft(cube, self.staging, self.held)

    def _stamped(self, state: CubeState, folders: Iterable[Folder]) -> CubeState:
        return lineage.stamped(state, self.state, folders, _stamp())

    def _rows_of(self, folders: set[Folder]) -> list[DataFrame]:
        rows = self.top.rows(folders)
        return [] if rows is None else [rows]


def group_in(state: CubeState | None, name: str) -> GroupState:
    return state.groups.get(name, GroupState()) if state else GroupState()


def _follows(stored: Stored, base: Stored) -> bool:
    staged = stored.state.staged if stored.state else None
    return staged is not None and staged.base_token == base.head.token


def _stamp() -> str:
    return uuid.uuid4().hex[:12]


def _now_ms() -> int:
    return int(time.time() * 1000)
