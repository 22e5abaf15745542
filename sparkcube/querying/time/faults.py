"""The hierarchies of a cube's calendars that no time function can follow."""

from collections.abc import Iterator

from sparkcube.model.cube import Model
from sparkcube.model.fields import Expr
from sparkcube.model.formula_parser import FormulaParser
from sparkcube.model.formulas import Within, walk
from sparkcube.model.layout import Layout
from sparkcube.model.terms import Window
from sparkcube.querying.rows import Rows
from sparkcube.querying.time.days import TableDays, date_of_role, is_calendar


def dated_roles(layout: Layout) -> list[str]:
    """Those with a date attribute, and a hierarchy of other attributes."""
    return [
        role
        for role, dimension in layout.model.roles.items()
        if any(len({level.base for level in levels}) > 1 for levels in dimension.hierarchies.values())
        and date_of_role(role, dimension, layout.types)
    ]


def calendar_faults(rows: Rows, role: str) -> Iterator[str]:
    """A role is taken for a calendar if it has a member for each date, or if a calculation follows it."""
    model = rows.layout.model
    followed, date = _followed(model, role), date_of_role(role, model.roles[role], rows.layout.types)
    every_hierarchy = is_calendar(rows, role)
    if date is None or not (every_hierarchy or followed):
        return
    group = next(name for name, group in model.groups.items() if role in group.roles)
    calendar = TableDays(rows, group, role, Expr.of(date)).calendar()
    for name, hierarchy in calendar.hierarchies.items() if calendar else ():
        if hierarchy.fault and (every_hierarchy or name in followed):
            yield f"{hierarchy.fault}. Time functions that follow it are refused."


def _followed(model: Model, role: str) -> set[str]:
    parser = FormulaParser(model)
    scopes = (p.scope for name in model.calculations for p in walk(parser.calculation(name)) if isinstance(p, Within))
    return {scope.time.hierarchy for scope in scopes if isinstance(scope, Window) and scope.time.role == role} - {""}
