"""The state before a run's first batch, which remembers all the work to come, and after each batch."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from sparkcube.model.layout import Layout
from sparkcube.planning.changes import Observed
from sparkcube.planning.request import Request
from sparkcube.planning.tasks import Scope, Task
from sparkcube.results.runs import Action
from sparkcube.store.names import DETAIL, ERRORS, TALLY
from sparkcube.store.state import CubeState, Generation, GroupState, Partition, Tally


def opening(
    layout: Layout,
    dimensions: Mapping[str, Generation],
    old: CubeState | None,
    observed: Mapping[str, Observed],
    tasks: Iterable[Task],
    request: Request,
) -> CubeState:
    groups = {name: GroupState(own.read) for name, own in observed.items()}
    for task in tasks:
        # An aggregation that left the model goes whenever a neighbour's folder is rewritten.
        wanted = layout.groups[task.group].aggregations if task.group in layout.groups else {}
        built = replace(task.built, aggregations=tuple(id_ for id_ in task.built.aggregations if id_ in wanted))
        if built.inputs != _inputs_mark(layout, task.group):
            built = replace(built, inputs="")  # and so do its inputs
        if request.careful and task.scope == Scope.LEFT_OUT and task.action in (Action.FULL, Action.DROP):
            # Only a scan shows this, and the next run would trust the log again.
            built = replace(built, rebuild=task.reason)
        groups.setdefault(task.group, GroupState()).partitions[built.id] = _waiting(built, task)
    earlier = {*old.retired, *(generation.table for generation in old.dimensions.values())} if old else set()
    return CubeState(
        layout,
        dict(dimensions),
        groups,
        retired=tuple(sorted(earlier - {generation.table for generation in dimensions.values()})),
        request=request.identity,
        counted=old.counted if old and old.request == request.identity else {},
    )


def after(state: CubeState, batch: Iterable[Task]) -> CubeState:
    """The state that a batch commits. What its job counts is added when the state is read."""
    groups = {name: replace(group, partitions=dict(group.partitions)) for name, group in state.groups.items()}
    for task in batch:
        if task.action == Action.DROP:
            del groups[task.group].partitions[task.built.id]
        else:
            groups[task.group].partitions[task.built.id] = _done(task, _inputs_mark(state.layout, task.group))
    return replace(state, groups={n: g for n, g in groups.items() if n in state.layout.groups or g.partitions})


def _waiting(built: Partition, task: Task) -> Partition:
    if task.action == Action.SKIP:
        return replace(built, read=task.read, behind=built.behind and task.read == built.read)
    if task.scope == Scope.LEFT_OUT:
        return replace(built, behind=built.behind or task.action != Action.INDEX)
    if task.tied or task.action == Action.FULL:
        return replace(built, behind=True, rebuild=task.reason, blocks=task.tied)
    return replace(built, behind=built.behind or task.action in (Action.ADD, Action.DROP))


def _inputs_mark(layout: Layout, group: str) -> str:
    return layout.groups[group].inputs_mark if group in layout.groups else ""


def _done(task: Task, inputs: str) -> Partition:
    built = replace(
        task.built,
        read=task.read,
        errors=task.built.errors if ERRORS in task.keep else {},
        aggregations=tuple(sorted((task.keep | task.build) - {TALLY, ERRORS, DETAIL})),
        blocks=False,
        inputs=inputs if DETAIL in task.build or (DETAIL in task.keep and task.built.inputs == inputs) else "",
    )
    if TALLY not in task.keep:
        return replace(built, tally=Tally(), inserted=None, updated=None, behind=False, rebuild="")
    behind = built.behind and task.read == task.built.read
    return replace(built, behind=behind, rebuild="" if task.tied else built.rebuild)
