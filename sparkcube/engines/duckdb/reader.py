"""Answers questions from a stored cube with DuckDB, through the same router as Spark."""

import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Unpack

import duckdb
import pyarrow
import pyarrow.compute

from sparkcube.display.outline import Outlined
from sparkcube.engines.duckdb.connection import connect
from sparkcube.engines.duckdb.dialect import to_duckdb
from sparkcube.engines.duckdb.tables import Snapshot, latest
from sparkcube.errors import NeedsSparkError, StoreError
from sparkcube.model.cube import Model
from sparkcube.model.sources import Location
from sparkcube.modelfile.locations import locate
from sparkcube.querying.answer import answer, warn
from sparkcube.querying.question import Many, Options, Question, as_query_error
from sparkcube.querying.relations import FactRows, Relation, StoredRows
from sparkcube.results.explanation import Explanation
from sparkcube.store.documents import read_cube, read_dimension
from sparkcube.store.names import CELLS, group_id
from sparkcube.store.places import dimension_in

# A measure group with up to this many cells stays in memory until the cube's next commit.
KEPT_CELLS = 1_000_000


class Reader(Outlined):
    """An open cube. Each call sees its latest commit."""

    def __init__(self, path: str | Path, storage_options: Mapping[str, str] | None = None) -> None:
        with as_query_error():
            self.path = locate(str(path), Path.cwd(), is_path=True).name
        self._options, self._lock = storage_options, threading.Lock()
        self._version = _Version(self.path, storage_options, latest(self.path, storage_options))

    @property
    def model(self) -> Model:
        """The stored model."""
        return self._current().state.layout.model

    def query(
        self,
        measures: Many,
        by: Many | None = None,
        where: str | None = None,
        order: Many | None = None,
        limit: int | None = None,
        **options: Unpack[Options],
    ) -> pyarrow.Table:
        """As `Cube.query`. Raises `NeedsSparkError` where only the facts, or only Spark, could answer."""
        return self._current().query(Question.asked(measures, by, where, order, limit, options))

    def explain(
        self,
        measures: Many,
        by: Many | None = None,
        where: str | None = None,
        order: Many | None = None,
        limit: int | None = None,
        **options: Unpack[Options],
    ) -> Explanation:
        version = self._current()
        question = Question.asked(measures, by, where, order, limit, options)
        return answer(version.state, question, version).explanation

    def members(
        self, attributes: Many, where: str | None = None, *, parameters: Mapping[str, object] | None = None
    ) -> pyarrow.Table:
        version = self._current()
        return version.query(Question.of_members(version.state.layout.model, attributes, where, parameters))

    def _current(self) -> "_Version":
        with self._lock:
            snapshot = latest(self.path, self._options, self._version.snapshot)
            if snapshot is not self._version.snapshot:
                self._version = _Version(self.path, self._options, snapshot)
            return self._version


class _Version:
    """One version of the cube, as an engine for `answer`."""

    def __init__(self, path: str, options: Mapping[str, str] | None, snapshot: Snapshot) -> None:
        self.path, self.options, self.snapshot = path, options, snapshot
        self.state = read_cube(snapshot.state, path)
        layout = self.state.layout
        self._types = layout.stored_columns()
        self._types |= {d.columns[name]: type_ for d in layout.dimensions.values() for name, type_ in d.types.items()}
        self._sizes: dict[tuple[str, str], dict[str, int]] = {}
        self._kept: dict[str, pyarrow.Table] = {}
        self._duck = connect(layout.model.time_zone)

    def query(self, question: Question) -> pyarrow.Table:
        found = answer(self.state, question, self)
        table = self._run(found.sql, found.relations)
        warn(found.gaps)
        return table

    def sizes(self, group: str, layer: str) -> dict[str, int]:
        if (group, layer) not in self._sizes:
            counts: Counter[str] = Counter()
            with self._reading_files():
                for batch in self.snapshot.rows(_layer=layer, _group=group_id(group)).to_batches(["_aggregation"]):
                    counts.update({c["values"]: c["counts"] for c in batch[0].value_counts().to_pylist()})
            self._sizes[group, layer] = counts
        return self._sizes[group, layer]

    def fetch(self, sql: str, relations: dict[str, Relation]) -> Sequence[Sequence[Any]]:
        return list(zip(*(column.to_pylist() for column in self._run(sql, relations).columns), strict=True))

    def _run(self, sql: str, relations: dict[str, Relation]) -> pyarrow.Table:
        advice = "Ask it with Spark, through Cube.query"
        if facts := [relation for relation in relations.values() if isinstance(relation, FactRows)]:
            raise NeedsSparkError(
                f"only the facts can answer this: {facts[0].reason}. {advice}, or add an aggregation."
            )
        try:
            translated = to_duckdb(sql, dict.fromkeys(relations, self._types), self.state.layout.model.time_zone)
            with self._duck.cursor() as cursor:
                cursor.execute("SET enable_progress_bar = false")
                for name, relation in relations.items():
                    cursor.register(name, self._relation(relation))
                return pyarrow.table(cursor.sql(translated))
        except (NeedsSparkError, duckdb.Error, OSError) as error:
            raise NeedsSparkError(
                f"this cannot be answered without Spark: {str(error).splitlines()[0]}. {advice}."
            ) from None

    @contextmanager
    def _reading_files(self) -> Iterator[None]:
        try:
            yield
        except (OSError, pyarrow.ArrowInvalid) as error:
            raise StoreError(f"a file of {self.path} is missing or damaged: {str(error).splitlines()[0]}") from None

    def _relation(self, relation: Relation) -> Any:
        if isinstance(relation, StoredRows):
            group, wanted = group_id(relation.group), pyarrow.compute.field("_aggregation") == relation.aggregation
            rows = self.snapshot.rows(_layer=relation.layer, _group=group)
            if relation.layer != CELLS or sum(self.sizes(relation.group, CELLS).values()) > KEPT_CELLS:
                return rows.filter(wanted)
            if group not in self._kept:
                with self._reading_files():
                    self._kept[group] = rows.to_table().combine_chunks()
            return self._kept[group].filter(wanted)
        assert not isinstance(relation, FactRows)
        generation = self.state.dimensions[relation.dimension]
        path = dimension_in(Location(self.path.rpartition("/")[0], True), generation.table).name
        snapshot = latest(path, self.options)
        if not read_dimension(snapshot.state, path).holds(generation):
            raise StoreError(
                f"the members of {relation.dimension} that the cube was built from are no longer stored. Process it."
            )
        start, end, copies = map(pyarrow.compute.field, ("_from", "_to", "_copies"))
        holds = (start <= generation.number) & (end.is_null() | (end > generation.number))
        converts = self.state.layout.model.dimensions[relation.dimension].duplicate_key.action == "convert"
        return snapshot.files.filter(holds & (copies == 1) if converts else holds)
