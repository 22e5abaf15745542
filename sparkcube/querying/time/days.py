"""A list of days with their attributes: the members of a calendar dimension, or the plain dates around the facts."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

from sparkcube.errors import QueryError
from sparkcube.model.dimensions import Dimension
from sparkcube.model.fields import Expr, Field
from sparkcube.model.hidden import Purpose
from sparkcube.model.layout import DATE_TYPES
from sparkcube.model.names import visible
from sparkcube.querying.rows import Rows
from sparkcube.querying.time.attributes import Anchor, Derived, Kind, derive, link_of, reads_only, tells_the_time
from sparkcube.querying.time.calendars import (
    MOST_STRAY_DATES,
    Calendar,
    Hierarchy,
    Path,
    is_regular,
    known_days,
    read_hierarchy,
    without_strays,
)
from sparkcube.querying.time.dates import Run, date_of, number_of
from sparkcube.sql.select import Select, distinct, extend, ordered, over, select

DAY = "_day"
MOST_YEARS = 300
MOST_MEMBERS = 1_000_000


@dataclass(frozen=True)
class Days:
    rows: Rows
    group: str

    @property
    def anchors(self) -> list[Anchor]:
        raise NotImplementedError

    def select(self, columns: Mapping[str, Expr], within: Run) -> Select:
        """DAY and the columns, for at least the days of a run. A day may come several times."""
        raise NotImplementedError

    def derived(self, field: Field) -> Derived:
        names, anchors = self.rows.layout.names(self.group), self.anchors
        link = link_of(self.rows.layout.model.groups[self.group].roles[field.role], names) if field.role else None
        if link and any(reads_only(link.owner, link.written, anchor) for anchor in anchors):
            return Derived(Kind.OTHER if tells_the_time(link.written) else Kind.UNCLEAR)
        return derive(field, names.attribute(field).expr, anchors)


@dataclass(frozen=True)
class PlainDays(Days):
    date: Field

    @property
    def anchors(self) -> list[Anchor]:
        type_, written = (
            self.rows.layout.types[self.date.alias],
            self.rows.layout.names(self.group).attribute(self.date),
        )
        value = Expr(f"CAST(date_from_unix_date({DAY}) AS {type_})")
        return Anchor(self.date.role, written.expr, value, exact=type_ == "date").with_its_column()

    def select(self, columns: Mapping[str, Expr], within: Run) -> Select:
        days = select(None, {DAY: f"explode(sequence({within[0]}, {within[1]}))"})
        return select(days, {DAY: DAY} | {name: expr.sql for name, expr in columns.items()})


@dataclass(frozen=True)
class TableDays(Days):
    role: str
    date: Expr | None
    """Over the role's fields. With none, each lowest member of `hierarchy` counts as one day."""
    hierarchy: str = ""

    @property
    def anchors(self) -> list[Anchor]:
        layout = self.rows.layout
        link = link_of(layout.model.groups[self.group].roles[self.role], layout.names(self.group))
        return link.with_its_column() if link else []

    def derived(self, field: Field) -> Derived:
        return Derived(Kind.DATE, Expr.of(field)) if field.role == self.role else super().derived(field)

    def select(self, columns: Mapping[str, Expr], within: Run | None = None) -> Select:
        number = self._places() if self.date is None else Expr(day_number(self.date.sql), fields=self.date.fields)
        members = self.rows.members(self.role, {f for expr in (number, *columns.values()) for f in expr.fields})
        placed = extend(members, where=[f"{(self.date or Expr(number.fields[0].sql)).sql} IS NOT NULL"])
        return select(placed, {DAY: number.sql} | {name: expr.sql for name, expr in columns.items()})

    def calendar(self) -> Calendar | None:
        """None if it has no days."""
        return self.rows.remembered(("calendar", self.role, self.date, self.hierarchy), self._read)

    def _read(self) -> Calendar | None:
        names, role = self.rows.names, self.role
        wanted = list(names.roles[role].hierarchies) if self.date else [self.hierarchy]
        hierarchies = {name: names.hierarchy([role, name]) or () for name in wanted}
        together = self._members([level for levels in hierarchies.values() for level in levels])
        days = without_strays(sorted(set((together or self._members([]) or {DAY: []})[DAY])))
        if not days:
            return None
        known, found = known_days(days), {}
        for name, levels in hierarchies.items():
            table = together or self._members(levels)
            if table is None:
                found[name] = Hierarchy(f"{role}.{name}", levels, fault=f"{role}.{name} has too many members for time")
                continue
            members = (zip(*(table[each.alias] for each in names.keyed([level])), strict=True) for level in levels)
            paths: Iterable[Path] = zip(*members, strict=True)
            rows = [(day, path) for day, path in zip(table[DAY], paths, strict=True) if days[0] <= day <= days[-1]]
            found[name] = read_hierarchy(f"{role}.{name}", levels, rows, known, dated=self.date is not None)
        return Calendar(known, found, dated=self.date is not None)

    def _members(self, levels: Sequence[Field]) -> dict[str, list[Any]] | None:
        """Of some levels, by day. None if they are too many, as the customers of a table of orders are."""
        columns = {field.alias: Expr.of(field) for field in self.rows.names.keyed(levels)}
        table = self.rows.fetch(ordered(distinct(self.select(columns), [DAY, *columns]), [], MOST_MEMBERS + 1))
        return table.sort_by(DAY).to_pydict() if len(table) <= MOST_MEMBERS else None

    def _places(self) -> Expr:
        names, order = self.rows.names, list[Field]()
        levels = names.hierarchy([self.role, self.hierarchy]) or ()
        for level in levels:
            hidden = [*names.companions(level, Purpose.ORDER), *names.companions(level, Purpose.KEY)]
            if not hidden and self.rows.layout.types[level.alias] == "string":
                raise QueryError(
                    f"{level.name} is text, with no order in time. "
                    f"Give it an 'order_by', or {self.role} a date attribute."
                )
            order += [*hidden, level]
        rank = f"CAST(dense_rank() {over((), [f'{field.sql} ASC NULLS LAST' for field in order])} AS INT)"
        return Expr(rank, fields=(levels[0], *order))


def day_number(sql: str) -> str:
    return f"unix_date(CAST({sql} AS DATE))"


def whole_years(first: int, last: int, margin: int) -> Run:
    start, end = max(date_of(first).year - margin, 2), min(date_of(last).year + margin, 9998)
    return number_of(date(start, 1, 1)), number_of(date(end, 12, 31))


def date_of_role(role: str, dimension: Dimension, types: Mapping[str, str]) -> Field | None:
    """The date that a calendar's periods go by: its key, else a lowest level, else its first date attribute."""
    shown = visible(dimension.attributes)
    keys = {dimension.attributes[name].expr.sql for name in dimension.key}
    as_key = [name for name in shown if dimension.attributes[name].expr.sql in keys]
    leaves = [levels[-1].attribute for levels in dimension.hierarchies.values()]
    fields = (Field(role, name) for name in (*as_key, *dimension.key, *leaves, *shown))
    return next((field for field in fields if types[field.alias] in DATE_TYPES), None)


def has_regular_dates(rows: Rows, date: Field) -> bool:
    """Whether a role's other attributes can be told for each period, as they cannot from a few customers' birthdays."""

    def find_out() -> bool:
        return is_regular(sorted(rows.fetch(distinct(_days_of(rows, date), [DAY]))[DAY].to_pylist()))

    return _is_the_key(rows, date) or rows.remembered(("regular", date), find_out)


def is_calendar(rows: Rows, role: str) -> bool:
    """Whether a role has one member for each date, unlike orders with the day on which each was placed."""
    date = date_of_role(role, rows.names.roles[role], rows.layout.types)
    if date is None:
        return False

    def find_out() -> bool:
        counts = select(_days_of(rows, date), {"_rows": "count(*)", "_days": f"count(DISTINCT {DAY})"})
        members, days = rows.fetch(counts).to_pylist()[0].values()
        return members <= days + MOST_STRAY_DATES and has_regular_dates(rows, date)

    return _is_the_key(rows, date) or rows.remembered(("is a calendar", role), find_out)


def _is_the_key(rows: Rows, date: Field) -> bool:
    dimension = rows.names.roles[date.role]
    return [dimension.attributes[name].expr.sql for name in dimension.key] == [rows.names.attribute(date).expr.sql]


def _days_of(rows: Rows, date: Field) -> Select:
    return select(rows.members(date.role, [date]), {DAY: day_number(date.sql)}, where=[f"{date.sql} IS NOT NULL"])
