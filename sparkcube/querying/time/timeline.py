"""Follows each cell through the steps of a cut: from the dates that it stands for to those that are read for it."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import assert_never

from sparkcube.errors import QueryError
from sparkcube.model.fields import Field
from sparkcube.model.filters import Filter
from sparkcube.model.terms import Move, Window
from sparkcube.querying.cuts import Cut, Dropped, Grouping
from sparkcube.querying.rows import Rows
from sparkcube.querying.time import functions
from sparkcube.querying.time.attributes import Kind
from sparkcube.querying.time.axis import Axis, axis_of
from sparkcube.querying.time.calendars import GREGORIAN, Hierarchy
from sparkcube.querying.time.dates import Dates, Run
from sparkcube.querying.time.levels import DAY, OF_A_DATE, Level, numbers_in
from sparkcube.querying.time.pairing import Cell, Dated
from sparkcube.querying.time.selecting import Selecting, Split
from sparkcube.querying.time.trying import Step, Tried, try_on_days


class Timeline:
    def __init__(self, rows: Rows, groups: Collection[str], named: Sequence[Field]) -> None:
        """The periods shown go by the facts of all the question's `groups`. `named` are its `by`, else its `where`."""
        self.rows, self.groups, self.named = rows, groups, named
        self._dated: dict[tuple[str, Cut], Dated | None] = {}
        self._tried: dict[tuple[object, ...], Tried] = {}

    def dated(self, group: str, cut: Cut) -> Dated | None:
        """None where a window has no dates to go by."""
        key = group, replace(cut, whole=None)
        if key not in self._dated:
            try:
                self._dated[key] = self._follow(group, cut)
            except (ValueError, OverflowError):
                raise QueryError(
                    "a time function reaches outside the years 1 to 9999. Filter such dates out in the model."
                ) from None
        return self._dated[key]

    def _follow(self, group: str, cut: Cut) -> Dated | None:
        if not self.rows.source.runs_ahead:
            raise QueryError("a view cannot hold a time function, as its periods would stay those of today. Use query.")
        last = max(i for i, step in enumerate(cut.steps) if isinstance(step, Window))
        steps, named = cut.steps[: last + 1], Cut(cut.steps[:last]).fields
        dropped = [field for step in steps if isinstance(step, Dropped) for field in step.fields]
        axis = axis_of(self.rows, group, self.groups, [window.time for window in cut.windows], [*named, *dropped])
        if axis is None:
            return None
        if lost := [field.name for field in dropped if axis.days.derived(field).kind != Kind.OTHER]:
            raise QueryError(
                f"inside previous or rolling, a total over {lost[0]} has no one meaning. "
                "Put the total around the time function, or name the attributes that it is over."
            )
        asked = tuple(step for step in steps if not isinstance(step, Window | Dropped))
        if (key := (axis.days, asked)) not in self._tried:
            self._tried[key] = try_on_days(asked, axis)
        tried, walk = self._tried[key], _Walk(axis, self.groups)
        pending: list[Step] = []
        for i, step in enumerate(steps):
            if isinstance(step, Window):
                followed = axis.followed(step.time, self.named or named)
                walk.select(pending, Selecting(axis, tried, followed, named))
                if not walk.move(step, followed, is_last=i == last):
                    return None
                pending = []
            elif step in tried.members or step in tried.selected:
                assert not isinstance(step, Dropped)
                pending.append(step)
        others = [s for s in asked if s not in tried.members and s not in tried.selected] + list(cut.steps[last + 1 :])
        return Dated(axis, Cut(tuple(others)), walk.shown, walk.cells)


class _Walk:
    """The cells so far."""

    def __init__(self, axis: Axis, groups: Collection[str]) -> None:
        self.axis, self.groups, self.known = axis, groups, axis.calendar.known
        self.cells = [Cell((), Dates((axis.span,), has_start=False, has_end=False))]
        self.shown: list[list[Grouping]] = []
        """Those between one window and the next show the attributes of one day."""
        self.unit: Level | None = None
        """The finest level that rows are grouped by."""
        self.listed: list[Level] = []
        """The levels whose members the conditions name."""

    def select(self, steps: Sequence[Step], selecting: Selecting) -> None:
        splits = {step: selecting.split(step) for step in steps if isinstance(step, Grouping)}
        periods = [split for split in splits.values() if not split.is_pattern]
        levels = [*(split.level for split in periods), *filter(None, [self.unit])]
        self.unit = min(levels, key=lambda level: level.length, default=None)
        filters: list[Filter] = [step for step in steps if not isinstance(step, Grouping)]
        for selection in (selecting.selection(each, self.unit) for each in filters):
            self.cells = [cell.within(selection.dates, selection.is_pattern) for cell in self.cells]
            self.listed += [selection.level] if selection.level else []
        for split in splits.values():
            self.cells = [cell.within(dates, split.is_pattern) for cell in self.cells for dates in split.of(cell.read)]
        if steps:
            self.cells = [cell for cell in self.cells if self.known.trimmed(cell.read.runs)]
        if splits:
            self.shown.append(list(splits))
            self.cells = [replace(c, shown=(*c.shown, self.known.trimmed(c.read.runs)[0][0])) for c in self.cells]
            self.cells = self._up_to_the_facts(periods) or self.cells

    def move(self, window: Window, followed: Hierarchy, *, is_last: bool) -> bool:
        """False if nothing bounds the dates that a window would shift."""
        shifts = window.move in (Move.PREVIOUS, Move.LAST_YEAR)
        if shifts and self.cells and all(cell.dates.unbounded for cell in self.cells):
            return False
        level, moved = self._level(window, followed), []
        for cell in self.cells:
            if not cell.dates or (shifts and cell.dates.unbounded):
                continue
            unit = self.unit or self._coarsest(cell.dates, followed)
            cell = replace(cell, unit=cell.unit or unit)
            step = level or unit
            if not cell.dates.has_end and window.move != Move.AT:
                # Only a window that is read as it is can do with less than the exact day.
                rough = followed.levels[0] if window.move == Move.RUNNING else step
                cell = replace(cell, dates=self._ended(cell.dates, rough if is_last and not shifts else DAY))
            if cell.dates:
                moved.append(replace(cell, dates=self._moved(cell, window, step, unit, followed)))
        self.cells = moved
        return True

    def _moved(self, cell: Cell, window: Window, step: Level, unit: Level, followed: Hierarchy) -> Dates:
        dates, calendar = cell.dates, self.axis.calendar
        match window.move:
            case Move.TO_DATE:
                return functions.to_date(dates, step)
            case Move.ROLLING:
                return functions.rolling(dates, step, window.count)
            case Move.RUNNING:
                return functions.running(dates, self.axis.span[0])
            case Move.AT:
                return functions.at(dates, step)
            case Move.PREVIOUS:
                return functions.previous(dates, step, window.count, unit, calendar, followed)
            case Move.LAST_YEAR:
                found = functions.last_year(dates, self.unit or cell.unit or unit, calendar, followed)
                if found is None:
                    raise QueryError(f"no level of {followed.name} has periods of a year.")
                return found
            case _:
                assert_never(window.move)

    def _level(self, window: Window, followed: Hierarchy) -> Level | None:
        """The one that a window names."""
        if window.period:
            level = followed.level_of(window.period)
            if level is None and not window.time.hierarchy and self.axis.calendar.dated:
                level = GREGORIAN.level_of(window.period)
            if level is None:
                raise QueryError(
                    f"no level of {followed.name} has periods of a {window.period}. Name one in period_to_date."
                )
            return level
        if window.level is None:
            return None
        if window.level in followed.fields:
            return followed.levels[followed.fields.index(window.level)]
        if not window.level.level and window.level != window.time.date:
            raise QueryError(f"{window.level.name} is finer than a day, which a time function cannot step by.")
        return OF_A_DATE[window.level.level or "day"]

    def _coarsest(self, dates: Dates, followed: Hierarchy) -> Level:
        """Of the levels whose whole periods make up the dates."""
        for level in sorted([*followed.levels, *self.listed], key=lambda each: -each.length):
            # An end that is not there splits no period, nor does the calendar's end split one that was named.
            cut_short = level in self.listed and dates.last >= self.known.span[1]
            if self._is_whole(dates, level, not dates.has_start, not dates.has_end or cut_short):
                return level
        return DAY

    def _is_whole(self, dates: Dates, level: Level, any_start: bool, any_end: bool) -> bool:
        for first, last in self.known.trimmed(dates.runs) if self.known.slack else dates.runs:
            numbers = numbers_in(level, (first, last))
            if not numbers:
                return False
            start = first if any_start and first <= dates.first + self.known.slack else level.period(numbers[0])[0]
            end = last if any_end and last >= dates.last - self.known.slack else level.period(numbers[-1])[1]
            if not self.known.fills((first, last), (start, end)):
                return False
        return True

    def _ended(self, dates: Dates, level: Level) -> Dates:
        """Dates with no end, up to the last with facts; or to its period's end, if that reads the same facts."""
        near = self.axis.of_facts
        runs: list[Run] = [*(dates & Dates((near,))).runs, *map(level.period, numbers_in(level, near))]
        facts = self.axis.grains.with_facts(self.groups, runs)
        return dates & Dates(((min(dates.first, facts[1]), facts[1]),), has_start=False) if facts else Dates(())

    def _up_to_the_facts(self, splits: Sequence[Split]) -> list[Cell]:
        """A period after the last with facts has no row."""
        if not splits:
            return self.cells
        near = Dates((self.axis.of_facts,))
        runs = [run for split in splits for run in (Dates(tuple(split.runs)) & near).runs[1:-1]]
        facts = self.axis.grains.with_facts(self.groups, runs)
        return [c for c in self.cells if facts and max(split.start_at(c.shown[-1]) for split in splits) <= facts[1]]
