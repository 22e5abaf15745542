"""What a run starts from: the published cube, or work that is held or staged; and which partitions are frozen."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date, datetime
from zoneinfo import ZoneInfo

from sparkcube.errors import UsageError
from sparkcube.lake.draft import Draft
from sparkcube.model.layout import Layout
from sparkcube.planning import marks
from sparkcube.planning.contents import require_kept
from sparkcube.planning.freezing import NeedsPublished
from sparkcube.planning.request import Request
from sparkcube.processing.context import Context
from sparkcube.results.runs import ProcessType
from sparkcube.store.state import CubeState, Partition


@dataclass(frozen=True)
class Start:
    draft: Draft
    state: CubeState | None
    """The draft's, with the partitions marked that are frozen, and those that are thawed due to be rebuilt."""
    today: date

    def require_kept(self, layout: Layout, name: str, frozen: Collection[Partition]) -> None:
        if self.state is None or not frozen:
            return
        try:
            require_kept(self.state, layout, name, frozen)
        except UsageError:
            if self.draft.on_held or self.draft.continues:
                raise NeedsPublished from None  # what would be lost may never have been published
            raise


def from_published(context: Context, request: Request, draft: Draft) -> Start:
    return _start(context, request, draft, _today(context))


def from_latest_work(context: Context, request: Request, draft: Draft) -> Start:
    today, published = _today(context), draft.cube.state

    def is_of_use(work: CubeState) -> bool:
        return marks.can_go_on_from(work, published, context.model, today)

    if draft.has_held and not request.afresh and is_of_use(draft.held.built):
        draft = draft.with_held()
    staged = draft.with_staged()
    if staged.continues and not request.afresh and is_of_use(staged.staging.built):
        # Another request's batches are taken up only by a run that goes on to do all their remaining work.
        takes_up_any = request.type == ProcessType.DEFAULT and not request.limited
        is_harmless = marks.keeps_frozen(staged.staging.built, draft.state)
        if staged.staging.built.request == request.identity or (takes_up_any and is_harmless):
            draft = staged
    return _start(context, request, draft, today)


def _start(context: Context, request: Request, draft: Draft, today: date) -> Start:
    published = draft.cube.state
    if request.thaw and draft.state is None:
        raise UsageError("the cube has no partitions to thaw yet. Process it without `thaw`.")
    state = draft.state and marks.marked(draft.state, published, context.model, request, today)
    return Start(draft, state, today)


def _today(context: Context) -> date:
    return datetime.now(ZoneInfo(context.time_zone)).date()
