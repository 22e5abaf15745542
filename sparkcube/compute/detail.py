"""The detail layer: the columns that the model reads of each fact, and the inputs that it computes from them."""

from collections.abc import Callable, Collection, Iterable

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcube.compute.frames import named
from sparkcube.model.fields import Field
from sparkcube.model.groups import MeasureGroup
from sparkcube.model.layout import GroupLayout, evaluated_inputs
from sparkcube.sql.lengths import DECLARED_TYPE, as_stored, is_padded
from sparkcube.sql.quoting import literal, quote
from sparkcube.sql.working import PARTITION
from sparkcube.store.names import DETAIL


def as_detail(group: MeasureGroup, stored: GroupLayout, rows: Callable[[Collection[Field]], DataFrame]) -> DataFrame:
    """`rows` gives the placed facts, with some fields joined."""
    inputs = evaluated_inputs(group, stored)
    columns = {"_layer": literal(DETAIL), "_aggregation": literal(DETAIL), "_partition": PARTITION}
    columns |= {stored.detail_column(name): quote(name) for name in stored.source_types}
    columns |= {column: f"({expr.sql})" for column, expr in inputs.items()}
    return rows([field for expr in inputs.values() for field in expr.fields]).selectExpr(*named(columns))


def as_facts(stored: GroupLayout, names: Iterable[str], detail: DataFrame) -> DataFrame:
    """Under the source's names. A CHAR is one again, so that it compares as it did there.

    A column that the model came to read after a partition froze is NULL for it.
    """
    columns, present = [], set(detail.columns)
    for name in names:
        own, type_ = stored.detail_column(name), stored.source_types[name]
        column = F.col(own) if own in present else F.lit(None).cast(as_stored(type_))
        columns.append(column.alias(name, metadata={DECLARED_TYPE: type_}) if is_padded(type_) else column.alias(name))
    return detail.select(*columns)
