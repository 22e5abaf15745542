"""Counts and checksums of facts, by partition."""

from collections.abc import Mapping

from pyspark.sql import DataFrame

from sparkcube.compute.checksum import terms
from sparkcube.compute.frames import aggregate, named, per_partition, with_columns
from sparkcube.compute.star import Star
from sparkcube.planning.changes import Slice
from sparkcube.planning.folders import MAX_PARTITIONS, require_few
from sparkcube.sql.working import OURS, PARTITION, SIGN
from sparkcube.store.keys import PartitionKey, key_parts
from sparkcube.store.state import Tally


def batch_ids(star: Star) -> dict[str, str]:
    """The SQL of those that the group has."""
    ids = {"_inserted": star.group.inserted, "_updated": star.group.updated}
    return {name: f"CAST(({expr.sql}) AS BIGINT)" for name, expr in ids.items() if expr}


def slices(
    star: Star,
    rows: DataFrame,
    *,
    ceiling: int | None = None,
    watermarks: Mapping[int, int | None] | None = None,
    new_file: str = "false",
    sign: str = "1",
    net: bool = False,
    checksums: bool = True,
) -> list[Slice]:
    """Tally placed rows. With `net`, equal rows of opposite signs cancel out first."""
    by = {f"_by{i}": field.sql for i, field in enumerate(star.layout.partition_fields(star.name))}
    columns = {"_partition": PARTITION, **by, "_new_file": new_file, "_hash": star.row_hash() if checksums else "0L"}
    columns |= dict.fromkeys(("_inserted", "_updated"), "CAST(NULL AS BIGINT)") | batch_ids(star)
    if net:
        columns["_other_hash"] = star.row_hash(1)
    rows = rows.selectExpr(*named(columns | {"_times": sign}))
    if net:
        rows = aggregate(rows, columns, {"_times": "sum(_times)"}).where("_times <> 0")
    marked = {p: [mark] for p, mark in (watermarks or {}).items() if mark is not None}
    flags = {
        "_held": "false" if ceiling is None else f"(_inserted > {ceiling}L) IS TRUE",
        "_lost": "_times < 0",
        "_new_id": "(_inserted > _watermark) IS TRUE",
        "_new_file": "_new_file",
    }
    rows = with_columns(per_partition(rows, "_partition", ["_watermark"], marked), flags)
    sums = {name: f"sum({sql} * _times)" for name, sql in terms("_hash").items()}
    ids = {"_first": "min(_inserted)", "_last": "max(_inserted)", "_last_update": "max(_updated)"}
    counts = aggregate(rows, ["_partition", *by, *flags], sums | ids)
    values = f"array({', '.join(f'CAST({name} AS STRING)' for name in by)})"
    found = counts.selectExpr("_partition", values, *sums, *ids, *flags).coalesce(1).limit(16 * MAX_PARTITIONS + 1)
    fetched, parts = found.collect(), key_parts(star.layout, star.name)
    require_few(star.name, len({row[0] for row in fetched}))
    return [Slice(row[0], PartitionKey(parts, tuple(row[1])), Tally(*row[2:5]), *row[5:]) for row in fetched]


def tallies(star: Star, rows: DataFrame) -> dict[int, Tally]:
    """Of placed rows, by partition."""
    return {each.partition: each.tally for each in slices(star, rows)}


def gained(star: Star, signed: DataFrame) -> DataFrame:
    """The rows with sign 1 that no equal row with sign -1 cancels."""
    alike, stays = f"PARTITION BY {star.row_hash()}, {star.row_hash(1)}", f"{OURS}stays"
    marked = f"row_number() OVER ({alike} ORDER BY {SIGN} DESC) <= sum({SIGN}) OVER ({alike}) AS {stays}"
    return signed.selectExpr("*", marked).where(stays).drop(stays, SIGN)
