"""A set of dates. A date is its number of days from 1970, and a run is the first and last of some that follow on."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date

from sparkcube.errors import QueryError

Run = tuple[int, int]

_EPOCH = date(1970, 1, 1).toordinal()


def number_of(day: date) -> int:
    return day.toordinal() - _EPOCH


def date_of(number: int) -> date:
    if not 1 <= number + _EPOCH <= date.max.toordinal():
        raise QueryError("time reaches outside the years 1 to 9999 here. Filter such dates out in the model.")
    return date.fromordinal(number + _EPOCH)


@dataclass(frozen=True)
class Dates:
    runs: tuple[Run, ...]
    """In order, and apart."""
    has_start: bool = True
    has_end: bool = True
    """False where nothing bounds the set, and its runs only go as far as was looked."""

    @classmethod
    def of(cls, runs: Iterable[Run], has_start: bool = True, has_end: bool = True) -> "Dates":
        """From runs that may touch, overlap or be empty."""
        merged: list[Run] = []
        for first, last in sorted(run for run in runs if run[0] <= run[1]):
            if merged and first <= merged[-1][1] + 1:
                merged[-1] = merged[-1][0], max(last, merged[-1][1])
            else:
                merged.append((first, last))
        return cls(tuple(merged), has_start, has_end)

    def __bool__(self) -> bool:
        return bool(self.runs)

    def __and__(self, other: "Dates") -> "Dates":
        few, many = sorted((self.runs, other.runs), key=len)
        runs = (common(run, many[i]) for run in few for i in touched(many, run))
        return Dates(tuple(runs), self.has_start or other.has_start, self.has_end or other.has_end)

    @property
    def first(self) -> int:
        return self.runs[0][0]

    @property
    def last(self) -> int:
        return self.runs[-1][1]

    @property
    def unbounded(self) -> bool:
        return not self.has_start and not self.has_end


def common(a: Run, b: Run) -> Run:
    return max(a[0], b[0]), min(a[1], b[1])


def touched(runs: Sequence[Run], run: Run) -> range:
    """The positions of the runs that share a day with another."""
    return range(bisect_left(runs, run[0], key=lambda r: r[1]), bisect_right(runs, run[1], key=lambda r: r[0]))


@dataclass(frozen=True, eq=False)
class Known:
    """The dates that a calendar has. One may leave out weekends, or have one date for each month."""

    days: Sequence[int]
    slack: int = 0
    """The most days that it leaves out between two. Further than this past its ends, every day counts."""

    @property
    def span(self) -> Run:
        return self.days[0], self.days[-1]

    def has_any(self, first: int, last: int) -> bool:
        if first > last:
            return False
        beyond = first < self.days[0] - self.slack or last > self.days[-1] + self.slack
        return beyond or bisect_left(self.days, first) < bisect_right(self.days, last)

    def fills(self, run: Run, period: Run) -> bool:
        """Whether a run leaves out none of a period."""
        return not self.has_any(period[0], run[0] - 1) and not self.has_any(run[1] + 1, period[1])

    def trimmed(self, runs: Iterable[Run]) -> list[Run]:
        """Each from its first known day to its last."""
        places = ((bisect_left(self.days, first), bisect_right(self.days, last) - 1) for first, last in runs)
        return [(self.days[i], self.days[j]) for i, j in places if i <= j]


EVERY_DAY = Known(range(number_of(date.min), number_of(date.max) + 1))
