"""What the time functions of one term go by: the days, their calendar, and the levels at which facts are read."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sparkcube.errors import QueryError
from sparkcube.model.fields import Expr, Field
from sparkcube.model.layout import DATE_TYPES
from sparkcube.model.terms import Time
from sparkcube.querying.rows import Rows
from sparkcube.querying.time.attributes import Kind
from sparkcube.querying.time.calendars import GREGORIAN, Calendar, Hierarchy
from sparkcube.querying.time.dates import EVERY_DAY, Run, date_of
from sparkcube.querying.time.days import (
    MOST_YEARS,
    Days,
    PlainDays,
    TableDays,
    date_of_role,
    has_regular_dates,
    is_calendar,
    whole_years,
)
from sparkcube.querying.time.grains import Grains

# Plain dates have no ends, so a condition that still holds this many years from any fact is taken to have none either.
FAR_YEARS = 50


@dataclass(frozen=True)
class Axis:
    days: Days
    calendar: Calendar
    grains: Grains
    span: Run
    """The days that conditions are tried on."""
    of_facts: Run
    """It has every day with facts."""

    def followed(self, time: Time, by: Sequence[Field], named: Sequence[Field]) -> Hierarchy:
        """A role's name stands for the hierarchy that has the most of `by`, and then of all that is `named`."""
        if time.date:
            return GREGORIAN
        hierarchies = self.calendar.hierarchies
        if time.hierarchy:
            hierarchy = hierarchies[time.hierarchy]
        else:
            hierarchy = max(
                hierarchies.values(), key=lambda each: (_fit(each, by)[0], _fit(each, named)), default=GREGORIAN
            )
        if hierarchy.fault:
            raise QueryError(f"{hierarchy.fault}. Mend the calendar, or follow another of its hierarchies.")
        return hierarchy


def axis_of(
    rows: Rows, group: str, groups: Collection[str], times: Sequence[Time], named: Sequence[Field]
) -> Axis | None:
    """`named` are the fields that select a cell's dates, and others. None if there are no days, or no facts."""
    if not all(a.goes_with(b) for a in times for b in times):
        raise QueryError("time functions inside each other must follow the same date or calendar.")
    role, date = times[0].role, next((time.date for time in times if time.date), None)
    if date and rows.layout.types[date.alias] not in DATE_TYPES:
        raise QueryError(f"a time function follows a hierarchy or a date, and {date.name} is neither.")
    if date is None or any(time.date is None for time in times):
        return _of_role(rows, group, role, date, times, named)
    if role and _speaks_of_calendar(rows, group, date, named) and has_regular_dates(rows, date):
        return _of_role(rows, group, role, date, times, named)
    grains = Grains.of_date(rows, date)
    facts = grains.with_facts(groups)
    if facts is None:
        return None
    if date_of(facts[1]).year - date_of(facts[0]).year > MOST_YEARS:
        years = f"{date_of(facts[0]).year} to {date_of(facts[1]).year}"
        raise QueryError(f"{date.name} runs from {years}; the limit here is {MOST_YEARS} years.")
    far, near = whole_years(*facts, FAR_YEARS), whole_years(*facts, 2)
    if (twin := _linked_by(rows, group, date, named)) and (calendar := twin.calendar()):
        return Axis(twin, calendar, grains, far, near)
    return Axis(PlainDays(rows, group, date), Calendar(), grains, far, near)


def _of_role(
    rows: Rows, group: str, role: str, date: Field | None, times: Sequence[Time], named: Sequence[Field]
) -> Axis | None:
    dimension = rows.names.roles[role]
    own = date_of_role(role, dimension, rows.layout.types)
    if date and date != own and not is_calendar(rows, role):
        own = date
    if date and date != own:
        other = next((field.owner.name for field in named if field.base != date), role)
        raise QueryError(
            f"a time function that follows {date.name} cannot go with {other}. "
            f"Use a level such as {date.name}.month, or follow a hierarchy of {role}."
        )
    hierarchy = "" if own else _only_hierarchy(rows, role, times, named)
    days = TableDays(rows, group, role, Expr.of(own) if own else None, hierarchy)
    calendar = days.calendar()
    if calendar is None:
        return None
    first, last = calendar.known.span
    # With room for the rest of the year in which the table ends.
    span = first, min(last + 371, EVERY_DAY.span[1])
    return Axis(days, calendar, Grains.of_calendar(days, calendar), span, (first, last))


def _only_hierarchy(rows: Rows, role: str, times: Sequence[Time], named: Sequence[Field]) -> str:
    """With no date, nothing relates one hierarchy to another."""
    written = {time.hierarchy for time in times if time.hierarchy}
    own = {name: rows.names.hierarchy([role, name]) or () for name in written or rows.names.roles[role].hierarchies}
    if not own or len(written) > 1:
        raise QueryError(f"{role} has no date attribute, so its time functions follow one hierarchy. Give it a date.")
    return max(own, key=lambda name: _fit(Hierarchy(name, own[name]), named))


def _speaks_of_calendar(rows: Rows, group: str, date: Field, named: Sequence[Field]) -> bool:
    table = TableDays(rows, group, date.role, None)
    return any(field.base != date and table.derived(field).kind != Kind.OTHER for field in named)


def _linked_by(rows: Rows, group: str, date: Field, named: Sequence[Field]) -> TableDays | None:
    """The calendar that the question names, and that facts reach by the very date which the function follows."""
    roles = rows.layout.model.groups[group].roles
    for role in dict.fromkeys(field.role for field in named if field.role not in ("", date.role)):
        derived = TableDays(rows, group, role, None).derived(date)
        if roles[role].reach is None and derived.kind in (Kind.DATE, Kind.INSTANT):
            return TableDays(rows, group, role, derived.expr)
    return None


def _fit(hierarchy: Hierarchy, named: Sequence[Field]) -> tuple[int, bool, bool]:
    levels = sum(field in named for field in hierarchy.fields)
    return levels, not hierarchy.fault, hierarchy.level_of("year") is not None
