"""The record of a run: what it planned, what it has done, and its entry in the history."""

import time
import uuid
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime

from sparkcube.errors import ProcessError, RefusedStoreError, SparkCubeError, UsageError
from sparkcube.lake import history
from sparkcube.lake.cube_table import Overlay
from sparkcube.lake.draft import Draft
from sparkcube.planning.key_errors import key_error_totals
from sparkcube.planning.tasks import Task
from sparkcube.processing.context import Context, log
from sparkcube.processing.prepared import Prepared
from sparkcube.processing.totals import Totals, totals_of
from sparkcube.results.findings import CheckResult, Total
from sparkcube.results.runs import Action, Operation, Outcome, ProcessType, Run, Step
from sparkcube.store.lineage import has_changed

STEPS_IN_STATE = 200

Key = tuple[str, str]
"""A measure group, and the name of a partition."""


class Recorder:
    def __init__(
        self,
        context: Context,
        operation: Operation,
        notes: Callable[[Context], list[str]] = lambda context: [],
        type_: ProcessType = ProcessType.DEFAULT,
        *,
        whole: bool = False,
    ) -> None:
        """`notes` looks over the cube that a run has left."""
        self.context, self._clock, self._notes = context, time.monotonic(), notes
        id_, now = uuid.uuid4().hex[:16], datetime.now(UTC)
        self.run = Run(context.model.name, id_, now, type=type_, whole=whole, operation=operation)
        self._steps: list[Step] = []
        self._done: dict[Key, Step] = {}
        self._landed: dict[Key, Step] = {}
        """Those of the done steps that are published or held, and so cannot be lost to a rival."""
        self._failed: dict[Key, str] = {}
        self._inherited: list[history.Record] = []
        self._before: tuple[Overlay, Totals] | None = None
        self._after: Overlay | None = None

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Whatever happens inside, the run is added to the history. An error of ours gets it as its `run`."""
        try:
            yield
        except (Exception, KeyboardInterrupt) as error:
            self._close(error)
            if isinstance(error, SparkCubeError):
                error.run = self.run
            raise
        self._close(None)

    def planned(self, prepared: Prepared) -> None:
        plan = prepared.plan
        self.intends(prepared.draft, plan.steps)
        earlier = {step.dimension: step for step in self.run.dimensions}
        dimensions = [earlier.get(s.dimension, s) if s.action == Action.SKIP else s for s in plan.dimensions]
        self.run = replace(self.run, dimensions=dimensions, versions=self.run.versions | plan.versions)
        for note in plan.notes:
            self.note(note)

    def intends(self, draft: Draft, steps: list[Step]) -> None:
        self._steps, self._failed = steps, {}
        if not draft.continues:
            self._done = dict(self._landed)
        known = self.context.memory.recorded_runs
        others = (record for record in draft.runs if record["id"] != self.run.id)
        self._inherited = [record for record in others if record["seconds"] > known.get(record["id"], -1)]

    def keep_earlier_runs(self) -> None:
        """A commit replaces the record that the one before it carried, which may be all that is left of a run."""
        context = self.context
        with self._harmless(), context.explained(ProcessError, "an earlier run could not be added to the history"):
            history.keep(history.history_table(context.spark, context.model), self._inherited)
            self._remember(self._inherited)
            self._inherited = []

    def will_commit(self, draft: Draft) -> None:
        self.keep_earlier_runs()
        if self._after is None:
            with self._harmless(), self.context.stage("add up the totals"):
                published = Overlay((draft.cube,))
                self._before = published, totals_of(self.context, published)

    def finished(self, batch: Sequence[Task]) -> None:
        for step in self._steps_of(_keys(batch)):
            if not (step.action == Action.INDEX and _key(step) in self._done):
                self._done[_key(step)] = step

    def finished_all(self) -> None:
        self._done |= {_key(step): step for step in self._steps}

    def failed(self, batch: Sequence[Task], error: Exception) -> None:
        self._failed |= dict.fromkeys(_keys(batch), str(error))

    def checked(self, results: list[CheckResult]) -> None:
        self.run = replace(self.run, checks=results)

    def note(self, text: str) -> None:
        self.run = replace(self.run, notes=list(dict.fromkeys([*self.run.notes, text])))

    def landed(self, draft: Draft, prepared: Prepared | None = None) -> None:
        """The draft is the published cube, or the held one."""
        self._landed, self._after = dict(self._done), draft.base
        duplicates = {name: each.state.duplicates for name, each in prepared.dimensions.items()} if prepared else {}
        self.run = replace(self.run, key_errors=key_error_totals(draft.base.built, duplicates), held=draft.on_held)
        if not draft.on_held:
            self.run = replace(self.run, generation=draft.cube.head.generation, version=draft.cube.head.version)

    def carried(self, batch: Sequence[Task]) -> dict[str, object]:
        """What `history` shows of this run if it is killed after this batch."""
        steps = self._steps_of(_keys(batch) | self._done.keys())
        return replace(self._so_far(Outcome.INTERRUPTED), steps=steps[:STEPS_IN_STATE]).as_dict()

    def carried_whole(self) -> dict[str, object]:
        """For a run of one commit."""
        steps = [step for step in self._steps if step.action != Action.SKIP]
        return replace(self._so_far(Outcome.INTERRUPTED), steps=steps[:STEPS_IN_STATE]).as_dict()

    def _close(self, error: BaseException | None) -> None:
        if error is None:
            self._take_notes()
        if error is None or isinstance(error, SparkCubeError):
            self._add_up()
        outcome = Outcome.HELD if self.run.held else Outcome.SUCCEEDED
        self.run = run = self._so_far(Outcome.FAILED if error else outcome)
        if error:
            message = str(error) if isinstance(error, SparkCubeError) else f"stopped by {type(error).__name__}"
            self.run = run = replace(run, error=message, refused=isinstance(error, UsageError))
        if isinstance(error, RefusedStoreError):
            return
        steps = [step for step in run.steps if step.action != Action.SKIP or step.rows_left_out]
        context, records = self.context, [*self._inherited, replace(run, steps=steps).as_dict()]
        with self._harmless(), context.explained(ProcessError, "the run could not be added to the history"):
            history.append(history.history_table(context.spark, context.model), records)
            self._remember(records)

    def _remember(self, records: Sequence[history.Record]) -> None:
        known = self.context.memory.recorded_runs
        for record in records:
            known[record["id"]] = max(record["seconds"], known.get(record["id"], 0))

    @staticmethod
    @contextmanager
    def _harmless() -> Iterator[None]:
        """The cube does not depend on this, so it must not turn a success into a failure or hide the real error."""
        try:
            yield
        except SparkCubeError as failure:
            log.warning("%s", failure)

    def _take_notes(self) -> None:
        amiss: list[str] = []
        with self._harmless():
            amiss = self._notes(self.context)
        self.run = replace(self.run, notes=[*self.run.notes, *amiss])
        for note in (*amiss, *(check for check in self.run.checks if not check.passed)):
            log.warning("%s: %s", self.run.cube, note)

    def _add_up(self) -> None:
        if self._before is None or self._after is None:
            return
        published, before = self._before
        if published.state is None or has_changed(published.state, self._after.built):
            with self._harmless(), self.context.stage("add up the totals"):
                after = totals_of(self.context, self._after)
                totals = [Total(name, before.get(name), after.get(name)) for name in after | before]
                self.run = replace(self.run, totals=totals)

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
