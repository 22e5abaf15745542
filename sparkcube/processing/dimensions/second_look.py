"""Notices when a dimension's source, having no versions to pin, moves while its members are read."""

from dataclasses import dataclass

from pyspark.sql import DataFrame

from sparkcube.compute.checksum import tally_of
from sparkcube.compute.members import with_keys
from sparkcube.lake.dimension_table import StoredDimension
from sparkcube.processing.context import Context
from sparkcube.processing.dimensions.tables import DimensionTables
from sparkcube.store.state import Tally


@dataclass(frozen=True)
class Unchanged:
    """The source must have the rows that it had at a first look."""

    first_look: Tally

    def holds(self, context: Context, tables: DimensionTables, members: DataFrame) -> bool:
        return tally_of(tables.afresh(context).flat()) == self.first_look


@dataclass(frozen=True)
class NoneLost:
    """For a source that never stands still. One that keeps all its members is being written to, and not reloaded."""

    before: StoredDimension

    def holds(self, context: Context, tables: DimensionTables, members: DataFrame) -> bool:
        if not self.before.state.processed:
            return True
        earlier = self.before.members(self.before.state.number)
        return with_keys(earlier, members.select(*tables.identity), "left_anti").isEmpty()
