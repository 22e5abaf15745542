"""SQL that pairs each cell that is shown with the periods that are read for it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sparkcube.model.fields import Expr
from sparkcube.model.filters import Condition, Filter
from sparkcube.querying.cuts import Cut, Grouping
from sparkcube.querying.time.axis import Axis
from sparkcube.querying.time.dates import Dates, Run
from sparkcube.querying.time.days import DAY, PlainDays, TableDays, day_number
from sparkcube.querying.time.grains import Grain
from sparkcube.querying.time.levels import Level
from sparkcube.querying.time.trying import over_days
from sparkcube.sql.quoting import quote
from sparkcube.sql.select import Join, Select, grouped, same, select


@dataclass(frozen=True)
class Cell:
    shown: tuple[int, ...]
    """For each list in `Dated.shown`, a day that has the cell's members."""
    dates: Dates
    pattern: Dates | None = None
    unit: Level | None = None
    """The level of its own dates, before any window moved them."""

    @property
    def read(self) -> Dates:
        return self.dates if self.pattern is None else self.dates & self.pattern

    def within(self, dates: Dates) -> "Cell":
        return replace(self, dates=self.dates & dates)

    def like(self, pattern: Dates) -> "Cell":
        return replace(self, pattern=pattern if self.pattern is None else self.pattern & pattern)


@dataclass(frozen=True)
class Dated:
    axis: Axis
    others: Cut
    """The steps that hold for the facts which are read, as they would with no time function."""
    shown: Sequence[Sequence[Grouping]]
    cells: Sequence[Cell]

    @property
    def runs(self) -> set[Run]:
        return {run for cell in self.cells for run in self._read(cell)}

    @property
    def bounds(self) -> list[Filter]:
        """A condition that every fact which is read meets, where the days are those of one date."""
        days, runs = self.axis.days, self.runs
        if not runs:
            return [Condition("false", ())]
        date = days.date if isinstance(days, PlainDays) else None
        if isinstance(days, TableDays) and days.date and days.date == Expr.of(days.date.fields[0]):
            date = days.date.fields[0]
        first, last = min(first for first, _ in runs), max(last for _, last in runs)
        if date is None:
            return []
        day = date._replace(level="day")
        return [Condition(f"{day_number(day.sql)} BETWEEN {first} AND {last}", (day,))]

    def pairs(self, grain: Grain) -> Select:
        """The columns of the shown groupings, beside each DAY that is read."""
        days = [f"_shown{i}" for i in range(len(self.shown))]
        numbers: dict[str, list[int]] = {name: [] for name in (*days, "_first", "_last")}
        for cell in self.cells:
            # Stored rows go by the first day of their period, which a calendar need not have.
            runs = [(grain.level.period(grain.level.number(first))[0], last) for first, last in self._read(cell)]
            for run in Dates.of(runs).runs:
                for name, number in zip(numbers, (*cell.shown, *run), strict=True):
                    numbers[name].append(number)
        columns, joins = {DAY: f"s.{DAY}"}, []
        for day, groupings in zip(days, self.shown, strict=True):
            exprs = {
                c.name: over_days(c.expr, self.axis.days) for each in groupings for c in (*each.columns, *each.orders)
            }
            within = min(numbers[day], default=0), max(numbers[day], default=0)
            members = grouped(
                self.axis.days.select(exprs, within), [DAY], {name: f"min({quote(name)})" for name in exprs}
            )
            joins.append(Join(members, f"of{day}", [f"s.{day} = of{day}.{DAY}"]))
            columns |= same(exprs, f"of{day}")
        read = select(self.axis.days.rows.numbers(numbers), same(days) | {DAY: "explode(sequence(_first, _last))"})
        return select(read, columns, joins=joins)

    def _read(self, cell: Cell) -> list[Run]:
        return self.axis.grains.known.trimmed((cell.read & Dates((self.axis.of_facts,))).runs)
