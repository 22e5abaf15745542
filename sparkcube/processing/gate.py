"""Decides whether a cube that is wholly staged is published or held."""

from collections.abc import Callable
from dataclasses import replace

from sparkcube.errors import CheckError, ProcessError
from sparkcube.lake.draft import Draft
from sparkcube.processing.context import Context
from sparkcube.processing.prepared import Prepared
from sparkcube.processing.record import Recorder
from sparkcube.results.findings import CheckResult
from sparkcube.results.runs import Moment
from sparkcube.store.state import HeldFor
from sparkcube.words import counted

Checker = Callable[[Context, Draft], list[CheckResult]]
"""Evaluates the checks of a draft's model on the draft, against the published cube."""


def is_gated(prepared: Prepared) -> bool:
    """Whether nothing of the run may be published before all of it is done."""
    return _reason_to_hold(prepared) is not None or bool(prepared.opening.layout.model.checks)


def pass_gate(context: Context, prepared: Prepared, draft: Draft, recorder: Recorder, check: Checker) -> None:
    """Raises if a check fails, once the work is held."""
    name, checks, results = context.model.name, prepared.opening.layout.model.checks, []
    if checks:
        context.tell(Moment.CHECKING, f"evaluating {counted(len(checks), 'check')}")
        with context.stage("check"):
            results = check(context, draft)
    recorder.checked(results)
    failed = [result for result in results if result.blocks]
    reason: HeldFor | None = "check" if failed else _reason_to_hold(prepared)
    state = replace(draft.top.built, run=recorder.carried(()), request="", counted={})
    verb = "hold" if reason else "publish"
    advice = "Its batches are kept, and the next run goes on from them."
    with context.stage(verb), context.explained(ProcessError, f"cannot {verb} {name}", advice):
        draft = draft.hold(state, reason) if reason else draft.publish(state, [], set())
    context.remember(draft)
    recorder.landed(draft, prepared)
    context.tell(Moment.COMMITTED, "held the work" if reason else "published the cube")
    if failed:
        advice = (
            "Readers still see the cube as it was, and the work is held. Mend the source and run again; or look at "
            "it with `held` and `diff`, and then `publish` or `discard` it."
        )
        raise CheckError("\n".join([*map(str, failed), advice]))


def _reason_to_hold(prepared: Prepared) -> HeldFor | None:
    published = prepared.draft.cube.state
    if prepared.request.hold:
        return "asked"
    return "rollback" if published and published.holding else None
