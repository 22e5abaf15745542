"""What a grouping or a condition on the date means: the dates that it selects, and whether it bounds them.

One that comes round again and splits periods, as a weekday does, is a pattern. It does not move with a window, and so
compares like with like.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from sparkcube.errors import QueryError
from sparkcube.model.fields import Field
from sparkcube.model.filters import Condition, Filter, InList, Range, in_words
from sparkcube.querying.cuts import Grouping
from sparkcube.querying.time.axis import Axis
from sparkcube.querying.time.calendars import Hierarchy, level_from
from sparkcube.querying.time.dates import Dates, Run, touched
from sparkcube.querying.time.days import PlainDays
from sparkcube.querying.time.levels import OF_A_DATE, Level, makes_up
from sparkcube.querying.time.trying import Member, Stretches, Tried
from sparkcube.sql.comparisons import only_compares

_YEAR = 366
_WEEK, _MONTH = 6, 27


@dataclass(frozen=True)
class Selection:
    dates: Dates
    is_pattern: bool
    level: Level | None
    """That of the attribute whose members it lists."""


@dataclass(frozen=True)
class Split:
    """The members of a grouping."""

    runs: Sequence[Run]
    owners: Sequence[Member]
    """Of each run."""
    members: Mapping[Member, Dates]
    is_pattern: bool
    level: Level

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
        stretches, own = self.tried.members[grouping], defaultdict(list)
        for run, member in stretches:
            own[member].append(run)
        members = {member: self._member(runs) for member, runs in own.items()}
        runs, level = [run for run, _ in stretches], self._named_level(grouping.key.field)
        is_pattern = level is None and len(members) < len(runs) and not self._is_whole(runs, _WEEK)
        level = level or level_from(runs, self.axis.calendar)
        return Split(runs, [member for _, member in stretches], members, is_pattern, level)

    def selection(self, filter_: Filter, unit: Level | None) -> Selection:
        """`unit` is the finest level that rows are grouped by."""
        runs = self.tried.selected[filter_]
        dates = Dates(tuple(runs), *self._bounds(filter_, runs))
        field = filter_.field if isinstance(filter_, InList | Range) else None
        level = self._named_level(field)
        if level is None and (dates.unbounded or runs[1:]):
            # Whole weeks split the months that rows are shown by.
            splits = not self._is_whole(runs, _MONTH if unit and unit.length > 8 else _WEEK)
            if splits and dates.unbounded:
                return Selection(dates, True, None)
            if splits and (self._recurs(filter_) or not only_compares(filter_.sql)):
                raise QueryError(
                    f"this condition both bounds the dates and splits their periods: {in_words(filter_.sql)}. "
                    "Write the two as conditions of their own, joined by AND."
                )
        if level is None and field is not None and field in self.tried.values:
            level = level_from([run for run, _ in self.tried.values[field]], self.axis.calendar)
        return Selection(dates, False, level)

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
        if runs[1:] and all(_recurs(self.tried.values.get(field, [])) for field in filter_.fields):
            return False, False
        start, end = self.axis.calendar.known.span
        before, after = runs[0][0] - start, end - runs[-1][1]
        if isinstance(filter_, Range):
            return bool(filter_.low or before), bool(filter_.high or after)
        if isinstance(filter_, Condition):
            near = _YEAR if runs[1:] and not only_compares(filter_.sql) else 0
            return (max(before, after) > near,) * 2
        return True, True

    def _recurs(self, filter_: Filter) -> bool:
        return any(_recurs(self.tried.values.get(field, [])) for field in filter_.fields)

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


def _recurs(stretches: Stretches) -> bool:
    return len({member for _, member in stretches}) < len(stretches)
