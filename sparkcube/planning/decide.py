"""The least work that leaves one partition equal to a rebuild."""

from dataclasses import dataclass, replace
from typing import Literal

from sparkcube.planning.changes import Appended, Emptied, Finding, Rewritten
from sparkcube.store.names import DETAIL, ERRORS, TALLY
from sparkcube.store.state import Partition
from sparkcube.words import some

Action = Literal["skip", "add", "full", "update", "index", "drop", "clear"]

# ProcessUpdate reads each moved fact twice, so past this share a rebuild of a large partition is cheaper.
MOST_MOVED_SHARE = 0.3
SMALL_PARTITION = 100_000


@dataclass(frozen=True)
class Impact:
    """Changed members that a partition's facts use."""

    reason: str
    rows: int
    movable: bool = True
    """False when the earlier members are not to hand."""


@dataclass(frozen=True)
class Wanted:
    """What a measure group stores for a partition."""

    aggregations: dict[str, str]
    """Names by id."""
    detail: bool = False
    subtracts: bool = False

    @property
    def data(self) -> frozenset[str]:
        return frozenset({TALLY, ERRORS, DETAIL} if self.detail else {TALLY, ERRORS})


@dataclass(frozen=True)
class Work:
    """`keep` and `build` hold aggregation ids, TALLY, ERRORS and DETAIL. What is in neither is removed."""

    action: Action
    reason: str
    rows: int = 0
    keep: frozenset[str] = frozenset()
    build: frozenset[str] = frozenset()
    """Computed from all the partition's rows."""
    appended: Appended | None = None
    """Merged into what is kept."""
    moves: bool = False
    """Facts of changed members are moved between kept cells."""


def decide(built: Partition, found: Finding, impact: Impact | None, wanted: Wanted, kind: str = "default") -> Work:
    """First match wins, as in the table of docs/processing.md."""
    change = found.change
    aggregations = frozenset(() if kind == "data" else wanted.aggregations)
    kept = frozenset(built.aggregations) & frozenset(wanted.aggregations)

    def full(reason: str) -> Work:
        return Work("full", reason, found.tally.rows, build=wanted.data | aggregations)

    if isinstance(change, Emptied):
        return Work("drop", change.reason)
    if isinstance(change, Rewritten):
        return full(change.reason)
    if kind in ("full", "data"):
        return full(f"Process{kind.title()} was asked for")
    appended = change if isinstance(change, Appended) else None
    missing = frozenset() if kind in ("add", "lazy") else aggregations - kept
    rows = found.tally.rows if missing else appended.tally.rows if appended else 0
    work = Work("skip", change.reason, rows, wanted.data | kept, missing, appended)
    lacking = f"aggregations missing: {some((f'[{wanted.aggregations[id_]}]' for id_ in sorted(missing)), 2)}"
    if impact and not appended and (wanted.detail or kind == "index"):
        reason = f"{impact.reason}; rebuilt from the {'stored detail' if wanted.detail else 'recorded facts'}"
        return Work("index", reason, found.tally.rows, wanted.data - {ERRORS}, aggregations | {ERRORS})
    if impact and not (wanted.subtracts and impact.movable and _few(impact.rows, found.tally.rows)):
        return full(impact.reason)
    if impact:
        reason = impact.reason + (f"; {appended.reason}" if appended else "")
        return replace(work, action="update", reason=reason, rows=rows + impact.rows, moves=True)
    if appended:
        return replace(work, action="add", reason=appended.reason + (f"; {lacking}" if missing else ""))
    if missing:
        return replace(work, action="index", reason=lacking)
    if len(kept) < len(built.aggregations):
        return replace(work, action="index", reason="aggregations left the model and are removed; no facts are read")
    return work


def decide_clear(built: Partition, wanted: Wanted, kind: str) -> Work:
    if kind == "clear-index" and built.aggregations:
        return Work("clear", "its aggregations are dropped and its data is kept", keep=wanted.data)
    if kind == "clear" and built.read:
        return Work("clear", "back to unprocessed")
    return Work("skip", "nothing to clear", keep=wanted.data)


def _few(moved: int, rows: int) -> bool:
    return rows < SMALL_PARTITION or moved < MOST_MOVED_SHARE * rows
