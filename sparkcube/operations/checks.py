"""Evaluates a model's checks on the cube as it would be published."""

from sparkcube.engines.spark.answers import Answers
from sparkcube.errors import ProcessError, SourceError, SparkCubeError
from sparkcube.lake.cube_table import Overlay
from sparkcube.lake.draft import Draft
from sparkcube.lake.session import side_by_side
from sparkcube.processing.context import Context
from sparkcube.querying.beside import PASSES, failing_rows
from sparkcube.results.findings import MOST_FAILING_ROWS, CheckResult
from sparkcube.store.names import CELLS

SHOWN_ROWS = 5


def run_checks(context: Context, draft: Draft) -> list[CheckResult]:
    """One that cannot be evaluated has not passed."""
    context = context.in_zone(draft.top.built.layout.model.time_zone)
    published = Answers(context, Overlay((draft.cube,))) if draft.cube.state else None
    present = Answers(context, draft.top)
    checks = present.state.layout.model.checks
    with context.explained(ProcessError, "cannot read the staged cube"):
        for group in present.state.layout.groups:
            sizes = present.sizes(group, CELLS)
            if published:
                published.assume_sizes(group, sizes)

    def evaluate(name: str) -> CheckResult:
        check = checks[name]
        try:
            found = failing_rows(present, published, check, MOST_FAILING_ROWS)
            failing = present.fetch(found.statement).drop_columns([PASSES])
        except SourceError as error:
            note = f"it needs the facts, so give its `by` and `where` an aggregation ({error})"
            return CheckResult(name, False, check.on_failure, check.expect, note=note)
        except SparkCubeError as error:
            return CheckResult(name, False, check.on_failure, check.expect, note=str(error))
        rows = [{column: _text(value) for column, value in row.items()} for row in failing[:SHOWN_ROWS].to_pylist()]
        return CheckResult(name, not rows, check.on_failure, check.expect, len(failing), rows, "; ".join(found.notes))

    return side_by_side(context.spark, evaluate, checks)


def _text(value: object) -> str | None:
    return None if value is None else str(value)
