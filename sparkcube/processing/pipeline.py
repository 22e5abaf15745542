"""Everything up to the plan: pin the sources, process the dimensions, observe the facts, decide."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial

from pyspark.sql import DataFrame

from sparkcube.compute.frames import named
from sparkcube.compute.star import Star
from sparkcube.errors import ProcessError, UsageError
from sparkcube.lake.cube_table import Draft
from sparkcube.lake.session import side_by_side
from sparkcube.lake.sources import Pinned, identified
from sparkcube.model.dimensions import Dimension
from sparkcube.model.groups import MeasureGroup
from sparkcube.model.layout import Layout
from sparkcube.planning import schedule
from sparkcube.planning.changes import as_built
from sparkcube.planning.request import Request
from sparkcube.planning.schedule import Observed, Task
from sparkcube.processing.binding.groups import bind
from sparkcube.processing.context import Context
from sparkcube.processing.dimensions.process import DimensionRun, Processed
from sparkcube.processing.facts import Facts
from sparkcube.processing.observing.group import observe_group
from sparkcube.results.runs import Action, Plan, Step
from sparkcube.store.names import DETAIL
from sparkcube.store.state import CubeState

MemberPins = dict[str, dict[str, Pinned]]
"""By dimension, then by join; the key table has the empty name."""


@dataclass(frozen=True)
class Prepared:
    request: Request
    draft: Draft
    opening: CubeState
    """The state before any batch."""
    tasks: list[Task]
    facts: dict[str, Facts]
    dimensions: dict[str, Processed] = field(default_factory=dict)
    versions: dict[str, int | None] = field(default_factory=dict)

    @property
    def plan(self) -> Plan:
        # A changed type gives a partition a new id under its old name, and one step says enough.
        rebuilt = {(task.group, task.built.label) for task in self.tasks if task.work.action == "full"}
        shown = [t for t in self.tasks if t.work.action != "drop" or (t.group, t.built.label) not in rebuilt]
        return Plan(
            self.opening.layout.model.name,
            [_step(task, self.draft) for task in shown],
            [each.step for each in self.dimensions.values()],
            self.versions,
            len(schedule.batches(self.tasks, self.request.batch_size)),
        )


def prepare(
    context: Context, request: Request, *, write: bool, awake: Collection[str] = (), resume: bool = True
) -> Prepared:
    """`awake` names dimensions to process even within their interval. Without `write`, nothing is stored."""
    model = context.model
    if request.through_batch is not None and not any(group.inserted for group in model.groups.values()):
        raise UsageError("stopping at a batch id needs 'batch_ids' in the model.")
    with context.stage("read the state"):
        draft = context.draft()
    if resume:
        # Another request's batches are taken up only by a run that goes on to do all their remaining work.
        draft = draft.resumed(None if request.type == "default" and not request.limited else request.identity)
    if not request.reads_sources:
        return _without_sources(context, request, draft)
    with context.stage("pin the sources"):
        pins, member_pins, layout = _pin(context, request, draft)
    context.tell("dimension", "looking at the dimensions")
    with context.stage("process the dimensions"):
        processed = _process_dimensions(context, request, layout, member_pins, write, awake)
    context.tell("observing", "finding what changed")
    members, facts = {name: each.members for name, each in processed.items()}, {}
    for name, group in model.groups.items():
        pinned = partial(pins.__getitem__, name) if name in pins else partial(_pin_facts, context, draft, group)
        facts[name] = Facts(Star(layout, name, members), cache(pinned))
    with context.stage("find what changed"), context.explained(ProcessError, f"cannot plan {model.name}"):
        observed = {name: observe_group(context, request, draft, own, processed) for name, own in facts.items()}
    opening, tasks = schedule.opened(_new_state(layout, processed, draft.state), draft.state, observed, request)
    return Prepared(request, draft, opening, tasks, facts, processed, _versions(pins, processed))


def pin_dimensions(context: Context, dimensions: Collection[Dimension]) -> MemberPins:
    pins = iter(context.pins([source for dimension in dimensions for source in dimension.sources.values()]))
    return {dimension.name: {join: next(pins) for join in dimension.sources} for dimension in dimensions}


def _process_dimensions(
    context: Context, request: Request, layout: Layout, pins: MemberPins, write: bool, awake: Collection[str]
) -> dict[str, Processed]:
    with context.explained(ProcessError, "cannot read the stored dimensions"):
        stored = context.dimensions([layout.dimensions[name].table for name in pins])

    def process(name: str) -> tuple[str, Processed]:
        dimension, own = context.model.dimensions[name], layout.dimensions[name]
        run = DimensionRun(context, dimension, own, pins[name], write, request.allow_empty)
        return name, run.process(stored[own.table], "update" if name in awake else request.dimensions)

    return dict(side_by_side(context.spark, process, pins))


def _new_state(layout: Layout, processed: Mapping[str, Processed], old: CubeState | None) -> CubeState:
    """The new model and members, still with no partitions."""
    generations = {name: each.generation for name, each in processed.items()}
    earlier = {*old.retired, *(generation.table for generation in old.dimensions.values())} if old else set()
    return CubeState(layout, generations, {}, tuple(sorted(earlier - {g.table for g in generations.values()})))


def _versions(pins: Mapping[str, Pinned], processed: Mapping[str, Processed]) -> dict[str, int | None]:
    versions = {
        f"{name}.{join}".rstrip("."): reading.version
        for name, each in processed.items()
        for join, reading in each.state.read.items()
    }
    return versions | {name: pinned.reading.version for name, pinned in pins.items()}


def _pin_facts(context: Context, draft: Draft, group: MeasureGroup) -> Pinned:
    return identified(context.pin(group.source), draft.group(group.name).read)


def _pin(context: Context, request: Request, draft: Draft) -> tuple[dict[str, Pinned], MemberPins, Layout]:
    """Facts first, so that the members that they use are already there."""
    groups = context.model.groups
    spared = {name: frame for name, g in groups.items() if (frame := _detail_as_facts(request, draft, g)) is not None}
    needed = [name for name in groups if name not in spared]
    found = zip(needed, context.pins([groups[name].source for name in needed]), strict=True)
    pins = {name: identified(pinned, draft.group(name).read) for name, pinned in found}
    member_pins = pin_dimensions(context, context.model.used_dimensions)
    facts = {name: spared[name] if name in spared else pins[name].frame for name in groups}
    members = {name: {join: pinned.frame for join, pinned in own.items()} for name, own in member_pins.items()}
    frames = [*facts.values(), *(frame for own in members.values() for frame in own.values())]
    key = (context.model, [frame.schema for frame in frames])
    if context.memory.layout is None or context.memory.layout[0] != key:
        with context.explained(ProcessError, "cannot check the model against its tables"):
            context.memory.layout = key, bind(context.loaded, facts, members)
    return pins, member_pins, context.memory.layout[1]


def _detail_as_facts(request: Request, draft: Draft, group: MeasureGroup) -> DataFrame | None:
    """The stored detail under the source's column names, where that lets a run do without the source."""
    state = draft.cube.state
    if request.type != "index" or not group.keeps_detail or not state or group.name not in state.layout.groups:
        return None
    stored = state.layout.groups[group.name]
    if not set(group.columns) <= stored.source_types.keys():
        return None
    detail, columns = draft.cube.layer(DETAIL, group.name), {c: stored.detail_column(c) for c in group.columns}
    return detail.selectExpr(*named(columns)) if set(columns.values()) <= set(detail.columns) else None


def _without_sources(context: Context, request: Request, draft: Draft) -> Prepared:
    state = draft.state or draft.cube.built
    observed: Mapping[str, Observed] = {
        name: Observed(group.read, {p.id: as_built(p) for p in group.partitions.values()})
        for name, group in state.groups.items()
    }
    groups = state.layout.model.groups
    facts = {name: Facts(Star(state.layout, name, {}), partial(context.pin, g.source)) for name, g in groups.items()}
    return Prepared(request, draft, *schedule.opened(replace(state, groups={}), state, observed, request), facts)


def _step(task: Task, draft: Draft) -> Step:
    built, action, reason, rows = task.built, task.work.action, task.work.reason, task.work.rows
    if task.left_out and action != "skip":
        action, reason, rows = "skip", f"left out of this run; it needs {action}: {reason}", 0
    elif action == "skip" and draft.continues:
        published = replace(draft, continues=False).group(task.group).partitions.get(built.id)
        if not published or (published.tally, published.aggregations) != (built.tally, built.aggregations):
            reason = "an earlier run staged it, and this one publishes it"
    return Step(
        task.group, built.label, Action(action), reason, rows, task.found.inserted, task.found.updated, built.watermark
    )
