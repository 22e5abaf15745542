"""A table with the layout of a cube: the cube's own, its held work or its staged batches."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce

from pyspark.sql import DataFrame, SparkSession

from sparkcube.compat import rebalanced
from sparkcube.errors import StoreError
from sparkcube.lake import fence
from sparkcube.lake.fence import Head
from sparkcube.lake.tables import Commit, Table
from sparkcube.store.documents import read_cube, write_cube
from sparkcube.store.names import COLUMNS, FOLDER_COLUMNS, group_id
from sparkcube.store.protocol import require_writable
from sparkcube.store.state import CubeState, Folder


@dataclass(frozen=True)
class Stored:
    """A cube table at one version."""

    table: Table
    head: Head
    state: CubeState | None

    @classmethod
    def open(cls, table: Table, known: "Stored | None" = None) -> "Stored":
        head = fence.read_head(table, table.latest(), known.head if known else None)
        return replace(known, table=table) if known and head is known.head else cls.at(table, head)

    @classmethod
    def at(cls, table: Table, head: Head) -> "Stored":
        return cls(table, head, read_cube(head.layer, table) if head.layer.document else None)

    def in_session(self, spark: SparkSession) -> "Stored":
        return replace(self, table=replace(self.table, spark=spark))

    @property
    def built(self) -> CubeState:
        if self.state is None:
            raise StoreError(f"there is no cube at {self.table} yet. Process it first.")
        return self.state

    @property
    def folders(self) -> set[Folder]:
        """Those that count, in a table of held or staged work."""
        return set(self.state.staged.folders if self.state and self.state.staged else ())

    def at_version(self, version: int) -> "Stored":
        return self.at(self.table, fence.read_head(self.table, Commit(version, 0)))

    def rows(self, where: str) -> DataFrame:
        return self.table.read(self.head.version).where(where)

    def layer(self, layer: str, group: str) -> DataFrame:
        return self.rows(f"_layer = '{layer}' AND _group = '{group_id(group)}'")

    def commit(self, state: CubeState | None, parts: Iterable[DataFrame], folders: Iterable[Folder]) -> "Stored":
        require_writable(self.state, self.table)
        columns = COLUMNS | (state.layout.stored_columns() if state else {})
        blank = ", ".join(f"CAST(NULL AS {type_}) AS {name}" for name, type_ in columns.items())
        rows = self.table.spark.sql(f"SELECT {blank} WHERE false")
        for part in parts:
            rows = rows.unionByName(part, allowMissingColumns=True)
        document = write_cube(state) if state else ""
        replaced = matching(folders) if state else "true"
        return self.at(self.table, fence.commit(self.table, self.head, document, rows, replaced, FOLDER_COLUMNS))


@dataclass(frozen=True)
class Overlay:
    """One state of a cube. Each table after the first has the folders in which it differs from those before it."""

    tables: tuple[Stored, ...]

    @property
    def state(self) -> CubeState | None:
        return self.tables[-1].state

    @property
    def built(self) -> CubeState:
        return self.tables[-1].built

    @property
    def token(self) -> str | None:
        return self.tables[-1].head.token

    @property
    def overlaid(self) -> set[Folder]:
        return {folder for stored in self.tables[1:] for folder in stored.folders}

    def in_session(self, spark: SparkSession) -> "Overlay":
        return Overlay(tuple(stored.in_session(spark) for stored in self.tables))

    def rows(self, folders: Iterable[Folder]) -> DataFrame | None:
        left, parts = set(folders), []
        for stored in reversed(self.tables):
            own = left if stored is self.tables[0] else left & stored.folders
            if own and stored.state:
                parts.append(stored.rows(matching(own)))
            left = left - own
        return _united(parts) if parts else None

    def layer(self, layer: str, group: str) -> DataFrame:
        parts, above, place = [], set[Folder](), (layer, group_id(group))
        for stored in reversed(self.tables[1:]):
            own = {folder for folder in stored.folders if folder[:2] == place} - above
            parts.append(stored.rows(matching(own)))
            above |= own
        if self.tables[0].state:
            rest = self.tables[0].layer(layer, group)
            parts.append(rest.where(f"NOT ({matching(above)})") if above else rest)
        return _united(parts)


def _united(parts: Iterable[DataFrame]) -> DataFrame:
    return reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), parts)


def matching(folders: Iterable[Folder]) -> str:
    numbers = defaultdict(list)
    for folder in sorted(folders):
        numbers[folder.layer, folder.group].append(str(folder.number))
    terms = [
        f"(_layer = '{layer}' AND _group = '{g}' AND _folder IN ({', '.join(n)}))" for (layer, g), n in numbers.items()
    ]
    return " OR ".join(terms) or "false"


def in_files(rows: DataFrame, *, one_small_folder: bool = False) -> DataFrame:
    """One file a folder unless it is large, with each aggregation's rows together."""
    rows = rows.coalesce(1) if one_small_folder else rebalanced(rows, FOLDER_COLUMNS)
    return rows.sortWithinPartitions(*FOLDER_COLUMNS, "_aggregation")
