"""What a dimension's tables make of its stored members. Nothing is written here."""

import time
import uuid
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcube.compute import members as compute
from sparkcube.errors import ProcessError
from sparkcube.lake.dimension_table import StoredDimension
from sparkcube.lake.evidence import only_appended
from sparkcube.processing.dimensions.checks import Checked, checked_members, require_consistent
from sparkcube.processing.dimensions.difference import Difference
from sparkcube.processing.dimensions.tables import DimensionTables
from sparkcube.results.runs import Action
from sparkcube.store.state import DimensionState
from sparkcube.words import counted


@dataclass(frozen=True)
class Update:
    state: DimensionState
    action: Action
    reason: str
    versions: DataFrame | None = None
    """What to store, if there is a new generation: all versions of the members or, for an add, the new ones."""
    members: DataFrame | None = None
    """That generation, as the source gives it."""
    postponed: bool = False


def cleared(tables: DimensionTables, state: DimensionState) -> Update:
    following = DimensionState(number=state.number + 1, cubes=state.cubes)
    nobody = tables.flat().selectExpr("*", "1 AS _copies").where("false")
    return Update(following, Action.CLEAR, "back to unprocessed", compute.opened(nobody, following.number))


def first(tables: DimensionTables, state: DimensionState) -> Update:
    new = checked_members(tables, tables.flat())
    require_consistent(tables, new.frame)
    following = _following(tables, state, new.members, new.duplicates)
    reason = f"never processed; {counted(new.members, 'member')}"
    return Update(following, Action.FULL, reason, compute.opened(new.frame, following.number), new.frame)


def all_changes(tables: DimensionTables, stored: StoredDimension, *, allow_empty: bool) -> Update:
    state = stored.state
    new, found = _compared(tables, stored)
    require_consistent(tables, new.frame)
    if state.members and not new.members and not allow_empty:
        raise ProcessError(
            f"the source of the dimension {tables.dimension.name} has no rows, where it had {state.members:,}. The "
            "cube is unchanged. If that is intended, pass --allow-empty, or allow_empty=True."
        )
    if not (found.added or found.edited or found.deleted):
        same = replace(state, read=tables.readings, edits_wait=False)
        return Update(same, Action.SKIP, "no change in what the model reads")
    following = _following(tables, state, new.members, new.duplicates)
    reason = f"{found.added:,} added, {found.edited:,} edited, {found.deleted:,} deleted"
    versions = found.applied(stored.versions(), new.frame, following.number)
    return Update(following, Action.UPDATE, reason, versions, new.frame)


def new_members(tables: DimensionTables, stored: StoredDimension) -> Update:
    state, current = stored.state, stored.members(stored.state.number)
    appended = only_appended(tables.pins[""], state.read.get(""))
    rows = tables.flat(appended)
    if appended is None and tables.dimension.rising_key:
        key = tables.identity[0]
        highest = current.selectExpr(f"max({key})").collect()[0][0]
        rows = rows if highest is None else rows.where(F.col(key) > F.lit(highest))
    new = checked_members(tables, compute.with_keys(rows, current.select(*tables.identity), "left_anti"))
    outer_same = all(p.versioned and p.reading == state.read.get(name) for name, p in tables.pins.items() if name)
    waits = state.edits_wait or appended is None or not outer_same or rows.count() > new.members
    if not new.members:
        return Update(replace(state, read=tables.readings, edits_wait=waits), Action.SKIP, "no new members")
    everyone = current.unionByName(new.frame)
    require_consistent(tables, everyone)
    following = _following(tables, state, state.members + new.members, state.duplicates + new.duplicates)
    reason = f"{new.members:,} added" + ("; any edits wait for an update" if waits else "")
    versions = compute.opened(new.frame, following.number)
    return Update(replace(following, edits_wait=waits), Action.ADD, reason, versions, everyone)


def _compared(tables: DimensionTables, stored: StoredDimension) -> tuple[Checked, Difference]:
    """The source's members, and how they differ from the stored ones."""
    state, rows, old = stored.state, tables.flat(), stored.members(stored.state.number)
    if tables.versioned and not state.duplicates:
        # The comparison also shows repeated keys, and with none the members need no check of their own.
        single = rows.selectExpr("*", "1 AS _copies")
        found = Difference.of(old, single, tables.identity)
        if not found.repeated:
            return Checked(single, state.members + found.added - found.deleted, 0), found
    new = checked_members(tables, rows)
    return new, Difference.of(old, new.frame, tables.identity)


def _following(tables: DimensionTables, state: DimensionState, members: int, duplicates: int) -> DimensionState:
    number = state.number + 1
    return replace(
        state,
        number=number,
        tokens=state.tokens | {number: uuid.uuid4().hex[:16]},
        read=tables.readings,
        members=members,
        duplicates=duplicates,
        edits_wait=False,
        processed_ms=int(time.time() * 1000),
    )
