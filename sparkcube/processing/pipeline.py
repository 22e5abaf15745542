"""A run, from top to bottom. Each step makes a frozen value from those before it, and changes none of them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from enum import Enum, auto
from functools import cache, partial

from sparkcube.compute.star import Star
from sparkcube.errors import ProcessError, SourceError, SparkCubeError, UsageError
from sparkcube.lake.draft import Draft
from sparkcube.lake.fence import Outrun
from sparkcube.lake.sources import Pinned
from sparkcube.model.layout import Layout
from sparkcube.planning import progress, schedule
from sparkcube.planning.contents import with_kept_values
from sparkcube.planning.request import DimensionType, Request
from sparkcube.planning.tasks import Task
from sparkcube.processing.binding.cube import bind_sources
from sparkcube.processing.building.commit import commit_batch
from sparkcube.processing.building.overflow import in_placing, naming_overflow
from sparkcube.processing.context import Context
from sparkcube.processing.dimensions.process import Processed, process_dimensions
from sparkcube.processing.facts import Facts
from sparkcube.processing.gate import Checker, is_gated, pass_gate
from sparkcube.processing.inboxes import with_inboxes
from sparkcube.processing.observing.group import Observation, as_stored, observe_group
from sparkcube.processing.observing.second_look import require_unmoved_sources
from sparkcube.processing.pinning import Sources, pin_facts, pin_sources
from sparkcube.processing.prepared import Prepared, in_words
from sparkcube.processing.record import Recorder
from sparkcube.processing.retries import until_done, watching
from sparkcube.processing.safety import require_own_place, require_safe_store
from sparkcube.processing.starting import Start, from_latest_work, from_published
from sparkcube.results.runs import Moment, Plan, ProcessType, Run
from sparkcube.store.state import CubeState


class Purpose(Enum):
    RUN = auto()
    PLAN = auto()
    """As a run would go, with nothing stored."""
    INSPECT = auto()
    """How the published cube stands to its sources, whether or not a run could go on."""


def process(context: Context, request: Request, recorder: Recorder, check: Checker) -> Run:
    """The record of the run, which is also stored and, if it fails, put on the error."""
    requests = [request]
    if request.lazy:
        index = replace(request, type=ProcessType.INDEX, thaw=None, lazy=False, through_batch=None)
        requests.append(replace(index, dimensions=DimensionType.SKIP))

    def attempt(own: Request) -> None:
        _execute(context, _prepare(context, own, Purpose.RUN), recorder, check)

    with recorder.recording():
        for each in requests:
            until_done(context, each, attempt)
    return recorder.run


def plan(context: Context, request: Request) -> Plan:
    return until_done(context, request, lambda own: _prepare(context, own, Purpose.PLAN)).plan


def inspect(context: Context, request: Request) -> Prepared:
    return until_done(context, request, lambda own: _prepare(context, own, Purpose.INSPECT))


def _prepare(context: Context, request: Request, purpose: Purpose) -> Prepared:
    """Pin, bind, process the dimensions, observe and decide."""
    with context.stage("read the state"):
        start = _read_state(context, request, purpose)
    draft, old = start.draft, start.state
    if request.through_batch is not None and not any(group.inserted for group in context.model.groups.values()):
        raise UsageError("stopping at a batch id needs 'batch_ids' in the model.")
    if not request.reads_sources:
        return _prepare_clearing(context, request, start)

    with context.stage("pin the sources"):
        context = with_inboxes(context)
        sources = pin_sources(context, request, draft)
        layout = with_kept_values(bind_sources(context, sources), old, for_all=request.keeps_old_values)
    for name, group in old.groups.items() if old else ():
        start.require_kept(layout, name, group.frozen)

    context.tell(Moment.DIMENSION, "looking at the dimensions")
    with context.stage("process the dimensions"):
        write = purpose == Purpose.RUN
        dimensions = process_dimensions(context, request, old, layout.dimensions, sources.members, write=write)

    context.tell(Moment.OBSERVING, "finding what changed")
    with context.stage("find what changed"), context.explained(ProcessError, f"cannot plan {context.model.name}"):
        observations = _observe(context, request, start, layout, sources, dimensions)

    observed = {name: each.observed for name, each in observations.items()}
    tasks = schedule.tasks_of(layout, old, observed, request)
    generations = {name: each.generation for name, each in dimensions.items()}
    opening = progress.opening(layout, generations, old, observed, tasks, request)
    return Prepared(request, draft, opening, tasks, observations, dimensions, sources.facts)


def _execute(context: Context, prepared: Prepared, recorder: Recorder, check: Checker) -> None:
    """Build and commit each batch. All but the last are staged, and the last publishes them, unless a gate must."""
    request, draft, state = prepared.request, prepared.draft, prepared.opening
    due, done, errors = sum(task.due for task in prepared.tasks), 0, list[SparkCubeError]()
    recorder.planned(prepared)
    context.tell(Moment.PLANNED, f"{due:,} of {len(prepared.tasks):,} partitions need work", 0, due)
    if not due and not draft.continues and not draft.on_held and state == draft.state:
        recorder.landed(draft, prepared)
        return

    recorder.will_commit(draft)
    batches = schedule.batches(prepared.tasks, request.batch_size)
    for number, batch in enumerate(batches, 1):
        name, last = f"batch {number} of {len(batches)}", number == len(batches) and not errors
        context.tell(Moment.BATCH, f"computing {name}: {in_words(prepared, batch) or 'the state'}", done, due)
        following = replace(progress.after(state, batch), run=recorder.carried(batch))
        try:
            with context.stage(name):
                draft = _commit(context, prepared, draft, state, following, batch, last=last)
        except (ProcessError, SourceError) as error:
            recorder.failed(batch, error)
            errors.append(error)
            if request.keep_going:
                continue
            break
        state, done = draft.state or state, done + len(batch)
        recorder.finished(batch)
        if not draft.continues:
            recorder.landed(draft, prepared)
        context.tell(Moment.COMMITTED, f"{'staged' if draft.continues else 'published'} {name}", done, due)

    if errors and len(batches) > 1:
        kept = f"{done:,} of {due:,} partitions are done and kept; the next run goes on from them."
        raise ProcessError("\n".join([*map(str, errors[:5]), kept])) from errors[0]
    if errors:
        raise errors[0]
    if is_gated(prepared):
        pass_gate(context, prepared, draft, recorder, check)


def _read_state(context: Context, request: Request, purpose: Purpose) -> Start:
    draft = context.draft()
    if purpose == Purpose.INSPECT:
        return from_published(context, request, draft)
    if purpose == Purpose.RUN:
        require_safe_store(context, draft.cube)
    else:
        require_own_place(context, draft.cube)
    return from_latest_work(context, request, draft)


def _observe(
    context: Context,
    request: Request,
    start: Start,
    layout: Layout,
    sources: Sources,
    dimensions: Mapping[str, Processed],
) -> dict[str, Observation]:
    def pinned(name: str) -> Pinned:
        return sources.facts.get(name) or pin_facts(context, start.draft, [context.model.groups[name]])[name]

    members, observations = {name: each.members for name, each in dimensions.items()}, {}
    with watching(context, request, sources.facts):
        for name in layout.groups:
            facts = Facts(Star(layout, name, members, request.careful), cache(partial(pinned, name)))
            with naming_overflow(partial(in_placing, facts)):
                observations[name] = observe_group(context, request, start, facts, dimensions)
    return observations


def _prepare_clearing(context: Context, request: Request, start: Start) -> Prepared:
    """The stored model and members stay, and no source is read."""
    state = start.state or start.draft.cube.built
    layout, observations = state.layout, {}
    for name, group in layout.model.groups.items():
        facts = Facts(Star(layout, name, {}), partial(context.pin, group.source))
        observations[name] = as_stored(facts, state)
    observed = {name: each.observed for name, each in observations.items()}
    tasks = schedule.tasks_of(layout, state, observed, request)
    opening = progress.opening(layout, state.dimensions, state, observed, tasks, request)
    return Prepared(request, start.draft, opening, tasks, observations)


def _commit(
    context: Context,
    prepared: Prepared,
    draft: Draft,
    state: CubeState,
    following: CubeState,
    batch: Sequence[Task],
    *,
    last: bool,
) -> Draft:
    publish = not is_gated(prepared) and (last or (prepared.request.publish_each_batch and not following.blocked))
    if not publish and context.stored().head.token != draft.cube.head.token:
        raise Outrun  # what is staged from here could never be published
    what = f"cannot process {in_words(prepared, batch, with_groups=True) or context.model.name}"
    explained = context.explained(ProcessError, what, "Nothing of this batch was stored.")
    with explained, watching(context, prepared.request, prepared.pins_read_by(batch)):
        if publish or last:
            require_unmoved_sources(context, prepared.request, prepared.observations, prepared.tasks)
        draft = commit_batch(prepared, draft, state, following, batch, publish=publish, last=last and publish)
    context.remember(draft)
    return draft
