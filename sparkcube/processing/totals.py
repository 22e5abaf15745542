"""The totals of a cube's additive measures, which a run shows from before and after it."""

from decimal import Decimal

from sparkcube.errors import StoreError
from sparkcube.lake.cube_table import Overlay
from sparkcube.lake.session import side_by_side
from sparkcube.processing.context import Context
from sparkcube.store.names import CELLS

Totals = dict[str, int | float | Decimal | None]


def totals_of(context: Context, cube: Overlay) -> Totals:
    """Without those that some partition lacks, as they would be partial."""
    if cube.state is None:
        return {}
    memo = context.memory.of_version(cube.token)
    if "totals" not in memo:
        with context.explained(StoreError, "cannot add up the cube's totals"):
            found = side_by_side(context.spark, lambda name: _of_group(cube, name), cube.state.layout.groups)
        memo["totals"] = {measure: total for own in found for measure, total in own.items()}
    return dict(memo["totals"])


def _of_group(cube: Overlay, name: str) -> Totals:
    state = cube.built
    stored, columns = state.layout.groups[name], {}
    for measure_name, measure in state.layout.model.groups[name].measures.items():
        column = stored.columns[measure.calls[0].states[0].id] if measure.is_additive else None
        if column and not state.lacking_states(name, [column]):
            columns[measure_name] = column
    cells = [stored.aggregations[id_] for id_ in state.complete(name) if stored.aggregations[id_].layer == CELLS]
    if not cells or not columns:
        return {}
    coarsest = min(cells, key=lambda each: len(each.fields))
    rows = cube.layer(CELLS, name).where(f"_aggregation = '{coarsest.id}'").coalesce(1)
    return dict(zip(columns, rows.selectExpr(*(f"try_sum({c})" for c in columns.values())).collect()[0], strict=True))
