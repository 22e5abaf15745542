"""SQL for the measures of one group at one cut, each read from the smallest rows that can give it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from sparkcube.errors import QueryError
from sparkcube.model.fields import Expr, Field
from sparkcube.model.filters import Filter
from sparkcube.model.groups import Call, Measure
from sparkcube.model.hidden import KNOWN
from sparkcube.model.inputs import input_id, over_inputs
from sparkcube.model.layout import measure_key, value_id
from sparkcube.model.merging import average, average_type, wide_sum
from sparkcube.querying.aggregates import Aggregate
from sparkcube.querying.cuts import Cut
from sparkcube.querying.frozen import Need
from sparkcube.querying.parts import Part, aggregated, side_by_side
from sparkcube.querying.relations import Way
from sparkcube.querying.routing import FACTS, Choice
from sparkcube.querying.rows import Rows
from sparkcube.querying.time.days import DAY
from sparkcube.querying.time.grains import Grain
from sparkcube.querying.time.pairing import Dated
from sparkcube.querying.time.timeline import Timeline
from sparkcube.results.explanation import Route
from sparkcube.sql.select import Join, Select, distinct, extend, grouped, matching, over, same, select
from sparkcube.store.state import Partition
from sparkcube.words import some

MOST_READS = 2000
_TIME = "_time"


@dataclass(frozen=True)
class _Read:
    """What is read of a group for one cut."""

    group: str
    keys: Mapping[str, Expr]
    orders: Mapping[str, Expr]
    where: Sequence[str]
    fields: frozenset[Field]
    filters: Sequence[Filter]
    """Those of `where`, and one for the days that a time function reads."""
    dated: Dated | None = None
    grain: Grain | None = None


@dataclass
class Measures:
    rows: Rows
    timeline: Timeline
    routes: list[Route] = field(default_factory=list)

    def type_of(self, name: str) -> str:
        group = self.rows.layout.model.measures[name]
        type_ = self.rows.layout.groups[group.name].types[measure_key(name)]
        return average_type(type_) if group.measures[name].over_time == "average" else type_

    def part(self, group: str, cut: Cut, names: Mapping[str, str], time: Field | None) -> Part:
        """`names` has a measure for each column. They are all balances over `time`, or none is."""
        if time is None:
            return self._values(group, cut, names, None)
        daily = self._values(group, cut, names, time).rows
        ends = {"_first": f"min({_TIME})", "_last": f"max({_TIME})", "_dates": f"count({_TIME})"}
        if cut.whole and (not cut.whole.windows or self.timeline.dated(group, cut.whole)):
            whole = grouped(self._values(group, cut.whole, names, time).rows, cut.whole.keys, ends)
            daily = extend(daily, same(ends, "whole"), joins=[Join(whole, "whole", matching(cut.whole.keys, "whole"))])
        else:
            daily = extend(daily, {name: f"{sql} {over(cut.keys)}" for name, sql in ends.items()})
        values = {column: self._over_time(column, name) for column, name in names.items()}
        return aggregated(daily, cut.keys, cut.orders, values)

    def _over_time(self, column: str, name: str) -> str:
        group = self.rows.layout.model.measures[name]
        if (over_time := group.measures[name].over_time) != "average":
            return f"max(CASE WHEN {_TIME} <=> _{over_time} THEN {column} END)"
        # Facts with no date count only where a cell has no others.
        counted = f"CASE WHEN {_TIME} IS NOT NULL OR _last IS NULL THEN {column} END"
        total = wide_sum(counted, self.rows.layout.groups[group.name].types[measure_key(name)])
        return average(total, "greatest(max(_dates), 1)", self.type_of(name))

    def _values(self, group: str, cut: Cut, names: Mapping[str, str], time: Field | None) -> Part:
        """`time` is one more key: that of the rows which are read, whatever period they are shown under."""
        measures = {name: self.rows.layout.model.groups[group].measures[name] for name in names.values()}
        owners = {call: name for name, measure in reversed(measures.items()) for call in measure.calls}
        read = self._read(group, cut, owners.keys(), time)
        keys = [*cut.keys, *([_TIME] if time else [])]
        parts = []
        for choice, calls in self._routed(read, measures).items():
            for alike in _read_alike(calls) if read.dated and choice.aggregation is None else [calls]:
                rows, values = self._rows(read, choice, {call: owners[call] for call in alike})
                joins = []
                if read.dated and read.grain:
                    joins = [Join(read.dated.pairs(read.grain), "pairs", [f"s.{DAY} = pairs.{DAY}"])]
                parts.append(aggregated(rows, keys, cut.orders, values, joins))
        formulas = {column: measures[name].formula for column, name in names.items()}
        return Part(
            select(side_by_side(parts, keys, cut.orders).rows, same([*keys, *cut.orders]) | formulas), list(names)
        )

    def _read(self, group: str, cut: Cut, calls: Collection[Call], time: Field | None) -> _Read:
        dated = self.timeline.dated(group, cut) if cut.windows else None
        own = dated.others if dated else cut
        keys = {column.name: column.expr for grouping in own.groupings for column in grouping.columns}
        keys |= {_TIME: Expr.of(time)} if time else {}
        orders = {column.name: column.expr for grouping in own.groupings for column in grouping.orders}
        # A hidden Unknown has no row of its own.
        roles = {each.role for grouping in own.groupings for each in grouping.fields if each.role}
        known = [Field(role, KNOWN) for role in sorted(roles) if not self.rows.names.roles[role].unknown_visible]
        where = [*(each.sql for each in own.filters), *(f"{each.sql} IS NOT NULL" for each in known)]
        fields = frozenset([*own.fields, *known, *([time] if time else [])])
        if dated is None:
            return _Read(group, keys, orders, where, fields, own.filters)
        grain = dated.axis.grains.to_read(group, dated.runs, calls, fields)
        return _Read(
            group, keys, orders, where, fields.union(grain.fields), [*own.filters, *dated.bounds], dated, grain
        )

    def _routed(self, read: _Read, measures: Mapping[str, Measure]) -> dict[Choice, list[Call]]:
        calls = {call.id: call for measure in measures.values() for call in measure.calls}
        choices = {id_: self.rows.router.choose(read.group, call, read.fields) for id_, call in calls.items()}
        # Once the facts are read for one call, they give the others for nothing.
        facts = next((choice for choice in choices.values() if choice.aggregation is None), None)
        routed: dict[Choice, list[Call]] = defaultdict(list)
        for id_, choice in choices.items():
            routed[facts or choice].append(calls[id_])
        facts_at = "the stored detail" if self.rows.layout.model.groups[read.group].keeps_detail else f"the {FACTS}"
        for choice, own in routed.items():
            served = tuple(name for name, measure in measures.items() if set(measure.calls) & set(own))
            name = choice.aggregation.name if choice.aggregation else None
            self.routes.append(Route(read.group, served, name, f"[{name}]" if name else facts_at, choice.reason))
        if len(self.routes) > MOST_READS:
            raise QueryError(f"this question would read the cube over {MOST_READS:,} times, which is the limit.")
        return routed

    def _rows(self, read: _Read, choice: Choice, calls: Mapping[Call, str]) -> tuple[Select, dict[str, str]]:
        """The rows to aggregate, and the SQL of each call over them. `calls` has a measure to blame for each."""
        stored, aggregation = self.rows.layout.groups[read.group], choice.aggregation
        from_facts = {} if aggregation else {call: over_inputs(call, stored.input_type) for call in calls}
        inputs = [expr for each in from_facts.values() for expr in each.inputs]
        ids = [id_ for c in calls for id_ in ([value_id(c.value)] if c.value else [state.id for state in c.states])]
        held = [stored.columns[id_] for id_ in ids] if aggregation else list(map(input_id, inputs))
        self.rows.detours.clear()
        rows = self.rows.of_group(read.group, choice, read.fields, inputs, Need(calls.keys(), read.filters))
        self.routes += [_detour(read.group, calls.values(), *each) for each in self.rows.detours]
        rows = extend(rows, where=read.where)
        columns = {name: expr.sql for name, expr in (*read.keys.items(), *read.orders.items())}
        if read.grain:
            rows, columns = read.grain.numbered(rows), columns | same([DAY])
        rows = select(rows, columns | same(held))
        first = next(iter(calls))
        aggregates = {call: Aggregate(call, stored, name, self.rows.source.is_lazy) for call, name in calls.items()}
        # A window reads each row for many cells, so the rows are first made as few as they can be.
        if read.grain and first.value:
            rows = distinct(rows, [*columns, *dict.fromkeys(held)])
        elif read.grain and first.states and not aggregation:
            states = (each.states_from_inputs(from_facts[call]) for call, each in aggregates.items())
            rows = grouped(
                rows, list(columns), {stored.columns[id_]: sql for own in states for id_, sql in own.items()}
            )
            from_facts = {}
        values = {}
        for call, each in aggregates.items():
            if call in from_facts:
                values[call.id] = each.from_inputs(from_facts[call])
            elif call.value:
                values[call.id] = each.from_values(stored.columns[value_id(call.value)])
            else:
                values[call.id] = each.from_states()
        return rows, values


def _detour(group: str, measures: Iterable[str], way: Way, partitions: Sequence[Partition]) -> Route:
    name, members = way.aggregation.name, ", with the members that they froze with" if way.members else ""
    reason = f"for the frozen partitions {some(p.label for p in partitions)}{members}"
    return Route(group, tuple(dict.fromkeys(measures)), name, f"[{name}]", reason)


def _read_alike(calls: Sequence[Call]) -> list[list[Call]]:
    """Those with states, those of each distinct value, and those that need every fact."""
    alike = defaultdict(list)
    for call in calls:
        alike[bool(call.states), call.value].append(call)
    return list(alike.values())
