"""Processes dimensions: from their pinned tables to a stored generation of members."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

from sparkcube.compute.star import Members
from sparkcube.errors import ProcessError
from sparkcube.lake.dimension_table import StoredDimension
from sparkcube.lake.failures import SPARK_ERRORS, is_gone, is_miscount, is_too_old
from sparkcube.lake.fence import Outrun
from sparkcube.lake.session import side_by_side
from sparkcube.model.layout import DimensionLayout
from sparkcube.planning.request import DimensionType, Request
from sparkcube.processing.building.overflow import in_members, naming_overflow
from sparkcube.processing.context import Context
from sparkcube.processing.dimensions import updates
from sparkcube.processing.dimensions.rigid import with_rigid_accepted
from sparkcube.processing.dimensions.second_look import Look, at_every_row, at_lost_members
from sparkcube.processing.dimensions.tables import DimensionTables
from sparkcube.processing.dimensions.updates import Update
from sparkcube.processing.pinning import MemberPins
from sparkcube.processing.retries import MOST_REREADS, SourceMoved, kept_changing
from sparkcube.results.runs import Action, DimensionStep, Moment
from sparkcube.store.state import CubeState, DimensionState, Generation

MOST_LOSSES = 10

_FAILURES: tuple[type[Exception], ...] = (SourceMoved, *SPARK_ERRORS)


@dataclass(frozen=True)
class Processed:
    members: Members
    stored: StoredDimension
    state: DimensionState
    """In a plan, the state that a run would store."""
    step: DimensionStep

    @property
    def generation(self) -> Generation:
        return Generation(self.members.layout.table, self.state.number, self.state.tokens[self.state.number])


def process_dimensions(
    context: Context,
    request: Request,
    cube: CubeState | None,
    layouts: Mapping[str, DimensionLayout],
    pins: MemberPins,
    *,
    write: bool,
) -> dict[str, Processed]:
    """Without `write`, nothing is stored."""
    with context.explained(ProcessError, "cannot read the stored dimensions"):
        stored = context.dimensions([layouts[name].table for name in pins])

    def process(name: str) -> tuple[str, Processed]:
        tables = DimensionTables(context.model.dimensions[name], layouts[name], pins[name])
        run = _DimensionRun(context, cube, request.dimension_type(name), request.allows_empty(name), write)
        with (
            context.explained(ProcessError, f"cannot process the dimension {name}"),
            naming_overflow(lambda: in_members(tables.dimension, tables.frames)),
        ):
            return name, run.process(tables, stored[layouts[name].table])

    return dict(side_by_side(context.spark, process, pins))


@dataclass(frozen=True)
class _DimensionRun:
    context: Context
    cube: CubeState | None
    type: DimensionType
    allow_empty: bool
    write: bool

    def process(self, tables: DimensionTables, stored: StoredDimension) -> Processed:
        """Neither a rival's commit nor a source that moves is a failure: look again."""
        run, name, rereads, before = self, tables.dimension.name, 0, stored
        for _ in range(MOST_LOSSES):
            look = at_every_row if rereads < MOST_REREADS else partial(at_lost_members, before)
            try:
                return run._attempt(tables, stored, look)
            except Outrun:
                pass
            except _FAILURES as error:
                if not isinstance(error, SourceMoved) and not _means_moved(tables, error):
                    raise
                if rereads == MOST_REREADS:
                    raise kept_changing(f"the dimension {name}") from None
                self.context.tell(Moment.RETRY, f"the source of {name} changed under the run; reading it again")
                tables, rereads = tables.afresh(self.context), rereads + 1
                if run.type not in (DimensionType.FULL, DimensionType.ADD):
                    run = replace(run, type=DimensionType.UPDATE)  # what was just stored must not be skipped
            stored = self.context.dimension(tables.layout.table)
        raise ProcessError(f"other runs keep changing the dimension {name}. Try again later.")

    def _attempt(self, tables: DimensionTables, stored: StoredDimension, look: Look) -> Processed:
        context, name = self.context, tables.dimension.name
        update, first_look = self._without_reading(tables.identified(stored.state), stored.state), None
        if update is None:
            tables = tables.settled(context).identified(stored.state)
            if self.write and not tables.versioned:
                first_look = look(tables)
            update = self._from_source(tables, stored)
        unpinned = first_look is not None and update.members is not None
        if unpinned and look(tables.afresh(context)) != first_look:
            raise SourceMoved([name])
        update = with_rigid_accepted(context, self.cube, tables, stored, update, self.type)

        state = replace(update.state, cubes=tuple(sorted({*update.state.cubes, context.model.name})))
        if self.write and state != stored.state:
            stored = stored.commit(state, update.versions, append=update.action == Action.ADD)
            context.memory.dimensions[tables.layout.table] = stored
        frame = stored.members(state.number) if self.write or update.members is None else update.members
        if unpinned and frame.count() < state.members:
            raise SourceMoved([name])  # it was empty for just as long as the write took
        step = DimensionStep(name, update.action, update.reason, state.members, update.postponed)
        return Processed(context.members(tables.dimension, tables.layout, frame, state.members), stored, state, step)

    def _without_reading(self, tables: DimensionTables, state: DimensionState) -> Update | None:
        """What becomes of the dimension, if no member need be read for it."""
        if self.type == DimensionType.CLEAR:
            return updates.cleared(tables, state)
        if not state.processed or self.type in (DimensionType.FULL, DimensionType.DATA):
            return None
        unmoved = tables.versioned and tables.readings == state.read
        if unmoved and (self.type == DimensionType.ADD or not state.edits_wait):
            return Update(state, Action.SKIP, "no change")
        if self.type in (DimensionType.SKIP, DimensionType.INDEX):
            return Update(state, Action.SKIP, "left as it is, as asked")
        minutes = (time.time() * 1000 - state.processed_ms) / 60_000
        if self.type == DimensionType.DEFAULT and minutes < tables.dimension.interval_minutes:
            return Update(state, Action.SKIP, "processed within its interval", postponed=True)
        return None

    def _from_source(self, tables: DimensionTables, stored: StoredDimension) -> Update:
        if not stored.state.processed:
            return updates.first(tables, stored.state)
        if self.type == DimensionType.ADD:
            return updates.new_members(tables, stored)
        update = updates.all_changes(tables, stored, allow_empty=self.allow_empty)
        return replace(update, action=Action.FULL) if self.type == DimensionType.FULL else update


def _means_moved(tables: DimensionTables, error: BaseException) -> bool:
    return is_too_old(error) or (not tables.versioned and (is_gone(error) or is_miscount(error)))
