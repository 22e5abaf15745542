"""Counts and checksums of facts, by partition."""

from collections.abc import Iterable, Mapping

from pyspark.sql import DataFrame, SparkSession

from sparkcube.compute.frames import aggregate, per_partition, union, values_table, with_columns
from sparkcube.compute.star import Star
from sparkcube.planning.changes import Slice
from sparkcube.planning.schedule import MAX_PARTITIONS, require_few
from sparkcube.sql.quoting import quote
from sparkcube.store.names import STATE, TALLY
from sparkcube.store.state import Tally

SOURCE_MOVED = "the source changed while it was being read"


def row_hash(star: Star, seed: int = 0) -> str:
    """Of every column that the group reads. NULLs are marked, since xxhash64 skips them."""
    values, marks = [str(seed)], []
    for name, type_ in star.layout.groups[star.name].source_types.items():
        column = quote(name)
        if "<" in type_ or type_ == "variant":
            values.append(f"to_json(struct({column}))")
        else:
            values.append(f"CAST({column} AS BINARY)" if " collate " in type_ else column)
        marks.append(f"{column} IS NULL")
    for i in range(0, len(marks), 30):
        values.append(" + ".join(f"IF({mark}, {1 << bit}, 0)" for bit, mark in enumerate(marks[i : i + 30])))
    return f"xxhash64({', '.join(values)})"


def halves(hash_: str) -> dict[str, str]:
    """Summed in two halves, which cannot overflow; XOR would cancel duplicate rows."""
    return {"_high": f"shiftright({hash_}, 32)", "_low": f"shiftright(shiftleft({hash_}, 32), 32)"}


def batch_ids(star: Star) -> dict[str, str]:
    ids = {"_inserted": star.group.inserted, "_updated": star.group.updated}
    return {name: f"CAST(({expr.sql if expr else 'NULL'}) AS BIGINT)" for name, expr in ids.items()}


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
    by = [field.alias for field in star.layout.partition_fields(star.name)]
    rows = with_columns(rows, batch_ids(star) | {"_hash": row_hash(star) if checksums else "0L"})
    if net:
        keys = ["_partition", *by, "_inserted", "_updated", "_hash", "_other_hash"]
        rows = with_columns(rows, {"_other_hash": row_hash(star, 1)})
        rows = aggregate(rows, keys, {"_times": f"sum({sign})"}).where("_times <> 0")
    times = "_times" if net else sign
    marked = {p: [mark] for p, mark in (watermarks or {}).items() if mark is not None}
    flags = {
        "held": "false" if ceiling is None else f"(_inserted > {ceiling}L) IS TRUE",
        "lost": f"{times} < 0",
        "new_id": "(_inserted > _watermark) IS TRUE",
        "new_file": new_file,
    }
    rows = with_columns(per_partition(rows, ["_watermark"], marked), {f"_{name}": sql for name, sql in flags.items()})
    sums = {name: f"sum({sql} * {times})" for name, sql in ({"_rows": "1L"} | halves("_hash")).items()}
    ids = {"_first": "min(_inserted)", "_last": "max(_inserted)", "_last_update": "max(_updated)"}
    counts = aggregate(rows, ["_partition", *by, *(f"_{name}" for name in flags)], sums | ids)
    values = f"array({', '.join(f'CAST({quote(alias)} AS STRING)' for alias in by)})"
    wanted = counts.selectExpr("_partition", values, *sums, *ids, *(f"_{name}" for name in flags))
    found = wanted.coalesce(1).limit(16 * MAX_PARTITIONS + 1).collect()
    require_few(star.name, len({row[0] for row in found}))
    return [Slice(row[0], tuple(row[1]), Tally(*row[2:5]), *row[5:]) for row in found]


def gained(star: Star, signed: DataFrame) -> DataFrame:
    """The rows with sign 1 that no equal row with sign -1 cancels."""
    alike = f"PARTITION BY {row_hash(star)}, {row_hash(star, 1)}"
    stays = f"row_number() OVER ({alike} ORDER BY _sign DESC) <= sum(_sign) OVER ({alike}) AS _stays"
    return signed.selectExpr("*", stays).where("_stays").drop("_stays", "_sign")


def awaited(spark: SparkSession, partitions: Iterable[int]) -> DataFrame:
    """An empty tally for each partition, so that the merge notices one whose rows all went after they were listed."""
    rows = ([f"'{STATE}'", f"'{TALLY}'", f"{id_}L", "0L"] for id_ in partitions)
    return values_table(spark, ["_layer", "_aggregation", "_partition", "_rows"], rows)


def checked(star: Star, rows: DataFrame, expected: Mapping[int, Tally]) -> DataFrame:
    """Placed rows that fail, when read, unless each partition has its tally. For sources with no versions to pin."""
    sums = {"_rows": "1L"} | halves(row_hash(star))
    totals = (
        f"coalesce(sum(IF(_real, {sql}, 0)) OVER (PARTITION BY _partition), 0) <=> _is{n}" for n, sql in sums.items()
    )
    names = [f"_is{name}" for name in sums]
    # A stand-in row for each partition, so that one with no rows left fails too.
    stand_ins = awaited(rows.sparkSession, expected).select("_partition")
    rows = union([rows.selectExpr("*", "true AS _real"), stand_ins])
    rows = per_partition(rows, names, expected).selectExpr("*", f"{' AND '.join(totals)} AS _same")
    return rows.where(f"IF(_same, _real, raise_error('{SOURCE_MOVED}'))").drop("_same", "_real", *names)
