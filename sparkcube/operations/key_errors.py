"""The keys that found no member, as a table."""

from pyspark.sql import DataFrame

from sparkcube.compute.frames import union, values_table
from sparkcube.compute.members import identity_of, key_text
from sparkcube.lake.cube_table import Overlay
from sparkcube.model.dimensions import ErrorRule
from sparkcube.processing.context import Context
from sparkcube.sql.quoting import literal
from sparkcube.store.names import ERRORS


def key_error_table(context: Context, stored: Overlay) -> DataFrame:
    """Columns: dimension, key, partition, rows, kind, measure_group."""
    state, spark = stored.built, context.spark
    blank = "'' AS dimension, '' AS key, '' AS partition, 0L AS rows, '' AS kind, '' AS measure_group"
    parts = [spark.sql(f"SELECT {blank} WHERE false")]
    for name, group in state.groups.items():
        if labels := [(f"{p.id}L", literal(p.label)) for p in group.partitions.values() if p.errors]:
            rows = stored.layer(ERRORS, name).join(values_table(spark, ["_partition", "label"], labels), "_partition")
            key = "IF(_key = '[null]', NULL, array_join(from_json(_key, 'array<string>'), ', ', 'NULL')) AS key"
            columns = ["_role AS dimension", key, "label AS partition", "_rows AS rows", "_kind AS kind"]
            parts.append(rows.selectExpr(*columns, f"{literal(name)} AS measure_group"))
    for name in state.dimensions:
        tolerant = state.layout.model.dimensions[name].duplicate_key != ErrorRule("fail")
        if tolerant and (members := context.recorded_members(state, name)):
            key = key_text(identity_of(members.dimension, members.layout))
            columns = [f"{literal(name)} AS dimension", f"{key} AS key", "_copies AS rows", "'duplicate_key' AS kind"]
            parts.append(members.frame.where("_copies > 1").selectExpr(*columns))
    return union(parts)
