"""Each kind of result as titled tables."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from functools import singledispatch
from typing import Any

from sparkcube.display.view import Figure, View
from sparkcube.results.explanation import Explanation
from sparkcube.results.findings import Total
from sparkcube.results.runs import Action, DimensionStep, History, Operation, Outcome, Plan, Run, Step
from sparkcube.results.status import DimensionStatus, HeldWork, Status
from sparkcube.results.upkeep import Vacuumed, Verification
from sparkcube.words import counted, some

ACTION_NAMES = {
    Action.SKIP: "Skip",
    Action.ADD: "ProcessAdd",
    Action.FULL: "ProcessFull",
    Action.UPDATE: "ProcessUpdate",
    Action.INDEX: "ProcessIndex",
    Action.CLEAR: "ProcessClear",
    Action.DROP: "Drop",
    Action.COPY: "Copy",
}
BATCH_ID_COLUMNS = ["InsertedBatchId", "UpdatedBatchId", "WatermarkBatchId"]
LEFT_BY_REFUSAL = {
    "OPTIMIZE": "small files are left for the catalog to compact",
    "VACUUM": "replaced files are left for the catalog to delete",
    "ALTER TABLE": "the retention is unchanged, and replaced files are left for the catalog to delete",
}


@singledispatch
def views(result: object) -> list[View]:
    raise TypeError(f"there is no view of {type(result).__name__}")


@views.register
def _plan(plan: Plan) -> list[View]:
    due = sum(step.action != Action.SKIP for step in plan.steps)
    title = f"{plan.cube}: {due:,} of {counted(len(plan.steps), 'partition')} {'needs' if due == 1 else 'need'} work"
    if plan.batches > 1:
        title += f", in {plan.batches} batches"
    return [_steps(title, plan.steps, plan.dimensions, plan.notes)]


@views.register
def _run(run: Run) -> list[View]:
    what = "" if run.operation == Operation.PROCESS else f" {run.operation}"
    title = f"{run.cube}:{what} {run.status} in {run.seconds:.1f} s"
    title += "" if run.operation == Operation.DISCARD else f"; {run.summary}"
    notes = [*map(str, run.key_errors), *run.notes]
    # The error has those that failed.
    notes += [
        str(check) for check in run.checks if not (check.blocks and run.error) and (check.note or not check.passed)
    ]
    if run.checks and all(check.passed for check in run.checks):
        notes.append(f"{counted(len(run.checks), 'check')} passed")
    if run.status == Outcome.HELD:
        notes.append(f"run {run.id} is held: readers see the cube as it was until `publish` is called")
    if run.error:
        notes.append(run.error)
    totals = [(t.measure, _figure(t.before), _figure(t.after), _change(t)) for t in run.totals]
    columns = ["total", "before", "held" if run.held else "after", "change"]
    steps = _steps(title, run.steps, run.dimensions, [] if totals else notes)
    return [steps, View(" ", columns, totals, notes)] if totals else [steps]


@views.register
def _held_work(work: HeldWork) -> list[View]:
    title = f"{work.cube}: run {work.run} is held since {work.since:%Y-%m-%d %H:%M:%S} UTC, as {work.reason}"
    return [View(title, notes=[str(check) for check in work.checks])]


@views.register
def _dimension_step(step: DimensionStep) -> list[View]:
    return [View(f"{step.dimension}: {ACTION_NAMES[step.action]}, {step.reason}")]


@views.register
def _history(runs: History) -> list[View]:
    rows = [
        (
            *(r.id, f"{r.started:%Y-%m-%d %H:%M:%S}", r.kind, r.status, round(r.seconds, 1), r.rows),
            *(sum(each.rows for each in r.key_errors), r.checks_summary, r.outcome),
        )
        for r in runs
    ]
    columns = ["run", "started (UTC)", "type", "status", "seconds", "rows read", "key errors", "checks", "outcome"]
    return [View(counted(len(runs), "run"), columns, rows, most_rows=len(rows))]


@views.register
def _status(status: Status) -> list[View]:
    title = f"{status.cube}: not processed yet"
    if status.published:
        since = f" since {status.stale_since:%Y-%m-%d %H:%M:%S} UTC" if status.stale_since else ""
        title = f"{status.cube}: {f'stale{since}' if status.stale else 'current'}; generation {status.generation}"
        title += f", published {status.published:%Y-%m-%d %H:%M:%S} UTC"
    has_ids = any(p.inserted_batch_id is not None for p in status.partitions)
    rows = [
        (
            *(p.measure_group, p.partition, p.state, p.rows, p.version),
            *((p.inserted_batch_id, p.updated_batch_id, p.watermark_batch_id) if has_ids else ()),
            p.reason if p.stale else "",
        )
        for p in sorted(status.partitions, key=lambda p: len(status.partitions) > 40 and not p.stale)
    ]
    columns = [
        "measure group",
        "partition",
        "state",
        "rows",
        "version",
        *(BATCH_ID_COLUMNS if has_ids else ()),
        "stale",
    ]
    members = [(d.dimension, d.state, d.members, _staleness(d)) for d in status.dimensions]
    return [
        View(title, columns, rows),
        View(" ", ["dimension", "state", "members", "stale"], members, [*map(str, status.key_errors), *status.notes]),
    ]


@views.register
def _explanation(found: Explanation) -> list[View]:
    rows = [(r.measure_group, ", ".join(r.measures), r.source, r.reason) for r in found.routes]
    title = f"answered from [{found.aggregation}]" if found.aggregation else "answered from the facts"
    return [View(title, ["measure group", "measures", "from", "why"], rows, found.notes)]


@views.register
def _verification(found: Verification) -> list[View]:
    unchecked = some(" ".join(each) for each in found.unchecked)
    notes = [f"Not compared, as they are frozen and their sources have moved on: {unchecked}."] if unchecked else []
    if not found.differing_cells:
        title = f"{found.cube}: every cell of {counted(found.partitions, 'partition')} equals its sources"
        return [View(title, notes=notes)]
    rows = [
        (d.measure_group, d.partition, _values(d.cell) or d.aggregation, _values(d.stored), _values(d.expected))
        for d in found.differences
    ]
    note = "Rebuild them with --repair, or verify(repair=True)."
    if found.repaired:
        note = "They were rebuilt, and now equal their sources."
    elif found.still_differing:
        note = (
            f"They were rebuilt, but {some(' '.join(each) for each in found.still_differing)} still differ. "
            "Look for a function in the model that gives another value each time."
        )
    where = f"{len(found.differing_partitions)} of {counted(found.partitions, 'partition')}"
    title = f"{found.cube}: differences in {counted(found.differing_cells, 'cell')}, in {where}"
    return [View(title, ["measure group", "partition", "cell", "stored", "expected"], rows, [note, *notes])]


@views.register
def _vacuumed(done: Vacuumed) -> list[View]:
    notes = ["cleared what earlier runs left staged or held"] if done.staging_cleared else []
    notes += [f"{name}: removed {n:,} old generations" for name, n in done.generations_removed.items()]
    if done.tables:
        notes.append(f"deleted files unused for {done.retain_hours:g} hours from {counted(len(done.tables), 'table')}")
    for table, until in done.postponed.items():
        notes.append(
            f"{table}: files are kept until {until:%Y-%m-%d %H:%M} UTC, as under its earlier, shorter retention "
            "Delta may have forgotten when they were replaced"
        )
    for command, tables in done.refused.items():
        notes.append(f"the catalog does not allow {command} on {', '.join(tables)}, so {LEFT_BY_REFUSAL[command]}")
    return [View(f"{done.cube}: {'vacuumed in part' if done.refused else 'vacuumed'}", notes=notes)]


def _steps(title: str, steps: Sequence[Step], dimensions: Sequence[DimensionStep], notes: list[str]) -> View:
    several = len({step.measure_group for step in steps}) > 1
    has_ids = any(id_ is not None for step in steps for id_ in step.batch_ids)
    rows = [
        (
            f"{step.measure_group} {step.partition}" if several else step.partition,
            ACTION_NAMES[step.action],
            step.rows,
            *(step.batch_ids if has_ids else ()),
            _reason(step),
        )
        for step in steps
        if step.action != Action.SKIP or step.rows_left_out
    ]
    columns = ["partition", "action", "rows to read", *(BATCH_ID_COLUMNS if has_ids else ()), "reason"]
    changed = [f"dimension {step}" for step in dimensions if step.action != Action.SKIP]
    return View(title, columns, rows, [*changed, *notes])


def _reason(step: Step) -> str:
    lost = f"; it loses {counted(step.rows_lost, 'row')}" if step.rows_lost else ""
    return step.reason + lost + (" (not done)" if step.error else "")


def _figure(total: int | float | Decimal | None) -> Figure:
    if isinstance(total, float):
        return Figure(f"{total:,.12g}")
    return Figure("" if total is None else f"{Decimal(total):,f}")


def _change(total: Total) -> Figure:
    if not total.before or total.after is None or total.before == total.after:
        return Figure("")
    return Figure(f"{(float(total.after) - float(total.before)) / abs(float(total.before)):+,.1%}")


def _staleness(dimension: DimensionStatus) -> str:
    if dimension.edits_wait:
        return "edits wait for an update"
    return "yes" if dimension.stale else ""


def _values(values: Mapping[str, Any] | None) -> str:
    return "no cell" if values is None else ", ".join(f"{key} = {value}" for key, value in values.items())
