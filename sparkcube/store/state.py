"""What a stored cube and a stored dimension remember, and how it is written down."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, NamedTuple, TypeVar

from pydantic import TypeAdapter

from sparkcube.errors import StoreError
from sparkcube.model.layout import Layout
from sparkcube.store.names import FORMAT_VERSION, TALLY, group_id
from sparkcube.words import fingerprint

T = TypeVar("T")


class Tally(NamedTuple):
    """A row count, and a checksum in two halves. Each is a sum over rows, so tallies add up."""

    rows: int = 0
    high: int = 0
    low: int = 0

    def plus(self, other: "Tally") -> "Tally":
        return Tally(self.rows + other.rows, self.high + other.high, self.low + other.low)


@dataclass(frozen=True)
class Reading:
    """One view of a source. With no version, the source is not a Delta table."""

    table_id: str = ""
    version: int | None = None
    committed_ms: int = 0
    ceiling: int | None = None
    """Rows with a higher InsertedBatchId are left out."""


@dataclass(frozen=True)
class Partition:
    id: int
    label: str
    values: tuple[str | None, ...]
    folder: int = 0
    read: Reading | None = None
    """None while unprocessed."""
    tally: Tally = Tally()  # noqa: RUF009
    inserted: int | None = None
    updated: int | None = None
    aggregations: tuple[str, ...] = ()
    errors: dict[str, int] = field(default_factory=dict)
    """Rows with a key error, by "kind role"."""
    behind: bool = False
    """A run saw work for it, and left that for later."""
    rebuild: str = ""
    """Why it must be rebuilt whatever its source says."""
    blocks: bool = False
    """Its cells are of an older model or older members, so this state must not be published."""

    @property
    def watermark(self) -> int | None:
        return highest(self.inserted, self.updated)


@dataclass(frozen=True)
class GroupState:
    read: Reading | None = None
    """Every partition that had rows at this reading is listed."""
    partitions: dict[int, Partition] = field(default_factory=dict)


@dataclass(frozen=True)
class Generation:
    """One generation of a stored dimension."""

    table: str
    number: int
    token: str


class Folder(NamedTuple):
    """The unit that a commit replaces."""

    layer: str
    group: str
    number: int


@dataclass(frozen=True)
class Staged:
    """What a state in the staging table continues."""

    base_token: str | None
    folders: tuple[Folder, ...]


@dataclass(frozen=True)
class CubeState:
    layout: Layout
    dimensions: dict[str, Generation]
    groups: dict[str, GroupState]
    retired: tuple[str, ...] = ()
    """Stored dimensions that it no longer uses, for `vacuum` to find."""
    run: dict[str, Any] = field(default_factory=dict, compare=False)
    """The record of the run that wrote this."""
    request: str = field(default="", compare=False)
    """The identity of that run's request, while it is unfinished."""
    counted: dict[str, int] = field(default_factory=dict, compare=False)
    """The rows and key errors that it has read, so that its limits hold when it is resumed."""
    staged: Staged | None = field(default=None, compare=False)

    @property
    def blocked(self) -> bool:
        return any(p.blocks for group in self.groups.values() for p in group.partitions.values())

    def complete(self, group: str) -> list[str]:
        """The aggregations that every processed partition has, which are those that can answer."""
        ids = list(self.layout.groups[group].aggregations)
        for built in {p.aggregations for p in self.groups[group].partitions.values() if p.read}:
            ids = [id_ for id_ in ids if id_ in built]
        return ids

    def meaning(self, name: str) -> str:
        """Of a measure or a calculation. It changes whenever SQL written for the old one would be wrong."""
        model = self.layout.model
        if name in model.calculations:
            return fingerprint(model.calculations[name].sql)
        group = model.measures[name]
        measure, stored = group.measures[name], self.layout.groups[group.name]
        columns = [stored.columns[state.id] for call in measure.calls for state in call.states]
        return fingerprint(group.name, measure.formula, measure.over_time, measure.time, columns)


@dataclass(frozen=True)
class DimensionState:
    number: int = 0
    tokens: dict[int, str] = field(default_factory=dict)
    """Of each generation that can still be read."""
    read: dict[str, Reading] = field(default_factory=dict)
    members: int = 0
    duplicates: int = 0
    edits_wait: bool = False
    processed_ms: int = 0
    cubes: tuple[str, ...] = ()
    """Those that use it, whose generations `vacuum` must keep."""

    @property
    def processed(self) -> bool:
        return self.number in self.tokens

    def holds(self, generation: Generation) -> bool:
        return self.tokens.get(generation.number) == generation.token


adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)
"""What converts a dataclass to and from JSON."""


def highest(*ids: int | None) -> int | None:
    return max((each for each in ids if each is not None), default=None)


_SHARED = ("read", "aggregations")


def encode(state: CubeState | DimensionState) -> str:
    data = adapter(type(state)).dump_python(state, mode="json")
    # Thousands of partitions have the same reading and aggregations, so each is written once.
    shared: dict[str, int] = {}
    for partition in _partitions(data):
        for key in _SHARED:
            partition[key] = shared.setdefault(json.dumps(partition[key]), len(shared))
    if isinstance(state, CubeState):
        data["shared"] = [json.loads(text) for text in shared]
        # For SQL views and other outside readers, which cannot work this out.
        model = state.layout.model
        data["ready"] = {group_id(g): dict.fromkeys(state.complete(g), True) for g in model.groups}
        data["meanings"] = {fingerprint(n): state.meaning(n) for n in (*model.measures, *model.calculations)}
    return json.dumps({"format_version": FORMAT_VERSION} | data, separators=(",", ":"))


def decode(kind: type[T], document: str, where: object) -> T:
    data = json.loads(document)
    if data["format_version"] > FORMAT_VERSION:
        raise StoreError(
            f"{where} is stored in format {data['format_version']}, and this sparkcube reads formats up to "
            f"{FORMAT_VERSION}. Upgrade sparkcube; the table is untouched."
        )
    for partition in _partitions(data):
        for key in _SHARED:
            partition[key] = data["shared"][partition[key]]
    state: T = adapter(kind).validate_python(data)
    return state


def with_counts(state: CubeState, rows: Iterable[Mapping[str, Any]]) -> CubeState:
    """Add what the committing job counted. It is stored beside the state, as it was not known before the write."""
    groups = {name: replace(group, partitions=dict(group.partitions)) for name, group in state.groups.items()}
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
            key = f"{row['_kind']} {row['_role']}"
            errors = old.errors | {key: old.errors.get(key, 0) + row["_rows"]}
            partitions[old.id] = replace(old, errors={k: n for k, n in errors.items() if n})
    return replace(state, groups=groups)


def _partitions(data: dict[str, Any]) -> list[dict[str, Any]]:
    return [partition for group in data.get("groups", {}).values() for partition in group["partitions"].values()]
