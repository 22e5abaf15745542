"""Keeps the lengths of a source's text columns out of our tables, where Delta would enforce them for ever."""

from collections.abc import Callable

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StringType, StructType

from sparkcube.lake.tables import Table
from sparkcube.sql.lengths import declared_type
from sparkcube.sql.quoting import quote


def without_lengths(rows: DataFrame, of_type: Callable[[str], bool] = bool) -> DataFrame:
    """The same values, as plain text in the columns whose declared type passes the test."""
    bounded = [field for field in rows.schema if (type_ := declared_type(field.metadata)) and of_type(type_)]
    return rows.withColumns({f.name: F.col(quote(f.name)).cast(f.dataType) for f in bounded}) if bounded else rows


def lift_lengths(table: Table, schema: StructType, of_type: Callable[[str], bool] = bool) -> None:
    """A table made in format 1 can have taken them over from its source."""
    for field in schema:
        type_ = declared_type(field.metadata)
        if type_ and of_type(type_) and isinstance(field.dataType, StringType):
            table.spark.sql(f"ALTER TABLE {table.sql} ALTER COLUMN {quote(field.name)} TYPE STRING")
