"""The `Cube` class: every operation, on a model and a Spark session."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Unpack

from pyspark.sql import DataFrame, SparkSession

from sparkcube.display.outline import Outlined
from sparkcube.display.progress import notebook_progress
from sparkcube.engines.spark.answers import Answers
from sparkcube.errors import UsageError
from sparkcube.model.cube import Model
from sparkcube.modelfile.load import Loaded, Written, load
from sparkcube.operations.calendars import calendar_notes
from sparkcube.operations.dimensions import process_dimension
from sparkcube.operations.key_errors import key_error_table
from sparkcube.operations.push import push
from sparkcube.operations.report import report
from sparkcube.operations.status import runs, status
from sparkcube.operations.vacuum import vacuum
from sparkcube.operations.validate import validate
from sparkcube.operations.verify import repaired, verify
from sparkcube.operations.views import create_view
from sparkcube.operations.watch import watch
from sparkcube.planning.request import Request, RunOptions, as_tuple
from sparkcube.processing import pipeline
from sparkcube.processing.context import Context, Memory, Progress, log
from sparkcube.processing.record import Recorder
from sparkcube.querying.question import FactsQuestion, Many, MembersQuestion, Options, Parameters, Question
from sparkcube.results.explanation import Explanation
from sparkcube.results.runs import DimensionStep, History, Plan, Run
from sparkcube.results.status import Status
from sparkcube.results.upkeep import Vacuumed, Verification

Hook = Callable[[Run], object]


class Cube(Outlined):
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
        recorder = Recorder(context, request, calendar_notes)
        try:
            run = pipeline.process(context, request, recorder)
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

    def query(
        self,
        measures: Many,
        by: Many | None = None,
        where: str | None = None,
        order: Many | None = None,
        limit: int | None = None,
        **options: Unpack[Options],
    ) -> DataFrame:
        """The `by` columns, then the measures, from the cube as it is now, whenever they are collected."""
        return Answers(self.context()).frame(Question.asked(measures, by, where, order, limit, options))

    def explain(
        self,
        measures: Many,
        by: Many | None = None,
        where: str | None = None,
        order: Many | None = None,
        limit: int | None = None,
        **options: Unpack[Options],
    ) -> Explanation:
        """Which aggregation would answer, and why."""
        return Answers(self.context()).explain(Question.asked(measures, by, where, order, limit, options))

    def members(
        self, attributes: Many, where: str | None = None, *, parameters: Parameters = None, keys: bool = False
    ) -> DataFrame:
        """The members of attributes, a hierarchy or a whole dimension, in their order, with or without facts."""
        return Answers(self.context()).frame(MembersQuestion(attributes, where, parameters, keys))

    def drill_through(
        self,
        where: str | None = None,
        measure_group: str | None = None,
        *,
        attributes: Many | None = None,
        parameters: Parameters = None,
    ) -> DataFrame:
        """The fact rows behind the cells that `where` selects, at the cube's version, with any `attributes` added."""
        return Answers(self.context()).frame(FactsQuestion(where, measure_group, attributes, parameters))

    def create_view(self, name: str, measures: Many, by: Many | None = None, where: str | None = None) -> str:
        """Create or replace a catalog view at one grain, which follows every later run. Returns its SQL."""
        return create_view(self.context(), name, Question(measures, by, where))

    def key_errors(self) -> DataFrame:
        """Columns: dimension, key, partition, rows, kind, measure_group."""
        context = self.context()
        return key_error_table(context, context.stored())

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
    ) -> Verification:
        """Recompute from the sources at the recorded versions and compare. `repair` rebuilds what differs."""
        found = verify(self.context(), as_tuple(partitions), sample, seed)
        return repaired(self.context, self._run, found) if repair and not found.ok else found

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
        context = self.context(progress=notebook_progress())
        return pipeline.process(context, request, Recorder(context, request, calendar_notes))


def _call(hook: Hook | None, run: Run) -> None:
    try:
        if hook:
            hook(run)
    except Exception:
        # A broken alert must not change the outcome of the run.
        log.exception("the hook for the run of %s failed", run.cube)
