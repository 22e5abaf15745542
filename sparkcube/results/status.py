"""What `status` returns."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from sparkcube.results.findings import CheckResult
from sparkcube.results.runs import KeyErrorCount, Outcome, Word
from sparkcube.results.shown import Shown


class Stage(Word):
    """How far a partition or a dimension has been processed."""

    UNPROCESSED = "unprocessed"
    DATA_ONLY = "data only"
    PROCESSED = "processed"
    FROZEN = "frozen"


@dataclass(frozen=True)
class PartitionStatus:
    measure_group: str
    partition: str
    state: Stage
    stale: bool = False
    reason: str = ""
    rows: int = 0
    version: int | None = None
    inserted_batch_id: int | None = None
    updated_batch_id: int | None = None
    watermark_batch_id: int | None = None
    rows_left_out: int = 0
    """All that have arrived for it since it froze."""


@dataclass(frozen=True)
class HeldWork(Shown):
    cube: str
    run: str
    since: datetime
    reason: str
    checks: list[CheckResult]


@dataclass(frozen=True)
class DimensionStatus:
    dimension: str
    state: Stage
    members: int
    stale: bool
    edits_wait: bool


@dataclass(frozen=True)
class Status(Shown):
    cube: str
    generation: int | None
    published: datetime | None
    complete: bool
    """Whether every partition is processed, with no work left out."""
    stale: bool
    stale_since: datetime | None
    partitions: list[PartitionStatus]
    dimensions: list[DimensionStatus]
    key_errors: list[KeyErrorCount]
    notes: list[str]
    last_run: Outcome | None = None
    held: HeldWork | None = None
    holding: bool = False
    """After a rollback, runs hold their work until `publish` is called."""

    def staler_than(self, age: timedelta) -> bool:
        return self.stale and (self.stale_since is None or datetime.now(UTC) - self.stale_since > age)
