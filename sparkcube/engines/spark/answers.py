"""Answers questions in Spark, from one version of the cube."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache

import pyarrow
from pyspark.sql import DataFrame

from sparkcube.compat import from_arrow, takes_frames, to_arrow
from sparkcube.compute.frames import with_columns
from sparkcube.compute.star import Members, Star
from sparkcube.compute.tally import tallies
from sparkcube.engines.engine import BadValueError, Engine, lost_kept_members
from sparkcube.errors import QueryError, SetupError, SourceError, StoreError
from sparkcube.lake.cube_table import Overlay
from sparkcube.lake.failures import SPARK_ERRORS, cause, is_bad_value
from sparkcube.lake.sources import identified, secrets
from sparkcube.model.fields import Field
from sparkcube.model.inputs import input_id
from sparkcube.processing.context import Context
from sparkcube.processing.facts import Facts, by_reading
from sparkcube.querying.answer import Answer
from sparkcube.querying.relations import FactRows, MemberRows, Numbers, OtherVersion, Relation, Statement, StoredRows
from sparkcube.querying.resolve import Asked
from sparkcube.store.names import CELLS
from sparkcube.store.state import Partition, Tally
from sparkcube.words import some

# Up to here one task is faster than any shuffle.
ONE_TASK_CELLS = 500_000


class Answers(Engine):
    is_lazy = True

    def __init__(self, context: Context, cube: Overlay | None = None) -> None:
        """`cube` is the published one unless it is given."""
        stored = cube or Overlay((context.stored(),))
        super().__init__(stored.built, context.memory.of_version(stored.token), context.model)
        # The stored model answers until the next is published, in its own time zone too.
        self.context = context.in_zone(self.state.layout.model.time_zone)
        self.stored = stored.in_session(self.context.spark)
        self.layer = cache(self.stored.layer)

    def frame(self, asked: Asked) -> DataFrame:
        """As `answer`, for Spark to compute when it is collected."""
        return self.frame_of(self.plan(asked))

    def frame_of(self, found: Answer) -> DataFrame:
        self.warn(found)
        return self._frame(found.statement)

    def fetch(self, statement: Statement) -> pyarrow.Table:
        frame = self._frame(statement)
        with self.context.explained(SourceError, "cannot compute the answer"):
            try:
                return to_arrow(frame)
            except SPARK_ERRORS as error:
                if is_bad_value(error):
                    raise BadValueError(cause(error, secrets(self.context.model.sources))) from None
                raise

    def fact_columns(self, group: str) -> Sequence[str]:
        own = self.state.layout.model.groups[group]
        if own.keeps_detail:
            return own.columns
        with self.context.explained(SourceError, f"cannot read the facts of {group}"):
            return self.facts(group).pinned().frame.columns

    def sizes(self, group: str, layer: str) -> dict[str, int]:
        if (key := ("sizes", group, layer)) not in self.memo:
            with self.context.explained(QueryError, "Spark cannot answer this"):
                counts = self.layer(layer, group).groupBy("_aggregation").count().collect()
            self.memo[key] = {row[0]: row[1] for row in counts}
        return dict(self.memo[key])

    def assume_sizes(self, group: str, sizes: Mapping[str, int]) -> None:
        """Spares counting its cells. Sizes only choose among routes that give one answer, so another version's do."""
        self.memo = {("sizes", group, CELLS): dict(sizes)} | self.memo
        self.layer(CELLS, group)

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
        star, built = facts.star, [p for p in partitions if p.read and not p.is_sealed]
        discarded, needed = star.discarded
        if not built:
            nothing = facts.pinned().frame.where("false")
            return star.rows(nothing if whole_rows else star.narrow(nothing), fields)
        if not star.group.keeps_detail:
            self.require_unmoved(facts, built)
        rows = facts.counted_rows(self.stored, built, [*fields, *needed])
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

    def _frame(self, statement: Statement) -> DataFrame:
        if not takes_frames(self.context.spark):
            raise SetupError(
                "over Spark Connect, a question needs Spark 4.0 or later, in the client and the server. "
                "Ask it in a classic session, or with no Spark, through sparkcube.open."
            )
        with self.context.explained(QueryError, "Spark cannot answer this"):
            frames = {name.strip("_"): self._relation(relation) for name, relation in statement.relations.items()}
            tables = ", ".join(f"_{name}_ AS (SELECT * FROM {{{name}}})" for name in frames)
            sql = statement.sql
            text = f"WITH {tables} {sql.replace('{', '{{').replace('}', '}}')}" if frames else sql
            frame = self.context.spark.sql(text, **frames)  # type: ignore[arg-type]
            frame.schema  # noqa: B018 - Spark Connect analyses lazily, and errors belong here
        return frame

    def _relation(self, relation: Relation) -> DataFrame:
        match relation:
            case StoredRows(group, layer, aggregation):
                rows = self.layer(layer, group).where(f"_aggregation = '{aggregation}'")
                small = layer == CELLS and sum(self.sizes(group, CELLS).values()) <= ONE_TASK_CELLS
                return rows.coalesce(1) if small else rows
            case FactRows(group, fields, inputs, whole):
                joined = {*fields, *(field for expr in inputs for field in expr.fields)}
                rows = self.counted_facts(group, joined, whole_rows=whole)
                # A CHAR becomes plain text, as it is in an aggregation.
                padded = {f.alias: f"CAST({f.sql} AS STRING)" for f in fields if f.alias in self.state.layout.padded}
                return with_columns(rows, {input_id(expr): expr.sql for expr in inputs} | padded)
            case MemberRows(dimension, None):
                return self.members(dimension).usable
            case MemberRows(dimension, kept):
                if kept is None or (members := self.context.kept_members(kept)) is None:
                    raise lost_kept_members(dimension)
                return members
            case OtherVersion(source, statement):
                assert isinstance(source, Answers)
                if source.context.time_zone == self.context.time_zone:
                    return source._frame(statement)
                return from_arrow(self.context.spark, source.fetch(statement))  # it has a session of its own
            case Numbers(table):
                return from_arrow(self.context.spark, table).coalesce(1)


class _Lazy(dict[str, Members]):
    """Opens a stored dimension only if a join asks for it."""

    def __init__(self, load: Callable[[str], Members]) -> None:
        self._load = load

    def __missing__(self, name: str) -> Members:
        self[name] = self._load(name)
        return self[name]
