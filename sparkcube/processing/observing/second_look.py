"""A source with no versions is looked at once more before a run publishes, in case it was read in mid-reload."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from sparkcube.compute.tally import slices
from sparkcube.planning.request import Request
from sparkcube.planning.tasks import Scope, Task
from sparkcube.processing.context import Context
from sparkcube.processing.observing.group import Observation
from sparkcube.processing.retries import SourceMoved
from sparkcube.store.state import Tally


def require_unmoved_sources(
    context: Context, request: Request, observations: Mapping[str, Observation], tasks: Sequence[Task]
) -> None:
    """The guard of a batch sees only the partitions that it builds, not those that it drops or skips."""
    for name, observation in observations.items():
        source, own = observation.source, [task for task in tasks if task.group == name]
        if source is None or source.read is None or source.read.version is not None:
            continue
        if not any(task.due and not task.found.is_unchanged for task in own):
            continue
        now = _tallies(context, observation, source.read.ceiling)
        planned = {task.built.id: task.found.tally for task in own}
        compared = {task.built.id for task in own if task.scope != Scope.LEFT_OUT and not task.built.frozen}
        if request.partitions is None:
            compared |= now.keys() - planned.keys() - observation.observed.expired.keys()
        if any(now.get(id_, Tally()) != planned.get(id_, Tally()) for id_ in compared):
            raise SourceMoved([name])


def _tallies(context: Context, observation: Observation, ceiling: int | None) -> dict[int, Tally]:
    """Later batch ids are new facts, for the next run. In a partition that shrank, they are the rest of a reload."""
    star, now = observation.facts.star, defaultdict[int, Tally](Tally)
    rows = star.rows(star.narrow(context.afresh(observation.facts.pinned()).frame))
    for each in slices(star, rows, ceiling=ceiling):
        if not each.held or each.partition in observation.shrunken:
            now[each.partition] = now[each.partition].plus(each.tally)
    return dict(now)
