"""The periods that a time function reads for each period that is shown. Arithmetic only.

A period is a number: the day on which it starts, or its place among a hierarchy's members. A span is the first
and the last period, and a window maps one span to another, so windows nest.
"""

from bisect import bisect_right
from calendar import monthrange
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import pairwise
from typing import Any

from sparkcube.errors import QueryError
from sparkcube.model.terms import Window

Span = tuple[int, int]

EPOCH = date(1970, 1, 1)
_MONTHS = {"year": 12, "quarter": 3, "month": 1}
FINENESS = {"year": 0, "quarter": 1, "month": 2, "week": 3, "day": 4}


def start_of(day: date, level: str) -> date:
    if level in _MONTHS:
        return date(day.year, day.month - (day.month - 1) % _MONTHS[level], 1)
    return day - timedelta(day.weekday() if level == "week" else 0)


def shifted(day: date, level: str, periods: int) -> date:
    if level not in _MONTHS:
        return day + timedelta(periods * (7 if level == "week" else 1))
    year, month = divmod(day.year * 12 + day.month - 1 + periods * _MONTHS[level], 12)
    return date(year, month + 1, min(day.day, monthrange(year, month + 1)[1]))


def end_of(day: date, level: str) -> date:
    return shifted(start_of(day, level), level, 1) - timedelta(1)


def date_span(start: date, level: str, windows: Sequence[Window]) -> Span | None:
    """The days read for the period that starts on a day. None where a window is finer than the period."""
    first, last = start, end_of(start, level)
    for window in windows:
        own = window.level.level if window.level else level
        if window.kind in ("to_date", "at") and FINENESS[own] > FINENESS[level]:
            return None
        if window.kind in ("to_date", "at"):
            first, last = start_of(last, own), last if window.kind == "to_date" else end_of(last, own)
        elif window.kind == "rolling":
            first = shifted(start_of(last, level), level, 1 - window.count)
        else:
            if window.kind == "previous":
                unit, n = level, window.count
            else:
                # A year back is 52 weeks for weeks, so that they stay whole.
                unit, n = ("week", 52) if level == "week" else ("year", 1)
            first, last = shifted(first, unit, -n), end_of(shifted(last, unit, -n), level)
    return (first - EPOCH).days, (last - EPOCH).days


@dataclass(frozen=True)
class Period:
    """A member of a calendar dimension at the current level."""

    path: tuple[tuple[Any, ...], ...]
    """What identifies it at each level, from the top."""
    first: date | None = None
    last: date | None = None


class Calendar:
    """The periods of a hierarchy, in order."""

    def __init__(self, periods: Sequence[Period]) -> None:
        self.periods = periods
        self._ends: dict[tuple[Any, ...], Span] = {}
        for n, period in enumerate(periods):
            for depth in range(1, len(period.path) + 1):
                self._ends[period.path[:depth]] = (self._ends.get(period.path[:depth], (n, n))[0], n)
        self._starts = [period.first for period in periods if period.first]
        if any(a.last and b.first and a.last >= b.first for a, b in pairwise(periods)):
            raise QueryError(
                "the calendar's periods overlap in its date attribute. Make the date a level, or list it first."
            )

    def span(self, n: int, windows: Sequence[Window]) -> Span | None:
        first = last = n
        for window in windows:
            path = self.periods[last].path
            if window.kind in ("to_date", "at"):
                depth = window.time.index(window.level) + 1
                if depth > len(path):
                    return None
                ends = self._ends[path[:depth]]
                first, last = ends[0], last if window.kind == "to_date" else ends[1]
            elif window.kind == "rolling":
                first = last - window.count + 1
            elif window.kind == "previous":
                first, last = first - window.count, last - window.count
            else:
                depth = window.time.index(window.level) + 1
                earlier = self._year_before(last, depth)
                if earlier is None:
                    return None
                first, last = (self._year_before(first, depth) or 0) if first >= 0 else 0, earlier
            if last < 0:
                return None
        return max(first, 0), last

    def _year_before(self, n: int, depth: int) -> int | None:
        period = self.periods[n]
        if period.first and period.last and len(self._starts) == len(self.periods):
            # By its middle, as a fiscal period need not start on the same day each year.
            middle = shifted(period.first + (period.last - period.first) / 2, "year", -1)
            found = bisect_right(self._starts, middle) - 1
            return found if 0 <= found < n and middle <= (self.periods[found].last or middle) else None
        years = [path for path in self._ends if len(path) == depth]
        year = years.index(period.path[:depth]) if depth <= len(period.path) else 0
        twin = self._ends.get((*years[year - 1], *period.path[depth:])) if year else None
        if year and not twin and len({p.path[depth:] for p in self.periods}) == len(self.periods):
            raise QueryError("last_year needs a date attribute in the calendar, or levels that repeat each year.")
        return twin[0] if twin else None
