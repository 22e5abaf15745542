"""A level of time: periods that are numbered in order. It is known by their length, and never by its name."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import MAXYEAR, MINYEAR, date
from itertools import pairwise
from statistics import median

from sparkcube.querying.time.dates import Known, Run, date_of, number_of

YEAR_LENGTH = 365.25
# In days. They allow for 53 weeks, and for quarters and months of whole weeks.
_LENGTHS = {"year": (350, 380), "quarter": (80, 100), "month": (27, 36), "week": (6.5, 7.5)}


@dataclass(frozen=True)
class Months:
    count: int
    offset: int = 0
    """How many months after January the first period of a year starts."""

    @property
    def length(self) -> float:
        return self.count * YEAR_LENGTH / 12

    def number(self, day: int) -> int:
        found = date_of(day)
        return (found.year * 12 + found.month - 1 - self.offset) // self.count

    def period(self, number: int) -> Run:
        return self._start(number), self._start(number + 1) - 1

    def _start(self, number: int) -> int:
        year, month = divmod(number * self.count + self.offset, 12)
        if not MINYEAR <= year <= MAXYEAR:
            return number_of(date.min) if year < MINYEAR else number_of(date.max) + 1
        return number_of(date(year, month + 1, 1))


@dataclass(frozen=True)
class Days:
    count: int
    offset: int = 0

    @property
    def length(self) -> float:
        return self.count

    def number(self, day: int) -> int:
        return (day - self.offset) // self.count

    def period(self, number: int) -> Run:
        first = number * self.count + self.offset
        return first, first + self.count - 1


@dataclass(frozen=True, eq=False)
class Listed:
    """Periods that follow no rule. Before the first and after the last, every period is empty."""

    periods: tuple[Run, ...]
    length: float

    def number(self, day: int) -> int:
        if day > self.periods[-1][1]:
            return len(self.periods)
        return bisect_right(self.periods, day, key=lambda period: period[0]) - 1

    def period(self, number: int) -> Run:
        if number < 0:
            return self.periods[0][0], self.periods[0][0] - 1
        if number >= len(self.periods):
            return self.periods[-1][1] + 1, self.periods[-1][1]
        return self.periods[number]


Level = Months | Days | Listed

# 5 January 1970 was a Monday.
YEAR, QUARTER, MONTH, WEEK, DAY = Months(12), Months(3), Months(1), Days(7, 4), Days(1)
OF_A_DATE: dict[str, Level] = {"year": YEAR, "quarter": QUARTER, "month": MONTH, "week": WEEK, "day": DAY}


def kind_of(length: float) -> str:
    """year, quarter, month or week; else empty."""
    return next((kind for kind, (least, most) in _LENGTHS.items() if least <= length <= most), "")


def is_daily(level: Level) -> bool:
    return level.length < 2


def numbers_in(level: Level, run: Run) -> range:
    """Of the periods that share a day with a run."""
    first = level.number(run[0])
    start, end = level.period(first)
    if end < max(start, run[0]):
        first += 1  # the run starts between two periods, or before them all
    return range(first, level.number(run[1]) + 1)


def makes_up(level: Level, runs: Iterable[Run], known: Known, within: Run) -> bool:
    """Whether whole periods make up each run. What lies outside `within` does not count."""
    for first, last in known.trimmed((max(a, within[0]), min(b, within[1])) for a, b in runs):
        start, end = level.period(level.number(first))[0], level.period(level.number(last))[1]
        if start > first or end < last or not known.fills((first, last), (max(start, within[0]), min(end, within[1]))):
            return False
    return True


def length_of(periods: Sequence[Run], known: Known) -> float:
    """The first and the last may be cut short by the calendar's ends."""
    if len(periods) > 2:
        return median(after[0] - period[0] for period, after in pairwise(periods[1:]))
    return max(last - first + 1 for first, last in periods) + known.slack


def by_rule(periods: Sequence[Run], length: float) -> Level | None:
    """The whole months or the fixed number of days that these periods are, if they are."""
    start = periods[1 if periods[1:] else 0][0]
    level: Level
    if length >= _LENGTHS["month"][0]:
        count = round(length * 12 / YEAR_LENGTH)
        level = Months(count, (date_of(start).year * 12 + date_of(start).month - 1) % count)
    else:
        level = Days(max(round(length), 1), start % max(round(length), 1))
    numbers = [level.number(first) for first, _ in periods]
    if any(level.number(last) != number for number, (_, last) in zip(numbers, periods, strict=True)):
        return None
    # A day that a calendar leaves out is no period of it, and a month is.
    steps = {after - before for before, after in pairwise(numbers)}
    return level if 0 not in steps and (isinstance(level, Months) or steps <= {1}) else None
