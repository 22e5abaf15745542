"""SQL that pairs each shown period with the periods that a time function reads for it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

from sparkcube.errors import QueryError
from sparkcube.model.fields import DATE_LEVELS, Field
from sparkcube.model.hidden import Purpose
from sparkcube.model.layout import DATE_TYPES, GroupLayout
from sparkcube.model.names import Names, at_level, reaches, visible
from sparkcube.model.terms import Window
from sparkcube.querying.periods import EPOCH, FINENESS, Calendar, Period, Span, date_span, start_of
from sparkcube.querying.question import Condition, all_of
from sparkcube.querying.relations import Engine, Relations
from sparkcube.querying.routing import choose
from sparkcube.words import some

MOST_YEARS = 300


@dataclass(frozen=True)
class Pairing:
    """How to put source rows under the shown periods."""

    needs: tuple[Field, ...]
    """The time fields that source rows must have."""
    pairs: str
    """A SELECT of the shown time fields under their aliases, and `_p0`, `_p1`... to join on."""
    on: tuple[str, ...]
    """What each of those equals in a source row."""


def follows(time: Sequence[Field], field: Field) -> bool:
    """Whether a field speaks of this time: any attribute of its dimension may."""
    return field.role == time[0].role if time[0].role else field.base == time[0]


@dataclass
class Timeline:
    relations: Relations
    engine: Engine
    group: str
    groups: Collection[str]
    """All those of the question. The periods shown go by their facts together, so that a row is of one period."""

    def pairing(self, windows: Sequence[Window], by: Sequence[Field], where: Sequence[Condition]) -> Pairing:
        """`by` and `where` are the parts of the question that speak of the windows' time."""
        time = windows[0].time
        if mixed := [c.sql for c in where if not all(follows(time, field) for field in c.fields)]:
            shown = mixed[0].replace("`@", "`")
            raise QueryError(f"with a time function, time needs a condition of its own, joined by AND: {shown}.")
        try:
            return (self._by_date if len(time) == 1 else self._by_hierarchy)(windows, by, where)
        except (ValueError, OverflowError):
            raise QueryError(
                "a time function reaches outside the years 1 to 9999. Filter such dates out in the model."
            ) from None

    def days(
        self, field: Field, where: Sequence[Condition], fields: Sequence[Field], years_after: int = 0
    ) -> tuple[str, date] | None:
        """A SELECT of the days in the years with facts that a condition selects, and the last day with facts."""
        rows = self._rows([field])
        number = f"unix_date({_first_day(field)})"
        first, last = self._fetch(f"SELECT min({number}), max({number}) FROM ({rows}) AS t")[0]
        if first is None:
            return None
        start, end = EPOCH + timedelta(first), EPOCH + timedelta(last)
        if end.year - start.year > MOST_YEARS:
            raise QueryError(f"{field.base.name} runs from {start} to {end}; the limit here is {MOST_YEARS} years.")
        stop = (date(end.year + years_after, 12, 31) - EPOCH).days
        raw = f"CAST(date_from_unix_date(_n) AS {self._stored.type_of(field.base)})"
        aliases = [f"{at_level(raw, level)} AS {field._replace(level=level).sql}" for level in ("", *DATE_LEVELS)]
        numbers = f"SELECT explode(sequence({(start_of(start, 'year') - EPOCH).days}, {stop})) AS _n"
        calendar = f"SELECT _n, {', '.join(aliases)} FROM ({numbers}) AS d"
        return f"SELECT {', '.join(['_n', *(f.sql for f in fields)])} FROM ({calendar}) AS c WHERE {all_of(where)}", end

    def _by_date(self, windows: Sequence[Window], by: Sequence[Field], where: Sequence[Condition]) -> Pairing:
        base = windows[0].time[0]
        if others := [f.name for f in (*by, *(f for c in where for f in c.fields)) if f.base != base]:
            raise QueryError(
                f"a time function that follows {base.name} cannot go with {others[0]}. "
                f"Use a level such as {base.name}.month, or follow a hierarchy of {base.role}."
            )
        if base in by and self._stored.type_of(base) != "date":
            raise QueryError(f"a time function needs a level of {base.name} in `by`, such as {base.name}.day.")
        asked = {field.level or "day" for field in by or [f for c in where for f in c.fields]}
        if by and "week" in asked and "day" not in asked and len(asked) > 1:
            raise QueryError("weeks cross months and years, so a time function takes `week` without those in `by`.")
        level = max(asked or self._own_levels(windows, base), key=FINENESS.__getitem__)
        crosses = level == "week" and any(
            w.kind in ("to_date", "at") and w.level and w.level.level != "week" for w in windows
        )
        _require_steps(windows, base._replace(level=level))
        grain = base._replace(level="day" if crosses else level)
        starts: list[date] = []
        if found := self.days(grain, where, (), years_after=1):
            days = [EPOCH + timedelta(n) for (n,) in self._fetch(found[0])]
            starts = sorted({start_of(day, level) for day in days})
            open_ended = bool(days) and max(days) == date(found[1].year + 1, 12, 31)
            with_facts = [start for start in starts if start <= found[1]]
            if with_facts and (by or open_ended):
                starts = with_facts
            if not by:
                starts = starts[-1:]
        spans = {(start - EPOCH).days: date_span(start, level, windows) for start in starts}
        shown = [f"{at_level('date_from_unix_date(_n)', field.level or 'day')} AS {field.sql}" for field in by]
        pairs = f"SELECT {', '.join([*shown, 'explode(sequence(_first, _last)) AS _p0'])} FROM {_values(spans)}"
        return Pairing((grain,), pairs, (f"unix_date({_first_day(grain)})",))

    def _by_hierarchy(self, windows: Sequence[Window], by: Sequence[Field], where: Sequence[Condition]) -> Pairing:
        time, names = windows[0].time, self.relations.state.layout.names(self.group)
        levels = self._current_levels(windows, by, where)
        numbered = self._numbered(names, levels, where)
        keys = names.keyed(levels)
        same = " AND ".join(f"p.{f.sql} <=> f.{f.sql}" for f in keys)
        used = f"SELECT DISTINCT {', '.join(f.sql for f in keys)}, 1 AS _used FROM ({self._rows(keys)}) AS t"
        columns = ", ".join(["_n", "_selected", "_used", "_whole", "_from", "_to", *(f"p.{f.sql}" for f in keys)])
        rows = sorted(
            self._fetch(f"SELECT {columns} FROM ({numbered}) AS p LEFT JOIN ({used}) AS f ON {same}"),
            key=lambda r: r[0],
        )
        calendar = Calendar([_period(names, levels, row[4:]) for row in rows])
        selected = [row[0] for row in rows if row[1]]
        with_facts = [n for n in selected if n <= max((row[0] for row in rows if row[2]), default=-1)]
        open_ended = selected[-1:] == [len(rows) - 1]
        shown = with_facts if with_facts and (by or open_ended) else selected
        if not by:
            shown = shown[-1:]
        splitting = [f.name for c in where for f in c.fields if f not in time]
        if splitting and not all(rows[n][3] for n in shown):
            raise QueryError(
                f"the condition on {splitting[0]} selects part of a {levels[-1].attribute}, and a time function reads "
                "whole periods. Select by the hierarchy's levels, or put the condition in a measure's FILTER."
            )
        columns = ", ".join(
            [
                *(f"shown.{f.sql}" for f in names.stored_with(by)),
                *(f"source.{f.sql} AS _p{i}" for i, f in enumerate(keys)),
            ]
        )
        spans = {n: calendar.span(n, windows) for n in shown}
        reads = f"SELECT _n, explode(sequence(_first, _last)) AS _read FROM {_values(spans)}"
        joins = f"JOIN ({numbered}) AS shown ON shown._n = r._n JOIN ({numbered}) AS source ON source._n = r._read"
        return Pairing(keys, f"SELECT {columns} FROM ({reads}) AS r {joins}", tuple(field.sql for field in keys))

    def _current_levels(
        self, windows: Sequence[Window], by: Sequence[Field], where: Sequence[Condition]
    ) -> Sequence[Field]:
        """The hierarchy down to the level whose members are the question's periods."""
        time = windows[0].time
        if outside := [field.name for field in by if field not in time]:
            raise QueryError(
                f"a time function follows {some(f.name for f in time)}, so it cannot go by {some(outside)}."
            )
        asked = [f for f in (by or [f for c in where for f in c.fields]) if f in time]
        own = [window.level for window in windows if window.level]
        outside_only = not by and any(f not in time for c in where for f in c.fields)
        depth = len(time) if outside_only else max(map(time.index, asked or own or self._no_period(time[-1]))) + 1
        levels = time[:depth]
        _require_steps(windows, levels[-1])
        return levels

    def _numbered(self, names: Names, levels: Sequence[Field], where: Sequence[Condition]) -> str:
        """The members at the last level, numbered from 0 in the order of time."""
        role, types = levels[0].role, self._stored.types
        dimension = names.roles[role]
        leaves = [hierarchy[-1].attribute for hierarchy in dimension.hierarchies.values()]
        own = [Field(role, name) for name in (*dimension.key, *leaves, *visible(dimension.attributes))]
        dates = [field for field in own if types[field.alias] in DATE_TYPES]
        keys, stored = names.keyed(levels), names.stored_with(levels)
        order = [
            f"min(m.{f.sql})"
            for level in levels
            for f in names.companions(level, Purpose.ORDER) or names.companions(level, Purpose.KEY) or [level]
        ]
        ends = ["CAST(NULL AS INT)"] * 2
        if dates:
            ends = [f"{extreme}(unix_date(CAST({dates[0].sql} AS DATE)))" for extreme in ("min", "max")]
            order.insert(0, ends[0])
        elif texts := [
            f.name
            for f in levels
            if types[f.alias] == "string" and not names.companions(f, Purpose.ORDER) + names.companions(f, Purpose.KEY)
        ]:
            raise QueryError(
                f"{texts[0]} is text, with no order in time. Give it an 'order_by', or {role} a date attribute."
            )
        members = self.relations.members(role, {*stored, *dates[:1], *(f for c in where for f in c.fields)})
        columns = [
            f"CAST(row_number() OVER (ORDER BY {', '.join([*order, *(f.sql for f in keys)])}) - 1 AS INT) AS _n",
            f"max(CASE WHEN {all_of(where)} THEN 1 ELSE 0 END) AS _selected",
            f"min(CASE WHEN {all_of(where)} THEN 1 ELSE 0 END) AS _whole",
            f"{ends[0]} AS _from, {ends[1]} AS _to",
            *(f.sql if f in keys else f"min(m.{f.sql}) AS {f.sql}" for f in stored),
        ]
        dated = f"{(dates or levels)[0].sql} IS NOT NULL"
        return (
            f"SELECT {', '.join(columns)} FROM ({members}) AS m WHERE {dated} GROUP BY {', '.join(f.sql for f in keys)}"
        )

    def _own_levels(self, windows: Sequence[Window], base: Field) -> list[str]:
        """With no time in the question, a window that names a level takes the last such period."""
        if any(window.level is None for window in windows):
            self._no_period(base._replace(level="month"))
        return [window.level.level for window in windows if window.level]

    def _no_period(self, example: Field) -> list[Field]:
        raise QueryError(
            f"this time function needs a current period: put a level such as {example.name} in `by` or `where`."
        )

    @property
    def _stored(self) -> GroupLayout:
        return self.relations.state.layout.groups[self.group]

    def _rows(self, fields: Sequence[Field]) -> str:
        state, selects = self.relations.state, []
        for name in sorted(self.groups):
            if name == self.group or all(reaches(state.layout.model.groups[name], field) for field in fields):
                rows = self.relations.rows(name, choose(state, name, None, fields, self.engine.sizes, None), fields)
                selects.append(f"SELECT {', '.join(field.sql for field in fields)} FROM ({rows}) AS r")
        return " UNION ALL ".join(selects)

    def _fetch(self, sql: str) -> Sequence[Sequence[Any]]:
        return self.engine.fetch(sql, self.relations.within(sql))


def _require_steps(windows: Sequence[Window], current: Field) -> None:
    for window in windows:
        if window.kind in ("previous", "rolling") and window.level not in (None, current):
            raise QueryError(
                f"{window.kind} steps by the current period, which is {current.name} here, and not by "
                f"{window.level.name if window.level else ''}. Name the date or the hierarchy, or ask by that level."
            )


def _period(names: Names, levels: Sequence[Field], row: Sequence[Any]) -> Period:
    first, last = (None if n is None else EPOCH + timedelta(n) for n in row[:2])
    values = iter(row[2:])
    return Period(tuple(tuple(next(values) for _ in names.keyed([level])) for level in levels), first, last)


def _first_day(field: Field) -> str:
    return f"make_date({field.sql}, 1, 1)" if field.level == "year" else field.sql


def _values(spans: dict[int, Span | None]) -> str:
    rows = [f"({n}, {span[0]}, {span[1]})" for n, span in spans.items() if span]
    return f"(VALUES {', '.join(rows) or '(0, 0, 0)'}) AS v(_n, _first, _last) WHERE {'true' if rows else 'false'}"
