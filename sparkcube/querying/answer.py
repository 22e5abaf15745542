"""From a query to the Spark SQL that answers it, and the routes that it takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sparkcube.model.calculations import names_behind
from sparkcube.model.formula_parser import FormulaParser
from sparkcube.model.formulas import Name
from sparkcube.querying.cells import Cells, FindBeside, value_column
from sparkcube.querying.cuts import Cut, Cutter, Grouping
from sparkcube.querying.measures import Measures
from sparkcube.querying.pivot import pivot, pivoted_columns
from sparkcube.querying.query import SUBTOTAL, Key, Query, Value
from sparkcube.querying.question import as_query_error
from sparkcube.querying.relations import Source, Statement
from sparkcube.querying.routing import gaps
from sparkcube.querying.rows import Rows
from sparkcube.querying.time.timeline import Timeline
from sparkcube.results.explanation import Explanation, Route
from sparkcube.results.headings import Heading, Kind
from sparkcube.sql.select import Join, Select, extend, matching, ordered, over, same, select, union_all

_SUBTOTAL, _HAVING = "_subtotal", "_having"


@dataclass(frozen=True)
class Answer:
    statement: Statement
    headings: Mapping[str, Heading]
    routes: Sequence[Route]
    gaps: Sequence[str]
    """What a partly processed cube leaves out of it."""
    notes: Sequence[str] = ()
    """Why a value is NULL throughout."""
    measures: Sequence[str] = ()
    """The measures and calculations that it uses."""

    @property
    def explanation(self) -> Explanation:
        names = list(dict.fromkeys(route.aggregation for route in self.routes))
        deciding = [route for route in self.routes if route.aggregation is None] or self.routes
        reason = "; ".join(dict.fromkeys(route.reason for route in deciding))
        aggregation = " + ".join(map(str, names)) if names and None not in names else None
        return Explanation(aggregation, reason, list(self.routes), [*self.gaps, *self.notes], self.statement.sql)


def answer(source: Source, query: Query, *, in_order: bool = True) -> Answer:
    with as_query_error():
        return Builder(source, query).build(in_order=in_order)


class Builder:
    def __init__(self, source: Source, query: Query) -> None:
        self.query, self.rows = query, Rows(source, query.using)
        self.model, self.cutter = self.rows.layout.model, Cutter(self.rows)
        parser = FormulaParser(self.model)
        self.used = names_behind(parser, query.formulas)
        groups = {group.name for name, group in self.model.measures.items() if name in self.used}
        named = [field for key in (*query.by, *query.columns) for field in key.expr.fields]
        self.measures = Measures(self.rows, Timeline(self.rows, groups, named))
        self.cells = Cells(parser, self.cutter, self.measures)
        self.cut = self.cutter.start(query.by, query.where)
        self.shown = [value.formula for value in query.values]

    def build(self, *, in_order: bool, beside: FindBeside | None = None) -> Answer:
        query = self.query
        depths = range(len(query.by), -1, -1) if query.subtotals else [len(query.by)]
        cuts = [Cut(tuple(s for s in self.cut.steps if s not in self.cut.groupings[depth:])) for depth in depths]
        levels, values = self._pivoted(cuts) if query.columns else self._plain(cuts, beside)
        rows = union_all([self._as_level(level, cut, list(values)) for level, cut in zip(levels, cuts, strict=True)])
        if query.having:
            rows = extend(rows, where=[_HAVING])
        order, limit = self._order(), query.limit
        if limit is not None and (query.per or query.subtotals):
            rows, limit = self._first_rows(rows, order), None
        columns = {each.key.name: each.columns[0].name for each in self.cut.groupings}
        columns |= {value.name: column for column, value in values.items()}
        headings = {key.name: Heading(Kind.MEMBER, self._format_of(key)) for key in query.by}
        headings |= {value.name: Heading(Kind.MEASURE, self._format_of(value)) for value in values.values()}
        if query.subtotals:
            columns[SUBTOTAL], headings[SUBTOTAL] = _SUBTOTAL, Heading(Kind.SUBTOTAL)
        rows = ordered(select(rows, columns), [f"s.{each}" for each in order] if in_order else [], limit)
        routes = list(dict.fromkeys(self.measures.routes))
        missing = gaps(self.rows.state, sorted({route.measure_group for route in routes}))
        return Answer(self.rows.statement(rows), headings, routes, missing, list(self.cells.notes), sorted(self.used))

    def _plain(self, cuts: Sequence[Cut], beside: FindBeside | None = None) -> tuple[list[Select], dict[str, Value]]:
        hidden = self.query.formulas[len(self.shown) :]
        levels = [self.cells.of(cut, self.shown, hidden, empty=self.query.empty, beside=beside) for cut in cuts]
        return levels, {value_column(i): value for i, value in enumerate(self.query.values)}

    def _pivoted(self, cuts: Sequence[Cut]) -> tuple[list[Select], dict[str, Value]]:
        """`order` and `having` go by the whole row, as they would with no `columns`."""
        query, levels = self.query, []
        finer = [self.cutter.split(cut, query.columns) for cut in cuts]
        cells = [
            (self.cells.of(cut, self.shown, empty=query.empty), cut.groupings[-len(query.columns) :]) for cut in finer
        ]
        columns = pivoted_columns(self.rows, query, cells)
        if not columns:
            # A table needs a column, so an answer with no cells has those of the measures.
            plain, values = self._plain(cuts)
            return [extend(level, where=["false"]) for level in plain], values
        for cut, (own, groupings) in zip(cuts, cells, strict=True):
            level = pivot(own, cut, groupings, columns)
            if self._compared:
                whole = Join(self.cells.of(cut, query.formulas), "whole", matching(cut.keys, "whole"), "LEFT")
                level = extend(level, same(self._compared, "whole"), joins=[whole])
            levels.append(level)
        return levels, {f"_p{i}": Value(each.name, each.value.formula) for i, each in enumerate(columns)}

    @property
    def _compared(self) -> list[str]:
        """The columns that `order` and `having` read."""
        query = self.query
        formulas = [each.by for each in query.order if not isinstance(each.by, Key)]
        formulas += [query.having] if query.having else []
        return list(dict.fromkeys(value_column(query.formulas.index(formula)) for formula in formulas))

    def _as_level(self, rows: Select, cut: Cut, values: Sequence[str]) -> Select:
        """With the columns that every level has."""
        columns = dict.fromkeys([*self.cut.keys, *self.cut.orders], "NULL") | same([*cut.keys, *cut.orders])
        columns |= same([*values, *self._compared]) | {_SUBTOTAL: str(len(self.query.by) - len(cut.groupings))}
        if self.query.having:
            columns[_HAVING] = value_column(self.query.formulas.index(self.query.having))
        return select(rows, columns)

    def _first_rows(self, rows: Select, order: Sequence[str]) -> Select:
        """A subtotal does not count, and stays if one of its rows does."""
        per = Cut(tuple(self._grouping(key) for key in self.query.per)).keys
        rank = f"row_number() {over([*per, _SUBTOTAL], order or [_SUBTOTAL])}"
        rows, kept = extend(rows, {"_rank": rank}), f"{_SUBTOTAL} = 0 AND _rank <= {self.query.limit}"
        if not self.query.subtotals:
            return extend(rows, where=[kept])
        depth, above = len(self.query.by), {}
        for level in range(1, depth):
            keys = Cut(tuple(self.cut.groupings[: depth - level])).keys
            above[level] = f"max(CASE WHEN {kept} THEN 1 ELSE 0 END) {over(keys)}"
        tests = [f"({kept})", *(f"({_SUBTOTAL} = {level} AND _above{level} = 1)" for level in above)]
        rows = extend(rows, {f"_above{level}": sql for level, sql in above.items()})
        return extend(rows, where=[" OR ".join([*tests, f"{_SUBTOTAL} = {max(depth, 1)}"])])

    def _order(self) -> list[str]:
        query, order = self.query, self._member_order(self.query.per)
        for each in query.order:
            direction = "DESC NULLS LAST" if each.descending else "ASC NULLS LAST"
            if isinstance(each.by, Key):
                order += self._member_order([each.by], direction)
            else:
                order.append(f"{value_column(query.formulas.index(each.by))} {direction}")
        return list(dict.fromkeys([*order, *self._member_order(query.by)]))

    def _member_order(self, keys: Sequence[Key], direction: str = "ASC NULLS LAST") -> list[str]:
        order = []
        for key in keys:
            if self.query.subtotals:
                # A subtotal follows the rows that it sums up.
                order.append(f"{_SUBTOTAL} >= {len(self.query.by) - self.query.by.index(key)} ASC")
            grouping = self._grouping(key)
            order += [f"{column.name} {direction}" for column in (*grouping.orders, *grouping.columns)]
        return order

    def _grouping(self, key: Key) -> Grouping:
        return self.cut.groupings[self.query.by.index(key)]

    def _format_of(self, column: Key | Value) -> str:
        if isinstance(column, Key):
            field = column.field
            return self.rows.names.attribute(field).format if field and not field.level else ""
        if not isinstance(column.formula, Name):
            return ""
        name = column.formula.name
        if name in self.model.calculations:
            return self.model.calculations[name].format
        return self.model.measures[name].measures[name].format
