"""The cells of a term, as its groupings split them, its conditions narrow them and its windows move them."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import assert_never

from sparkcube.errors import QueryError
from sparkcube.model.filters import Filter
from sparkcube.model.terms import Move, Window
from sparkcube.querying.cuts import Grouping
from sparkcube.querying.time import functions
from sparkcube.querying.time.axis import Axis
from sparkcube.querying.time.calendars import Hierarchy
from sparkcube.querying.time.dates import Dates, Run
from sparkcube.querying.time.levels import DAY, Level, kind_of, numbers_in
from sparkcube.querying.time.pairing import Cell
from sparkcube.querying.time.selecting import Selecting, Split
from sparkcube.querying.time.steps import coarsest, named_level


class Walk:
    def __init__(self, axis: Axis, groups: Collection[str]) -> None:
        self.axis, self.groups, self.known = axis, groups, axis.calendar.known
        self.cells = [Cell((), Dates((axis.span,), has_start=False, has_end=False))]
        self.shown: list[list[Grouping]] = []
        """Those between one window and the next show the attributes of one day."""
        self.grouped: list[Level] = []
        """The levels that rows are grouped by."""
        self.listed: list[Level] = []
        """The levels whose members the conditions name."""
        self.by_day = False
        """Whether the groupings together pick out each day, as a month and the day of the month do."""

    @property
    def unit(self) -> Level | None:
        return DAY if self.by_day else min(self.grouped, key=lambda level: level.length, default=None)

    def select(self, groupings: Sequence[Grouping], filters: Sequence[Filter], selecting: Selecting) -> None:
        splits = [selecting.split(each) for each in groupings]
        periods, patterns = ([each for each in splits if each.is_pattern == kind] for kind in (False, True))
        self.grouped += [each.level for each in periods if each.level]
        self._narrow(filters, selecting)
        for split in periods:
            self._keep([cell.within(dates) for cell in self.cells for dates in split.of(cell.read)])
        if patterns:
            self._split_by(patterns)
        if groupings:
            self.shown.append(list(groupings))
            self.cells = [replace(cell, shown=(*cell.shown, self._days(cell.read)[0][0])) for cell in self.cells]
            self.cells = self._up_to_the_facts(periods) or self.cells

    def move(self, window: Window, followed: Hierarchy, *, is_last: bool) -> bool:
        """False if nothing bounds the dates that a window would shift."""
        shifts = window.move in (Move.PREVIOUS, Move.LAST_YEAR)
        if shifts and self.cells and all(cell.dates.unbounded for cell in self.cells):
            return False
        level, moved = named_level(window, followed, self.axis.calendar), []
        for cell in self.cells:
            if not cell.dates or (shifts and cell.dates.unbounded):
                continue
            unit = self.unit or coarsest(cell.dates, window.time, followed, self.axis.calendar, self.listed)
            cell, step = replace(cell, unit=cell.unit or unit), level or unit
            if not cell.dates.has_end and window.move != Move.AT:
                # Only a window that is read as it is can do with less than the exact day.
                rough = followed.levels[0] if window.move == Move.RUNNING else step
                cell = replace(cell, dates=self._ended(cell.dates, rough if is_last and not shifts else DAY))
            if cell.dates:
                moved.append(replace(cell, dates=self._moved(cell, window, step, unit, followed)))
        self.cells = moved
        return True

    def _narrow(self, filters: Sequence[Filter], selecting: Selecting) -> None:
        selections = [selecting.selection(each, self.unit) for each in filters]
        self.listed += [each.level for each in selections if each.level]
        for each in sorted(selections, key=lambda each: each.is_pattern):
            cells = [cell.within(each.dates) for cell in self.cells]
            # The 15th of one month is a date. The 15th of each month is a pattern.
            if each.is_pattern and not (each.is_a_place and all(len(cell.dates.runs) <= 1 for cell in cells)):
                cells = [cell.like(each.dates) for cell in self.cells]
            self._keep(cells)

    def _split_by(self, patterns: Sequence[Split]) -> None:
        """Where the members leave each cell a single day, they name that day and are no pattern."""
        parts = [(cell, cell.dates) for cell in self.cells]
        for split in patterns:
            parts = [(cell.like(own), dates & own) for cell, dates in parts for own in split.of(cell.read)]
        parts = [(cell, dates) for cell, dates in parts if self._days(cell.read)]
        if all(dates.first == dates.last for _, dates in parts):
            before = {cell.shown: cell.pattern for cell in self.cells}
            self.cells = [replace(cell, dates=dates, pattern=before[cell.shown]) for cell, dates in parts]
            self.by_day = True
        else:
            self.cells = [cell for cell, _ in parts]

    def _keep(self, cells: Sequence[Cell]) -> None:
        self.cells = [cell for cell in cells if self._days(cell.read)]

    def _days(self, dates: Dates) -> list[Run]:
        return self.known.trimmed(dates.runs)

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
                found = functions.last_year(dates, self._unit_in_year(cell), calendar, followed)
                if found is None:
                    raise QueryError(f"no level of {followed.name} has periods of a year.")
                return found
            case _:
                assert_never(window.move)

    def _unit_in_year(self, cell: Cell) -> Level:
        if self.grouped:
            return min(self.grouped, key=lambda level: level.length)
        # A range of days that ends on a Sunday by chance must not jump to another rule.
        unit = cell.unit or DAY
        return DAY if kind_of(unit.length) == "week" and unit not in self.listed else unit

    def _ended(self, dates: Dates, level: Level) -> Dates:
        """Dates with no end, up to the last with facts; or to its period's end, if that reads the same facts."""
        near = self.axis.of_facts
        runs: list[Run] = [*(dates & Dates((near,))).runs, *map(level.period, numbers_in(level, near))]
        facts = self.axis.grains.with_facts(self.groups, runs)
        return dates & Dates(((min(dates.first, facts[1]), facts[1]),), has_start=False) if facts else Dates(())

    def _up_to_the_facts(self, splits: Sequence[Split]) -> list[Cell]:
        """A period after the last with facts has no row."""
        if self.by_day:
            facts = self.axis.grains.with_facts(self.groups, [cell.dates.runs[0] for cell in self.cells])
            return [cell for cell in self.cells if facts and cell.shown[-1] <= facts[1]]
        if not splits:
            return self.cells
        near = Dates((self.axis.of_facts,))
        runs = [run for split in splits for run in (Dates(tuple(split.runs)) & near).runs]
        facts = self.axis.grains.with_facts(self.groups, runs, within=self.axis.of_facts)
        return [c for c in self.cells if facts and max(split.start_at(c.shown[-1]) for split in splits) <= facts[1]]
