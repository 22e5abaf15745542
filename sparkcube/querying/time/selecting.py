"""What a grouping or a condition on the date means: the dates that it selects, and whether it bounds them.

One that comes round again and splits periods, as a weekday does, is a pattern. It does not move with a window, and so
compares like with like.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from sparkcube.errors import QueryError
from sparkcube.model.fields import Field
from sparkcube.model.filters import Condition, Filter, InList, Range, in_words
from sparkcube.querying.cuts import Grouping
from sparkcube.querying.time.axis import Axis
from sparkcube.querying.time.calendars import Hierarchy, level_from
from sparkcube.querying.time.dates import Dates, Run, number_of, touched
from sparkcube.querying.time.days import PlainDays
from sparkcube.querying.time.levels import OF_A_DATE, Level, makes_up
from sparkcube.querying.time.trying import Member, Stretches, Tried
from sparkcube.sql.comparisons import only_compares, only_excludes, only_lists
from sparkcube.sql.values import date_in

_YEAR = 366
_WEEK, _MONTH = 6, 27


@dataclass(frozen=True)
class Selection:
    dates: Dates
    is_pattern: bool = False
    level: Level | None = None
    """That of the attribute whose members it names."""

    @property
    def is_a_place(self) -> bool:
        """Whether it is one day of each month or one week of each year, as the 15th and the 10th week are."""
        runs = self.dates.runs[1:]
        gaps, longest = [b[0] - a[0] for a, b in pairwise(runs)], max(last - first + 1 for first, last in runs)
        return (longest == 1 and all(_MONTH <= gap <= 62 for gap in gaps)) or (longest <= 7 and _is_yearly(gaps))


@dataclass(frozen=True)
class Split:
    """The members of a grouping."""

    runs: Sequence[Run]
    owners: Sequence[Member]
    """Of each run."""
    members: Mapping[Member, Dates]
    is_pattern: bool
    level: Level | None
    """None if its members are not of one length, as with a flag."""

    def of(self, dates: Dates) -> list[Dates]:
        """The dates of each member that has one of these."""
        owners = dict.fromkeys(self.owners[i] for run in dates.runs for i in touched(self.runs, run))
        return [self.members[owner] for owner in owners]

    def start_at(self, day: int) -> int:
        """Of the period that has a day."""
        return self.runs[touched(self.runs, (day, day)).start][0]


@dataclass(frozen=True)
class Selecting:
    axis: Axis
    tried: Tried
    followed: Hierarchy
    named: Collection[Field]
    """Every field that the groupings and conditions read."""

    def split(self, grouping: Grouping) -> Split:
        stretches = self.tried.members[grouping]
        runs, owners = [run for run, _ in stretches], [member for _, member in stretches]
        named = self._named_level(grouping.key.field)
        level = named or level_from(runs, self.axis.calendar)
        # Weeks that start again each January are periods too, though no level has them.
        gaps = [b[0] - a[0] for a, b in pairwise(run for run, owner in stretches if owner == owners[len(owners) // 2])]
        is_period = named or (level and level.length >= _WEEK and _is_yearly(gaps)) or self._is_whole(runs, _WEEK)
        is_pattern = _recurs(stretches) and not is_period
        runs, own = self._past_the_table(runs, self._period_end(level)), defaultdict(list)
        for run, member in zip(runs, owners, strict=True):
            own[member].append(run)
        return Split(runs, owners, {member: self._member(its) for member, its in own.items()}, is_pattern, level)

    def selection(self, filter_: Filter, unit: Level | None) -> Selection:
        """`unit` is the finest level that rows are grouped by."""
        runs = self.tried.selected[filter_]
        has_start, has_end = self._bounds(filter_, runs)
        field = filter_.field if isinstance(filter_, InList | Range) else None
        level = self._named_level(field)
        recurs = any(_recurs(self.tried.values.get(each, [])) for each in filter_.fields)
        may_be_pattern = level is None and runs[1:] and (recurs or not only_compares(filter_.sql))
        # Whole weeks split the months that rows are shown by.
        if may_be_pattern and not self._is_whole(runs, _MONTH if unit and unit.length > 8 else _WEEK):
            if has_start or has_end:
                raise QueryError(
                    f"this condition both bounds the dates and splits their periods: {in_words(filter_.sql)}. "
                    "Write the two as conditions of their own, joined by AND."
                )
            return Selection(Dates(tuple(runs), False, False), is_pattern=True)
        if level is None and field is not None and field in self.tried.values:
            level = level_from([run for run, _ in self.tried.values[field]], self.axis.calendar)
        end = self._written_end(filter_) or self._period_end(level)
        runs = self._past_the_table(runs, end if has_end or (runs[1:] and level) else self.axis.span[1])
        return Selection(Dates(tuple(runs), has_start, has_end), level=level)

    def _member(self, runs: Sequence[Run]) -> Dates:
        if runs[1:]:
            return Dates(tuple(runs), has_start=False, has_end=False)
        (first, last), (start, end) = runs[0], self.tried.span
        goes_on = isinstance(self.axis.days, PlainDays) and last - first > _YEAR + 31
        return Dates(tuple(runs), not (goes_on and first == start), not (goes_on and last == end))

    def _bounds(self, filter_: Filter, runs: Sequence[Run]) -> tuple[bool, bool]:
        """Whether it gives the dates a start, and an end."""
        if not runs:
            return True, True
        if isinstance(self.axis.days, PlainDays):
            start, end = self.axis.span
            return runs[0][0] - start > _YEAR, end - runs[-1][1] > _YEAR
        # A table ends somewhere, whatever is asked, so the condition itself must tell.
        start, end = self.axis.calendar.known.span
        before, after = runs[0][0] - start, end - runs[-1][1]
        comes_again = all(_recurs(self.tried.values.get(field, [])) for field in filter_.fields)
        if comes_again and (runs[1:] or before == after == 0):
            return False, False
        if isinstance(filter_, Range):
            return bool(filter_.low or before), bool(filter_.high or after)
        if not isinstance(filter_, Condition):
            return True, True
        if only_excludes(filter_.sql) or (runs[1:] and not only_compares(filter_.sql) and max(before, after) <= _YEAR):
            return False, False
        return (True, True) if only_lists(filter_.sql) else (bool(before), bool(after))

    def _past_the_table(self, runs: list[Run], end: int | None) -> list[Run]:
        """A calendar that stops today does not cut short the period that was asked for."""
        if end is None or not runs or runs[-1][1] != self.axis.calendar.known.span[1]:
            return runs
        return [*runs[:-1], (runs[-1][0], min(max(end, runs[-1][1]), self.axis.span[1]))]

    def _period_end(self, level: Level | None) -> int | None:
        """Of the period in which a calendar's table ends."""
        if level is None or isinstance(self.axis.days, PlainDays):
            return None
        return level.period(level.number(self.axis.calendar.known.span[1]))[1]

    def _written_end(self, filter_: Filter) -> int | None:
        if not (isinstance(filter_, Range) and filter_.high and self._is_the_date(filter_.field)):
            return None
        day = date_in(filter_.high.value)
        return None if day is None else number_of(day) - (not filter_.high.included)

    def _named_level(self, field: Field | None) -> Level | None:
        """That of a date, or of a hierarchy if the levels above it are named too."""
        if field is None:
            return None
        for hierarchy in (self.followed, *self.axis.calendar.sound):
            if field in hierarchy.fields and set(hierarchy.fields[: hierarchy.fields.index(field)]) <= set(self.named):
                return hierarchy.levels[hierarchy.fields.index(field)]
        return OF_A_DATE.get(field.level) if field.level and self._is_the_date(field.base) else None

    def _is_the_date(self, field: Field) -> bool:
        return any(grain.fields[0].base == field for grain in self.axis.grains.all if grain.table is None)

    def _is_whole(self, runs: Sequence[Run], shortest: float) -> bool:
        calendar = self.axis.calendar
        levels = (level for level in calendar.levels if level.length >= shortest)
        return any(makes_up(level, runs, calendar.known, self.tried.span) for level in levels)


def _is_yearly(gaps: Sequence[int]) -> bool:
    return all(gap >= 350 for gap in gaps)


def _recurs(stretches: Stretches) -> bool:
    return len({member for _, member in stretches}) < len(stretches)
