"""The record of runs: a Delta table beside the cube, so that failed runs are in it too."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from sparkcube.lake.failures import despite_conflicts
from sparkcube.lake.locks import locked
from sparkcube.lake.ownership import finish_first_write, require_mark, require_ours_or_free
from sparkcube.lake.tables import Table
from sparkcube.model.cube import Model
from sparkcube.sql.quoting import is_in
from sparkcube.store.names import HISTORY_COLUMNS
from sparkcube.store.places import Kind, in_store
from sparkcube.store.schema import FORMAT_VERSION

Record = Mapping[str, Any]


def history_table(spark: SparkSession, model: Model) -> Table:
    return Table(spark, in_store(model.store, model.name, Kind.HISTORY))


def append(table: Table, records: Iterable[Record]) -> None:
    texts = F.array(*(F.lit(json.dumps({"format_version": FORMAT_VERSION, **record})) for record in records))
    rows = table.spark.range(0, 1, 1, 1).select(F.explode(texts).alias("record"))
    columns = [f"get_json_object(record, '$.{name}') AS {name}" for name in ("id", "started", "status")]
    with locked(table):
        finish_first_write(table, HISTORY_COLUMNS)
        require_ours_or_free(table, HISTORY_COLUMNS)
        despite_conflicts(lambda: table.write(rows.selectExpr(*columns, "record").write.mode("append"), {}))


def keep(table: Table, records: Sequence[Record]) -> None:
    """Add those that tell more of their run than it has."""
    ids, known = {record["id"] for record in records}, dict[str, float]()
    if records and table.latest():
        stored = (json.loads(row["record"]) for row in _rows(table).where(is_in("id", ids)).collect())
        known = {record["id"]: record["seconds"] for record in _final(stored)}
    if newer := [record for record in records if record["seconds"] > known.get(record["id"], -1)]:
        append(table, newer)


def named(table: Table, start: str, also: Iterable[Record]) -> list[Record]:
    """The runs whose id starts so."""
    stored = _rows(table).where(F.col("id").startswith(start)).collect() if table.latest() else []
    return _final([*(r for r in also if r["id"].startswith(start)), *(json.loads(row["record"]) for row in stored)])


def read(table: Table, most: int, also: Iterable[Record] = ()) -> list[Record]:
    stored = _rows(table).orderBy(F.desc("started")).limit(3 * most).collect() if table.latest() else []
    return _final([*also, *(json.loads(row["record"]) for row in stored)])[:most]


def _rows(table: Table) -> DataFrame:
    rows = table.read()
    require_mark(table, rows.columns, HISTORY_COLUMNS)
    return rows


def _final(records: Iterable[Record]) -> list[Record]:
    """The newest first. A run's final record beats those that its commits carried."""
    by_id = {r["id"]: r for r in sorted(records, key=lambda r: (r["status"] != "interrupted", r["seconds"]))}
    return sorted(by_id.values(), key=lambda record: record["started"], reverse=True)
