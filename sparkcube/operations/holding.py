"""Looks at held work, publishes it, or drops it."""

from dataclasses import replace
from datetime import UTC, datetime

from sparkcube.errors import ProcessError, UsageError
from sparkcube.lake.cube_table import Overlay
from sparkcube.lake.draft import Draft
from sparkcube.operations.calendars import calendar_notes
from sparkcube.planning.copies import steps_between
from sparkcube.planning.request import Request
from sparkcube.processing.context import Context
from sparkcube.processing.record import Recorder
from sparkcube.processing.retries import until_done
from sparkcube.processing.safety import require_safe_store
from sparkcube.results.runs import Operation, Run
from sparkcube.results.shown import adapter
from sparkcube.results.status import HeldWork
from sparkcube.store.state import CubeState
from sparkcube.words import some


def held_work(draft: Draft) -> HeldWork | None:
    if not draft.has_held:
        return None
    state = draft.held.built
    run: Run = adapter(Run).validate_python(state.run)
    reasons = {
        "asked": "the run was asked to hold it",
        "check": f"a check failed ({some(check.check for check in run.checks if check.blocks)})",
        "rollback": "the cube was rolled back",
    }
    since = datetime.fromtimestamp(draft.held.head.committed_ms / 1000, UTC)
    return HeldWork(run.cube, run.id, since, reasons[state.held or "asked"], run.checks)


def held_cube(context: Context) -> tuple[Overlay, HeldWork]:
    draft = context.draft()
    work = held_work(draft)
    if work is None:
        raise _nothing_held(context, "ask")
    return draft.with_held().base, work


def publish(context: Context) -> Run:
    """Whatever its checks said. With nothing held, it only ends the holding that a rollback began."""
    recorder = Recorder(context, Operation.PUBLISH, calendar_notes)

    def attempt(request: Request) -> None:
        draft = writable_draft(context).with_held()
        published = draft.cube.state
        if not draft.on_held and not (published and published.holding):
            raise _nothing_held(context, "publish")
        state = draft.top.built
        require_members(context, state, "the held work", "Process the cube, which builds it again.")
        recorder.intends(draft, steps_between(published, state, "the held work"))
        if work := held_work(draft):
            recorder.checked(work.checks)
            recorder.note(f"published the work that run {work.run} held, as {work.reason}")
        if published and published.holding:
            recorder.note("runs publish their work again")
        recorder.will_commit(draft)
        with context.explained(ProcessError, f"cannot publish {context.model.name}", "The work is still held."):
            draft = draft.publish(replace(state, run=recorder.carried_whole()), [], set())
        context.remember(draft)
        recorder.finished_all()
        recorder.landed(draft)

    with recorder.recording():
        until_done(context, Request(), attempt)
    return recorder.run


def discard(context: Context) -> Run:
    recorder = Recorder(context, Operation.DISCARD)

    def attempt(request: Request) -> None:
        draft = writable_draft(context)
        work = held_work(draft)
        if work is None:
            raise _nothing_held(context, "discard")
        recorder.intends(draft, [])
        recorder.keep_earlier_runs()
        with context.explained(ProcessError, f"cannot discard the held work of {context.model.name}"):
            # It came through staging, where a later run would find it again.
            if draft.with_staged().continues:
                draft.staging.commit(None, [], [])
            draft.held.commit(None, [], [])
        if context.stored().head.token != draft.cube.head.token:
            raise ProcessError("another run published the cube meanwhile, perhaps with this work. See `history`.")
        recorder.note(f"dropped the work that run {work.run} held")

    with recorder.recording():
        until_done(context, Request(), attempt)
    return recorder.run


def require_members(context: Context, state: CubeState, what: str, advice: str) -> None:
    stored = context.dimensions({generation.table for generation in state.generations})
    if gone := [each for each in state.generations if not stored[each.table].state.holds(each)]:
        names = [name for name, generation in state.dimensions.items() if generation in gone] or ["a frozen partition"]
        raise ProcessError(
            f"{what} needs members of {some(names)} that are no longer stored. The cube is unchanged. {advice}"
        )


def writable_draft(context: Context) -> Draft:
    draft = context.draft()
    require_safe_store(context, draft.cube)
    return draft


def _nothing_held(context: Context, verb: str) -> UsageError:
    return UsageError(
        f"{context.model.name} has no held work to {verb}. A run holds its work if a check fails, or with hold=True."
    )
