"""The state documents of the present format, key by key. A change here is a change of format.

These types are apart from the working classes, so that those can change freely. documents.py converts between them.
"""

from typing import Any, Literal, NotRequired

from pydantic import ConfigDict, with_config
from typing_extensions import TypedDict

from sparkcube.store.model_schema import Layout

FORMAT_VERSION = 2

# As in Delta's protocol, a later addition is a named feature, listed only in the documents that use it. A program
# that lacks a reader feature refuses the document; one that lacks a writer feature may read it, and not replace it.
READER_FEATURES = frozenset({"frozen"})
WRITER_FEATURES = frozenset({"checks", "freeze", "frozen", "holding", "inputs", "keep_last", "lineage", "padded"})


class Protocol(TypedDict):
    format_version: int
    reader_features: list[str]
    writer_features: list[str]


class Reading(TypedDict):
    table_id: str
    version: int | None
    committed_ms: int
    ceiling: int | None
    files: int | None


class KeyPart(TypedDict):
    column: str
    type: str
    level: str
    hidden: bool


class KeyErrors(TypedDict):
    role: str
    kind: str
    rows: int


class Generation(TypedDict):
    table: str
    number: int
    token: str


class KeptTable(TypedDict):
    columns: list[str]
    converts: bool


class Contents(TypedDict):
    states: list[str]
    detail: list[str]
    members: dict[str, Generation]


class Frozen(TypedDict):
    """`contents` is a position in the list of `Shared`."""

    contents: int
    source: tuple[int, int, int] | None
    late: tuple[int, int, int]
    left_out: int


class Partition(TypedDict):
    """`parts`, `read` and `aggregations` are positions in the lists of `Shared`."""

    id: int
    parts: int
    values: list[str | None]
    folder: int
    read: int | None
    tally: tuple[int, int, int]
    inserted: int | None
    updated: int | None
    aggregations: int
    errors: list[KeyErrors]
    behind: bool
    rebuild: str
    blocks: bool
    inputs: NotRequired[str]
    frozen: NotRequired[Frozen]


class Shared(TypedDict):
    """What thousands of partitions have alike, written once."""

    parts: list[list[KeyPart]]
    readings: list[Reading]
    aggregations: list[list[str]]
    contents: NotRequired[list[Contents]]
    kept_tables: NotRequired[dict[str, KeptTable]]


class Group(TypedDict):
    read: Reading | None
    partitions: list[Partition]
    expired: NotRequired[list[Partition]]


class Lineage(TypedDict):
    stamps: dict[str, str]
    previous: int | None
    changed_by: str
    released: list[tuple[str, int, int, int]]


class Staged(TypedDict):
    base_token: str | None
    folders: list[tuple[str, str, int]]


@with_config(ConfigDict(extra="forbid"))
class Cube(Protocol):
    layout: Layout
    dimensions: dict[str, Generation]
    groups: dict[str, Group]
    shared: Shared
    retired: list[str]
    run: dict[str, Any]
    request: str
    counted: dict[str, int]
    staged: Staged | None
    lineage: NotRequired[Lineage]
    held: NotRequired[Literal["asked", "check", "rollback"]]
    thawed: NotRequired[dict[str, list[str]]]
    holding: NotRequired[bool]
    # These two are for SQL views and other outside readers, which cannot work them out.
    ready: dict[str, dict[str, bool]]
    meanings: dict[str, str]


@with_config(ConfigDict(extra="forbid"))
class Dimension(Protocol):
    number: int
    tokens: dict[str, str]
    read: dict[str, Reading]
    members: int
    duplicates: int
    edits_wait: bool
    processed_ms: int
    cubes: list[str]
    accepted: dict[str, int]
    vacuumed: NotRequired[dict[str, int]]
