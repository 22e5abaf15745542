"""From a question to the Spark SQL that answers it, and the routes that it takes."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

from sparkcube.errors import PartialCubeWarning, QueryError
from sparkcube.model.calculations import Formulas
from sparkcube.model.fields import Field
from sparkcube.model.layout import is_numeric
from sparkcube.querying.cells import Cells
from sparkcube.querying.members import all_members
from sparkcube.querying.question import (
    SUBTOTAL,
    Question,
    Resolver,
    as_query_error,
    column_name,
    listed,
    measure_column,
    sort_key,
)
from sparkcube.querying.relations import Engine, Relation, Relations
from sparkcube.querying.routing import gaps
from sparkcube.results.explanation import Explanation, Route
from sparkcube.sql.quoting import quote
from sparkcube.store.state import CubeState
from sparkcube.words import find, fold, suggest


@dataclass(frozen=True)
class Answer:
    sql: str
    relations: dict[str, Relation]
    routes: list[Route]
    gaps: list[str]
    """What a partly processed cube leaves out of it."""
    notes: list[str]
    measures: list[str]
    """The measures and calculations that it uses."""

    @property
    def explanation(self) -> Explanation:
        names = list(dict.fromkeys(route.aggregation for route in self.routes))
        deciding = [route for route in self.routes if route.aggregation is None] or self.routes
        reason = "; ".join(dict.fromkeys(route.reason for route in deciding))
        aggregation = " + ".join(map(str, names)) if names and None not in names else None
        return Explanation(aggregation, reason, self.routes, [*self.gaps, *self.notes], self.sql)


def answer(state: CubeState, question: Question, engine: Engine, *, ordered: bool = True) -> Answer:
    with as_query_error():
        return _Builder(state, question, engine).build(ordered)


def warn(missing: Sequence[str]) -> None:
    for gap in missing:
        warnings.warn(gap, PartialCubeWarning, stacklevel=4)


class _Builder:
    def __init__(self, state: CubeState, question: Question, engine: Engine) -> None:
        self.state, self.question, self.model = state, question, state.layout.model
        self.resolver = Resolver(state.layout, question.parameters)
        self.by = self.resolver.by(question.by)
        self.cells = Cells(Relations(state), engine, self.resolver.where(question.where), question.using)
        known = [*self.model.measures, *self.model.calculations]
        self.measures = dict(measure_column(text, known) for text in listed(question.measures))
        self.hidden: list[str] = []
        """Measures that only the order uses."""
        self.used: set[str] = set()
        self.notes: dict[str, None] = {}

    def build(self, ordered: bool) -> Answer:
        question, by = self.question, self.by
        names = [*map(column_name, by), *self.measures, *([SUBTOTAL] if question.subtotals else [])]
        self._check(names)
        asked = [key for text in listed(question.order) for key in self._order(text)]
        order = list(dict.fromkeys([*self._member_order(self._per()), *asked, *self._member_order(by)]))
        depths = range(len(by), -1, -1) if question.subtotals else [len(by)]
        rows = " UNION ALL ".join(map(self._level, depths))
        rows = f"SELECT * FROM ({rows}) AS levels" + (" WHERE _having" if question.having else "")
        if question.per:
            within = ", ".join([*self.cells.keys(self._per()), "_subtotal"])
            rank = f"row_number() OVER (PARTITION BY {within} ORDER BY {', '.join(order)}) AS _rank"
            rows = f"SELECT * FROM (SELECT *, {rank} FROM ({rows}) AS u) AS ranked WHERE _rank <= {question.limit}"
        values = [*(f.sql for f in by), *(f"_m{i}" for i in range(len(self.measures))), "_subtotal"]
        columns = ", ".join(f"{value} AS {quote(name)}" for value, name in zip(values, names, strict=False))
        sql = f"SELECT {columns} FROM ({rows}) AS answer"
        if order and ordered:
            sql += f" ORDER BY {', '.join(order)}"
        if question.limit is not None and not question.per:
            sql += f" LIMIT {question.limit}"
        routes = list(dict.fromkeys(self.cells.routes))
        return Answer(
            sql,
            self.cells.relations.within(sql),
            routes,
            gaps(self.state, sorted(self.cells.groups)),
            list(self.notes),
            sorted(self.used),
        )

    def _check(self, names: Sequence[str]) -> None:
        question = self.question
        if not names:
            raise QueryError(
                f"name at least one measure.{suggest('', [*self.model.measures, *self.model.calculations])}"
            )
        if twice := [name for i, name in enumerate(names) if fold(name) in map(fold, names[:i])]:
            raise QueryError(f"two columns would be called {twice[0]}. Rename the measure: 'measure as other_name'.")
        if question.limit is not None and not (isinstance(question.limit, int) and 0 <= question.limit < 2**31):
            raise QueryError(f"`limit` is a number of rows, not {question.limit!r}.")
        if question.per and (question.limit is None or not question.order):
            raise QueryError("`per` keeps the first rows of each group, so it needs `order` and `limit`.")
        if not self.measures and not question.empty:
            raise QueryError("name at least one measure. To list members, use `members`.")

    def _per(self) -> tuple[Field, ...]:
        per = self.resolver.by(self.question.per)
        if outside := [field.name for field in per if field not in self.by]:
            raise QueryError(f"`per` takes attributes that are in `by`, and {outside[0]} is not.")
        return per

    def _level(self, depth: int) -> str:
        """The rows that keep the first `depth` attributes of `by`."""
        by, cells, question = self.by[:depth], self.cells, self.question
        formulas = Formulas(self.model, lambda term: cells.reached(term, by) and is_numeric(cells.type_of(term)))
        asked = {
            name: formulas.formula(self.resolver.filled(text)) if text else formulas.named(name)
            for name, text in self.measures.items()
        }
        shown = list(formulas.terms.values())
        columns = [*asked.values(), *map(formulas.named, self.hidden)]
        values = [f"{sql.text} AS _m{i}" for i, sql in enumerate(columns)]
        if question.having:
            values.append(f"{formulas.formula(self.resolver.filled(question.having), asked).text} AS _having")
        self.used |= formulas.used
        for name in (term.measure for term in formulas.terms.values() if not cells.reached(term, by)):
            self.notes[f"{name} is NULL where its measure group does not reach an attribute of the question"] = None
        rows = cells.of_terms(
            formulas.terms.values(), shown, by, all_members(cells, by) if question.empty and by else None
        )
        rows = formulas.over(rows)
        present = {*cells.keys(by), *cells.orders(by)}
        types = {each.sql: self.resolver.types[each.alias] for each in cells.names.stored_with(self.by)}
        keys = [
            c if c in present else f"CAST(NULL AS {types[c]}) AS {c}"
            for c in (*cells.keys(self.by), *cells.orders(self.by))
        ]
        return f"SELECT {', '.join([*keys, *values, f'{len(self.by) - depth} AS _subtotal'])} FROM ({rows}) AS terms"

    def _order(self, text: str) -> list[str]:
        name, descends = sort_key(text)
        direction = "DESC NULLS LAST" if descends else "ASC NULLS LAST"
        columns = {column_name(field): field for field in self.by}
        found = find(name.strip("`"), self.measures)
        if not found:
            found = find(name, [*self.model.measures, *self.model.calculations])
            if found and found not in self.hidden:
                self.hidden.append(found)
        if found:
            return [f"_m{[*self.measures, *self.hidden].index(found)} {direction}"]
        field = columns.get(find(name, columns) or "") or (self.resolver.names.field(name) if "." in name else None)
        if field is None or field not in self.by:
            raise QueryError(
                f"cannot order by '{name}', which is not in the answer.{suggest(name, [*self.measures, *columns])}"
            )
        return self._member_order([field], direction)

    def _member_order(self, fields: Sequence[Field], direction: str = "ASC NULLS LAST") -> list[str]:
        out = []
        for field in fields:
            if self.question.subtotals:
                # A subtotal follows the rows that it sums up.
                out.append(f"_subtotal >= {len(self.by) - self.by.index(field)} ASC")
            out += [f"{column} {direction}" for column in (*self.cells.orders([field]), *self.cells.keys([field]))]
        return out
