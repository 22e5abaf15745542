"""Which generations of a stored dimension the cubes of a store still need."""

import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta

from sparkcube.errors import UsageError
from sparkcube.lake.cube_table import Stored
from sparkcube.lake.dimension_table import StoredDimension, holds_in
from sparkcube.lake.draft import Draft
from sparkcube.lake.fence import Outrun
from sparkcube.lake.retention import DEFAULT_RETENTION, own_retention
from sparkcube.processing.context import Context
from sparkcube.store.places import Kind, in_store
from sparkcube.store.protocol import require_writable
from sparkcube.store.state import CubeState
from sparkcube.words import some


def prune(context: Context, table: str, stored: StoredDimension, retention: timedelta) -> int:
    """Remove those that no cube uses, froze with, or could be rolled back to. Returns how many."""
    state, now_ms = stored.state, int(time.time() * 1000)
    built_from, kept, vacuumed = [], set[int](), dict(state.vacuumed)
    for name, draft in _cubes(context, stored):
        for cube in _states(draft):
            require_writable(cube, draft.cube.table)  # it may need generations in a way that this version cannot see
            built_from += [generation.number for generation in cube.dimensions.values() if state.holds(generation)]
            kept |= {generation.number for generation in cube.generations if state.holds(generation)}
        lineage = draft.cube.state.lineage if draft.cube.state else None
        released = [each for each in lineage.released if each.table == table] if lineage else []
        is_ours = name == context.model.name
        if released and not is_ours:
            horizon = now_ms - max(retention, own_retention(draft.cube.table)) // timedelta(milliseconds=1)
        else:
            horizon = now_ms - retention // timedelta(milliseconds=1)
        given_up = vacuumed.get(name, 0)
        if is_ours and state.cubes[1:] and any(given_up < each.at_ms <= horizon for each in released):
            vacuumed[name] = horizon  # so that the other cubes need not keep them for this one
        for each in (each for each in released if each.at_ms > max(horizon, given_up)):
            kept |= {number for number in state.tokens if each.first <= number <= each.last}
    # A definition that no cube uses is emptied, unless it is so new that a first run may be on its way.
    settled = stored.head.committed_ms < now_ms - min(retention, DEFAULT_RETENTION) // timedelta(milliseconds=1)
    oldest = min(built_from, default=state.number + 1 if settled else state.number)
    tokens = {number: token for number, token in state.tokens.items() if number >= oldest or number in kept}
    following = replace(state, tokens=tokens, vacuumed=vacuumed)
    if following == state:
        return 0
    rows = stored.versions().where(_in_any(sorted(tokens), sorted(state.tokens)))
    try:
        stored.commit(following, rows if len(tokens) < len(state.tokens) else None)
    except Outrun:
        return 0
    return len(state.tokens) - len(tokens)


def require_not_frozen_with(context: Context, name: str, stored: StoredDimension) -> None:
    for cube, draft in _cubes(context, stored):
        for group_name, group in draft.cube.state.groups.items() if draft.cube.state else ():
            frozen = [(p.label, kept) for p in group.frozen if p.frozen for kept in p.frozen.contents.members]
            if labels := list(dict.fromkeys(label for label, kept in frozen if stored.state.holds(kept.generation))):
                raise UsageError(
                    f"clearing {name} would destroy the members that {some(labels)} of {cube}.{group_name} froze "
                    f"with. Nothing was changed. To give them up, run `erase` with {name} on that cube first."
                )


def _cubes(context: Context, stored: StoredDimension) -> Iterator[tuple[str, Draft]]:
    for name in stored.state.cubes:
        places = (in_store(context.model.store, name, kind) for kind in (Kind.CUBE, Kind.STAGING, Kind.HELD))
        cube, staging, held = (Stored.open(context.table(place)) for place in places)
        yield name, Draft(cube, staging, held)


def _states(draft: Draft) -> list[CubeState]:
    return [*([draft.cube.state] if draft.cube.state else []), *draft.unpublished]


def _in_any(kept: list[int], known: list[int]) -> str:
    """True for the versions of members that hold in any kept generation. Neighbours are tested as one span."""
    spans: list[list[int]] = []
    position = {number: i for i, number in enumerate(known)}
    for number in kept:
        if spans and position[number] == position[spans[-1][1]] + 1:
            spans[-1][1] = number
        else:
            spans.append([number, number])
    tests = (f"{holds_in(first)} OR _from BETWEEN {first} AND {last}" for first, last in spans)
    return f"true IN ({', '.join(tests)})" if spans else "false"
