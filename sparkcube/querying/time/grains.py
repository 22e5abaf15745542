"""The level of time at which stored rows are read: the coarsest whose whole periods make up what is asked."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass

from sparkcube.errors import QueryError
from sparkcube.model.fields import Expr, Field
from sparkcube.model.groups import Call
from sparkcube.model.names import reaches
from sparkcube.querying.frozen import Need, NotKeptError
from sparkcube.querying.rows import Rows
from sparkcube.querying.time.calendars import Calendar
from sparkcube.querying.time.dates import EVERY_DAY, Known, Run
from sparkcube.querying.time.days import DAY, TableDays, day_number
from sparkcube.querying.time.levels import OF_A_DATE, Level, makes_up
from sparkcube.sql.select import Join, Select, extend, grouped, matching, select


@dataclass(frozen=True)
class Grain:
    level: Level
    fields: tuple[Field, ...]
    table: TableDays | None = None
    """The calendar whose level the fields are. With none, the one field is a level of a date."""

    def numbered(self, rows: Select) -> Select:
        """Rows that have the fields, with DAY: the first of their period."""
        if self.table is None:
            [field] = self.fields
            return extend(
                rows, {DAY: day_number(f"make_date({field.sql}, 1, 1)" if field.level == "year" else field.sql)}
            )
        columns = {field.alias: Expr.of(field) for field in self.fields}
        periods = grouped(self.table.select(columns), list(columns), {DAY: f"min({DAY})"})
        return extend(rows, {DAY: f"periods.{DAY}"}, joins=[Join(periods, "periods", matching(columns, "periods"))])


@dataclass(frozen=True)
class Grains:
    rows: Rows
    all: tuple[Grain, ...]
    """The coarsest first."""
    known: Known = EVERY_DAY

    @classmethod
    def of_date(cls, rows: Rows, date: Field) -> "Grains":
        return cls(rows, tuple(Grain(level, (date._replace(level=name),)) for name, level in OF_A_DATE.items()))

    @classmethod
    def of_calendar(cls, days: TableDays, calendar: Calendar) -> "Grains":
        grains = [
            Grain(level, days.rows.names.keyed(hierarchy.fields[: depth + 1]), days)
            for hierarchy in calendar.sound
            for depth, level in enumerate(hierarchy.levels)
        ]
        grains += cls.of_date(days.rows, days.date.fields[0]).all if days.date else ()
        return cls(days.rows, tuple(sorted(grains, key=lambda grain: -grain.level.length)), calendar.known)

    def to_read(self, group: str, runs: Collection[Run], calls: Collection[Call], others: Collection[Field]) -> Grain:
        """For some calls, which are also read by other fields."""
        fitting = self._fitting(self._reached(group), runs, self.known.span)
        if not fitting:
            finest = self._fitting(self.all, runs, self.known.span)[0].fields[-1].owner
            raise QueryError(f"{group} does not reach {finest.name}, which this time function needs.")
        return self._stored(fitting, lambda test, grain: all(test(group, c, [*others, *grain.fields]) for c in calls))

    def with_facts(self, groups: Collection[str], runs: Collection[Run] = (), within: Run | None = None) -> Run | None:
        """From the first to the last period with facts, of a level that makes up the runs."""
        found = [span for group in sorted(groups) if (span := self._with_facts(group, runs, within or self.known.span))]
        return (min(first for first, _ in found), max(last for _, last in found)) if found else None

    def _with_facts(self, group: str, runs: Collection[Run], within: Run) -> Run | None:
        reached = self._reached(group)
        if not reached:
            return None
        fitting = self._fitting(reached, runs, within) or reached[-1:]
        grain = self._stored(fitting, lambda test, grain: test(group, None, grain.fields))
        try:
            return self._span(group, grain, Need())
        except NotKeptError:
            # Frozen partitions are the oldest, and a coarser level tells well enough where they start.
            for coarser in reversed(reached[: reached.index(grain)]):
                with suppress(NotKeptError):
                    whole, rest = self._span(group, coarser, Need()), self._span(group, grain, Need(may_leave_out=True))
                    return (whole[0], rest[1]) if whole and rest else whole
            raise

    def _span(self, group: str, grain: Grain, need: Need) -> Run | None:
        first, last = self.known.span
        known = f"{DAY} BETWEEN {grain.level.period(grain.level.number(first))[0]} AND {last}"

        def find_out() -> Run | None:
            rows = self.rows.of_group(group, self.rows.router.any(group, grain.fields), grain.fields, need=need)
            ends = select(grain.numbered(rows), {"_first": f"min({DAY})", "_last": f"max({DAY})"}, where=[known])
            start, end = self.rows.fetch(ends).to_pylist()[0].values()
            return None if start is None else (start, end)

        key = "with facts", group, grain.fields, grain.table and grain.table.date, known, need
        span = self.rows.remembered(key, find_out)
        return span and (span[0], grain.level.period(grain.level.number(span[1]))[1])

    def _reached(self, group: str) -> list[Grain]:
        own = self.rows.layout.model.groups[group]
        return [grain for grain in self.all if all(reaches(own, field) for field in grain.fields)]

    def _fitting(self, grains: Sequence[Grain], runs: Collection[Run], within: Run) -> list[Grain]:
        return [grain for grain in grains if makes_up(grain.level, runs, self.known, within)]

    def _stored(self, grains: Sequence[Grain], serves: Callable[[Callable[..., bool], Grain], bool]) -> Grain:
        """The coarsest that an aggregation has; else the coarsest."""
        tests = self.rows.router.holds, self.rows.router.determined
        return next((grain for test in tests for grain in grains if serves(test, grain)), grains[0])
