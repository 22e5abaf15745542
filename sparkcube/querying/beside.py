"""A question whose cells have the values of an earlier version of the cube beside their own: a check, or a diff."""

from collections.abc import Sequence
from dataclasses import replace

from sparkcube.errors import QueryError
from sparkcube.model.checks import parse_expectation
from sparkcube.model.cube import Check
from sparkcube.model.fields import Field
from sparkcube.model.formulas import Formula, Name, Nested, Text, Within, uses
from sparkcube.model.layout import Layout, is_numeric
from sparkcube.model.names import Names
from sparkcube.model.terms import Ignoring, Narrowed, PartOf, Scope, Term, Total, Window
from sparkcube.querying.answer import Answer, Builder
from sparkcube.querying.cells import Beside, value_column
from sparkcube.querying.cuts import Cut
from sparkcube.querying.parts import Part
from sparkcube.querying.query import Query, Value
from sparkcube.querying.question import Many, Parameters, as_query_error, listed
from sparkcube.querying.relations import Source
from sparkcube.querying.resolve import Resolver
from sparkcube.sql.expressions import ExpressionError, rewrite
from sparkcube.sql.select import Select, same, select

PASSES = "_passes"
_NOTHING = Value("_nothing", Text(("NULL",)))
_SUMS_AND_COUNTS = ("sum", "try_sum", "count", "count_if", "approx_count_distinct")


def failing_rows(present: Source, published: Source | None, check: Check, most: int) -> Answer:
    """With the measures that the check names, its `before` values, and PASSES."""
    with as_query_error():
        pair = _Pair(present, published, check.by, check.where, None)
        expectation = parse_expectation(pair.resolver.parser, check.expect, pair.before)
        terms = (term for term in uses(expectation.condition, Term("")) if not term.scopes)
        names = dict.fromkeys(term.subject for term in terms if isinstance(term.subject, str))
        values = [Value(name, Name(name)) for name in names]
        for text, formula in expectation.befores.items():
            now = pair.resolver.value(text)
            values += [*([] if now in values else [now]), Value(f"before({text})", formula)]
        fails = Text(("NOT ", Nested(expectation.condition)))
        return pair.answer([*values, Value(PASSES, expectation.condition)], fails, most, zeroes_vanished=True)


def differences(
    after: Source,
    before: Source | None,
    measures: Many,
    by: Many | None,
    where: str | None,
    parameters: Parameters,
    *,
    changed: bool,
) -> Answer:
    with as_query_error():
        pair, values, tests = _Pair(after, before, by, where, parameters), list[Value](), list[str | Nested]()
        for text in listed(measures):
            value, earlier = pair.resolver.value(text), pair.before(text)
            values += [Value(f"{value.name}_before", earlier), Value(f"{value.name}_after", value.formula)]
            tests += [" OR NOT (", Nested(earlier), " <=> ", Nested(value.formula), ")"]
        if before and not pair.earlier:
            raise QueryError(
                f"the two versions cannot be compared, as {pair.notes[0]}. Choose another `by` or `where`."
            )
        return pair.answer(values, Text(("false", *tests)) if changed else None, None, zeroes_vanished=False)


class _Pair:
    """Each version gives the names its own meaning."""

    def __init__(
        self, present: Source, earlier: Source | None, by: Many | None, where: str | None, parameters: Parameters
    ) -> None:
        self.present, self.resolver, self.notes = present, Resolver(present.state.layout, parameters), list[str]()
        self.rows = Query(by=self.resolver.keys(by), where=self.resolver.where(where), values=(_NOTHING,))
        self.wanted: list[Formula] = []
        """In the earlier version's terms."""
        self.earlier: tuple[Source, Resolver, Query] | None = None
        if earlier:
            resolver = Resolver(earlier.state.layout, parameters)
            try:
                rows = replace(self.rows, by=resolver.keys(by), where=resolver.where(where))
            except ExpressionError:
                self.notes.append("the earlier cube lacks an attribute that this names")
                return
            if _key_types(present.state.layout, self.rows) == _key_types(earlier.state.layout, rows):
                self.earlier = earlier, resolver, rows
            else:
                self.notes.append("the rows of the earlier cube have other keys")

    def before(self, text: str) -> Formula:
        """NULL where the earlier version has no such measure."""
        own = self.resolver.value(text).formula
        if self.earlier:
            try:
                return Text((self._column(self.earlier[1].value(text).formula),))
            except ExpressionError:
                self.notes.append(f"the earlier cube has no {text}")
        # It has the measure's type. Like a quotient, it stays NULL in a sum.
        return Text(("CASE WHEN false THEN ", Nested(own), " END"), divides=True)

    def answer(
        self, values: Sequence[Value], having: Formula | None, limit: int | None, *, zeroes_vanished: bool
    ) -> Answer:
        builder = Builder(self.present, replace(self.rows, values=tuple(values), having=having, limit=limit))

        def beside(terms: Sequence[Term]) -> Beside | None:
            fills = self._fills(terms) if zeroes_vanished else {}
            return Beside(self._part(builder), fills) if self.wanted else None

        found = builder.build(in_order=True, beside=beside)
        return replace(found, notes=[*found.notes, *self.notes])

    def _column(self, formula: Formula) -> str:
        if formula not in self.wanted:
            self.wanted.append(formula)
        return f"_before{self.wanted.index(formula)}"

    def _fills(self, terms: Sequence[Term]) -> dict[str, str]:
        """A measure that had a value in a row, and has none now, is worked out from sums and counts of 0."""
        fills, layout = {}, self.present.state.layout
        for term in terms:
            if self.earlier and isinstance(term.subject, str) and _knows(self.earlier[0].state.layout, term):
                formula: Formula = Name(term.subject)
                for scope in reversed(term.scopes):
                    formula = Within(scope, formula)
                fills[term.id] = (
                    f"CASE WHEN {self._column(formula)} IS NOT NULL THEN {_of_no_facts(layout, term.subject)} END"
                )
        return fills

    def _part(self, present: Builder) -> Part:
        assert self.earlier is not None
        source, _, rows = self.earlier
        earlier = Builder(source, replace(rows, values=tuple(Value(str(i), f) for i, f in enumerate(self.wanted))))
        columns = {f"_before{i}": value_column(i) for i in range(len(self.wanted))}
        cells = select(earlier.cells.of(earlier.cut, self.wanted), same(earlier.cut.keys) | columns)
        other = present.rows.of_other_version(source, earlier.rows.statement(cells))
        return Part(_with_orders(other, present.cut, list(columns)), list(columns))


def _with_orders(rows: Select, cut: Cut, values: Sequence[str]) -> Select:
    """The present version says how its members sort, so those that have vanished come last."""
    return select(rows, same([*cut.keys, *values]) | dict.fromkeys(cut.orders, "NULL"))


def _key_types(layout: Layout, query: Query) -> list[list[str]]:
    names = Names.of_cube(layout.model)
    fields = (names.keyed([key.field]) if key.field else key.expr.fields for key in query.by)
    return [["number" if is_numeric(t) else t for t in (layout.types[f.alias] for f in own)] for own in fields]


def _knows(layout: Layout, term: Term) -> bool:
    fields = [field for scope in term.scopes for field in _fields_of(scope)]
    known = all(
        field.alias in layout.types if field.attribute else field.role in layout.model.roles for field in fields
    )
    return term.subject in layout.model.measures and known


def _fields_of(scope: Scope) -> Sequence[Field]:
    match scope:
        case Window(time=time, level=level):
            return [time.date or Field(time.role, ""), *([level] if level else [])]
        case Narrowed(filters):
            return [field for each in filters for field in each.fields]
        case PartOf(Total(over)) | Total(over) | Ignoring(over):
            return over or ()
    return ()


def _of_no_facts(layout: Layout, name: str) -> str:
    group = layout.model.measures[name]
    types, calls = layout.groups[group.name].types, {call.id: call for call in group.measures[name].calls}

    def value(parts: list[str]) -> str:
        call = calls[parts[0]]
        return f"CAST({0 if call.function in _SUMS_AND_COUNTS else 'NULL'} AS {types[call.id]})"

    return rewrite(group.measures[name].formula, value)
