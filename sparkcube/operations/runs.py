"""A run of the pipeline, with the parts that need an engine: its checks, and its look at the calendars."""

from sparkcube.errors import UsageError
from sparkcube.model.cube import Model
from sparkcube.modelfile.scope import fact_expression
from sparkcube.operations.calendars import calendar_notes
from sparkcube.operations.checks import run_checks
from sparkcube.planning.request import Erasure, Request, spelt
from sparkcube.processing import pipeline
from sparkcube.processing.context import Context
from sparkcube.processing.record import Recorder
from sparkcube.results.runs import Operation, Run
from sparkcube.sql.expressions import ExpressionError
from sparkcube.words import find, some


def recorder_of(context: Context, request: Request) -> Recorder:
    operation = Operation.ERASE if request.erase else Operation.PROCESS
    return Recorder(context, operation, calendar_notes, request.type, whole=request.whole)


def process(context: Context, request: Request, recorder: Recorder | None = None) -> Run:
    return pipeline.process(context, request, recorder or recorder_of(context, request), run_checks)


def erasure(model: Model, name: str, where: str | None, partitions: tuple[str, ...] | None) -> Erasure:
    """A condition makes the name that of a measure group. With none, it is that of a dimension."""
    if where is None:
        if not find(name, model.dimensions) and find(name, model.groups):
            raise UsageError(f"say which facts of {name} to erase, with a condition on their columns.")
        if partitions:
            raise UsageError("every frozen partition gives up a dimension's members, so name no partitions.")
        return Erasure(spelt(name, model.dimensions, "dimension"))
    group = model.groups[spelt(name, model.groups, "measure group")]
    try:
        condition = fact_expression(where)
    except ExpressionError:
        # Its text, which names a person, must not reach a log.
        raise UsageError(
            "the condition is not plain SQL over the columns of the facts, such as buyer_id = 7."
        ) from None
    unread = [column for _, column in condition.columns if column.lower() not in group.columns]
    if unread or not condition.columns:
        raise UsageError(
            f"the condition must be on columns that {group.name} reads, as only those are stored: "
            f"{some(group.columns, 20)}."
        )
    return Erasure(group.name, condition, partitions)
