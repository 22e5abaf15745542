"""SQL for the members of attributes, whether or not facts use them."""

from collections import defaultdict
from collections.abc import Sequence

from sparkcube.errors import QueryError
from sparkcube.model.fields import Expr, Field
from sparkcube.model.filters import Filter
from sparkcube.model.names import reaches
from sparkcube.querying.cuts import Cut
from sparkcube.querying.parts import aggregated
from sparkcube.querying.rows import Rows
from sparkcube.querying.time.dates import date_of
from sparkcube.querying.time.days import MOST_YEARS, PlainDays, whole_years
from sparkcube.querying.time.grains import Grains
from sparkcube.querying.time.levels import OF_A_DATE
from sparkcube.querying.time.trying import over_days
from sparkcube.sql.select import Join, Select, distinct, extend, same, select


def all_members(rows: Rows, cut: Cut, *, fills_dates: bool) -> Select:
    """Every combination of the members that a cut selects: a dimension's own, and a fact attribute's values.

    The levels of a date have periods with no facts too. With `fills_dates`, so does the date itself.
    """
    owners: dict[Field, list[Field]] = defaultdict(list)
    for field in dict.fromkeys(field for grouping in cut.groupings for field in grouping.fields):
        owners[_owner(field)].append(field)
    first, *others = (_members(rows, owner, fields, cut.filters, fills_dates) for owner, fields in owners.items())
    shown = [field for fields in owners.values() for field in fields]
    joins = [Join(members, f"m{i}") for i, members in enumerate(others)]
    across = [each.sql for each in cut.filters if set(each.fields) <= set(shown)]
    combined = select(first, same(field.alias for field in shown), where=across, joins=joins)
    return aggregated(_with_keys(combined, cut), cut.keys, cut.orders, {}).rows


def no_members(rows: Rows, cut: Cut) -> Select:
    """The columns of a cut; and a row only if it has none, as a total has."""
    fields = [field for grouping in cut.groupings for field in grouping.fields]
    nulls = {field.alias: f"CAST(NULL AS {rows.layout.types[field.alias]})" for field in fields}
    return _with_keys(select(None, nulls, where=["false"] if fields else []), cut)


def _with_keys(fields: Select, cut: Cut) -> Select:
    return select(fields, {c.name: c.expr.sql for each in cut.groupings for c in (*each.columns, *each.orders)})


def _owner(field: Field) -> Field:
    return Field(field.role, "") if field.role else field.owner.base


def _members(rows: Rows, owner: Field, shown: Sequence[Field], filters: Sequence[Filter], fills_dates: bool) -> Select:
    where = [each for each in filters if each.fields and all(_owner(field) == owner for field in each.fields)]
    fields = list(dict.fromkeys([*shown, *(field for each in where for field in each.fields)]))
    members = _periods(rows, owner, shown, fields) if _are_periods(rows, fields, shown, fills_dates) else None
    members = extend(members or rows.values(fields, where), where=[each.sql for each in where])
    return distinct(members, [field.alias for field in shown])


def _are_periods(rows: Rows, fields: Sequence[Field], shown: Sequence[Field], fills_dates: bool) -> bool:
    """Whether a fact attribute is shown by its date or its levels."""
    if any(field.role or field.hidden for field in fields):
        return False
    return all(field.level or (fills_dates and rows.layout.types[field.alias] == "date") for field in shown)


def _periods(rows: Rows, date: Field, shown: Sequence[Field], fields: Sequence[Field]) -> Select | None:
    """Periods with no facts are members too, from the first year with facts to the last period that has some."""
    groups = [name for name, group in rows.layout.model.groups.items() if reaches(group, date)]
    finest = min((OF_A_DATE[field.level or "day"] for field in shown), key=lambda level: level.length)
    grains = Grains.of_date(rows, date)
    # Any few periods in a row will do: only a level that is as fine as theirs makes them up.
    facts = grains.with_facts(groups, [finest.period(number) for number in range(600, 604)])
    if facts is None:
        return None
    if date_of(facts[1]).year - date_of(facts[0]).year > MOST_YEARS:
        if not any(field.level for field in shown):
            return None  # a date that stands for "never" must not bar the plain list
        raise QueryError(
            f"{date.name} runs from {date_of(facts[0])} to {date_of(facts[1])}; the limit here is {MOST_YEARS} years."
        )
    days = PlainDays(rows, groups[0], date)
    span = min(whole_years(*facts, 0)[0], facts[0]), finest.period(finest.number(facts[1]))[1]
    return days.select({field.alias: over_days(Expr.of(field), days) for field in fields}, span)
