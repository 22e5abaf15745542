"""Makes a job fail, and so commit nothing, unless the facts that it read are those that the plan observed."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from sparkcube.compute.checksum import terms
from sparkcube.compute.frames import per_partition, union, values_table
from sparkcube.compute.star import Star
from sparkcube.sql.signals import Signal
from sparkcube.sql.working import OURS, PARTITION
from sparkcube.store.state import Tally

CHECK = "check"
"""The `_layer` of rows that are compared as cells are merged, and never stored."""


@dataclass(frozen=True)
class Expected:
    """What one read of the facts must find in one partition. A bound or a checksum that is None is not known."""

    least: int
    most: int | None = None
    high: int | None = None
    low: int | None = None

    @classmethod
    def exactly(cls, tally: Tally) -> "Expected":
        return cls(tally.rows, tally.rows, tally.high, tally.low)


_PARTS = ("least", "most", "high", "low")

EXPECTATIONS = {f"_expected_{part}": f"max(_expected_{part})" for part in _PARTS}
"""How the rows of `expectations` merge with those that a read counted."""

_AS_EXPECTED = " AND ".join(
    [
        "coalesce(_rows, 0) >= _expected_least",
        "(_expected_most IS NULL OR coalesce(_rows, 0) <= _expected_most)",
        *(f"(_expected_{half} IS NULL OR coalesce(_{half}, 0) = _expected_{half})" for half in ("high", "low")),
    ]
)


def expectations(spark: SparkSession, reads: Mapping[str, Mapping[int, Expected]]) -> DataFrame:
    """A row for each partition of each read, so that one whose facts have all gone is noticed too."""
    rows = [
        {"_aggregation": read, "_partition": id_} | {f"_expected_{part}": n for part, n in asdict(expected).items()}
        for read, own in reads.items()
        for id_, expected in own.items()
    ]
    # As one value, which Spark takes in far faster than thousands of VALUES.
    schema = (
        f"array<struct<_aggregation string, _partition long, {', '.join(f'{name} long' for name in EXPECTATIONS)}>>"
    )
    listed = spark.range(0, 1, 1, 1).select(F.inline(F.from_json(F.lit(json.dumps(rows)), schema)))
    return listed.selectExpr("*", f"'{CHECK}' AS _layer")


def unless_unexpected(keep: str) -> str:
    """A condition for merged rows. It is one expression, or Spark could drop the checks before it made them."""
    return f"IF(_layer = '{CHECK}', IF({_AS_EXPECTED}, false, {Signal.COUNTS_DIFFER.sql}), {keep})"


def checked(star: Star, rows: DataFrame, expected: Mapping[int, Tally]) -> DataFrame:
    """Placed rows that fail, when read, unless each partition has its tally.

    For a source with no version to pin, of which each read in a job can see other rows.
    """
    real, same = f"{OURS}real", f"{OURS}same"
    parts = {f"{OURS}expected{name}": sql for name, sql in terms(star.row_hash()).items()}
    totals = (
        f"coalesce(sum(IF({real}, {sql}, 0)) OVER (PARTITION BY {PARTITION}), 0) <=> {name}"
        for name, sql in parts.items()
    )
    # A stand-in row for each partition, so that one with no rows left fails too.
    stand_ins = values_table(rows.sparkSession, [PARTITION], ([f"{id_}L"] for id_ in expected))
    rows = union([rows.selectExpr("*", f"true AS {real}"), stand_ins])
    rows = per_partition(rows, PARTITION, list(parts), expected).selectExpr("*", f"{' AND '.join(totals)} AS {same}")
    return rows.where(f"IF({same}, {real}, {Signal.COUNTS_DIFFER.sql})").drop(same, real, *parts)
