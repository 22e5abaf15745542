"""All that a run knows before its first batch, and how that reads as a plan."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from sparkcube.lake.cube_table import Draft
from sparkcube.lake.sources import Pinned
from sparkcube.planning import schedule
from sparkcube.planning.request import Request
from sparkcube.planning.tasks import Task
from sparkcube.processing.dimensions.process import Processed
from sparkcube.processing.observing.group import Observation
from sparkcube.results.runs import Action, Plan, Step
from sparkcube.store.state import CubeState
from sparkcube.words import some


@dataclass(frozen=True)
class Prepared:
    request: Request
    draft: Draft
    opening: CubeState
    """The state before any batch."""
    tasks: list[Task]
    observations: Mapping[str, Observation]
    dimensions: Mapping[str, Processed] = field(default_factory=dict)
    pins: Mapping[str, Pinned] = field(default_factory=dict)
    """Of the facts, by measure group."""

    @property
    def plan(self) -> Plan:
        versions = {
            f"{name}.{join}" if join else name: reading.version
            for name, each in self.dimensions.items()
            for join, reading in each.state.read.items()
        }
        return Plan(
            self.opening.layout.model.name,
            [self._step(task) for task in schedule.without_replaced(self.tasks)],
            [each.step for each in self.dimensions.values()],
            versions | {name: pinned.reading.version for name, pinned in self.pins.items()},
            len(schedule.batches(self.tasks, self.request.batch_size)),
        )

    def pins_read_by(self, batch: Sequence[Task]) -> dict[str, Pinned]:
        groups = {task.group for task in batch}
        return {name: pinned for name, pinned in self.pins.items() if name in groups}

    def _step(self, task: Task) -> Step:
        built, found, action, reason, rows = task.built, task.found, task.action, task.reason, task.rows
        if action != Action.SKIP and not task.due:
            action, reason, rows = Action.SKIP, f"left out of this run; it needs {action}: {reason}", 0
        elif action == Action.SKIP and self.draft.continues:
            published = replace(self.draft, continues=False).group(task.group).partitions.get(built.id)
            if not published or (published.tally, published.aggregations) != (built.tally, built.aggregations):
                reason = "an earlier run staged it, and this one publishes it"
        return Step(task.group, built.label, action, reason, rows, found.inserted, found.updated, built.watermark)


def in_words(prepared: Prepared, batch: Sequence[Task], *, with_groups: bool = False) -> str:
    """Partitions of different measure groups can have one name."""
    with_groups = with_groups or len(prepared.opening.groups) > 1
    return some(f"{task.group} {task.built.label}" if with_groups else task.built.label for task in batch)
