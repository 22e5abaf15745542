"""SQL for the members of attributes, whether or not facts use them."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date

from sparkcube.model.fields import Field
from sparkcube.model.names import reaches
from sparkcube.querying.cells import Cells
from sparkcube.querying.periods import EPOCH, FINENESS, end_of
from sparkcube.querying.question import all_of
from sparkcube.querying.routing import choose
from sparkcube.querying.time import Timeline


def all_members(cells: Cells, by: Sequence[Field]) -> str:
    """Every combination of the members that `where` selects: a dimension's own, and a fact attribute's values."""
    owners: dict[Field, list[Field]] = defaultdict(list)
    for field in by:
        owners[_owner(field)].append(field)
    tables = [f"({_members(cells, owner, own)}) AS m{i}" for i, (owner, own) in enumerate(owners.items())]
    across = [condition for condition in cells.where if condition.fields <= set(by)]
    return f"SELECT * FROM {' CROSS JOIN '.join(tables)} WHERE {all_of(across)}"


def _owner(field: Field) -> Field:
    return Field(field.role, "") if field.role else field.base


def _members(cells: Cells, owner: Field, by: Sequence[Field]) -> str:
    where = [c for c in cells.where if c.fields and all(_owner(field) == owner for field in c.fields)]
    fields = {*cells.names.stored_with(by), *(field for condition in where for field in condition.fields)}
    relations, selects = cells.relations, []
    if owner.role:
        selects.append(relations.members(owner.role, fields))
    for name, group in cells.layout.model.groups.items():
        if owner.role or not reaches(group, owner):
            continue
        finest = max((field.level or "day" for field in by), key=FINENESS.__getitem__)
        timeline = Timeline(relations, cells.engine, name, [name])
        if all(f.level for f in by) and (found := timeline.days(owner._replace(level=finest), (), sorted(fields))):
            # Periods with no facts are members too, as far as the last that has some.
            last: date = end_of(found[1], finest)
            rows = f"SELECT * FROM ({found[0]}) AS days WHERE _n <= {(last - EPOCH).days}"
        else:
            rows = relations.rows(name, choose(relations.state, name, None, fields, cells.engine.sizes, None), fields)
        selects.append(f"SELECT {', '.join(field.sql for field in sorted(fields))} FROM ({rows}) AS r")
    keys = cells.keys(by)
    columns = ", ".join([*keys, *(f"min({order}) AS {order}" for order in cells.orders(by))])
    return (
        f"SELECT {columns} FROM ({' UNION ALL '.join(selects)}) AS m WHERE {all_of(where)} GROUP BY {', '.join(keys)}"
    )
