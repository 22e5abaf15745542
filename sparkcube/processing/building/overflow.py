"""Finds the part of the model behind an overflow, which Spark's error does not name.

Nothing here runs until a job has failed. Each probe then computes some of the job's columns, and Spark leaves out the
rest.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from pyspark.sql import DataFrame

from sparkcube.compute.members import joined
from sparkcube.compute.star import join_star
from sparkcube.errors import SparkCubeError
from sparkcube.lake.failures import SPARK_ERRORS, is_out_of_range
from sparkcube.model.dimensions import Dimension
from sparkcube.model.fields import Field
from sparkcube.model.groups import MeasureGroup
from sparkcube.model.hidden import visible_name
from sparkcube.processing.facts import Facts
from sparkcube.words import some

if TYPE_CHECKING:  # a batch imports the dimensions' code, which imports this
    from sparkcube.processing.building.batch import GroupBatch

_NEXT_STEP = (
    "Cast its inputs to a wider type before any arithmetic: whole numbers to DECIMAL(38,0), and decimals to a longer "
    "DECIMAL of the same scale. If 38 digits are too few, cast to DOUBLE, which is not exact."
)


@contextmanager
def naming_overflow(culprits: Callable[[], Iterable[str]]) -> Iterator[None]:
    """Add a note to an overflow that happens inside, with the first of the culprits."""
    try:
        yield
    except SPARK_ERRORS as error:
        if is_out_of_range(error):
            culprit = "an expression of the model"
            with suppress(SparkCubeError, *SPARK_ERRORS):  # a probe's own failure must not hide the overflow
                culprit = next(iter(culprits()), culprit)
            error.add_note(f"The overflow is in {culprit}. {_NEXT_STEP}")
        raise


def in_batch(groups: Sequence["GroupBatch"]) -> Iterator[str]:
    for group in groups:
        # First what cells are grouped by, as every probe of a measure computes that too.
        for read in group.reads:
            fields, own = group.rollup.fields(read.targets), group.star.group
            yield from _in_rows(read.rows(fields), [*_inputs(own, fields), *_distinct_values(own, fields)])
        yield from _in_measures(group)


def in_placing(source: Facts) -> Iterator[str]:
    """Among what decides whether a fact counts, and where."""
    star, facts = source.star, source.pinned().frame
    group = star.group
    if group.filter:
        facts = join_star(group, star.members, facts, group.filter.fields)
        yield from _in_rows(facts, [(f"the filter of {group.name}", group.filter.sql)])
        facts = facts.where(group.filter.sql)
    batch_ids = [(f"the batch ids of {group.name}", expr.sql) for expr in (group.inserted, group.updated) if expr]
    yield from _in_rows(facts, [*_inputs(group, group.partition_by), *batch_ids])


def in_members(dimension: Dimension, tables: Mapping[str, DataFrame]) -> Iterator[str]:
    suspects = []
    for name, attribute in dimension.attributes.items():
        own = visible_name(name)
        label = f"the attribute {dimension.name}.{own}" if own else f"a key or a period of {dimension.name}"
        suspects.append((label, attribute.expr.sql))
    yield from _in_rows(joined(dimension, tables), suspects)


def _inputs(group: MeasureGroup, fields: Iterable[Field]) -> list[tuple[str, str]]:
    """The fact attributes among the fields, and the foreign keys: what to call each, and its SQL."""
    names = dict.fromkeys(field.attribute for field in fields if not field.role)
    attributes = [(f"the attribute {visible_name(name)}", group.attributes[name].expr.sql) for name in names]
    keys = [(role.name, expr) for role in group.roles.values() for expr in role.inputs]
    return attributes + [(f"the link to {name}", expr.sql) for name, expr in keys if not expr.fields]


def _distinct_values(group: MeasureGroup, joined_fields: Sequence[Field]) -> list[tuple[str, str]]:
    values = [(name, call.value) for name, measure in group.measures.items() for call in measure.calls if call.value]
    return [(f"the measure {name}", value.sql) for name, value in values if set(value.fields) <= set(joined_fields)]


def _in_rows(rows: DataFrame, suspects: Sequence[tuple[str, str]]) -> Iterator[str]:
    found = _first([sql for _, sql in suspects], lambda sqls: _overflows(rows, sqls))
    yield from (label for label, sql in suspects if sql == found)


def _in_measures(batch: "GroupBatch") -> Iterator[str]:
    """The batch's own rows are probed, as a sum may overflow only once it meets the stored cells."""
    users: dict[str, list[str]] = {}
    for name, measure in batch.star.group.measures.items():
        for id_ in dict.fromkeys(state.id for call in measure.calls for state in call.states):
            users.setdefault(batch.rollup.stored.columns[id_], []).append(name)
    for part in batch.parts(whole_numbers=False):
        yield from _in_part(part, {column: names for column, names in users.items() if column in part.columns})


def _in_part(part: DataFrame, users: Mapping[str, list[str]]) -> Iterator[str]:
    if found := _first(list(users), lambda columns: _overflows(part, columns)):
        names = users[found]
        yield f"the measure {names[0]}" if len(names) == 1 else f"an aggregate of the measures {some(names)}"


def _first(sqls: list[str], overflows: Callable[[list[str]], bool]) -> str | None:
    """By halves, as each probe reads the rows again."""
    if not sqls or not overflows(sqls):
        return None
    while len(sqls) > 1:
        half = len(sqls) // 2
        sqls = sqls[:half] if overflows(sqls[:half]) else sqls[half:]
    # If the rows overflow whatever is asked of them, the fault lies elsewhere.
    return None if overflows(["1"]) else sqls[0]


def _overflows(rows: DataFrame, sqls: Sequence[str]) -> bool:
    try:
        rows.selectExpr(*(f"max(length(CAST(({sql}) AS STRING)))" for sql in sqls)).collect()
    except SPARK_ERRORS as error:
        if not is_out_of_range(error):
            raise
        return True
    return False
