"""One version of a stored cube, answered by DuckDB. Any number of threads may ask it at once."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn, Self

import duckdb
import pyarrow
import pyarrow.compute
import pyarrow.dataset

from sparkcube.engines.duckdb.connection import connect
from sparkcube.engines.duckdb.detail import require_detail, star
from sparkcube.engines.duckdb.tables import Version, latest
from sparkcube.engines.duckdb.translating.dialect import to_duckdb
from sparkcube.engines.engine import BadValueError, Engine, lost_kept_members
from sparkcube.errors import NeedsSparkError, QueryError, StoreError
from sparkcube.model.cube import Model
from sparkcube.model.layout import is_plain
from sparkcube.model.sources import Location
from sparkcube.querying.relations import FactRows, MemberRows, Numbers, Statement, StoredRows
from sparkcube.sql.lengths import as_stored
from sparkcube.sql.select import select, text
from sparkcube.sql.signals import Signal
from sparkcube.store.documents import read_cube, read_dimension
from sparkcube.store.names import CELLS, DETAIL
from sparkcube.store.places import dimension_in
from sparkcube.store.state import KeptMembers

# Up to this many cells of a measure group, or members of a dimension, stay in memory as long as the version does.
KEPT_ROWS = 1_000_000

# DuckDB's words for a sum, or a whole number, that would not fit in Spark either.
_TRUE_OVERFLOW = "Overflow in SUM|Overflow in HUGEINT addition|destination type INT"


@dataclass(frozen=True)
class _Table:
    rows: Any
    """An Arrow table or dataset."""
    types: Mapping[str, str]


class DuckEngine(Engine):
    def __init__(
        self, path: str, options: Mapping[str, str] | None, version: Version, written: Model | None = None
    ) -> None:
        # Threads may both fill an entry of the memo, with the same value, so it needs no lock.
        super().__init__(read_cube(version.state, path), {}, written)
        self.path, self.options, self.version = path, options, version
        self._stored_types = self.state.layout.stored_columns() | {"_partition": "bigint", "_rows": "bigint"}
        self._duck = connect(self.state.layout.model.time_zone)

    @classmethod
    def open(cls, path: str, options: Mapping[str, str] | None = None, written: Model | None = None) -> Self:
        return cls(path, options, latest(path, options), written)

    def fact_columns(self, group: str) -> Sequence[str]:
        return self.state.layout.model.groups[group].columns

    def sizes(self, group: str, layer: str) -> Counter[str]:
        if (key := ("sizes", group, layer)) not in self.memo:
            counts: Counter[str] = Counter()
            with self._reading_files():
                for batch in self.version.layer(layer, group).to_batches(["_aggregation"]):
                    counts.update({c["values"]: c["counts"] for c in batch[0].value_counts().to_pylist()})
            self.memo[key] = counts
        return Counter(self.memo[key])

    def fetch(self, statement: Statement) -> pyarrow.Table:
        tables, sql = self._tables(statement)
        try:
            translated = to_duckdb(sql, {name: table.types for name, table in tables.items()})
        except NeedsSparkError as error:
            raise _beyond_the_reader(str(error)) from None
        try:
            with self._duck.cursor() as cursor:
                cursor.execute("SET enable_progress_bar = false")
                for name, table in tables.items():
                    cursor.register(name, table.rows)
                return cursor.sql(translated).to_arrow_table()
        except (duckdb.Error, OSError, pyarrow.ArrowException) as error:
            self._explain_failure(error, tables)

    def _tables(self, statement: Statement) -> tuple[dict[str, _Table], str]:
        """By name, and the statement with the facts among its relations written out."""
        tables: dict[str, _Table] = {}
        facts = []

        def members(dimension: str) -> str:
            name = f"_members{list(self.state.dimensions).index(dimension)}_"
            tables[name] = tables.get(name) or self._members(dimension)
            return name

        for name, relation in statement.relations.items():
            match relation:
                case StoredRows():
                    tables[name] = _Table(self._stored(relation), self._stored_types)
                case MemberRows(dimension, kept):
                    tables[name] = self._members(dimension, kept)
                case Numbers(table):
                    tables[name] = _Table(table, dict.fromkeys(table.column_names, "int"))
                case FactRows(group):
                    require_detail(self.state, relation)
                    tables[f"_detail{name}"] = self._detail(group)
                    facts.append(f"{name} AS ({text(star(self.state, relation, f'_detail{name}', members))})")
        return tables, f"WITH {', '.join(facts)} {statement.sql}" if facts else statement.sql

    def _stored(self, relation: StoredRows) -> Any:
        if relation in self.memo:
            return self.memo[relation]
        rows = self.version.layer(relation.layer, relation.group)
        wanted = pyarrow.compute.field("_aggregation") == relation.aggregation
        if relation.layer != CELLS or self.sizes(relation.group, CELLS).total() > KEPT_ROWS:
            return rows.filter(wanted)
        if (key := ("cells", relation.group)) not in self.memo:
            with self._reading_files():
                self.memo[key] = rows.to_table().combine_chunks()
        self.memo[relation] = self.memo[key].filter(wanted)
        return self.memo[relation]

    def _detail(self, group: str) -> _Table:
        stored = self.state.layout.groups[group]
        types = {stored.detail_column(name): as_stored(type_) for name, type_ in stored.source_types.items()}
        types |= {column: stored.types[id_] for id_, column in stored.inputs.items()}
        rows = self.version.layer(DETAIL, group)
        present = {column: type_ for column, type_ in types.items() if column in rows.schema.names}
        if present == types or any(partition.read for partition in self.state.groups[group].partitions.values()):
            return _Table(rows, present)
        # With no facts, the table may never have got their columns.
        nulls = {column: f"CAST(NULL AS {type_ if is_plain(type_) else 'int'})" for column, type_ in types.items()}
        return _Table(self.fetch(Statement(text(select(None, nulls, where=["false"])), {})), types)

    def _members(self, name: str, kept: KeptMembers | None = None) -> _Table:
        if (key := ("members", name)) in self.memo and not kept:
            known: _Table = self.memo[key]
            return known
        generation, layout = kept.generation if kept else self.state.dimensions[name], self.state.layout
        path = dimension_in(Location(self.path.rpartition("/")[0], True), generation.table).name
        # Opened anew: the table may have been rewritten since, and keeps this generation in other files.
        version = latest(path, self.options)
        state = read_dimension(version.state, path)
        if kept and not state.holds(generation):
            raise lost_kept_members(name)
        if not state.holds(generation):
            raise StoreError(f"the members of {name} that the cube was built from are no longer stored. Process it.")
        start, end, copies = map(pyarrow.compute.field, ("_from", "_to", "_copies"))
        holds = (start <= generation.number) & (end.is_null() | (end > generation.number))
        converts = kept.converts if kept else layout.model.dimensions[name].duplicate_key.action == "convert"
        rows, stored = version.files.filter(holds & (copies == 1) if converts else holds), layout.dimensions[name]
        types = {stored.columns[attribute]: type_ for attribute, type_ in stored.types.items()}
        if kept:
            # A question can join one generation for each frozen partition, which is too many to keep.
            return _Table(rows, {column: type_ for column, type_ in types.items() if column in kept.columns})
        if state.members > KEPT_ROWS:
            return _Table(rows, types)
        with self._reading_files():
            table = self.memo[key] = _Table(rows.to_table(list(types)), types)
        return table

    @contextmanager
    def _reading_files(self) -> Iterator[None]:
        try:
            yield
        except (OSError, pyarrow.ArrowInvalid) as error:
            raise StoreError(
                f"a file of {self.path} or of its dimensions is missing or damaged: {_first_line(error)}. "
                "Put it back, or process the cube with the type 'full'."
            ) from None

    def _explain_failure(self, error: Exception, tables: Mapping[str, _Table]) -> NoReturn:
        cause = _first_line(error)
        if Signal.OVERFLOW.code in cause:
            raise BadValueError(cause.partition(f"[{Signal.OVERFLOW.code}] ")[2] + ".") from None
        if isinstance(error, duckdb.OutOfRangeException | duckdb.ConversionException):
            if re.search(r"DECIMAL\(38|INT128|HUGEINT", cause) and not re.search(_TRUE_OVERFLOW, cause):
                # Spark's decimals may have more digits on the way to a result.
                raise _beyond_the_reader(f"a decimal overflows the reader's 38 digits ({cause})") from None
            raise BadValueError(f"{cause}.") from None
        if isinstance(error, duckdb.OutOfMemoryException):
            raise QueryError(f"this question needs more memory than there is: {cause}. Narrow it.") from None
        # DuckDB does not say whose error it passes on, so the files are read again to see.
        for table in tables.values():
            if isinstance(table.rows, pyarrow.dataset.Dataset):
                with self._reading_files():
                    for _ in table.rows.to_batches():
                        pass
        raise _beyond_the_reader(cause) from None


def _beyond_the_reader(cause: str) -> NeedsSparkError:
    return NeedsSparkError(f"this cannot be answered without Spark: {cause}", "Ask it with Spark, through a Cube.")


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0].rstrip(". ")
