"""The public face of a stored cube that is read with no JVM."""

from collections.abc import Mapping
from pathlib import Path
from typing import Unpack

import pyarrow

from sparkcube.display.outline import Outlined
from sparkcube.engines.duckdb.engine import DuckEngine
from sparkcube.engines.duckdb.tables import held, latest
from sparkcube.model.cube import Model
from sparkcube.modelfile.locations import locate
from sparkcube.querying.question import (
    FactsQuestion,
    Many,
    MembersQuestion,
    Options,
    Parameters,
    Question,
    as_query_error,
)
from sparkcube.results.explanation import Explanation


class _Questions(Outlined):
    """Each raises `NeedsSparkError` where only Spark could answer."""

    @property
    def engine(self) -> DuckEngine:
        """For one question. Not part of the public interface."""
        raise NotImplementedError

    @property
    def model(self) -> Model:
        """The stored model."""
        return self.engine.state.layout.model

    def query(
        self,
        measures: Many,
        by: Many | None = None,
        where: str | None = None,
        order: Many | None = None,
        limit: int | None = None,
        **options: Unpack[Options],
    ) -> pyarrow.Table:
        """As `Cube.query`."""
        return self.engine.answer(Question.asked(measures, by, where, order, limit, options))

    def explain(
        self,
        measures: Many,
        by: Many | None = None,
        where: str | None = None,
        order: Many | None = None,
        limit: int | None = None,
        **options: Unpack[Options],
    ) -> Explanation:
        return self.engine.explain(Question.asked(measures, by, where, order, limit, options))

    def members(
        self, attributes: Many, where: str | None = None, *, parameters: Parameters = None, keys: bool = False
    ) -> pyarrow.Table:
        return self.engine.answer(MembersQuestion(attributes, where, parameters, keys))

    def drill_through(
        self,
        where: str | None = None,
        measure_group: str | None = None,
        *,
        attributes: Many | None = None,
        parameters: Parameters = None,
        limit: int | None = None,
    ) -> pyarrow.Table:
        """As `Cube.drill_through`, for a measure group with `storage: detail`."""
        return self.engine.answer(FactsQuestion(where, measure_group, attributes, parameters, limit))


class Snapshot(_Questions):
    """One version of a cube, whatever is committed later. Any number of threads may ask it at once."""

    def __init__(self, engine: DuckEngine) -> None:
        self._engine = engine

    @property
    def engine(self) -> DuckEngine:
        return self._engine

    @property
    def generation(self) -> int:
        """That of the run which it shows."""
        return self._engine.version.state.generation

    def snapshot(self) -> "Snapshot":
        return self


class Reader(_Questions):
    """An open cube. Each call sees its latest commit."""

    def __init__(self, path: str | Path, storage_options: Mapping[str, str] | None = None) -> None:
        with as_query_error():
            self.path = locate(str(path), Path.cwd(), is_path=True).name
        self._engine = DuckEngine.open(self.path, storage_options)

    @property
    def engine(self) -> DuckEngine:
        known = self._engine
        version = latest(self.path, known.options, known.version)
        if version is not known.version:
            # Threads that race here each answer from the version that they found.
            known = self._engine = DuckEngine(self.path, known.options, version)
        return known

    def snapshot(self) -> Snapshot:
        """The cube as it is now, for questions that must agree with each other."""
        return Snapshot(self.engine)

    def held(self) -> Snapshot:
        """The cube as `publish` would make it."""
        published = self.engine
        return Snapshot(DuckEngine(self.path, published.options, held(self.path, published.options, published.version)))
