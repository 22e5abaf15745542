"""A run: plan, compute and commit batch by batch, and plan again when another run commits first."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from pyspark.sql import DataFrame

from sparkcube.compute.tally import SOURCE_MOVED
from sparkcube.errors import ProcessError, SourceError, SparkCubeError
from sparkcube.lake.cube_table import Draft
from sparkcube.lake.fence import Outrun
from sparkcube.lake.session import SPARK_ERRORS, cause
from sparkcube.planning import schedule
from sparkcube.planning.request import Request
from sparkcube.planning.schedule import Task
from sparkcube.processing.building import key_errors
from sparkcube.processing.building.batch import GroupBatch
from sparkcube.processing.building.key_errors import MembersMissing
from sparkcube.processing.context import Context
from sparkcube.processing.pipeline import Prepared, prepare
from sparkcube.processing.record import Recorder
from sparkcube.results.runs import Run
from sparkcube.sql.decimals import TOO_LARGE
from sparkcube.store.state import CubeState
from sparkcube.words import some

MOST_LOSSES = 50
MOST_REPINS = 2
_VERSION_GONE = ("FILE_NOT_EXIST", "FILE_NOT_FOUND", "TIME_TRAVEL", "VERSION_NOT_FOUND", "TRUNCATED_TRANSACTION_LOG")


class _PinAgain(Exception):
    """The pinned rows went while they were read."""


class Runner:
    def __init__(self, context: Context, request: Request) -> None:
        self.context, self.request, self.recorder = context, request, Recorder(context, request)
        self._awake: set[str] = set()
        self._repins = 0
        self._whole_numbers = True

    def process(self) -> Run:
        """The record of the run, which is also stored and, if it fails, put on the error."""
        try:
            self._until_committed(self.request)
            if self.request.lazy:
                self._until_committed(
                    replace(self.request, type="index", lazy=False, dimensions="skip", through_batch=None)
                )
        except (Exception, KeyboardInterrupt) as error:
            run = self.recorder.close(error)
            if isinstance(error, SparkCubeError):
                error.run = run
            raise
        return self.recorder.close()

    def _until_committed(self, request: Request) -> None:
        for _ in range(MOST_LOSSES):
            try:
                return self._attempt(request)
            except Outrun:
                self.context.tell("retry", "another run committed first; planning again")
            except MembersMissing as missing:
                self._awake |= missing.dimensions
                self.context.tell("retry", f"keys are missing from {some(missing.dimensions)}; processing it after all")
            except _PinAgain:
                self._repins += 1
                self.context.tell("retry", "a source changed under the run; pinning it again")
        raise ProcessError(
            f"other runs committed first {MOST_LOSSES} times. Check that only one schedule runs this cube."
        )

    def _attempt(self, request: Request) -> None:
        prepared = prepare(self.context, request, write=True, awake=self._awake)
        self.recorder.planned(prepared)
        due = sum(task.due for task in prepared.tasks)
        self.context.tell("planned", f"{due:,} of {len(prepared.tasks):,} partitions need work", 0, due)
        if due or prepared.draft.continues or prepared.opening != prepared.draft.state:
            self._execute(prepared, due)
        else:
            self.recorder.published(prepared, prepared.draft)

    def _execute(self, prepared: Prepared, due: int) -> None:
        context, request, draft, state = self.context, prepared.request, prepared.draft, prepared.opening
        batches, done, errors = schedule.batches(prepared.tasks, request.batch_size), 0, list[SparkCubeError]()
        for number, batch in enumerate(batches, 1):
            name, labels = f"batch {number} of {len(batches)}", some(task.built.label for task in batch)
            context.tell("batch", f"computing {name}: {labels or 'the state'}", done, due)
            try:
                with context.stage(name):
                    draft = self._commit(prepared, draft, state, batch, last=number == len(batches) and not errors)
            except (ProcessError, SourceError) as error:
                self.recorder.failed(batch, error)
                errors.append(error)
                if request.keep_going:
                    continue
                break
            state, done = draft.state or state, done + len(batch)
            self.recorder.finished(batch)
            if not draft.continues:
                self.recorder.published(prepared, draft)
            context.tell("committed", f"{'staged' if draft.continues else 'published'} {name}", done, due)
        if errors and len(batches) > 1:
            kept = f"{done:,} of {due:,} partitions are done and kept; the next run goes on from them."
            raise ProcessError("\n".join([*map(str, errors[:5]), kept])) from errors[0]
        if errors:
            raise errors[0]

    def _commit(self, prepared: Prepared, draft: Draft, state: CubeState, batch: Sequence[Task], last: bool) -> Draft:
        context = self.context
        following = replace(schedule.after(state, batch), run=self.recorder.carried(batch))
        publish = last or (prepared.request.publish_each_batch and not following.blocked)
        if not publish and context.stored().head.token != draft.cube.head.token:
            raise Outrun  # what is staged from here could never be published
        what = f"cannot process {some(f'{task.group} {task.built.label}' for task in batch) or context.model.name}"
        with context.explained(ProcessError, what, "Nothing of this batch was stored."):
            try:
                parts, counted = self._rows(prepared, draft, state, batch)
                following = replace(following, request="", counted={}) if last else replace(following, counted=counted)
                folders = {folder for task in batch for folder in task.folders}
                draft = (draft.publish if publish else draft.stage)(following, parts, folders)
            except SPARK_ERRORS as error:
                if self._whole_numbers and any(sign in cause(error) for sign in (TOO_LARGE, "ARITHMETIC_OVERFLOW")):
                    self._whole_numbers = False
                    return self._commit(prepared, draft, state, batch, last)
                if self._repins < MOST_REPINS and self._source_moved(prepared, cause(error)):
                    raise _PinAgain from None
                raise
        context.remember(draft.cube)
        context.remember(draft.staging, "staging")
        return draft

    def _rows(
        self, prepared: Prepared, draft: Draft, state: CubeState, batch: Sequence[Task]
    ) -> tuple[list[DataFrame], dict[str, int]]:
        """What a batch writes, and the run's rows and key errors with it. Raises if those pass a limit."""
        parts, counted = list[DataFrame](), Counter(state.counted)
        resting = [name for name, each in prepared.dimensions.items() if each.resting]
        for name, facts in prepared.facts.items():
            if tasks := [task for task in batch if task.group == name]:
                own = GroupBatch(facts, draft, state, tasks, self._whole_numbers)
                due = sum(task.work.rows for task in prepared.tasks if task.due and task.group == name)
                counted += key_errors.enforce_limits(own, resting, prepared.opening.counted.get(name, 0) + due, counted)
                counted[name] += sum(task.work.rows for task in tasks)
                parts += own.parts()
        return parts, dict(counted)

    def _source_moved(self, prepared: Prepared, failure: str) -> bool:
        if not any(name in failure for name in _VERSION_GONE):
            return SOURCE_MOVED in failure
        pins = [facts.pinned() for facts in prepared.facts.values()]
        return any(not p.versioned or self.context.pin(p.source).reading.version != p.reading.version for p in pins)
