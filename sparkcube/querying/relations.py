"""The tables that an answer's SQL reads, and what `querying` needs of the engine that supplies them."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import pyarrow

from sparkcube.model.fields import Expr, Field
from sparkcube.model.filters import Filter
from sparkcube.model.layout import Aggregation
from sparkcube.store.state import CubeState, KeptMembers


@dataclass(frozen=True)
class StoredRows:
    """The rows of an aggregation, in stored columns."""

    group: str
    layer: str
    aggregation: str


@dataclass(frozen=True)
class FactRows:
    """The counted facts, with each field under its alias and each input under its id."""

    group: str
    fields: frozenset[Field]
    inputs: frozenset[Expr] = frozenset()
    whole: bool = False
    """With their own columns too."""
    reason: str = field(default="", compare=False)


@dataclass(frozen=True)
class MemberRows:
    """The members of a dimension, in stored columns."""

    dimension: str
    kept: KeptMembers | None = None
    """In place of those that the cube was built from."""


@dataclass(frozen=True, eq=False)
class Numbers:
    """Whole numbers that were worked out for the question."""

    table: pyarrow.Table


@dataclass(frozen=True, eq=False)
class OtherVersion:
    """The answer of another version of the cube."""

    source: "Source"
    statement: "Statement"


Relation = StoredRows | FactRows | MemberRows | Numbers | OtherVersion


@dataclass(frozen=True)
class Way:
    """How stored rows give what a question needs."""

    aggregation: Aggregation
    members: tuple[KeptMembers, ...] = ()
    """Those to join in place of the present ones."""
    counts: frozenset[str] = frozenset()
    """The columns of states that are not stored, and only count the facts."""


@dataclass(frozen=True)
class Statement:
    """Spark SQL over named relations."""

    sql: str
    relations: Mapping[str, Relation]


class Source(Protocol):
    """One version of a cube."""

    state: CubeState
    restriction: tuple[Filter, ...]
    """What holds for every row that is read."""
    memo: dict[Hashable, Any]
    """What was found out for earlier questions. It lasts as long as the version."""
    runs_ahead: bool
    """Whether a statement may rest on what is fetched now. One that is kept for later versions may not."""
    is_lazy: bool
    """Whether a statement may run after the question has returned."""

    def sizes(self, group: str, layer: str) -> Mapping[str, int]:
        """The number of rows of each aggregation."""

    def fetch(self, statement: Statement) -> pyarrow.Table: ...
