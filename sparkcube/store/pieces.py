"""Converts the smaller parts of a state between their working and their stored form, for documents.py."""

from collections.abc import Mapping, Sequence

from sparkcube.store import schema
from sparkcube.store.keys import KeyPart
from sparkcube.store.state import (
    Contents,
    CubeState,
    Frozen,
    Generation,
    KeptMembers,
    Lineage,
    Reading,
    Released,
    Tally,
)


def reading(r: schema.Reading) -> Reading:
    return Reading(r["table_id"], r["version"], r["committed_ms"], r["ceiling"], r["files"])


def stored_reading(r: Reading) -> schema.Reading:
    return {
        "table_id": r.table_id,
        "version": r.version,
        "committed_ms": r.committed_ms,
        "ceiling": r.ceiling,
        "files": r.files,
    }


def stored_part(part: KeyPart) -> schema.KeyPart:
    return {"column": part.column, "type": part.type, "level": part.level, "hidden": part.hidden}


def stored_generation(generation: Generation) -> schema.Generation:
    return {"table": generation.table, "number": generation.number, "token": generation.token}


def frozen(stored: schema.Frozen, contents: Sequence[Contents]) -> Frozen:
    source = None if stored["source"] is None else Tally(*stored["source"])
    return Frozen(contents[stored["contents"]], source, Tally(*stored["late"]), stored["left_out"])


def contents_of(stored: schema.Contents, tables: Mapping[str, schema.KeptTable]) -> Contents:
    members = []
    for role, generation in stored["members"].items():
        table = tables[generation["table"]]
        members.append(KeptMembers(role, Generation(**generation), frozenset(table["columns"]), table["converts"]))
    return Contents(frozenset(stored["states"]), frozenset(stored["detail"]), tuple(members))


def add_contents(stored: schema.Cube, contents: Sequence[Contents]) -> None:
    """A reader that passed over them would give partial totals, so they are a reader feature too."""
    stored["shared"]["contents"] = [
        {
            "states": sorted(each.states),
            "detail": sorted(each.detail),
            "members": {kept.role: stored_generation(kept.generation) for kept in each.members},
        }
        for each in contents
    ]
    stored["shared"]["kept_tables"] = {
        kept.generation.table: {"columns": sorted(kept.columns), "converts": kept.converts}
        for each in contents
        for kept in each.members
    }
    stored["reader_features"].append("frozen")
    stored["writer_features"].append("frozen")


def lineage(stored: schema.Lineage) -> Lineage:
    released = tuple(Released(*each) for each in stored["released"])
    return Lineage(stored["stamps"], stored["previous"], stored["changed_by"], released)


def add_publishing(stored: schema.Cube, state: CubeState) -> None:
    if own := state.lineage:
        stored["lineage"] = {
            "stamps": own.stamps,
            "previous": own.previous,
            "changed_by": own.changed_by,
            "released": list(own.released),
        }
        stored["writer_features"].append("lineage")
    if state.thawed:
        stored["thawed"] = {name: sorted(own) for name, own in state.thawed.items()}
    if state.held:
        stored["held"] = state.held
    if state.holding:
        stored["holding"] = True
        stored["writer_features"].append("holding")
