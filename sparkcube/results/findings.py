"""What a run finds out about the cube that it has built: the results of its checks, and its totals."""

import math
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Annotated

from pydantic import PlainSerializer

from sparkcube.words import counted, printable

MOST_FAILING_ROWS = 1000


@dataclass(frozen=True)
class CheckResult:
    check: str
    passed: bool
    on_failure: str
    expect: str
    failing_rows: int = 0
    """Counted no further than `MOST_FAILING_ROWS`."""
    rows: list[dict[str, str | None]] = field(default_factory=list)
    """The first that fail, as text."""
    note: str = ""
    """Why it could not be evaluated, or why a value in it is NULL throughout."""

    @property
    def blocks(self) -> bool:
        return not self.passed and self.on_failure == "fail"

    def __str__(self) -> str:
        if self.passed:
            return f"the check {self.check} passed" + (f", but {self.note}" if self.note else "")
        if not self.failing_rows:
            return f"the check {self.check} could not be evaluated: {self.note}"
        count = ("at least " if self.failing_rows >= MOST_FAILING_ROWS else "") + counted(self.failing_rows, "row")
        lines = [f"the check {self.check} {'failed' if self.blocks else 'warns'} in {count}, expecting {self.expect}"]
        for row in self.rows:
            lines.append("  " + ", ".join(f"{name} = {'NULL' if text is None else text}" for name, text in row.items()))
        return "\n".join(map(printable, lines))


def _in_json(number: int | Decimal | float | None) -> int | float | str | None:
    """JSON has no NaN, and would round a decimal."""
    if isinstance(number, Decimal) or (isinstance(number, float) and not math.isfinite(number)):
        return str(number)
    return number


Number = Annotated[int | Decimal | float | None, PlainSerializer(_in_json, when_used="json")]


@dataclass(frozen=True)
class Total:
    """Of an additive measure over the whole cube. It is None with no facts, or where some partition lacks it."""

    measure: str
    before: Number
    after: Number
