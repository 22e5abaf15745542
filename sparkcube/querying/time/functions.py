"""The time functions, each from one set of dates to another. Arithmetic only."""

from collections.abc import Sequence

from sparkcube.querying.time.calendars import Calendar, Hierarchy
from sparkcube.querying.time.dates import Dates, Known, Run, common
from sparkcube.querying.time.levels import MONTH, YEAR, Days, Level, Listed, Months, is_daily, kind_of, numbers_in


def to_date(dates: Dates, level: Level) -> Dates:
    return rolling(dates, level, 1)


def rolling(dates: Dates, step: Level, count: int) -> Dates:
    return Dates.of([(step.period(step.number(dates.last) - count + 1)[0], dates.last)])


def running(dates: Dates, earliest: int) -> Dates:
    return Dates.of([(earliest, dates.last)], has_start=False)


def at(dates: Dates, level: Level) -> Dates:
    """The whole of each period that has one of the dates."""
    runs = ((level.period(numbers[0])[0], level.period(numbers[-1])[1]) for numbers in _numbers(dates, level))
    return Dates.of(runs, dates.has_start, dates.has_end)


def previous(dates: Dates, step: Level, count: int, unit: Level, calendar: Calendar, followed: Hierarchy) -> Dates:
    """`unit` is the level whose whole periods must go to whole periods."""
    finer = _parts_of(step, unit, [followed, *calendar.sound])
    runs = []
    for run in dates.runs:
        if numbers := numbers_in(step, run):
            ends = [(step.period(n), step.period(n - count)) for n in (numbers[0], numbers[-1])]
            runs.append(_between(run, ends, finer, calendar.known, clamps=isinstance(step, Months)))
    return Dates.of(runs, dates.has_start, dates.has_end)


def last_year(dates: Dates, unit: Level, calendar: Calendar, followed: Hierarchy) -> Dates | None:
    """By the years of the hierarchy that the dates are whole periods of. None if the calendar has no years."""
    if isinstance(unit, Months):
        return previous(dates, YEAR, 1, unit, calendar, followed)
    if not is_daily(unit):
        for hierarchy in (followed, *calendar.sound):
            if hierarchy.fields and unit in hierarchy.levels and (year := hierarchy.level_of("year")):
                return previous(dates, year, 1, unit, calendar, hierarchy)
        if kind_of(unit.length) == "year":
            return previous(dates, unit, 1, unit, calendar, followed)
        if isinstance(unit, Days) and unit.count == 7:
            return previous(dates, unit, 52, unit, calendar, followed)
    year = followed.level_of("year") or (YEAR if calendar.dated else None)
    return None if year is None else previous(dates, year, 1, unit, calendar, followed)


def _parts_of(step: Level, unit: Level, hierarchies: Sequence[Hierarchy]) -> Sequence[Level]:
    """The levels by which a part of a period is found again in another."""
    for hierarchy in (each for each in hierarchies if each.fields and step in each.levels):
        if isinstance(step, Listed) or (not isinstance(unit, Months) and unit in hierarchy.below(step)):
            return hierarchy.below(step)
    return [MONTH] if isinstance(step, Months) and step != MONTH else []


def _numbers(dates: Dates, level: Level) -> list[range]:
    return [numbers for run in dates.runs if (numbers := numbers_in(level, run))]


def _between(run: Run, ends: Sequence[tuple[Run, Run]], finer: Sequence[Level], known: Known, *, clamps: bool) -> Run:
    """Where a run goes, given where its first and last periods go. It stays in one piece."""
    first, last = (_moved(common(run, source), source, target, finer, known, clamps) for source, target in ends)
    return first[0], last[1]


def _moved(run: Run, source: Run, target: Run, finer: Sequence[Level], known: Known, clamps: bool) -> Run:
    """The same part of another period. With `clamps`, a day that it lacks is its last, as the 31st is in April."""
    if target[0] > target[1] or known.fills(run, source):
        return target
    if not finer:
        first, last = (target[0] + day - source[0] for day in run)
        return min(first, target[1] if clamps else target[1] + 1), min(last, target[1])
    level, numbers = finer[0], numbers_in(finer[0], run)
    if not numbers:
        return target[1] + 1, target[0] - 1
    ends = [(level.period(n), _twin(level, n, source, target)) for n in (numbers[0], numbers[-1])]
    return _between(run, ends, finer[1:], known, clamps=isinstance(level, Months))


def _twin(level: Level, number: int, source: Run, target: Run) -> Run:
    """The period that has the same place in another; an empty one at its end if none has, as with a 53rd week."""
    first, last = level.period(number)
    if isinstance(level, Listed) and level.periods[0][0] - target[0] > (last - first + 1) / 2:
        # The calendar starts inside the target, so places cannot be counted.
        twin = level.number(target[0] + (first + last) // 2 - source[0])
    else:
        twin = numbers_in(level, target).start + number - numbers_in(level, source).start
    period = level.period(twin)
    return period if period[0] <= target[1] else (target[1] + 1, target[1])
