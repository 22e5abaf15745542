"""Answers questions in Spark, from one version of the cube."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from pyspark.sql import DataFrame

from sparkcube.compute.frames import named
from sparkcube.compute.star import Members, Star
from sparkcube.compute.tally import tallies
from sparkcube.errors import QueryError, SourceError, StoreError
from sparkcube.lake.cube_table import Draft, Stored
from sparkcube.lake.sources import identified
from sparkcube.model.fields import Field
from sparkcube.model.names import reaches
from sparkcube.planning.request import spelt
from sparkcube.processing.context import Context
from sparkcube.processing.facts import Facts, by_reading
from sparkcube.querying.answer import answer, warn
from sparkcube.querying.question import Question, Resolver, all_of, as_query_error, column_name
from sparkcube.querying.relations import FactRows, Relation, StoredRows
from sparkcube.querying.routing import gaps
from sparkcube.results.explanation import Explanation
from sparkcube.sql.quoting import quote
from sparkcube.sql.working import PARTITION
from sparkcube.store.names import CELLS
from sparkcube.store.state import Partition, Tally
from sparkcube.words import some

# Up to here one task is faster than any shuffle.
ONE_TASK_CELLS = 500_000


class Answers:
    def __init__(self, context: Context) -> None:
        self.stored: Stored = context.stored()
        self.state = self.stored.built
        # The stored model answers until the next is published, in its own time zone too.
        self.context = context.in_zone(self.state.layout.model.time_zone)
        self.stored = self.stored.in_session(self.context.spark)

    def query(self, question: Question) -> DataFrame:
        with self.context.explained(QueryError, "Spark cannot answer this"):
            found = answer(self.state, question, self)
            warn(found.gaps)
            return self._run(found.sql, found.relations)

    def explain(self, question: Question) -> Explanation:
        with self.context.explained(QueryError, "Spark cannot answer this"):
            return answer(self.state, question, self).explanation

    def drill_through(self, group: str | None, where: str | None, parameters: Any, columns: Sequence[str]) -> DataFrame:
        model = self.state.layout.model
        if group is None and len(model.groups) > 1:
            raise QueryError(f"say which measure group's facts to show: {some(model.groups, 9)}.")
        name = spelt(group, model.groups, "measure group") if group else next(iter(model.groups))
        with as_query_error():
            resolver = Resolver(self.state.layout, parameters)
            conditions, shown = resolver.where(where), resolver.by(columns)
        fields = {*shown, *(field for condition in conditions for field in condition.fields)}
        if unreached := [field.name for field in fields if not reaches(model.groups[name], field)]:
            raise QueryError(f"{name} does not reach {some(unreached)}.")
        warn(gaps(self.state, [name]))
        with self.context.explained(QueryError, "Spark cannot answer this"):
            rows = self.counted_facts(name, fields, whole_rows=True).where(all_of(conditions))
            own = {c: quote(c) for c in rows.columns if not c.startswith("@") and c != PARTITION}
            return rows.selectExpr(*named(own | {column_name(field): field.sql for field in shown}))

    def sizes(self, group: str, layer: str) -> dict[str, int]:
        memory, key = self.context.memory, (self.stored.head.token, group, layer)
        if key not in memory.sizes:
            counts = self.stored.layer(layer, group).groupBy("_aggregation").count().collect()
            of_this_commit = {other: sizes for other, sizes in memory.sizes.items() if other[0] == key[0]}
            memory.sizes = of_this_commit | {key: {row[0]: row[1] for row in counts}}
        return memory.sizes[key]

    def fetch(self, sql: str, relations: dict[str, Relation]) -> Sequence[Sequence[Any]]:
        return self._run(sql, relations).collect()

    def members(self, name: str) -> Members:
        members = self.context.recorded_members(self.state, name)
        if members is None:
            raise StoreError(
                f"the members of {name} that the cube was built from are no longer stored. Process the cube."
            )
        return members

    def facts(self, name: str) -> Facts:
        """Over the members that the cube recorded."""
        group = self.state.layout.model.groups[name]
        star = Star(self.state.layout, name, _Lazy(self.members))
        # Options are never stored, so they come from the model in hand.
        present = self.context.model.groups.get(name)
        source = present.source if present and present.source == group.source else group.source
        return Facts(star, cache(lambda: identified(self.context.pin(source), self.state.groups[name].read)))

    def counted_facts(self, name: str, fields: Collection[Field], *, whole_rows: bool = False) -> DataFrame:
        """The facts that the cube counted, and no newer ones."""
        facts, partitions = (
            replace(self.facts(name), whole_rows=whole_rows),
            self.state.groups[name].partitions.values(),
        )
        star, built = facts.star, [p for p in partitions if p.read]
        discarded, needed = star.discarded
        if not built:
            return star.rows(star.narrow(facts.pinned().frame.where("false")), fields)
        if not star.group.keeps_detail:
            self.require_unmoved(facts, built)
        rows = facts.counted_rows(Draft(self.stored, self.stored), built, [*fields, *needed])
        return rows.where(f"NOT ({discarded})")

    def require_unmoved(self, facts: Facts, partitions: Collection[Partition]) -> None:
        """Facts that no version pins are only of use while they still are the rows that were counted."""
        for reading, cohort in by_reading(partitions).items():
            if facts.is_pinned(reading):
                continue
            now = tallies(facts.star, facts.star.rows(facts.at(reading), only=cohort))
            if moved := [p.label for p in cohort if now.get(p.id, Tally()) != p.tally]:
                raise SourceError(
                    f"this needs the facts of {facts.star.name} as they were processed, but {some(moved)} changed "
                    "since, and the source does not keep that version. Process the cube first."
                )

    def _run(self, sql: str, relations: dict[str, Relation]) -> DataFrame:
        frames = {name.strip("_"): self._relation(relation) for name, relation in relations.items()}
        tables = ", ".join(f"_{name}_ AS (SELECT * FROM {{{name}}})" for name in frames)
        text = f"WITH {tables} {sql.replace('{', '{{').replace('}', '}}')}" if frames else sql
        frame = self.context.spark.sql(text, **frames)  # type: ignore[arg-type]
        frame.schema  # noqa: B018 - Spark Connect analyses lazily, and errors belong here
        return frame

    def _relation(self, relation: Relation) -> DataFrame:
        if isinstance(relation, StoredRows):
            rows = self.stored.layer(relation.layer, relation.group).where(f"_aggregation = '{relation.aggregation}'")
            small = relation.layer == CELLS and sum(self.sizes(relation.group, CELLS).values()) <= ONE_TASK_CELLS
            return rows.coalesce(1) if small else rows
        if isinstance(relation, FactRows):
            return self.counted_facts(relation.group, relation.fields)
        return self.members(relation.dimension).usable


class _Lazy(dict[str, Members]):
    """Opens a stored dimension only if a join asks for it."""

    def __init__(self, load: Callable[[str], Members]) -> None:
        self._load = load

    def __missing__(self, name: str) -> Members:
        self[name] = self._load(name)
        return self[name]
