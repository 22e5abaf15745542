"""SQL for formulas at one cut: a row for each cell, with its keys and a column for each formula."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from sparkcube.errors import QueryError
from sparkcube.model.calculations import Formulas, names_behind
from sparkcube.model.fields import Field
from sparkcube.model.formula_parser import FormulaParser
from sparkcube.model.formula_sql import Sql
from sparkcube.model.formulas import Across, Formula
from sparkcube.model.layout import is_numeric
from sparkcube.model.names import reaches
from sparkcube.model.terms import Term
from sparkcube.querying.cuts import Cut, Cutter
from sparkcube.querying.measures import Measures
from sparkcube.querying.members import all_members, no_members
from sparkcube.querying.parts import Part, aggregated, side_by_side
from sparkcube.querying.query import Key
from sparkcube.sql.select import Join, Select, matching, over, same, select

MOST_NESTED = 10
_TYPES = {"rank": "int", "count_per": "bigint"}


def value_column(position: int) -> str:
    return f"_m{position}"


@dataclass(frozen=True)
class _Compiled:
    formulas: Formulas
    values: Sequence[Sql]
    shown: Sequence[Term]
    """The terms that give rows."""


@dataclass(frozen=True)
class Beside:
    """Rows of another version of the cube. Each is a cell too, and formulas may read its columns."""

    part: Part
    fills: Mapping[str, str]
    """By term: its value where it has none."""


FindBeside = Callable[[Sequence[Term]], Beside | None]


@dataclass
class Cells:
    parser: FormulaParser
    cutter: Cutter
    measures: Measures
    notes: dict[str, None] = field(default_factory=dict)
    """Why a value is NULL."""
    _inner: dict[tuple[Across, Cut], _Compiled] = field(default_factory=dict)
    _depth: int = 0

    def of(
        self,
        cut: Cut,
        shown: Sequence[Formula],
        hidden: Sequence[Formula] = (),
        *,
        empty: bool = False,
        beside: FindBeside | None = None,
    ) -> Select:
        """Only the `shown` formulas make rows. With `empty`, so does every member."""
        compiled = self._compiled(cut, shown, hidden)
        return self._rows(cut, compiled, empty, beside(compiled.formulas.terms) if beside else None)

    def _compiled(self, cut: Cut, shown: Sequence[Formula], hidden: Sequence[Formula] = ()) -> _Compiled:
        formulas = Formulas(self.parser, lambda term: self._may_be_zero(term, cut))
        values = list(map(formulas.compile, shown))
        terms = list(formulas.terms)
        return _Compiled(formulas, [*values, *map(formulas.compile, hidden)], terms)

    def _rows(self, cut: Cut, compiled: _Compiled, empty: bool, beside: Beside | None = None) -> Select:
        terms, rows = compiled.formulas.terms, self.cutter.rows
        live = {term: self._cut_of(term, cut) for term in terms if self._is_live(term, cut)}
        own = {t: live[t] for t in compiled.shown if t in live and self.cutter.has_only_rows_of(live[t], cut)}
        # A total adds no rows of its own, so with nothing else its measures do, and failing those the members.
        parts = self._parts(own) or self._parts(dict.fromkeys(self._plain(compiled.shown, cut), cut))
        if cut.groupings and (empty or (not parts and any(term in live for term in compiled.shown))):
            parts.append(Part(all_members(rows, cut, fills_dates=bool(terms)), ()))
        if beside:
            parts.append(beside.part)
        cells = side_by_side(parts, cut.keys, cut.orders).rows if parts else no_members(rows, cut)
        coarser: dict[tuple[tuple[str, ...], tuple[str, ...]], dict[Term, Cut]] = defaultdict(dict)
        for term in (term for term in live if term not in own):
            coarser[tuple(live[term].keys), tuple(live[term].orders)][term] = live[term]
        others = [(side_by_side(self._parts(some), keys, orders), keys) for (keys, orders), some in coarser.items()]
        others += [(nulls, ()) for nulls in self._nulls([term for term in terms if term not in live], cut)]
        columns, joins = same([*cut.keys, *cut.orders, *(term.id for term in own)], "s"), []
        for i, (part, keys) in enumerate(others):
            joins.append(Join(part.rows, f"other{i}", matching(keys, f"other{i}"), "LEFT"))
            columns |= same(part.values, f"other{i}")
        if beside:
            columns |= same(beside.part.values, "s")
            columns |= {id_: f"coalesce({columns[id_]}, {fill})" for id_, fill in beside.fills.items()}
        return _with_values(select(cells, columns, joins=joins), [*cut.keys, *cut.orders], compiled)

    def _nulls(self, terms: Iterable[Term], around: Cut) -> list[Part]:
        """Parts of one row, in which each term is NULL with the type that it has in other rows."""
        nulls, parts = {}, []
        for term in terms:
            if isinstance(term.subject, str):
                nulls[term.id] = f"CAST(NULL AS {self.measures.type_of(term.subject)})"
            elif term.subject.function in _TYPES:
                nulls[term.id] = f"CAST(NULL AS {_TYPES[term.subject.function]})"
            else:
                cut = self._cut_of(term, around)
                inner = self._within(term.subject, cut)
                first, *others = self._nulls(inner.formulas.terms, self._inner_cut(term.subject, cut)) or [
                    Part(select(None, {}), ())
                ]
                columns = same(name for part in (first, *others) for name in part.values)
                joins = [Join(part.rows, f"other{i}") for i, part in enumerate(others)]
                rows = _with_values(select(first.rows, columns, joins=joins, where=["false"]), [], inner)
                parts.append(aggregated(rows, [], [], {term.id: _aggregate(term.subject)}))
        return [*parts, Part(select(None, nulls), list(nulls))] if nulls else parts

    def _plain(self, terms: Iterable[Term], cut: Cut) -> list[Term]:
        """The measures behind terms, where they reach the cut."""
        names = [term.subject for term in terms if isinstance(term.subject, str)]
        names += names_behind(self.parser, [term.subject for term in terms if isinstance(term.subject, Across)])
        measures = (name for name in dict.fromkeys(names) if name in self.parser.model.measures)
        return [Term(name) for name in measures if not self._why_null(name, cut)]

    def _parts(self, cuts: Mapping[Term, Cut]) -> list[Part]:
        groups, parts = self.parser.model.measures, []
        alike: dict[tuple[str, Cut, Field | None], dict[str, str]] = defaultdict(dict)
        for term, cut in cuts.items():
            if isinstance(term.subject, Across):
                parts.append(self._across(term.id, term.subject, cut))
            else:
                group = groups[term.subject]
                time = group.measures[term.subject].time
                alike[group.name, cut if time else replace(cut, whole=None), time][term.id] = term.subject
        return [*(self.measures.part(group, cut, names, time) for (group, cut, time), names in alike.items()), *parts]

    def _across(self, column: str, across: Across, cut: Cut) -> Part:
        inner, value = self._inner_cut(across, cut), value_column(0)
        rows = self._rows(inner, self._within(across, cut), empty=False)
        if across.function != "rank":
            return aggregated(rows, cut.keys, cut.orders, {column: _aggregate(across)})
        others = (grouping for grouping in cut.groupings if grouping.key.field != across.levels[-1])
        rest = [each.name for grouping in others for each in grouping.columns]
        rank = f"CASE WHEN {value} IS NOT NULL THEN rank() {over(rest, [f'{value} DESC NULLS LAST'])} END"
        return Part(select(rows, same([*cut.keys, *cut.orders]) | {column: rank}), [column])

    def _cut_of(self, term: Term, around: Cut) -> Cut:
        cut, subject = self.cutter.within(around, term.scopes), term.subject
        if isinstance(subject, Across) and subject.function == "rank":
            return self.cutter.down_to(cut, subject.levels[-1])
        return cut

    def _inner_cut(self, across: Across, cut: Cut) -> Cut:
        return cut if across.function == "rank" else self.cutter.split(cut, map(Key.of, across.levels))

    def _within(self, across: Across, cut: Cut) -> _Compiled:
        if (across, cut) not in self._inner:
            if self._depth >= MOST_NESTED:
                raise QueryError(f"rank and the _per functions nest at most {MOST_NESTED} deep.")
            self._depth += 1
            self._inner[across, cut] = self._compiled(self._inner_cut(across, cut), [across.formula])
            self._depth -= 1
        return self._inner[across, cut]

    def _is_live(self, term: Term, around: Cut) -> bool:
        """If not, it is NULL in every cell, and the notes say why."""
        cut, subject = self._cut_of(term, around), term.subject
        if isinstance(subject, str):
            why = self._why_null(subject, cut)
        elif subject.function == "rank" and subject.levels[-1] not in (each.key.field for each in cut.groupings):
            why = f"a rank by {subject.levels[-1].name} is NULL in a row that is not of one of its members"
        else:
            terms, inner = self._within(subject, cut).formulas.terms, self._inner_cut(subject, cut)
            return any([self._is_live(each, inner) for each in terms])  # noqa: C419 - each may add a note
        if why:
            self.notes[why] = None
        return not why

    def _why_null(self, name: str, cut: Cut) -> str:
        group = self.parser.model.measures[name]
        times = [window.time.date or Field(window.time.role, "") for window in cut.windows]
        for each in (*cut.fields, *times):
            if not (reaches(group, each) if each.attribute else each.role in group.roles):
                return f"{name} is NULL, as its measure group {group.name} does not reach {each.owner.name}"
        if cut.windows and self.measures.timeline.dated(group.name, cut) is None:
            return f"a time function of {name} is NULL where nothing in `by` or `where` bounds {times[0].name}"
        return ""

    def _may_be_zero(self, term: Term, around: Cut) -> bool:
        if not self._is_live(term, around):
            return False
        if isinstance(term.subject, str):
            return is_numeric(self.measures.type_of(term.subject))
        if term.subject.function in ("rank", "avg_per", "count_per"):
            return term.subject.function == "count_per"
        return self._within(term.subject, self._cut_of(term, around)).values[0].may_be_zero


def _with_values(terms: Select, kept: Sequence[str], compiled: _Compiled) -> Select:
    values = {value_column(i): sql.text for i, sql in enumerate(compiled.values)}
    return select(compiled.formulas.over(terms), same(kept) | values)


def _aggregate(across: Across) -> str:
    return f"{across.function.removesuffix('_per')}({value_column(0)})"
