"""Gathers what the HTML report shows."""

from pathlib import Path

from sparkcube.display import report as page
from sparkcube.engines.spark.answers import Answers
from sparkcube.errors import StoreError
from sparkcube.operations.key_errors import key_error_table
from sparkcube.operations.status import runs, status
from sparkcube.processing.context import Context
from sparkcube.store.names import CELLS, DISTINCT

MOST_RUNS = 60
MOST_KEYS = 15


def report(context: Context, path: str | Path | None) -> str:
    state, sizes, errors = context.stored().state, {}, []
    if state:
        with context.explained(StoreError, "cannot read the cube"):
            answers = Answers(context)
            for name, stored in answers.state.layout.groups.items():
                rows = answers.sizes(name, CELLS) | answers.sizes(name, DISTINCT)
                sizes[name] = {each.name: rows.get(each.id, 0) for each in stored.aggregations.values()}
            keys = key_error_table(context, answers.stored).groupBy("measure_group", "dimension", "kind", "key")
            errors = keys.sum("rows").orderBy("sum(rows)", "key", ascending=[False, True]).limit(MOST_KEYS).collect()
    html = page.render(
        state.layout.model if state else context.model, status(context), runs(context, MOST_RUNS), sizes, errors
    )
    if path:
        page.write(Path(path), html)
    return html
