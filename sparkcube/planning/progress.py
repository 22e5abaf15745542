"""The state before a run's first batch, which remembers all the work to come, and after each batch."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache, partial

from sparkcube.model.layout import Layout
from sparkcube.planning.changes import Expired, Observed
from sparkcube.planning.contents import contents_of, derived
from sparkcube.planning.request import Request
from sparkcube.planning.tasks import Scope, Task
from sparkcube.results.runs import Action
from sparkcube.store.names import DETAIL, ERRORS, TALLY
from sparkcube.store.state import CubeState, Frozen, Generation, GroupState, Partition, Tally


def opening(
    layout: Layout,
    dimensions: Mapping[str, Generation],
    old: CubeState | None,
    observed: Mapping[str, Observed],
    tasks: Iterable[Task],
    request: Request,
) -> CubeState:
    groups = {
        name: GroupState(own.read, {}, {id_: replace(p, read=own.read) for id_, p in own.expired.items()})
        for name, own in observed.items()
    }
    contents = cache(partial(contents_of, CubeState(layout, dict(dimensions), {})))
    for task in tasks:
        # An aggregation that left the model goes whenever a neighbour's folder is rewritten.
        wanted = layout.groups[task.group].aggregations if task.group in layout.groups else {}
        built = replace(task.built, aggregations=tuple(id_ for id_ in task.built.aggregations if id_ in wanted))
        if built.inputs != _inputs_mark(layout, task.group):
            built = replace(built, inputs="")  # and so do its inputs
        if request.careful and task.scope == Scope.LEFT_OUT and task.action in (Action.FULL, Action.DROP):
            # Only a scan shows this, and the next run would trust the log again.
            built = replace(built, rebuild=task.reason)
        built = _waiting(built, task)
        if task.action == Action.SKIP and task.freezes:
            built = replace(built, frozen=Frozen(contents(task.group)))
        groups.setdefault(task.group, GroupState()).partitions[built.id] = built
    earlier = {*old.retired, *(generation.table for generation in old.dimensions.values())} if old else set()
    return CubeState(
        layout,
        dict(dimensions),
        groups,
        retired=tuple(sorted(earlier - {generation.table for generation in dimensions.values()})),
        request=request.identity,
        thawed=old.thawed if old else {},
        counted=old.counted if old and old.request == request.identity else {},
    )


def after(state: CubeState, batch: Iterable[Task]) -> CubeState:
    """The state that a batch commits. What its job counts is added when the state is read."""
    groups = {name: GroupState(g.read, dict(g.partitions), dict(g.expired)) for name, g in state.groups.items()}
    layout, contents = state.layout, cache(partial(contents_of, state))
    for task in batch:
        group, id_ = groups[task.group], task.built.id
        if task.action == Action.DROP:
            del group.partitions[id_]
            if isinstance(task.found.change, Expired) and task.found.tally.rows:
                group.expired[id_] = Partition(id_, task.built.key, read=task.read, tally=task.found.tally)
            continue
        done = _done(task, _inputs_mark(layout, task.group))
        if done.frozen:
            frozen = replace(done.frozen, contents=derived(layout, task.group, done.frozen.contents))
            if TALLY in task.build:
                frozen = replace(frozen, source=task.built.in_source)
            done = replace(done, frozen=frozen, behind=False, rebuild="")
        elif task.freezes:
            done = replace(done, frozen=Frozen(contents(task.group)))
        group.partitions[id_] = done
    return replace(state, groups={n: g for n, g in groups.items() if n in state.layout.groups or g.partitions})


def _waiting(built: Partition, task: Task) -> Partition:
    if task.action == Action.SKIP:
        return replace(built, read=task.read, behind=built.behind and task.read == built.read)
    if built.frozen and task.action != Action.DROP:
        return replace(built, read=task.read, blocks=task.tied)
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
