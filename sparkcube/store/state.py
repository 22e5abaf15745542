"""What a stored cube and a stored dimension remember. schema.py says how it is written down."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from sparkcube.model.layout import Layout
from sparkcube.store.keys import PartitionKey
from sparkcube.words import fingerprint, fold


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
    """Tells this commit from another with the same number, as a table put back from a backup can have."""
    ceiling: int | None = None
    """Rows with a higher InsertedBatchId are left out."""
    files: int | None = field(default=None, compare=False)
    """How many data files the table had, which the log since then must account for."""


class KeyErrorKind(NamedTuple):
    role: str
    kind: str


@dataclass(frozen=True)
class Generation:
    """One generation of a stored dimension."""

    table: str
    number: int
    token: str


@dataclass(frozen=True)
class KeptMembers:
    """Those that a frozen partition froze with. The model may define their dimension otherwise by now."""

    role: str
    """Folded."""
    generation: Generation
    columns: frozenset[str]
    converts: bool
    """Whether a key with conflicting rows finds no member."""


@dataclass(frozen=True)
class Contents:
    """What a frozen partition stores, by the names of stored columns. The model may ask for more by now."""

    states: frozenset[str]
    detail: frozenset[str] = frozenset()
    """With any, its cells are computed again from them, and so follow the members."""
    members: tuple[KeptMembers, ...] = ()

    def members_of(self, role: str) -> KeptMembers | None:
        return next((kept for kept in self.members if kept.role == fold(role)), None)


@dataclass(frozen=True)
class Frozen:
    contents: Contents
    source: Tally | None = None
    """What the source has for the partition at its reading; None while that is what it counted."""
    late: Tally = Tally()  # noqa: RUF009
    """The rows that were appended to it since it froze."""
    left_out: int = 0
    """Those, and the rows that are known to have been corrected."""


@dataclass(frozen=True)
class Partition:
    id: int
    key: PartitionKey
    folder: int = 0
    read: Reading | None = None
    """None while unprocessed."""
    tally: Tally = Tally()  # noqa: RUF009
    inserted: int | None = None
    updated: int | None = None
    aggregations: tuple[str, ...] = ()
    errors: dict[KeyErrorKind, int] = field(default_factory=dict)
    """Rows with a key error."""
    behind: bool = False
    """A run saw work for it, and left that for later."""
    rebuild: str = ""
    """Why it must be rebuilt whatever its source says."""
    blocks: bool = False
    """Its cells are of an older model or older members, so this state must not be published."""
    inputs: str = ""
    """The `inputs_mark` of the evaluated inputs that its detail has."""
    frozen: Frozen | None = None

    @property
    def label(self) -> str:
        return self.key.label

    @property
    def watermark(self) -> int | None:
        return highest(self.inserted, self.updated)

    @property
    def is_sealed(self) -> bool:
        """Frozen with no detail, so that its cells are all that is left of its facts."""
        return self.frozen is not None and not self.frozen.contents.detail

    @property
    def in_source(self) -> Tally:
        """What the source has for it at its reading."""
        return self.frozen.source if self.frozen and self.frozen.source is not None else self.tally


@dataclass(frozen=True)
class GroupState:
    read: Reading | None = None
    """Every partition that had rows at this reading is listed."""
    partitions: dict[int, Partition] = field(default_factory=dict)
    expired: dict[int, Partition] = field(default_factory=dict)
    """Those that the source has and `keep_last` leaves out. They store nothing."""

    @property
    def frozen(self) -> list[Partition]:
        return [p for p in self.partitions.values() if p.frozen]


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


class Released(NamedTuple):
    """Generations of a dimension, both ends included, that the published cube used until some time."""

    table: str
    first: int
    last: int
    at_ms: int


@dataclass(frozen=True)
class Lineage:
    stamps: dict[str, str] = field(default_factory=dict)
    """By folder: a mark of the commit that last wrote it."""
    previous: int | None = None
    """The version of the cube's table before the last run that changed the cube."""
    changed_by: str = ""
    released: tuple[Released, ...] = ()


HeldFor = Literal["asked", "check", "rollback"]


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
    lineage: Lineage | None = field(default=None, compare=False)
    """None in a state that was stored without one."""
    held: HeldFor | None = field(default=None, compare=False)
    """Why this state is held, in the table of held work."""
    thawed: dict[str, frozenset[str]] = field(default_factory=dict, compare=False)
    """In work that is not published: the names of the partitions that it has thawed, by measure group."""
    holding: bool = field(default=False, compare=False)
    """It was published by a rollback, so runs hold their work."""
    lacking: tuple[str, ...] = ()
    """Its writer features that this sparkcube does not have."""

    @property
    def generations(self) -> set[Generation]:
        """All that it reads, those of frozen partitions too."""
        contents = {p.frozen.contents for g in self.groups.values() for p in g.partitions.values() if p.frozen}
        return {*self.dimensions.values(), *(kept.generation for each in contents for kept in each.members)}

    @property
    def blocked(self) -> bool:
        return any(p.blocks for group in self.groups.values() for p in group.partitions.values())

    def complete(self, group: str) -> list[str]:
        """The aggregations that every processed partition has."""
        return self._common(group, self.groups[group].partitions.values())

    def ready(self, group: str) -> list[str]:
        """The aggregations that can answer. A frozen partition that can never have one is read in another way."""
        stored = self.layout.groups[group]
        columns = set(map(stored.detail_column, stored.source_types))
        partitions = self.groups[group].partitions.values()
        return self._common(group, (p for p in partitions if not p.frozen or p.frozen.contents.detail >= columns))

    def _common(self, group: str, partitions: Iterable[Partition]) -> list[str]:
        ids = list(self.layout.groups[group].aggregations)
        for built in {p.aggregations for p in partitions if p.read}:
            ids = [id_ for id_ in ids if id_ in built]
        return ids

    def lacking_states(self, group: str, columns: Collection[str]) -> list[Partition]:
        """The frozen partitions whose cells lack some of these measure states."""
        partitions = self.groups[group].partitions.values()
        return [p for p in partitions if p.frozen and not p.frozen.contents.states.issuperset(columns)]

    def has_inputs(self, group: str) -> bool:
        """Whether all the stored detail has the inputs that the model evaluates."""
        mark = self.layout.groups[group].inputs_mark
        return all(p.inputs == mark for p in self.groups[group].partitions.values() if p.read and not p.is_sealed)

    def meaning(self, name: str) -> str:
        """Of a measure or a calculation. It changes whenever SQL written for the old one would be wrong."""
        model = self.layout.model
        if name in model.calculations:
            return fingerprint(model.calculations[name].sql)
        group = model.measures[name]
        measure, stored = group.measures[name], self.layout.groups[group.name]
        columns = [stored.columns[state.id] for call in measure.calls for state in call.states]
        if self.lacking_states(group.name, columns):
            columns.append("not in every partition")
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
    accepted: dict[str, int] = field(default_factory=dict)
    """By `cube.dimension`: the last generation whose rigid attributes that cube has accepted."""
    vacuumed: dict[str, int] = field(default_factory=dict)
    """By cube: the time, in milliseconds, before which its `vacuum` gave up rolling back."""
    lacking: tuple[str, ...] = ()
    """Its writer features that this sparkcube does not have."""

    @property
    def processed(self) -> bool:
        return self.number in self.tokens

    def holds(self, generation: Generation) -> bool:
        return self.tokens.get(generation.number) == generation.token


def highest(*ids: int | None) -> int | None:
    return max((each for each in ids if each is not None), default=None)
