"""The state documents of the present format, key by key. A change here is a change of format.

These types are apart from the working classes, so that those can change freely. documents.py converts between them.
"""

from typing import Any, NotRequired

from pydantic import ConfigDict, with_config
from typing_extensions import TypedDict

from sparkcube.store.model_schema import Layout

FORMAT_VERSION = 2

# As in Delta's protocol, a later addition is a named feature, listed only in the documents that use it. A program
# that lacks a reader feature refuses the document; one that lacks a writer feature may read it, and not replace it.
READER_FEATURES: frozenset[str] = frozenset()
WRITER_FEATURES = frozenset({"inputs", "padded"})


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


class Shared(TypedDict):
    """What thousands of partitions have alike, written once."""

    parts: list[list[KeyPart]]
    readings: list[Reading]
    aggregations: list[list[str]]


class Group(TypedDict):
    read: Reading | None
    partitions: list[Partition]


class Generation(TypedDict):
    table: str
    number: int
    token: str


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
