"""All that a run knows before its first batch, and how that reads as a plan."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from sparkcube.lake.draft import Draft, group_in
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
        steps = [self._step(task) for task in schedule.without_replaced(self.tasks)]
        return Plan(
            self.opening.layout.model.name,
            steps,
            [each.step for each in self.dimensions.values()],
            versions | {name: pinned.reading.version for name, pinned in self.pins.items()},
            len(schedule.batches(self.tasks, self.request.batch_size)),
            self._notes(steps),
        )

    def pins_read_by(self, batch: Sequence[Task]) -> dict[str, Pinned]:
        groups = {task.group for task in batch}
        return {name: pinned for name, pinned in self.pins.items() if name in groups}

    def _step(self, task: Task) -> Step:
        built, found, action, reason, rows = task.built, task.found, task.action, task.reason, task.rows
        if action != Action.SKIP and not task.due:
            action, reason, rows = Action.SKIP, f"left out of this run; it needs {action}: {reason}", 0
        elif action == Action.SKIP and (self.draft.continues or self.draft.on_held):
            published = group_in(self.draft.cube.state, task.group).partitions.get(built.id)
            if not published or (published.tally, published.aggregations) != (built.tally, built.aggregations):
                staged = "an earlier run staged it, and this one publishes it"
                reason = staged if self.draft.continues else "it is current in the held work"
        step = Step(task.group, built.label, action, reason, rows, found.inserted, found.updated, built.watermark)
        if action == Action.DROP or (action == Action.CLEAR and not task.keep):
            return replace(step, rows_lost=built.tally.rows)
        if built.frozen:
            return replace(step, frozen=True, rows_left_out=found.arrived)
        return replace(step, frozen=task.freezes and (task.due or task.action == Action.SKIP))

    def _notes(self, steps: Sequence[Step]) -> list[str]:
        notes, published = [], self.draft.cube.state
        for name in self.opening.groups:
            before = {p.label: p for p in group_in(published, name).partitions.values()}
            frozen = [step.partition for step in steps if step.measure_group == name and step.frozen]
            if new := [label for label in frozen if label not in before or not before[label].frozen]:
                notes.append(f"{name} freezes {some(new)}")
            kept = [t.built for t in self.tasks if t.group == name and t.built.frozen and t.action != Action.DROP]
            if fewer := [p.label for p in kept if p.in_source.rows < before.get(p.label, p).in_source.rows]:
                notes.append(f"{name} keeps frozen {some(fewer)}, though rows have left the source")
        if retracted := self.request.retracted:
            notes.append(f"batch {retracted.batch_id} of {retracted.name} is retracted")
        if self.request.erase and self.request.erase.condition is None:
            notes += _left_in_cells(self.opening, self.request.erase.name)
        if self.draft.has_held:
            fate = "goes on from" if self.draft.on_held else "sets aside, for the sake of frozen partitions,"
            notes.append(f"this run {fate} the work that run {self.draft.held.built.run['id']} held")
        if published and published.holding:
            notes.append("the cube was rolled back, so runs hold their work until `publish` is called")
        return notes


def _left_in_cells(state: CubeState, dimension: str) -> list[str]:
    """What erasing the members of a dimension does not reach."""
    notes = []
    for name, group in state.layout.model.groups.items():
        roles = {role.name for role in group.roles.values() if role.dimension == dimension}
        ids = {id_ for p in state.groups[name].frozen if p.is_sealed for id_ in p.aggregations}
        fields = {field for id_ in ids for field in state.layout.groups[name].aggregations[id_].fields}
        if kept := sorted(field.name for field in fields if field.role in roles and not field.hidden):
            notes.append(f"the frozen cells of {name} still have the values of {some(kept, 9)} that they froze with")
    return notes


def in_words(prepared: Prepared, batch: Sequence[Task], *, with_groups: bool = False) -> str:
    """Partitions of different measure groups can have one name."""
    with_groups = with_groups or len(prepared.opening.groups) > 1
    return some(f"{task.group} {task.built.label}" if with_groups else task.built.label for task in batch)
