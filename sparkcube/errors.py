"""Errors that a user can act on. Each message names the cause and the next step."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


class SparkCubeError(Exception):
    """The base of every error that sparkcube raises on purpose."""

    run: Any = None
    """The record of the run that this error ended, if it ended one."""


class UsageError(SparkCubeError):
    """The call itself is wrong, so repeating it cannot help."""


class QueryError(UsageError):
    """A question names something that the cube does not have."""


class SetupError(SparkCubeError):
    """Java, Spark or Delta is missing, or is set up in a way that would change results."""


class SourceError(SparkCubeError):
    """A source cannot be read, or no longer holds the rows that the cube counted."""


class StoreError(SparkCubeError):
    """The stored cube is missing, foreign or from a newer sparkcube."""


class RefusedStoreError(StoreError):
    """Nothing may be written to this store, not even the record of the run."""


class ProcessError(SparkCubeError):
    """A run failed. What it had not committed is unchanged."""


class CheckError(ProcessError):
    """A check failed, so the run's work is held and readers see the cube as it was."""


class PartialCubeWarning(UserWarning):
    """An answer comes from a cube that is only partly processed."""


class ChangedValuesWarning(UserWarning):
    """A file cannot hold some values as they are, so they were rounded or written as text."""


class NeedsSparkError(SparkCubeError):
    """The reader with no JVM cannot answer this question; `Cube.query` can."""

    def __init__(self, cause: str, advice: str = "") -> None:
        super().__init__(f"{cause}. {advice}" if advice else cause)
        self.cause = cause


@dataclass(frozen=True)
class Problem:
    """One fault in a model."""

    where: str
    message: str
    line: int | None = None
    file: str | None = None
    """Set when the fault is in an included file."""

    def __str__(self) -> str:
        place = [self.file, f"line {self.line}" if self.line else None, self.where]
        prefix = ", ".join(part for part in place if part)
        return f"{prefix}: {self.message}" if prefix else self.message


class ModelError(UsageError):
    """A model has problems; `problems` lists them all."""

    def __init__(self, name: str, problems: Sequence[Problem]) -> None:
        self.problems = sorted(dict.fromkeys(problems), key=lambda p: (p.file or "", p.line or 0))
        count = "1 problem" if len(self.problems) == 1 else f"{len(self.problems)} problems"
        super().__init__("\n".join([f"{name} has {count}:", *(f"  {problem}" for problem in self.problems)]))
