"""The one place where the state is read from the rows of a state layer, and written to a document."""

import json
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar, cast

from pydantic import TypeAdapter

from sparkcube.model.layout import Layout
from sparkcube.store import migrations, pieces, protocol, schema
from sparkcube.store.keys import KeyPart, PartitionKey
from sparkcube.store.names import TALLY, group_id
from sparkcube.store.state import (
    Contents,
    CubeState,
    DimensionState,
    Folder,
    Generation,
    GroupState,
    KeyErrorKind,
    Partition,
    Reading,
    Staged,
    Tally,
    highest,
)
from sparkcube.words import fingerprint

Row = Mapping[str, Any]
H = TypeVar("H", bound=Hashable)

_CUBE, _DIMENSION = TypeAdapter(schema.Cube), TypeAdapter(schema.Dimension)
# The stored model has the working one's shape. The schema is checked on both ways, so the two cannot drift unseen.
_LAYOUT = TypeAdapter(Layout)


@dataclass(frozen=True)
class StateLayer:
    """With no token, there is no state yet."""

    generation: int = 0
    token: str | None = None
    document: str = ""
    counts: Sequence[Row] = ()
    """What the committing job counted, which was not known when the document was made."""

    @classmethod
    def of(cls, rows: Sequence[Row]) -> "StateLayer":
        head = next((row for row in rows if row["_token"]), None)
        if head is None:
            return cls()
        return cls(head["_generation"], head["_token"], head["_state"], [row for row in rows if row is not head])


def read_cube(layer: StateLayer, where: object) -> CubeState:
    stored = cast(schema.Cube, protocol.current(layer.document, migrations.CUBE, _CUBE, where))
    shared, staged = stored["shared"], stored["staged"]
    contents = [pieces.contents_of(each, shared["kept_tables"]) for each in shared.get("contents", [])]
    parts = [tuple(KeyPart(p["column"], p["type"], p["level"], p["hidden"]) for p in own) for own in shared["parts"]]
    readings, aggregations = (
        [pieces.reading(r) for r in shared["readings"]],
        [tuple(ids) for ids in shared["aggregations"]],
    )

    def partition(p: schema.Partition) -> Partition:
        return Partition(
            id=p["id"],
            key=PartitionKey(parts[p["parts"]], tuple(p["values"])),
            folder=p["folder"],
            read=None if p["read"] is None else readings[p["read"]],
            tally=Tally(*p["tally"]),
            inserted=p["inserted"],
            updated=p["updated"],
            aggregations=aggregations[p["aggregations"]],
            errors={KeyErrorKind(each["role"], each["kind"]): each["rows"] for each in p["errors"]},
            behind=p["behind"],
            rebuild=p["rebuild"],
            blocks=p["blocks"],
            inputs=p.get("inputs", ""),
            frozen=pieces.frozen(p["frozen"], contents) if "frozen" in p else None,
        )

    groups = {
        name: GroupState(
            pieces.reading(g["read"]) if g["read"] else None,
            {p["id"]: partition(p) for p in g["partitions"]},
            {p["id"]: partition(p) for p in g.get("expired", [])},
        )
        for name, g in stored["groups"].items()
    }
    _add_counts(groups, layer.counts)
    return CubeState(
        layout=_LAYOUT.validate_python(stored["layout"]),
        dimensions={name: Generation(**g) for name, g in stored["dimensions"].items()},
        groups=groups,
        retired=tuple(stored["retired"]),
        run=stored["run"],
        request=stored["request"],
        counted=stored["counted"],
        staged=Staged(staged["base_token"], tuple(Folder(*each) for each in staged["folders"])) if staged else None,
        lineage=pieces.lineage(stored["lineage"]) if "lineage" in stored else None,
        held=stored.get("held"),
        thawed={name: frozenset(own) for name, own in stored.get("thawed", {}).items()},
        holding=stored.get("holding", False),
        lacking=protocol.lacking(stored),
    )


def write_cube(state: CubeState) -> str:
    parts: dict[tuple[KeyPart, ...], int] = {}
    readings: dict[Reading, int] = {}
    aggregations: dict[tuple[str, ...], int] = {}
    contents: dict[Contents, int] = {}

    def partition(p: Partition) -> schema.Partition:
        stored: schema.Partition = {
            "id": p.id,
            "parts": _position(parts, p.key.parts),
            "values": list(p.key.values),
            "folder": p.folder,
            "read": _position(readings, p.read) if p.read else None,
            "tally": p.tally,
            "inserted": p.inserted,
            "updated": p.updated,
            "aggregations": _position(aggregations, p.aggregations),
            "errors": [{"role": role, "kind": kind, "rows": rows} for (role, kind), rows in p.errors.items()],
            "behind": p.behind,
            "rebuild": p.rebuild,
            "blocks": p.blocks,
        }
        if p.inputs:
            stored["inputs"] = p.inputs
        if p.frozen:
            stored["frozen"] = {
                "contents": _position(contents, p.frozen.contents),
                "source": p.frozen.source,
                "late": p.frozen.late,
                "left_out": p.frozen.left_out,
            }
        return stored

    groups: dict[str, schema.Group] = {
        name: {
            "read": pieces.stored_reading(group.read) if group.read else None,
            "partitions": [partition(p) for p in group.partitions.values()],
        }
        for name, group in state.groups.items()
    }
    for name, group in state.groups.items():
        if group.expired:
            groups[name]["expired"] = [partition(p) for p in group.expired.values()]
    model, staged = state.layout.model, state.staged
    layout, features = _stored_layout(state.layout)
    stored: schema.Cube = {
        "format_version": schema.FORMAT_VERSION,
        "reader_features": [],
        "writer_features": sorted(features),
        "layout": layout,
        "dimensions": {name: pieces.stored_generation(generation) for name, generation in state.dimensions.items()},
        "groups": groups,
        "shared": {
            "parts": [[pieces.stored_part(part) for part in own] for own in parts],
            "readings": [pieces.stored_reading(reading) for reading in readings],
            "aggregations": [list(ids) for ids in aggregations],
        },
        "retired": list(state.retired),
        "run": state.run,
        "request": state.request,
        "counted": state.counted,
        "staged": {"base_token": staged.base_token, "folders": list(staged.folders)} if staged else None,
        "ready": {group_id(name): dict.fromkeys(state.complete(name), True) for name in model.groups},
        "meanings": {fingerprint(name): state.meaning(name) for name in (*model.measures, *model.calculations)},
    }
    if contents:
        pieces.add_contents(stored, list(contents))
    pieces.add_publishing(stored, state)
    return _text(_CUBE, stored)


def read_dimension(layer: StateLayer, where: object) -> DimensionState:
    stored = cast(schema.Dimension, protocol.current(layer.document, migrations.DIMENSION, _DIMENSION, where))
    return DimensionState(
        number=stored["number"],
        tokens={int(number): token for number, token in stored["tokens"].items()},
        read={join: pieces.reading(reading) for join, reading in stored["read"].items()},
        members=stored["members"],
        duplicates=stored["duplicates"],
        edits_wait=stored["edits_wait"],
        processed_ms=stored["processed_ms"],
        cubes=tuple(stored["cubes"]),
        accepted=stored["accepted"],
        vacuumed=stored.get("vacuumed", {}),
        lacking=protocol.lacking(stored),
    )


def write_dimension(state: DimensionState) -> str:
    stored: schema.Dimension = {
        "format_version": schema.FORMAT_VERSION,
        "reader_features": [],
        "writer_features": [],
        "number": state.number,
        "tokens": {str(number): token for number, token in state.tokens.items()},
        "read": {join: pieces.stored_reading(reading) for join, reading in state.read.items()},
        "members": state.members,
        "duplicates": state.duplicates,
        "edits_wait": state.edits_wait,
        "processed_ms": state.processed_ms,
        "cubes": list(state.cubes),
        "accepted": state.accepted,
    }
    if state.vacuumed:
        stored["vacuumed"], stored["writer_features"] = state.vacuumed, ["lineage"]
    return _text(_DIMENSION, stored)


def _add_counts(groups: Mapping[str, GroupState], rows: Iterable[Row]) -> None:
    by_id = {group_id(name): group.partitions for name, group in groups.items()}
    for row in rows:
        partitions = by_id[row["_group"]]
        old = partitions[row["_partition"]]
        if row["_aggregation"] == TALLY:
            partitions[old.id] = replace(
                old,
                tally=old.tally.plus(Tally(row["_rows"], row["_high"], row["_low"])),
                inserted=highest(old.inserted, row["_inserted"]),
                updated=highest(old.updated, row["_updated"]),
            )
        else:
            kind = KeyErrorKind(row["_role"], row["_kind"])
            errors = old.errors | {kind: old.errors.get(kind, 0) + row["_rows"]}
            partitions[old.id] = replace(old, errors={each: n for each, n in errors.items() if n})


def _stored_layout(layout: Layout) -> tuple[Any, set[str]]:
    """With the writer features that it uses. The key of one that it does not use is left out."""
    stored, features = _LAYOUT.dump_python(layout, mode="json"), set()
    places = [(stored["model"], "checks")]
    places += [(group, key) for group in stored["model"]["groups"].values() for key in ("freeze", "keep_last")]
    places += [(group, key) for group in stored["groups"].values() for key in ("inputs", "padded")]
    for owner, feature in places:
        if owner[feature]:
            features.add(feature)
        else:
            del owner[feature]
    return stored, features


def _text(check: TypeAdapter[Any], stored: object) -> str:
    check.validate_python(stored)
    return json.dumps(stored, separators=(",", ":"))


def _position(known: dict[H, int], value: H) -> int:
    return known.setdefault(value, len(known))
