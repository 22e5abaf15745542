"""The level that a window steps by."""

from collections.abc import Sequence

from sparkcube.errors import QueryError
from sparkcube.model.terms import Time, Window
from sparkcube.querying.time.calendars import GREGORIAN, Calendar, Hierarchy
from sparkcube.querying.time.dates import Dates, Known
from sparkcube.querying.time.levels import DAY, MONTH, OF_A_DATE, Level, Months, is_daily, numbers_in


def named_level(window: Window, followed: Hierarchy, calendar: Calendar) -> Level | None:
    """The one that a window names, if it names one."""
    if window.period:
        level = followed.level_of(window.period)
        if level is None and not window.time.hierarchy:
            level = _borrowed(window.period, followed, calendar)
        if level is None:
            raise QueryError(
                f"no level of {followed.name} has periods of a {window.period}. Name one in period_to_date."
            )
        return level
    if window.level is None:
        return None
    for hierarchy in (followed, *calendar.sound):
        if window.level in hierarchy.fields:
            return hierarchy.levels[hierarchy.fields.index(window.level)]
    if not window.level.level:
        raise QueryError(f"a time function cannot step by {window.level.name}, whose periods are not whole days apart.")
    return OF_A_DATE[window.level.level]


def coarsest(dates: Dates, time: Time, followed: Hierarchy, calendar: Calendar, listed: Sequence[Level]) -> Level:
    """Of the levels whose whole periods make up the dates. `listed` are those that the conditions name."""
    others = [] if time.hierarchy else [level for hierarchy in calendar.sound for level in hierarchy.levels]
    by_length = sorted([*followed.levels, *listed, *others], key=lambda each: -each.length)
    whole = (level for level in by_length if not is_daily(level) and _is_whole(dates, level, calendar.known))
    return next(whole, followed.levels[-1] if is_daily(followed.levels[-1]) else DAY)


def _borrowed(kind: str, followed: Hierarchy, calendar: Calendar) -> Level | None:
    """For a function that follows a whole calendar: a period that fits the hierarchy in use, which lacks it."""
    year = followed.level_of("year")
    if kind in ("quarter", "month") and year:
        if not isinstance(year, Months):
            return None
        return MONTH if kind == "month" else Months(3, year.offset % 3)
    hierarchies = [*calendar.sound, *([GREGORIAN] if calendar.dated else [])]
    return next(filter(None, (hierarchy.level_of(kind) for hierarchy in hierarchies)), None)


def _is_whole(dates: Dates, level: Level, known: Known) -> bool:
    """An end that is not there splits no period."""
    runs = list(dates.runs)
    for i, (first, last) in enumerate(runs):
        numbers = numbers_in(level, (first, last))
        if not numbers:
            return False
        start = first if i == 0 and not dates.has_start else level.period(numbers[0])[0]
        end = last if i == len(runs) - 1 and not dates.has_end else level.period(numbers[-1])[1]
        if not known.fills((first, last), (start, end)):
            return False
    return True
