"""The `Cube` class: every operation, on a model and a Spark session."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Unpack

from pyspark.sql import DataFrame, SparkSession

from sparkcube.asking import HeldCube, Questions
from sparkcube.display.outline import Outlined
from sparkcube.display.progress import notebook_progress
from sparkcube.engines.spark.answers import Answers
from sparkcube.errors import UsageError
from sparkcube.lake.cube_table import Overlay
from sparkcube.model.cube import Model
from sparkcube.modelfile.load import Loaded, Written, load
from sparkcube.operations import holding, versions
from sparkcube.operations.dimensions import process_dimension
from sparkcube.operations.key_errors import key_error_table
from sparkcube.operations.push import push
from sparkcube.operations.report import report
from sparkcube.operations.retract import retract
from sparkcube.operations.runs import erasure, process, recorder_of
from sparkcube.operations.status import runs, status
from sparkcube.operations.vacuum import vacuum
from sparkcube.operations.validate import validate
from sparkcube.operations.verify import repaired, verify
from sparkcube.operations.views import create_view
from sparkcube.operations.watch import watch
from sparkcube.planning.request import Request, RunOptions, as_tuple
from sparkcube.processing import pipeline
from sparkcube.processing.context import Context, Memory, Progress, log
from sparkcube.querying.question import Many, Parameters, Question
from sparkcube.results.runs import DimensionStep, History, Plan, Run
from sparkcube.results.status import Status
from sparkcube.results.upkeep import Vacuumed, Verification

Hook = Callable[[Run], object]


class Cube(Outlined, Questions):
    """A model and the session to work in. What has been built is in the store, not in this object."""

    def __init__(self, loaded: Loaded, spark: SparkSession) -> None:
        self._loaded, self._memory, self.spark = loaded, Memory(), spark

    @classmethod
    def load(
        cls, model: Written | Loaded, spark: SparkSession | None = None, *, variables: Mapping[str, str] | None = None
    ) -> "Cube":
        """From a YAML file or a dict. `variables` fill `${NAME}` in locations, before the environment does."""
        loaded = model if isinstance(model, Loaded) else load(model, variables)
        spark = spark or SparkSession.getActiveSession()
        if spark is None:
            loaded.document.raise_problems()
            raise UsageError("there is no Spark session. Pass one, such as sparkcube.local_spark().")
        cube = cls(loaded, spark)
        if loaded.document.problems:
            cube.validate()  # raises, with the problems that only the tables show as well
        return cube

    @property
    def model(self) -> Model:
        return self._loaded.model

    @property
    def name(self) -> str:
        return self.model.name

    def validate(self) -> None:
        """Check columns and types against the real tables. Raises a `ModelError` with every problem."""
        validate(self.context())

    def plan(
        self,
        type: str = "default",
        partitions: Many | None = None,
        batch_size: int | str | None = None,
        **options: Unpack[RunOptions],
    ) -> Plan:
        """What `process` would do with the same arguments. Writes nothing."""
        request = Request.asked(self.model, type, partitions, batch_size, options)
        return pipeline.plan(self.context(options.get("errors")), request)

    def process(
        self,
        type: str = "default",
        partitions: Many | None = None,
        batch_size: int | str | None = None,
        *,
        progress: Progress | None = None,
        on_success: Hook | None = None,
        on_failure: Hook | None = None,
        **options: Unpack[RunOptions],
    ) -> Run:
        """Bring the cube up to date. A failure raises a `SparkCubeError` whose `run` is the record."""
        request = Request.asked(self.model, type, partitions, batch_size, options)
        context = self.context(options.get("errors"), progress or notebook_progress())
        recorder = recorder_of(context, request)
        try:
            run = process(context, request, recorder)
        except Exception:
            _call(on_failure, recorder.run)
            raise
        _call(on_success, run)
        return run

    def process_dimension(self, name: str, type: str = "default", *, allow_empty: bool = False) -> DimensionStep:
        """Process one stored dimension. Cubes go on answering from the members that they were built from."""
        return process_dimension(self.context(), name, type, allow_empty=allow_empty)

    def push(self, name: str, rows: DataFrame, batch_id: int, *, writer: str = "", process: bool = True) -> Run | None:
        """Store rows for a measure group or dimension whose source is `{push: true}`, once for each batch id."""
        push(self.context(), name, rows, batch_id, writer)
        return self.process() if process else None

    def watch(self, quiet: float = 60, longest: float = 900, poll: float = 10, **options: Any) -> Iterator[Run]:
        """Process now, and again whenever the sources have changed and gone `quiet`, or after `longest` seconds."""
        return watch(self.context, lambda: self.process(**options), quiet, longest, poll)

    def retract(
        self, group: str, batch_id: int, *, writer: str = "", process: bool = True, thaw: Many | None = None
    ) -> Run | None:
        """Take a pushed batch out again, so that its id is free for the mended one."""
        retracted = retract(self.context(), group, batch_id, writer, as_tuple(thaw) or ())
        return self._run(Request(thaw=as_tuple(thaw), retracted=retracted)) if process else None

    def held(self) -> HeldCube:
        """The work that a run has held, to ask questions of."""
        cube, work = holding.held_cube(self.context())
        return HeldCube(work, lambda: Answers(self.context(), cube))

    def publish(self) -> Run:
        """Publish the held work, whatever its checks said, and let runs publish again after a rollback."""
        return holding.publish(self.context())

    def discard(self) -> Run:
        """Drop the held work."""
        return holding.discard(self.context())

    def rollback(self, run: str | None = None) -> Run:
        """Publish the cube as it stood after a run; by default, as it stood before the last run that changed it."""
        return versions.rollback(self.context(), run)

    def diff(
        self,
        measures: Many,
        by: Many | None = None,
        where: str | None = None,
        *,
        before: str | None = None,
        after: str | None = None,
        changed: bool = False,
        parameters: Parameters = None,
    ) -> DataFrame:
        """Each measure before and after: the held work, or else the last change, or between two runs."""
        return versions.diff(self.context(), measures, by, where, (before, after), parameters, changed=changed)

    def erase(self, name: str, where: str | None = None, *, partitions: Many | None = None) -> Run:
        """Process, and take from frozen partitions the facts that meet a condition, or a dimension's old members."""
        return self._run(Request(erase=erasure(self.model, name, where, as_tuple(partitions))))

    def create_view(self, name: str, measures: Many, by: Many | None = None, where: str | None = None) -> str:
        """Create or replace a catalog view at one grain, which follows every later run. Returns its SQL."""
        return create_view(self.context(), name, Question(measures, by, where))

    def key_errors(self) -> DataFrame:
        """Columns: dimension, key, partition, rows, kind, measure_group."""
        context = self.context()
        return key_error_table(context, Overlay((context.stored(),)))

    def status(self) -> Status:
        return status(self.context())

    def history(self, limit: int = 100) -> History:
        return runs(self.context(), limit)

    def verify(
        self,
        partitions: Many | None = None,
        *,
        sample: int | None = None,
        seed: int | None = None,
        repair: bool = False,
        thaw: Many | None = None,
    ) -> Verification:
        """Recompute from the sources at the recorded versions and compare. `repair` rebuilds what differs."""
        found = verify(self.context(), as_tuple(partitions), sample, seed)
        return repaired(self.context, self._run, found, as_tuple(thaw)) if repair and not found.ok else found

    def vacuum(self, retain_hours: float | None = None) -> Vacuumed:
        """Clear staging leftovers and unused generations, and delete files that have been unused for that long."""
        return vacuum(self.context(), retain_hours)

    def report(self, path: str | Path | None = None) -> str:
        """One self-contained HTML page about the cube, also written to `path` if given."""
        return report(self.context(), path)

    def context(self, errors: Mapping[str, Any] | None = None, progress: Progress | None = None) -> Context:
        """For one operation. Not part of the public interface."""
        loaded = self._loaded.with_errors(errors) if errors else self._loaded
        return Context.of(self.spark, loaded, self._memory, progress)

    def _run(self, request: Request) -> Run:
        return process(self.context(progress=notebook_progress()), request)

    def _answers(self) -> Answers:
        return Answers(self.context())


def _call(hook: Hook | None, run: Run) -> None:
    try:
        if hook:
            hook(run)
    except Exception:
        # A broken alert must not change the outcome of the run.
        log.exception("the hook for the run of %s failed", run.cube)
