"""The detail layer: the columns that the model reads of each fact, under stored names."""

from collections.abc import Iterable

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcube.compute.frames import named
from sparkcube.model.layout import GroupLayout
from sparkcube.sql.lengths import DECLARED_TYPE, is_padded
from sparkcube.sql.quoting import literal, quote
from sparkcube.sql.working import PARTITION
from sparkcube.store.names import DETAIL


def as_detail(stored: GroupLayout, rows: DataFrame) -> DataFrame:
    """From placed facts."""
    columns = {"_layer": literal(DETAIL), "_aggregation": literal(DETAIL), "_partition": PARTITION}
    return rows.selectExpr(*named(columns | {stored.detail_column(name): quote(name) for name in stored.source_types}))


def as_facts(stored: GroupLayout, names: Iterable[str], detail: DataFrame) -> DataFrame:
    """Under the source's names. A CHAR is one again, so that it compares as it did there."""
    columns = []
    for name in names:
        column, type_ = F.col(stored.detail_column(name)), stored.source_types[name]
        columns.append(column.alias(name, metadata={DECLARED_TYPE: type_}) if is_padded(type_) else column.alias(name))
    return detail.select(*columns)
