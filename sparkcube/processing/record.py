"""The record of a run: what it planned, what it has done, and its entry in the history."""

import time
import uuid
from collections.abc import Callable, Container, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from sparkcube.errors import ProcessError, RefusedStoreError, SparkCubeError, UsageError
from sparkcube.lake import history
from sparkcube.lake.cube_table import Draft
from sparkcube.planning.key_errors import key_error_totals
from sparkcube.planning.request import Request
from sparkcube.planning.tasks import Task
from sparkcube.processing.context import Context, log
from sparkcube.processing.prepared import Prepared
from sparkcube.results.runs import Action, Outcome, Run, Step

STEPS_IN_STATE = 200

Key = tuple[str, str]
"""A measure group, and the name of a partition."""


class Recorder:
    def __init__(self, context: Context, request: Request, notes: Callable[[Context], list[str]]) -> None:
        """`notes` looks over the cube that a run has left."""
        self.context, self._clock, self._notes = context, time.monotonic(), notes
        self.run = Run(
            context.model.name, uuid.uuid4().hex[:16], datetime.now(UTC), type=request.type, whole=request.whole
        )
        self._steps: list[Step] = []
        self._done: dict[Key, Step] = {}
        self._landed: dict[Key, Step] = {}
        """Those of the done steps that are published, and so cannot be lost to a rival."""
        self._failed: dict[Key, str] = {}
        self._inherited: list[history.Record] = []

    def planned(self, prepared: Prepared) -> None:
        plan, draft = prepared.plan, prepared.draft
        self._steps, self._failed = plan.steps, {}
        if not draft.continues:
            self._done = dict(self._landed)
        earlier = {step.dimension: step for step in self.run.dimensions}
        dimensions = [earlier.get(s.dimension, s) if s.action == Action.SKIP else s for s in plan.dimensions]
        self.run = replace(self.run, dimensions=dimensions, versions=self.run.versions | plan.versions)
        self._inherited += [r for r in draft.runs if r["id"] not in (self.run.id, self.context.memory.recorded_run)]

    def finished(self, batch: Sequence[Task]) -> None:
        for step in self._steps_of(_keys(batch)):
            if not (step.action == Action.INDEX and _key(step) in self._done):
                self._done[_key(step)] = step

    def failed(self, batch: Sequence[Task], error: Exception) -> None:
        self._failed |= dict.fromkeys(_keys(batch), str(error))

    def published(self, prepared: Prepared, draft: Draft) -> None:
        self._landed = dict(self._done)
        duplicates = {name: each.state.duplicates for name, each in prepared.dimensions.items()}
        totals = key_error_totals(draft.cube.built, duplicates)
        self.run = replace(self.run, key_errors=totals, generation=draft.cube.head.generation)

    def carried(self, batch: Sequence[Task]) -> dict[str, object]:
        """What `history` shows of this run if it is killed after this batch."""
        steps = self._steps_of(_keys(batch) | self._done.keys())
        return replace(self._so_far(Outcome.INTERRUPTED), steps=steps[:STEPS_IN_STATE]).as_dict()

    def close(self, error: BaseException | None = None) -> Run:
        """Add the run to the history, and return it."""
        if error is None:
            self._take_notes()
        self.run = run = self._so_far(Outcome.FAILED if error else Outcome.SUCCEEDED)
        if error:
            message = str(error) if isinstance(error, SparkCubeError) else f"stopped by {type(error).__name__}"
            self.run = run = replace(run, error=message, refused=isinstance(error, UsageError))
        if isinstance(error, RefusedStoreError):
            return run
        context, record = self.context, replace(run, steps=[s for s in run.steps if s.action != Action.SKIP]).as_dict()
        try:
            with context.explained(ProcessError, "the run could not be added to the history"):
                history.append(history.history_table(context.spark, context.model), [*self._inherited, record])
        except SparkCubeError as failure:
            # The cube is as the run left it, so this must not turn a success into a failure or hide the real error.
            log.warning("%s", failure)
            return run
        in_a_commit = any(s.state and s.state.run.get("id") == run.id for s in context.memory.cubes.values())
        if run.generation is not None and in_a_commit:
            context.memory.recorded_run = run.id
        return run

    def _take_notes(self) -> None:
        try:
            self.run = replace(self.run, notes=self._notes(self.context))
        except SparkCubeError as failure:
            log.warning("%s", failure)  # the cube is published, so this must not fail the run
        for note in self.run.notes:
            log.warning("%s: %s", self.run.cube, note)

    def _steps_of(self, keys: Container[Key]) -> list[Step]:
        return [step for step in self._steps if _key(step) in keys]

    def _so_far(self, status: Outcome) -> Run:
        def outcome(step: Step) -> Step:
            key = _key(step)
            undone = step.action != Action.SKIP and (key not in self._done or key in self._failed)
            return replace(step, error=self._failed.get(key, "not reached")) if undone else self._done.get(key, step)

        listed = set(map(_key, self._steps))
        steps = [*map(outcome, self._steps), *(step for key, step in self._done.items() if key not in listed)]
        return replace(
            self.run,
            status=status,
            steps=steps,
            skipped=sum(step.action == Action.SKIP for step in steps),
            seconds=round(time.monotonic() - self._clock, 3),
            timings=dict(self.context.timings),
        )


def _key(step: Step) -> Key:
    return step.measure_group, step.partition


def _keys(batch: Sequence[Task]) -> set[Key]:
    return {(task.group, task.built.label) for task in batch}
