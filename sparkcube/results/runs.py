"""What `plan`, `process` and `history` return."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any

from sparkcube.results.findings import CheckResult, Total
from sparkcube.results.shown import Shown
from sparkcube.words import counted


class Word(StrEnum):
    """One of a closed set of words. It equals its text, and prints as that in a list too."""

    def __repr__(self) -> str:
        return repr(self.value)


class ProcessType(Word):
    """What a run is asked to do to partitions."""

    DEFAULT = "default"
    FULL = "full"
    ADD = "add"
    DATA = "data"
    INDEX = "index"
    CLEAR_INDEX = "clear-index"
    CLEAR = "clear"
    STRUCTURE = "structure"


class Action(Word):
    """What a run does to one partition or dimension."""

    SKIP = "skip"
    ADD = "add"
    FULL = "full"
    UPDATE = "update"
    INDEX = "index"
    DROP = "drop"
    CLEAR = "clear"
    COPY = "copy"
    """It is taken as it is from held work, or from an earlier version."""


class Outcome(Word):
    SUCCEEDED = "succeeded"
    HELD = "held"
    """It did its work, which waits for `publish`. A run whose check fails has failed, though its work is held too."""
    FAILED = "failed"
    INTERRUPTED = "interrupted"
    """It committed something, and was not heard of again."""


class Operation(Word):
    """The call that started a run."""

    PROCESS = "process"
    PUBLISH = "publish"
    DISCARD = "discard"
    ROLLBACK = "rollback"
    ERASE = "erase"


class Moment(Word):
    DIMENSION = "dimension"
    OBSERVING = "observing"
    PLANNED = "planned"
    BATCH = "batch"
    COMMITTED = "committed"
    CHECKING = "checking"
    RETRY = "retry"


@dataclass(frozen=True)
class Step:
    """What a run does to one partition, and why."""

    measure_group: str
    partition: str
    action: Action
    reason: str
    rows: int = 0
    """Fact rows to read."""
    inserted_batch_id: int | None = None
    updated_batch_id: int | None = None
    watermark_batch_id: int | None = None
    error: str | None = None
    """Why the step was not done."""
    rows_lost: int = 0
    """The facts that the partition had counted, where it is dropped or cleared."""
    frozen: bool = False
    """Whether it is frozen once the step is done."""
    rows_left_out: int = 0
    """Those that arrived for it while it is frozen, since the run before."""

    @property
    def batch_ids(self) -> list[int | None]:
        return [self.inserted_batch_id, self.updated_batch_id, self.watermark_batch_id]


@dataclass(frozen=True)
class DimensionStep(Shown):
    dimension: str
    action: Action
    reason: str
    members: int = 0
    postponed: bool = False
    """Skipped for its interval, although its source may have moved on."""


@dataclass(frozen=True)
class KeyErrorCount:
    measure_group: str
    dimension: str
    kind: str
    rows: int
    action: str

    def __str__(self) -> str:
        if self.kind == "duplicate_key":
            fate = "their facts go to Unknown" if self.action == "convert" else "one row of each is kept"
            return f"{self.dimension}: {counted(self.rows, 'key')} with conflicting rows; {fate}"
        what = "a NULL key" if self.kind == "null_key" else "a key that is not in the dimension"
        fate = "discarded" if self.action == "discard" else "kept under Unknown"
        return f"{self.measure_group}.{self.dimension}: {counted(self.rows, 'row')} with {what}, {fate}"


@dataclass(frozen=True)
class Event:
    """A moment of a run, for the `progress` callback."""

    kind: Moment
    message: str
    done: int = 0
    total: int = 0
    """Partitions finished, and due."""


@dataclass(frozen=True)
class Plan(Shown):
    cube: str
    steps: list[Step]
    dimensions: list[DimensionStep]
    versions: dict[str, int | None]
    """The pinned version of each source; None for one that is not a Delta table."""
    batches: int = 1
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Run(Shown):
    cube: str
    id: str
    started: datetime
    status: Outcome = Outcome.INTERRUPTED
    type: ProcessType = ProcessType.DEFAULT
    whole: bool = True
    """False if it was asked for less than a current cube."""
    seconds: float = 0
    steps: list[Step] = field(default_factory=list)
    """One for each partition. `history` keeps those that were not skipped."""
    skipped: int = 0
    dimensions: list[DimensionStep] = field(default_factory=list)
    versions: dict[str, int | None] = field(default_factory=dict)
    key_errors: list[KeyErrorCount] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What is amiss in the cube that it left, such as a calendar whose periods overlap."""
    timings: dict[str, float] = field(default_factory=dict)
    """Seconds by stage. The partitions of a batch are computed by one job, and so timed together."""
    generation: int | None = None
    error: str | None = None
    refused: bool = False
    """The error is in the call or the model, so running again cannot help."""
    operation: Operation = Operation.PROCESS
    held: bool = False
    """Its work waits for `publish`, and readers do not see it."""
    checks: list[CheckResult] = field(default_factory=list)
    totals: list[Total] = field(default_factory=list)
    """Empty if it changed nothing."""
    version: int | None = None
    """That of the cube's table which it published, or left standing."""

    @property
    def summary(self) -> str:
        actions = Counter(step.action for step in self.steps if step.action != Action.SKIP and not step.error)
        undone = sum(bool(step.error) for step in self.steps)
        parts = [f"{n:,} {action}" for action, n in actions.items()]
        parts += [f"{n:,} {what}" for n, what in ((self.skipped, "skipped"), (undone, "not done")) if n]
        return ", ".join(parts) or "no partitions"

    @property
    def kind(self) -> str:
        """Its process type, or the operation if that was another."""
        return self.type if self.operation == Operation.PROCESS else self.operation

    @property
    def outcome(self) -> str:
        """In one line."""
        return self.error.splitlines()[0] if self.error else self.summary

    @property
    def checks_summary(self) -> str:
        passed = sum(check.passed for check in self.checks)
        others = [
            f"{check.check} {'failed' if check.blocks else 'warned'}" for check in self.checks if not check.passed
        ]
        return ", ".join([*others, *([f"{passed:,} passed"] if passed else [])])

    @property
    def ok(self) -> bool:
        return self.status in (Outcome.SUCCEEDED, Outcome.HELD)

    @property
    def rows(self) -> int:
        return sum(step.rows for step in self.steps if not step.error)


class History(list[Run], Shown):
    """Runs, the newest first."""

    __str__ = Shown.__str__

    def as_dict(self) -> dict[str, Any]:
        return {"runs": [run.as_dict() for run in self]}
