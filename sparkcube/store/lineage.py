"""What a cube remembers of the versions before it, so that it can be rolled back."""

from collections.abc import Iterable
from dataclasses import replace

from sparkcube.store.names import LAYERS, group_id
from sparkcube.store.state import CubeState, Folder, Lineage, Released

_DAY_MS = 24 * 3600 * 1000


def stamped(state: CubeState, before: CubeState | None, folders: Iterable[Folder], stamp: str) -> CubeState:
    """With a new stamp on the folders that a commit replaces."""
    stamps = (_stamps(before) if before else {}) | {_name(folder.group, folder.number): stamp for folder in folders}
    live = {name: stamps[name] for name in _folders(state) if stamps.get(name)}
    return replace(state, lineage=Lineage(stamps=live))


def succeeding(old: CubeState | None, version: int, new: CubeState, now_ms: int) -> CubeState:
    """The state that is published over `old`, which the table has at that version."""
    assert new.lineage is not None
    run = new.run.get("id", "")
    if old is None:
        return replace(new, lineage=replace(new.lineage, previous=None, changed_by=run))
    known = old.lineage or Lineage()
    previous, changed_by = earlier_version(old, version), known.changed_by
    if has_changed(old, new) and changed_by != run:
        previous, changed_by = version, run
    return replace(new, lineage=Lineage(new.lineage.stamps, previous, changed_by, _released(old, new, now_ms)))


def restored(present: CubeState, target: CubeState, version: int, stamp: str, now_ms: int) -> CubeState:
    """An earlier state, as it is published again. A further rollback goes on from where that state came from."""
    stamps = target.lineage.stamps if target.lineage else dict.fromkeys(_folders(target), stamp)
    tables = {*present.retired, *target.retired, *(generation.table for generation in present.dimensions.values())}
    return replace(
        target,
        retired=tuple(sorted(tables - {generation.table for generation in target.dimensions.values()})),
        request="",
        counted={},
        holding=True,
        lineage=Lineage(stamps, earlier_version(target, version), "", _released(present, target, now_ms)),
    )


def earlier_version(state: CubeState, version: int) -> int | None:
    """Of the cube before the last run that changed it. A state with no lineage can only offer the version before."""
    if state.lineage:
        return state.lineage.previous
    return version - 1 if version > 0 else None


def has_changed(old: CubeState, new: CubeState) -> bool:
    """In its cells, its members or its model. A run that only moves the watermarks changes none of them."""
    return (_stamps(old), old.dimensions, old.layout) != (_stamps(new), new.dimensions, new.layout)


def differing_folders(present: CubeState, target: CubeState) -> set[Folder]:
    """Those that may hold other rows in the two."""
    ours, theirs, places = _stamps(present), _stamps(target), _folders(present) | _folders(target)
    names = [name for name in places if target.lineage is None or ours.get(name) != theirs.get(name)]
    return {Folder(layer, *places[name]) for name in names for layer in LAYERS}


def _released(old: CubeState, new: CubeState, now_ms: int) -> tuple[Released, ...]:
    """Those of one day are kept as one span, and in time those of a month, so that the list grows very slowly."""
    released = list(old.lineage.released if old.lineage else ())
    released += [Released(each.table, each.number, each.number, now_ms) for each in old.generations - new.generations]
    spans: dict[tuple[str, int, int], Released] = {}
    for each in sorted(released, key=lambda each: each.at_ms):
        length = _DAY_MS if now_ms - each.at_ms < 60 * _DAY_MS else 30 * _DAY_MS
        other = spans.get(key := (each.table, length, each.at_ms // length), each)
        spans[key] = each._replace(first=min(each.first, other.first), last=max(each.last, other.last))
    return tuple(spans.values())


def _stamps(state: CubeState) -> dict[str, str]:
    stamps = state.lineage.stamps if state.lineage else {}
    return {name: stamps.get(name, "") for name in _folders(state)}


def _folders(state: CubeState) -> dict[str, tuple[str, int]]:
    places = set()
    for name, group in state.groups.items():
        id_ = group_id(name)
        places |= {(id_, p.folder) for p in group.partitions.values()}
    return {_name(*place): place for place in places}


def _name(group: str, number: int) -> str:
    return f"{group}/{number}"
