"""Rigid attributes. They are one cube's rule, so they are held against the members that this cube last accepted."""

from dataclasses import replace

from pyspark.sql import DataFrame

from sparkcube.compute.members import changed_values
from sparkcube.errors import ProcessError
from sparkcube.lake.dimension_table import StoredDimension
from sparkcube.planning.request import DimensionType
from sparkcube.processing.context import Context
from sparkcube.processing.dimensions.tables import DimensionTables
from sparkcube.processing.dimensions.updates import Update
from sparkcube.store.state import CubeState
from sparkcube.words import find, fold


def with_rigid_accepted(
    context: Context,
    cube: CubeState | None,
    tables: DimensionTables,
    stored: StoredDimension,
    update: Update,
    type_: DimensionType,
) -> Update:
    """Raises if a rigid attribute has changed, unless the type accepts that."""
    dimension, state = tables.dimension, update.state
    owner = fold(f"{context.model.name}.{dimension.name}")
    accepted = {other: number for other, number in state.accepted.items() if other != owner}
    if dimension.rigid and state.processed:
        last = stored.state.accepted.get(owner)
        if type_ != DimensionType.FULL and last != state.number:
            old = stored.members(last) if last in stored.state.tokens else _built_from(context, cube, dimension.name)
            if old is not None:
                _require_unchanged(
                    tables, old, stored.members(state.number) if update.members is None else update.members
                )
        accepted[owner] = state.number
    return replace(update, state=replace(state, accepted=accepted))


def _built_from(context: Context, cube: CubeState | None, name: str) -> DataFrame | None:
    """They may be in another table, if the dimension's definition has changed since."""
    recorded = find(name, cube.dimensions) if cube else None
    members = context.recorded_members(cube, recorded) if cube and recorded else None
    return members.frame if members else None


def _require_unchanged(tables: DimensionTables, old: DataFrame, new: DataFrame) -> None:
    # A column is named after its definition, so one that the old members lack means something else now.
    columns = {name: tables.layout.columns[name] for name in tables.dimension.rigid}
    columns = {name: column for name, column in columns.items() if column in old.columns}
    if not columns or not set(tables.identity) <= set(old.columns):
        return
    examples = changed_values(old, new, tables.identity, list(columns.values())).collect()[0]
    for name, key in zip(columns, examples, strict=True):
        if key is not None:
            raise ProcessError(
                f"{tables.dimension.name}.{name} is rigid, but it changed for the member {key}. Mend the source, or "
                "accept the change by processing the dimension with the type 'full'. The cube is unchanged."
            )
