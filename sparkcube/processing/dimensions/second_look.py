"""Ways to look at a dimension's source that has no versions to pin. Two looks that differ show that it has moved."""

from collections.abc import Callable

from sparkcube.compute.checksum import tally_of
from sparkcube.compute.members import with_keys
from sparkcube.lake.dimension_table import StoredDimension
from sparkcube.processing.dimensions.tables import DimensionTables
from sparkcube.store.state import Tally

Look = Callable[[DimensionTables], Tally]


def at_every_row(tables: DimensionTables) -> Tally:
    return tally_of(tables.flat())


def at_lost_members(before: StoredDimension, tables: DimensionTables) -> Tally:
    """For a source that never stands still. It is being reloaded only if members that it had lost come back."""
    if not before.state.processed:
        return Tally()
    earlier = before.members(before.state.number).select(*tables.identity)
    return tally_of(with_keys(earlier, tables.flat().select(*tables.identity), "left_anti"))
