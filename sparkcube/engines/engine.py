"""What every engine is: one version of a cube, which takes a question and gives Arrow."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pyarrow

from sparkcube.errors import PartialCubeWarning, QueryError, StoreError
from sparkcube.model.cube import Model
from sparkcube.model.filters import Filter
from sparkcube.model.names import Names
from sparkcube.querying.answer import Answer, answer
from sparkcube.querying.drill import drill
from sparkcube.querying.query import Drill, Query
from sparkcube.querying.question import NotInCubeError
from sparkcube.querying.relations import Statement
from sparkcube.querying.resolve import Asked, resolve
from sparkcube.results.explanation import Explanation
from sparkcube.results.headings import NOTES
from sparkcube.store.state import CubeState
from sparkcube.words import find


class BadValueError(QueryError):
    """A value of the answer overflows its type, or cannot be converted."""


class Engine(ABC):
    """An engine supplies the relations of a statement and runs it. All that a cube means is in `querying`."""

    is_lazy = False

    def __init__(self, state: CubeState, memo: dict[Hashable, Any], written: Model | None = None) -> None:
        """`written` is the model as its file has it now, if that is at hand."""
        self.state, self.memo, self.written = state, memo, written
        self.restriction: tuple[Filter, ...] = ()
        self.runs_ahead = True

    @abstractmethod
    def sizes(self, group: str, layer: str) -> Mapping[str, int]: ...

    @abstractmethod
    def fetch(self, statement: Statement) -> pyarrow.Table: ...

    @abstractmethod
    def fact_columns(self, group: str) -> Sequence[str]: ...

    def answer(self, asked: Asked) -> pyarrow.Table:
        """Each field's metadata has its `kind`, and its `format` if the model gives one."""
        query = self.resolve(asked)
        found = self.plan(query)
        try:
            table = self.fetch(found.statement)
        except BadValueError as error:
            raise BadValueError(f"cannot compute {self._at_fault(query)}: {error}") from None
        self.warn(found)
        return _described(table, found)

    def plan(self, asked: Asked, *, in_order: bool = True) -> Answer:
        query = self.resolve(asked)
        if isinstance(query, Drill):
            return drill(self, query, self.fact_columns(query.group))
        return answer(self, query, in_order=in_order)

    def explain(self, asked: Asked) -> Explanation:
        return self.plan(asked).explanation

    def resolve(self, asked: Asked) -> Query | Drill:
        try:
            return resolve(self.state.layout, asked)
        except NotInCubeError as error:
            if self.written and _has(self.written, error.name) and not _has(self.state.layout.model, error.name):
                raise QueryError(
                    f"'{error.name}' is in the model, and not yet in the stored cube, which answers as it was last "
                    "processed. Process it; a new calculation rebuilds nothing."
                ) from None
            raise

    def warn(self, found: Answer) -> None:
        for gap in found.gaps:
            warnings.warn(gap, PartialCubeWarning, stacklevel=4)

    def _at_fault(self, query: Query | Drill) -> str:
        values = query.values if isinstance(query, Query) else ()
        if len(values) == 1:
            return values[0].name
        for value in values:
            assert isinstance(query, Query)
            try:
                alone = replace(query, values=(value,), having=None, order=(), per=(), limit=None)
                self.fetch(self.plan(alone).statement)
            except BadValueError:
                return value.name
        return "the answer"


def lost_kept_members(dimension: str) -> StoreError:
    return StoreError(
        f"the members of {dimension} that frozen partitions go by are no longer stored. Put their table back, or "
        "leave those partitions out with `where`."
    )


def _has(model: Model, name: str) -> bool:
    names = Names.of_cube(model)
    attributes = [attribute for dimension in names.roles.values() for attribute in dimension.attributes]
    return bool(find(name, [*model.measures, *model.calculations, *names.roles, *names.attributes, *attributes]))


def _described(table: pyarrow.Table, found: Answer) -> pyarrow.Table:
    fields = []
    for field in table.schema:
        heading = found.headings.get(field.name)
        metadata = {"kind": heading.kind.value, "format": heading.format} if heading else {}
        fields.append(pyarrow.field(field.name, field.type, metadata={k: v for k, v in metadata.items() if v}))
    notes = {NOTES: "\n".join(found.notes)} if found.notes else None
    return pyarrow.Table.from_arrays(table.columns, schema=pyarrow.schema(fields, notes))
