"""SQL for the values of terms at one grain: a row for each cell, with its keys and a column for each term."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from sparkcube.errors import QueryError
from sparkcube.model.fields import Field
from sparkcube.model.groups import Call, Measure
from sparkcube.model.hidden import KNOWN, Purpose
from sparkcube.model.layout import Aggregation, measure_key, value_id
from sparkcube.model.merging import average, average_type, finish, merge
from sparkcube.model.names import Names, reaches
from sparkcube.model.terms import Term, Total, Window
from sparkcube.querying.question import Condition, all_of
from sparkcube.querying.relations import Engine, Relations
from sparkcube.querying.routing import FACTS, Choice, choose
from sparkcube.querying.time import Timeline, follows
from sparkcube.results.explanation import Route


@dataclass(frozen=True)
class Part:
    """A SELECT with the keys and orders of a grain, and some value columns."""

    sql: str
    types: Mapping[str, str]


@dataclass
class Cells:
    relations: Relations
    engine: Engine
    where: Sequence[Condition]
    using: str | None = None
    routes: list[Route] = field(default_factory=list)
    groups: set[str] = field(default_factory=set)
    """Those that answer."""

    def __post_init__(self) -> None:
        self.layout = self.relations.state.layout
        self.names = Names.of_cube(self.layout.model)

    def keys(self, by: Sequence[Field]) -> list[str]:
        return [each.sql for each in self.names.keyed(by)]

    def orders(self, by: Sequence[Field]) -> list[str]:
        return [each.sql for shown in by for each in self.names.companions(shown, Purpose.ORDER)]

    def type_of(self, term: Term) -> str:
        group = self.layout.model.measures[term.measure]
        type_ = self.layout.groups[group.name].types[measure_key(term.measure)]
        return average_type(type_) if group.measures[term.measure].over_time == "average" else type_

    def reached(self, term: Term, by: Sequence[Field]) -> bool:
        group = self.layout.model.measures[term.measure]
        fields = [*self._without(by, term.totals), *(each for condition in self.where for each in condition.fields)]
        return all(reaches(group, each) for each in (*fields, *(window.time[0] for window in term.windows[:1])))

    def of_terms(
        self, terms: Collection[Term], shown: Collection[Term], by: Sequence[Field], members: str | None
    ) -> str:
        """Only the `shown` terms make rows, and `members`: a SELECT of cells that get one even without facts."""
        live = [term for term in terms if self.reached(term, by)]
        self.groups |= {self.layout.model.measures[term.measure].name for term in live}
        own = [term for term in live if term in shown and self._without(by, term.totals) == tuple(by)]
        # A total adds no rows of its own.
        rows = own or [Term(term.measure) for term in live if self.reached(Term(term.measure), by)]
        parts = [*self._parts(rows, by), *([Part(members, {})] if members else [])]
        sql = f"({self._united(parts, by).sql}) AS cells"
        totals: dict[tuple[Field, ...], list[Term]] = defaultdict(list)
        for term in (term for term in live if term not in own):
            totals[self._without(by, term.totals)].append(term)
        for i, (coarser, some) in enumerate(totals.items()):
            on = " AND ".join(f"cells.{key} <=> total{i}.{key}" for key in self.keys(coarser)) or "true"
            sql += f" LEFT JOIN ({self._united(self._parts(some, coarser), coarser).sql}) AS total{i} ON {on}"
        values = [t.id if t in live else f"CAST(NULL AS {self.type_of(t)}) AS {t.id}" for t in terms]
        return f"SELECT {', '.join([*(f'cells.{c}' for c in (*self.keys(by), *self.orders(by))), *values])} FROM {sql}"

    def _without(self, by: Sequence[Field], totals: Sequence[Total]) -> tuple[Field, ...]:
        for total in totals:
            over = [f for f in by if total.over is None or {f, f.base, Field(f.role, "")} & set(total.over)]
            if total.one_level and total.over:
                over = [level for level in total.over if level in over][-1:] or over[-1:]
            by = [each for each in by if each not in over]
        return tuple(by)

    def _parts(self, terms: Collection[Term], by: Sequence[Field]) -> list[Part]:
        alike: dict[tuple[str, tuple[Window, ...], Field | None], dict[Term, Measure]] = defaultdict(dict)
        for term in terms:
            group = self.layout.model.measures[term.measure]
            measure = group.measures[term.measure]
            alike[group.name, term.windows, measure.time][term] = measure
        return [
            self._balances(group, own, by, windows, time) if time else self._measures(group, own, by, windows)
            for (group, windows, time), own in alike.items()
        ]

    def _measures(
        self,
        group: str,
        terms: Mapping[Term, Measure],
        by: Sequence[Field],
        windows: Sequence[Window],
        time: Field | None = None,
    ) -> Part:
        """`time` is one more key, `_time`: that of the source rows, whatever period they are shown under."""
        where, needs, join = self.where, set(self.names.stored_with(by)), ""
        seen = [f"s.{Field(role, KNOWN).sql} IS NOT NULL" for role, dimension in self.names.roles.items()
                if not dimension.unknown_visible and any(each.role == role for each in by)]  # fmt: skip
        shown: set[Field] = set()
        if windows:
            followed = windows[0].time
            on_time = [c for c in where if any(follows(followed, each) for each in c.fields)]
            by_time = [each for each in by if follows(followed, each)]
            pairing = Timeline(self.relations, self.engine, group, self.groups).pairing(windows, by_time, on_time)
            if unreached := [f.name for f in pairing.needs if not reaches(self.layout.model.groups[group], f)]:
                raise QueryError(f"{group} does not reach {unreached[0]}, which this time function needs.")
            where, shown = [c for c in where if c not in on_time], set(self.names.stored_with(by_time))
            shown -= {each for each in shown if each.attribute == KNOWN}
            needs = (needs - shown) | set(pairing.needs)
            on = " AND ".join(f"p._p{i} <=> {sql.replace('`@', 's.`@', 1)}" for i, sql in enumerate(pairing.on))
            join = f" JOIN ({pairing.pairs}) AS p ON {on}"
        needs |= {each for condition in where for each in condition.fields} | ({time} if time else set())
        side = {each.sql: f"{'p' if each in shown else 's'}.{each.sql}" for each in self.names.stored_with(by)}
        keys = {key: side[key] for key in self.keys(by)} | ({"_time": f"s.{time.sql}"} if time else {})
        heads = [f"{sql} AS {name}" for name, sql in keys.items()] + [f"min({side[o]}) AS {o}" for o in self.orders(by)]
        parts = []
        for choice, calls in self._routed(group, terms, needs).items():
            fields = needs | {each for call in calls for each in call.expr.fields if choice.aggregation is None}
            rows = f"SELECT * FROM ({self.relations.rows(group, choice, fields)}) AS r WHERE {all_of(where)}"
            values = [f"{self._value(group, call, choice.aggregation, bool(join))} AS {call.id}" for call in calls]
            sql = f"SELECT {', '.join([*heads, *values])} FROM ({rows}) AS s{join} WHERE {' AND '.join(seen) or 'true'}"
            types = {call.id: self.layout.groups[group].types[call.id] for call in calls}
            parts.append(Part(sql + (f" GROUP BY {', '.join(keys.values())}" if keys else ""), types))
        columns = [*keys, *self.orders(by), *(f"{measure.formula} AS {term.id}" for term, measure in terms.items())]
        united = self._united(parts, by, ["_time"] if time else [])
        return Part(f"SELECT {', '.join(columns)} FROM ({united.sql}) AS calls", {t.id: self.type_of(t) for t in terms})

    def _balances(
        self, group: str, terms: Mapping[Term, Measure], by: Sequence[Field], windows: Sequence[Window], time: Field
    ) -> Part:
        keys = self.keys(by)
        over = f"OVER ({'PARTITION BY ' + ', '.join(keys) if keys else ''})"
        daily = self._measures(group, terms, by, windows, time).sql
        daily = f"SELECT *, min(_time) {over} AS _first, max(_time) {over} AS _last FROM ({daily}) AS daily"
        values = []
        for term, measure in terms.items():
            # Facts with no date count only where a cell has no others.
            counts = "_time IS NOT NULL OR _last IS NULL"
            value = f"max(CASE WHEN _time <=> _{measure.over_time} THEN {term.id} END)"
            if measure.over_time == "average":
                total, dates = f"sum(CASE WHEN {counts} THEN {term.id} END)", f"count(CASE WHEN {counts} THEN 1 END)"
                value = average(total, dates, self.type_of(term))
            values.append(f"{value} AS {term.id}")
        return Part(self._grouped(daily, keys, by, values), {term.id: self.type_of(term) for term in terms})

    def _routed(self, group: str, terms: Mapping[Term, Measure], fields: Collection[Field]) -> dict[Choice, list[Call]]:
        calls = {call.id: call for measure in terms.values() for call in measure.calls}
        state, sizes = self.relations.state, self.engine.sizes
        choices = {id_: choose(state, group, call, fields, sizes, self.using) for id_, call in calls.items()}
        # Once the facts are read for one call, they give the others for nothing.
        facts = next((choice for choice in choices.values() if choice.aggregation is None), None)
        routed: dict[Choice, list[Call]] = defaultdict(list)
        for id_, choice in choices.items():
            routed[facts or choice].append(calls[id_])
        for choice, own in routed.items():
            measures = tuple(dict.fromkeys(t.measure for t, m in terms.items() if set(m.calls) & set(own)))
            name = choice.aggregation.name if choice.aggregation else None
            facts_at = "the stored detail" if self.layout.model.groups[group].keeps_detail else f"the {FACTS}"
            self.routes.append(Route(group, measures, name, f"[{name}]" if name else facts_at, choice.reason))
        return routed

    def _value(self, group: str, call: Call, aggregation: Aggregation | None, joined: bool) -> str:
        stored = self.layout.groups[group]
        if aggregation is None:
            sketched = bool(call.states) and call.states[0].merge in ("hll", "kll")
            sql = (
                finish(call, {state.id: state.sql for state in call.states}, stored.types)
                if sketched
                else call.expr.sql
            )
            if joined:
                for each in call.expr.fields:
                    sql = sql.replace(each.sql, f"s.{each.sql}")
            return sql
        if call.value:
            column = stored.columns[value_id(call.value)]
            count, total = f"count(DISTINCT {column})", f"sum(DISTINCT {column})"
            return {"count": count, "sum": total, "avg": average(total, count, stored.types[call.id])}[call.function]
        merged = {state.id: merge(state, stored.columns, stored.types[state.id]) for state in call.states}
        return finish(call, merged, stored.types)

    def _united(self, parts: Sequence[Part], by: Sequence[Field], more_keys: Sequence[str] = ()) -> Part:
        """Side by side by union and grouping, under which NULL members meet and nothing fans out."""
        if len(parts) == 1:
            return parts[0]
        keys, types = [*self.keys(by), *more_keys], {name: t for part in parts for name, t in part.types.items()}
        if not parts:
            known = {key: t for stored in self.layout.groups.values() for key, t in stored.types.items()}
            blanks = [f"CAST(NULL AS {known[each.alias]}) AS {each.sql}" for each in self.names.stored_with(by)]
            return Part(f"SELECT {', '.join(blanks) or '1'} WHERE {'false' if by else 'true'}", {})
        selects = []
        for part in parts:
            values = [name if name in part.types else f"CAST(NULL AS {t}) AS {name}" for name, t in types.items()]
            selects.append(f"SELECT {', '.join([*keys, *self.orders(by), *values])} FROM ({part.sql}) AS part")
        return Part(self._grouped(" UNION ALL ".join(selects), keys, by, [f"max({n}) AS {n}" for n in types]), types)

    def _grouped(self, rows: str, keys: Sequence[str], by: Sequence[Field], values: Sequence[str]) -> str:
        columns = [*keys, *(f"min({order}) AS {order}" for order in self.orders(by)), *values]
        return f"SELECT {', '.join(columns)} FROM ({rows}) AS g" + (f" GROUP BY {', '.join(keys)}" if keys else "")
