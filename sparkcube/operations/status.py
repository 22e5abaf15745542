"""The state of a cube beside that of its sources, and the runs that led to it."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

from sparkcube.errors import SparkCubeError, StoreError
from sparkcube.lake import history
from sparkcube.operations.holding import held_work
from sparkcube.planning.key_errors import key_error_totals
from sparkcube.planning.request import Request
from sparkcube.planning.tasks import Task
from sparkcube.processing.context import Context
from sparkcube.processing.dimensions.process import Processed
from sparkcube.processing.pipeline import inspect
from sparkcube.processing.prepared import Prepared
from sparkcube.querying.routing import gaps
from sparkcube.results.runs import Action, History, Operation, Outcome, Run
from sparkcube.results.shown import adapter
from sparkcube.results.status import DimensionStatus, PartitionStatus, Stage, Status
from sparkcube.store.state import CubeState, Partition
from sparkcube.words import counted, some


def status(context: Context) -> Status:
    stored, notes = context.stored(), list[str]()
    try:
        prepared = inspect(context, Request(allow_empty=True, due_dimensions=frozenset(context.model.dimensions)))
        stored = prepared.draft.cube
    except StoreError:
        raise
    except SparkCubeError as error:
        prepared = None
        notes.append(f"The sources could not be compared with the cube: {error}")
    state = stored.state
    partitions = _partitions(state, prepared.tasks if prepared else [])
    processed = prepared.dimensions if prepared else {}
    duplicates = {name: each.stored.state.duplicates for name, each in processed.items()}
    draft, latest = prepared.draft if prepared else context.draft(), runs(context, 200)
    if draft.with_held().with_staged().continues:
        notes.append("An unfinished run has staged batches, which the next run takes up.")
    # A call that was refused says nothing of the cube.
    last = next((run for run in latest if run.operation == Operation.PROCESS or run.ok), None)
    if last and not last.ok:
        how = "failed" if last.status == Outcome.FAILED else "is still running, or was killed"
        cause = f": {last.error.splitlines()[0]}" if last.error else "."
        notes.append(f"The last run, {last.id} of {last.started:%Y-%m-%d %H:%M:%S} UTC, {how}{cause}")
    if held := held_work(draft):
        notes.append(f"Run {held.run} is held, as {held.reason}. See `diff`, and then `publish` or `discard` it.")
    if state and state.holding:
        notes.append("The cube was rolled back, so runs hold their work until `publish` is called.")
    notes += _frozen_notes(state, partitions) if state else []
    missing = gaps(state, state.groups) if state else []
    stale = not state or not prepared or any(p.stale for p in partitions)
    return Status(
        cube=context.model.name,
        generation=stored.head.generation if state else None,
        published=datetime.fromtimestamp(stored.head.committed_ms / 1000, UTC) if state else None,
        complete=bool(state) and not missing,
        stale=stale,
        stale_since=_stale_since(latest, prepared) if stale and state else None,
        partitions=partitions,
        dimensions=[_dimension(name, each) for name, each in processed.items()],
        key_errors=key_error_totals(state, duplicates) if state else [],
        notes=missing + notes,
        last_run=last.status if last else None,
        held=held,
        holding=bool(state and state.holding),
    )


def runs(context: Context, most: int) -> History:
    carried = context.draft().runs
    with context.explained(StoreError, "cannot read the history"):
        records = history.read(history.history_table(context.spark, context.model), most, carried)
    return History(adapter(Run).validate_python(record) for record in records)


def _dimension(name: str, processed: Processed) -> DimensionStatus:
    state, stale = processed.stored.state, processed.step.action != Action.SKIP
    word = Stage.PROCESSED if state.processed else Stage.UNPROCESSED
    return DimensionStatus(name, word, state.members, stale, edits_wait=state.edits_wait and stale)


def _partitions(state: CubeState | None, tasks: Sequence[Task]) -> list[PartitionStatus]:
    """As stored, and as a run would find them."""
    groups = state.groups if state else {}
    partitions = {
        (name, p.id): _partition(state, name, p) for name, group in groups.items() for p in group.partitions.values()
    }
    order = {(name, p.id): p.key.order for name, group in groups.items() for p in group.partitions.values()}
    for task in tasks:
        key = (task.group, task.built.id)
        order[key] = task.built.key.order
        own = partitions.get(key, PartitionStatus(task.group, task.built.label, Stage.UNPROCESSED))
        stale = task.due and (task.action != Action.INDEX or task.tied)
        partitions[key] = replace(
            own,
            stale=stale,
            reason=task.reason,
            inserted_batch_id=task.found.inserted,
            updated_batch_id=task.found.updated,
            rows_left_out=task.built.frozen.left_out if task.built.frozen else 0,
        )
    return [partitions[key] for key in sorted(partitions, key=lambda key: (key[0], order[key]))]


def _partition(state: CubeState | None, group: str, p: Partition) -> PartitionStatus:
    whole = state is not None and set(p.aggregations) >= state.layout.groups[group].aggregations.keys()
    name = Stage.UNPROCESSED if not p.read else Stage.PROCESSED if whole else Stage.DATA_ONLY
    version = p.read.version if p.read else None
    own = PartitionStatus(group, p.label, name, p.behind, "", p.tally.rows, version, p.inserted, p.updated, p.watermark)
    return replace(own, state=Stage.FROZEN, rows_left_out=p.frozen.left_out) if p.frozen else own


def _frozen_notes(state: CubeState, partitions: Sequence[PartitionStatus]) -> list[str]:
    notes = []
    for name, group in state.layout.model.groups.items():
        stored, frozen = state.layout.groups[name], state.groups[name].frozen
        if late := [p for p in partitions if p.measure_group == name and p.rows_left_out]:
            rows = counted(sum(p.rows_left_out for p in late), "row")
            notes.append(f"{name} leaves out {rows} that arrived for frozen {some(p.partition for p in late)}.")
        for role in group.roles.values():
            kept = {p.label: p.frozen.contents.members_of(role.name) for p in frozen if p.frozen}
            present = state.dimensions[role.dimension]
            if earlier := [label for label, members in kept.items() if members and members.generation != present]:
                notes.append(f"{name} keeps {some(earlier)} under the members of {role.name} that they froze with.")
        lacking: dict[str, list[str]] = {}
        for measure_name, measure in group.measures.items():
            states = [each for call in measure.calls for each in call.states if not each.counts_rows]
            if own := state.lacking_states(name, [stored.columns[each.id] for each in states]):
                lacking.setdefault(some(p.label for p in own), []).append(measure_name)
        notes += [f"{name} has no {some(names)} for frozen {labels}." for labels, names in lacking.items()]
    return notes


def _stale_since(latest: Sequence[Run], prepared: Prepared | None) -> datetime | None:
    """The last moment at which the cube is known to have been current."""
    known, is_published = [], False
    for run in latest:
        if run.operation == Operation.ROLLBACK and run.ok:
            break  # the runs before it may have been undone
        if run.whole and (run.status == Outcome.SUCCEEDED or (run.held and is_published)):
            known.append(run.started)
        if run.held or (run.operation == Operation.PUBLISH and run.ok):
            is_published = not run.held
    due = [task for task in prepared.tasks if task.due] if prepared else []
    # A quiet source is no fault: where only Delta facts moved, the cube was current until their next commit.
    if prepared and prepared.draft.state and due and not any(task.tied or task.built.behind for task in due):
        firsts = []
        for name in {task.group for task in due}:
            pinned, before = prepared.observations[name].facts.pinned(), prepared.draft.group(name).read
            after = before.version if before and before.table_id == pinned.reading.table_id else None
            commits = [] if after is None else pinned.table.commits(max((pinned.reading.version or 0) - after, 0) + 20)
            firsts.append(next((c.committed_ms for c in commits if c.version - 1 == after), 0))
        if min(firsts):
            known.append(datetime.fromtimestamp(min(firsts) / 1000, UTC))
    return max(known, default=None)
