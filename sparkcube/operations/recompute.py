"""Recomputes what a measure group stores for some partitions, and finds where the stored rows differ.

It shares no filter and no shortcut with a build. Every file of the source is read, and each aggregation is grouped
straight from the facts, with no roll-up and no merge.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame

from sparkcube.compute.checksum import row_hash, sums
from sparkcube.compute.compare import Comparison
from sparkcube.compute.frames import aggregate, named, union, with_columns
from sparkcube.compute.members import flatten
from sparkcube.compute.star import Members, key_json
from sparkcube.compute.tally import slices
from sparkcube.engines.spark.answers import Answers
from sparkcube.lake.earlier import as_read
from sparkcube.lake.sources import identified
from sparkcube.model.fields import Field
from sparkcube.model.layout import Aggregation, evaluated_inputs, value_id
from sparkcube.model.links import key_error
from sparkcube.model.merging import finish
from sparkcube.processing.facts import Facts, by_reading
from sparkcube.results.upkeep import Difference
from sparkcube.sql.quoting import is_in, literal
from sparkcube.sql.working import OURS, PARTITION
from sparkcube.store.names import CELLS, DETAIL, DISTINCT, ERRORS
from sparkcube.store.state import KeyErrorKind, Partition, Reading, Tally

# Floating-point sums depend on the order of rows, and sketches on that of merges.
TOLERANCE = 1e-9
HLL_TOLERANCE = 0.05

_AGGREGATION = f"{OURS}aggregation"


@dataclass(frozen=True, kw_only=True)
class _Detail(Facts):
    stored: DataFrame

    def at(self, reading: Reading) -> DataFrame:
        return self.stored


class Recomputed:
    def __init__(self, answers: Answers, name: str, partitions: Collection[Partition], *, purged: bool = False) -> None:
        """`purged` says that they are frozen, and that their detail is all there is of their facts."""
        self.answers, self.partitions, self.name = answers, partitions, name
        recorded = answers.facts(name)
        self.group, self.stored = recorded.star.group, recorded.star.layout.groups[name]
        members = {role.dimension: self._members(role.dimension) for role in self.group.roles.values()}
        self.star = replace(recorded.star, members=members, careful=True)
        self.facts = Facts(self.star, recorded.pinned)
        if purged:
            self.facts = _Detail(self.star, recorded.pinned, stored=self.facts.detail(answers.stored, partitions))
        else:
            answers.require_unmoved(self.facts, partitions)

    def in_state(self, *, look_for_missing: bool) -> Iterator[Difference]:
        """In each partition's row count, checksum and totals of key errors; and partitions that the cube lacks."""
        group = self.answers.state.groups[self.name]
        cohorts = by_reading(self.partitions)
        if look_for_missing and group.read and self.facts.is_pinned(group.read):
            cohorts.setdefault(group.read, [])
        for reading, cohort in cohorts.items():
            found = {each.partition: each for each in slices(self.star, self.star.rows(self.facts.at(reading)))}
            for p in cohort:
                expected = found[p.id].tally if p.id in found else Tally()
                if p.tally != expected:
                    yield Difference(self.name, p.label, "the facts", {}, _shown(p.tally), _shown(expected))
            if look_for_missing and reading == group.read and self.facts.is_pinned(reading):
                for each in (each for id_, each in found.items() if id_ not in group.partitions | group.expired):
                    yield Difference(self.name, each.key.label, "the facts", {}, None, _shown(each.tally))
        yield from self._error_totals()

    def in_layers(self) -> DataFrame | None:
        """Columns as `Comparison.differences` gives them."""
        if not self.partitions:
            return None
        aggregations = list(self.stored.aggregations.values())
        fields = [*self.star.every_role, *(field for each in aggregations for field in each.fields)]
        fields += [field for call in self.group.calls.values() for field in call.expr.fields]
        cohorts = by_reading(self.partitions).items()
        rows = union(self.star.rows(self.facts.at(reading), fields, cohort) for reading, cohort in cohorts)
        kept = rows.where(f"NOT ({self.star.discarded[0]})")
        parts = [self._distinct(kept, each) for each in aggregations if each.layer == DISTINCT]
        if cells := [each for each in aggregations if each.layer == CELLS]:
            parts.append(self._cells(kept, cells))
        if self.group.roles:
            parts.append(self._key_errors(rows))
        if self.group.keeps_detail:
            parts.append(self._detail(rows))
        return union(parts) if parts else None

    def _cells(self, rows: DataFrame, cells: Sequence[Aggregation]) -> DataFrame:
        stored = self.stored
        fields = {field: stored.columns[field.alias] for each in cells for field in each.fields}
        holders = {field: [each for each in cells if field in each.fields] for field in fields}
        masks = {
            fields[f]: f"IF({is_in(_AGGREGATION, (a.id for a in own))}, {f.sql}, NULL)" for f, own in holders.items()
        }
        spread = rows.selectExpr("*", f"explode(array({', '.join(literal(a.id) for a in cells)})) AS {_AGGREGATION}")
        states = {stored.columns[state.id]: state.sql for state in self.group.states.values()} | {"_rows": "count(*)"}
        expected = aggregate(with_columns(spread, masks), [PARTITION, _AGGREGATION, *masks], states)
        expected = expected.withColumnsRenamed({PARTITION: "_partition", _AGGREGATION: "_aggregation"})
        values, tolerances = {"rows": "_rows"}, {"rows": 0.0}
        for call in (call for call in self.group.calls.values() if call.states and call.states[0].merge != "kll"):
            label = call.expr.sql.replace("`", "").replace("@", "")
            values[label] = finish(call, stored.columns, stored.types)
            tolerances[label] = TOLERANCE if stored.types[call.id] == "double" else 0
            if call.states[0].merge == "hll":
                tolerances[label] = HLL_TOLERANCE
        names = f"map({', '.join(f'{literal(each.id)}, {literal(each.name)}' for each in cells)})[_aggregation]"
        columns = ["_partition", *masks, *named(values | {"_aggregation": names})]
        shown_if = {field.name: is_in("_aggregation", (each.name for each in own)) for field, own in holders.items()}
        comparison = Comparison(tolerances, self._keys(fields), _hidden(fields), shown_if)
        sides = (side.where(self._built).selectExpr(*columns) for side in (self._layer(CELLS), expected))
        return comparison.differences(*sides)

    def _distinct(self, rows: DataFrame, layer: Aggregation) -> DataFrame:
        value = next(c.value for c in self.group.calls.values() if c.value and value_id(c.value) == layer.value)
        keys = self._keys(layer.fields) | {"value": self.stored.columns[layer.value]}
        columns = {self.stored.columns[field.alias]: field.sql for field in layer.fields} | {keys["value"]: value.sql}
        expected = rows.selectExpr(*named({"_partition": PARTITION, "_aggregation": literal(layer.id), **columns}))
        sides = self._layer(DISTINCT).where(f"_aggregation = '{layer.id}'"), expected.distinct()
        counts = (aggregate(s.where(self._built), ["_partition", *columns], {"rows": "count(*)"}) for s in sides)
        return _exactly(layer.name, Comparison({"rows": 0}, keys, _hidden(layer.fields)), *counts)

    def _key_errors(self, rows: DataFrame) -> DataFrame:
        errors = ", ".join(
            f"struct({literal(role.name)} AS _role, {key_error(role)} AS _kind, "
            f"{key_json(key.sql for key in role.key)} AS _key)"
            for role in self.group.roles.values()
        )
        each = rows.selectExpr(f"{PARTITION} AS _partition", f"inline(array({errors}))").where("_kind IS NOT NULL")
        keys = {"dimension": "_role", "kind": "_kind", "key": "_key"}
        expected = aggregate(each, ["_partition", *keys.values()], {"rows": "count(*)"})
        stored = self._layer(ERRORS).selectExpr("_partition", *keys.values(), "_rows AS rows")
        return _exactly("the key errors", Comparison({"rows": 0}, keys), stored, expected)

    def _error_totals(self) -> Iterator[Difference]:
        """The state's, against the layer that `in_layers` compares with the facts."""
        layer: dict[int, Counter[KeyErrorKind]] = defaultdict(Counter)
        counts = aggregate(self._layer(ERRORS), ["_partition", "_role", "_kind"], {"rows": "sum(_rows)"})
        for id_, role, kind, rows in counts.collect() if self.group.roles else []:
            layer[id_][KeyErrorKind(role, kind)] = rows
        for p in self.partitions:
            if Counter(p.errors) != layer[p.id]:
                stored, expected = ({" ".join(kind): n for kind, n in own.items()} for own in (p.errors, layer[p.id]))
                yield Difference(self.name, p.label, "the totals of key errors", {}, stored, expected)

    def _detail(self, rows: DataFrame) -> DataFrame:
        own = {name: self.stored.detail_column(name) for name in self.group.columns}
        detail = self._layer(DETAIL)
        inputs = evaluated_inputs(self.group, self.stored)
        marked = is_in(PARTITION, (p.id for p in self.partitions if p.inputs == self.stored.inputs_mark))
        present = {column: column if column in detail.columns else "NULL" for column in inputs}
        detail = detail.selectExpr(*named({PARTITION: "_partition", **own, **present}))
        detail = with_columns(detail, {column: f"IF({marked}, {column}, NULL)" for column in inputs})
        rows = with_columns(rows, {column: f"IF({marked}, {expr.sql}, NULL)" for column, expr in inputs.items()})
        types = {column: self.stored.input_type(expr) for column, expr in inputs.items()}
        hash_ = row_hash(self.stored.source_types | types)
        tally = dict(zip(("rows", "checksum", "its second half"), sums(hash_).values(), strict=True))
        sides = (
            aggregate(side, [PARTITION], tally).withColumnRenamed(PARTITION, "_partition") for side in (detail, rows)
        )
        return _exactly("the detail", Comparison(dict.fromkeys(tally, 0)), *sides)

    @property
    def _built(self) -> str:
        """True for the rows of aggregations that their partition has."""
        having = defaultdict(list)
        for partition in self.partitions:
            having[partition.aggregations].append(partition.id)
        return " OR ".join(f"({is_in('_aggregation', a)} AND {is_in('_partition', ids)})" for a, ids in having.items())

    def _keys(self, fields: Collection[Field]) -> dict[str, str]:
        return {field.name: self.stored.columns[field.alias] for field in fields}

    def _layer(self, layer: str) -> DataFrame:
        return self.answers.stored.layer(layer, self.name).where(is_in("_partition", (p.id for p in self.partitions)))

    def _members(self, name: str) -> Members:
        """From the dimension's own sources where they still are what the stored generation was read from."""
        context, stored = self.answers.context, self.answers.members(name)
        state = context.dimension(stored.layout.table).state
        current = state.number == self.answers.state.dimensions[name].number and not state.edits_wait
        if not current or state.duplicates or any(reading.version is None for reading in state.read.values()):
            return stored
        pins = {join: identified(context.pin(s), state.read[join]) for join, s in stored.dimension.sources.items()}
        tables = {join: as_read(pinned, state.read[join]) for join, pinned in pins.items()}
        if not all(pinned.descends_from(state.read[join]) for join, pinned in pins.items()):
            return stored
        rows = flatten(stored.dimension, stored.layout, tables).distinct()
        return replace(stored, frame=rows.selectExpr("*", "1 AS _copies"))


def _exactly(name: str, comparison: Comparison, stored: DataFrame, expected: DataFrame) -> DataFrame:
    sides = (side.selectExpr("*", f"{literal(name)} AS _aggregation") for side in (stored, expected))
    return comparison.differences(*sides)


def _hidden(fields: Collection[Field]) -> list[str]:
    return [field.name for field in fields if field.hidden]


def _shown(tally: Tally) -> dict[str, str]:
    return {"rows": str(tally.rows), "checksum": f"{tally.high}:{tally.low}"}
