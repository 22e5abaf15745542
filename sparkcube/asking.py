"""The questions that Spark answers, for the published cube and for held work."""

from collections.abc import Callable
from typing import Unpack

from pyspark.sql import DataFrame

from sparkcube.engines.spark.answers import Answers
from sparkcube.querying.question import FactsQuestion, Many, MembersQuestion, Options, Parameters, Question
from sparkcube.results.explanation import Explanation
from sparkcube.results.status import HeldWork


class Questions:
    def _answers(self) -> Answers:
        raise NotImplementedError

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
        return self._answers().frame(Question.asked(measures, by, where, order, limit, options))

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
        return self._answers().explain(Question.asked(measures, by, where, order, limit, options))

    def members(
        self, attributes: Many, where: str | None = None, *, parameters: Parameters = None, keys: bool = False
    ) -> DataFrame:
        """The members of attributes, a hierarchy or a whole dimension, in their order, with or without facts."""
        return self._answers().frame(MembersQuestion(attributes, where, parameters, keys))

    def drill_through(
        self,
        where: str | None = None,
        measure_group: str | None = None,
        *,
        attributes: Many | None = None,
        parameters: Parameters = None,
    ) -> DataFrame:
        """The fact rows behind the cells that `where` selects, at the cube's version, with any `attributes` added."""
        return self._answers().frame(FactsQuestion(where, measure_group, attributes, parameters))


class HeldCube(Questions):
    """The cube as `publish` would make it. It shows the work that was held when `Cube.held` was called."""

    def __init__(self, work: HeldWork, answers: Callable[[], Answers]) -> None:
        self.work, self._open = work, answers

    def __repr__(self) -> str:
        return str(self.work)

    def _repr_html_(self) -> str:
        return self.work._repr_html_()

    def _answers(self) -> Answers:
        return self._open()
