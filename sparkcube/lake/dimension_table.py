"""A stored dimension: each version of a member, marked with the generations in which it holds."""

from dataclasses import dataclass

from pyspark.sql import DataFrame

from sparkcube.lake import fence
from sparkcube.lake.fence import Head
from sparkcube.lake.tables import Commit, Table
from sparkcube.store.documents import read_dimension, write_dimension
from sparkcube.store.names import STATE_COLUMNS
from sparkcube.store.protocol import require_writable
from sparkcube.store.state import DimensionState

# One file of narrow rows would be read by one task.
MEMBERS_PER_FILE = 250_000


@dataclass(frozen=True)
class StoredDimension:
    table: Table
    head: Head
    state: DimensionState

    @classmethod
    def open(cls, table: Table, latest: Commit | None, known: "StoredDimension | None" = None) -> "StoredDimension":
        return cls._at(table, fence.read_head(table, latest, known.head if known else None))

    @classmethod
    def _at(cls, table: Table, head: Head) -> "StoredDimension":
        return cls(table, head, read_dimension(head.layer, table) if head.token else DimensionState())

    def versions(self) -> DataFrame:
        """A version holds from generation `_from` up to, but not in, `_to`."""
        return self.table.read(self.head.version).where("_layer <> 'state'").drop(*STATE_COLUMNS)

    def members(self, number: int) -> DataFrame:
        return self.versions().where(holds_in(number)).drop("_from", "_to")

    def commit(
        self, state: DimensionState, versions: DataFrame | None = None, *, append: bool = False
    ) -> "StoredDimension":
        """Replace all versions, or add to them; with none given, change only the state."""
        require_writable(self.state, self.table)
        layer = f"members{state.number}"
        if versions is None:
            rows, replaced = self.table.spark.sql("SELECT '' AS _layer WHERE false"), "false"
        else:
            rows = versions.selectExpr("*", f"'{layer}' AS _layer")
            replaced = f"_layer = '{layer}'" if append else "true"
        head = fence.commit(self.table, self.head, write_dimension(state), rows, replaced, ["_layer"], MEMBERS_PER_FILE)
        return self._at(self.table, head)


def holds_in(number: int) -> str:
    return f"(_from <= {number} AND (_to IS NULL OR _to > {number}))"
