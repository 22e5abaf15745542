"""Recomputes partitions from their sources, at the recorded versions, and compares every stored row."""

import random
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from pyspark.sql import DataFrame

from sparkcube.compute import members as flattening
from sparkcube.compute.compare import Comparison
from sparkcube.compute.frames import aggregate, named, union, values_table, with_columns
from sparkcube.compute.rollup import Rollup
from sparkcube.compute.star import Members
from sparkcube.compute.tally import halves, row_hash
from sparkcube.engines.spark.answers import Answers
from sparkcube.errors import SourceError, UsageError
from sparkcube.lake.sources import as_read, identified
from sparkcube.model.layout import Aggregation
from sparkcube.model.merging import finish
from sparkcube.planning import labels
from sparkcube.processing.context import Context
from sparkcube.processing.facts import Facts, by_reading
from sparkcube.results.upkeep import Difference, Verification
from sparkcube.sql.quoting import is_in, literal
from sparkcube.store.names import CELLS, DETAIL, DISTINCT
from sparkcube.store.state import Partition

MOST_SHOWN = 100
# Floating-point sums depend on the order of rows, and sketches on that of merges.
TOLERANCE = 1e-9
HLL_TOLERANCE = 0.05


def verify(context: Context, partitions: Sequence[str] | None, sample: int | None, seed: int | None) -> Verification:
    if sample is not None and sample < 1:
        raise UsageError("the sample is a number of partitions, at least 1.")
    answers = Answers(context)
    built = [(name, p) for name, group in answers.state.groups.items() for p in group.partitions.values() if p.read]
    if partitions is not None:
        picked = labels.select(partitions, (p.label for _, p in built))
        built = [(name, p) for name, p in built if p.label in picked]
    if sample is not None and sample < len(built):
        built = random.Random(seed).sample(built, sample)
    count, wrong, shown = 0, dict[tuple[str, str], None](), list[Difference]()
    advice = "If its files were vacuumed, process the cube, which brings it to the present version."
    with answers.context.explained(SourceError, "cannot recompute the cube", advice), answers.context.stage("verify"):
        for name in dict.fromkeys(name for name, _ in built):
            own = {p.id: p for group, p in built if group == name}
            rows = union(_Group(answers, name, list(own.values())).differences())
            for partition, n in aggregate(rows, ["_partition"], {"n": "count(*)"}).collect():
                count, wrong[name, own[partition].label] = count + n, None
            found = rows.limit(MOST_SHOWN).collect() if any(group == name for group, _ in wrong) else []
            shown += [Difference(name, own[r[0]].label, *r[1:]) for r in found]
    return Verification(context.model.name, not count, len(built), count, sorted(wrong), shown[:MOST_SHOWN])


class _Group:
    """Each aggregation is grouped straight from the facts: no roll-up and no merge, which are what is checked."""

    def __init__(self, answers: Answers, name: str, partitions: Collection[Partition]) -> None:
        self.answers, self.partitions = answers, partitions
        recorded = answers.facts(name)
        members = {role.dimension: self._members(role.dimension) for role in recorded.star.group.roles.values()}
        self.facts = Facts(replace(recorded.star, members=members), recorded.pinned)
        self.star, self.rollup = self.facts.star, Rollup(self.facts.star)
        answers.require_unmoved(recorded, [p for p in partitions if p.read and p.read.version is None])

    def differences(self) -> Iterator[DataFrame]:
        stored, star = self.rollup.stored, self.star
        fields = self.rollup.fields(stored.aggregations)
        rows = union(star.rows(self.facts.at(read), fields, own) for read, own in by_reading(self.partitions).items())
        counts = [(f"{p.id}L", f"{p.tally.rows}L") for p in self.partitions]
        recorded = values_table(rows.sparkSession, ["_partition", "rows"], counts).where("rows > 0")
        yield _counts("the row count", recorded, aggregate(rows, ["_partition"], {"rows": "count(*)"}))
        if cells := self.rollup.aggregations(stored.aggregations, CELLS):
            yield self._cells(rows.where(f"NOT ({star.discarded[0]})"), cells)
        for each in self.rollup.aggregations(stored.aggregations, DISTINCT):
            keys = {f.name: stored.columns[f.alias] for f in each.fields} | {"value": stored.columns[each.value]}
            sides = (
                self._layer(DISTINCT).where(f"_aggregation = '{each.id}'"),
                self.rollup.values(rows, each).distinct(),
            )
            ours, theirs = (
                aggregate(s.where(self._built), ["_partition", *keys.values()], {"rows": "count(*)"}) for s in sides
            )
            yield _counts(each.name, ours, theirs, keys)
        if star.group.keeps_detail:
            detail = with_columns(self._layer(DETAIL), {c: stored.detail_column(c) for c in star.group.columns})
            tally = {"rows": "count(*)", "checksum": f"sum({halves(row_hash(star))['_high']})"}
            yield _counts(
                "the detail", aggregate(detail, ["_partition"], tally), aggregate(rows, ["_partition"], tally)
            )

    def _cells(self, rows: DataFrame, cells: Sequence[Aggregation]) -> DataFrame:
        stored, group = self.rollup.stored, self.star.group
        fields = {field: stored.columns[field.alias] for each in cells for field in each.fields}
        holders = {field: [each for each in cells if field in each.fields] for field in fields}
        masks = {
            fields[f]: f"IF({is_in('_aggregation', (a.id for a in own))}, {f.sql}, NULL)" for f, own in holders.items()
        }
        spread = rows.selectExpr(
            "*", f"explode(array({', '.join(literal(each.id) for each in cells)})) AS _aggregation"
        )
        states = {stored.columns[state.id]: state.sql for state in group.states.values()} | {"_rows": "count(*)"}
        expected = aggregate(with_columns(spread, masks), ["_partition", "_aggregation", *masks], states)
        values, tolerances = {"rows": "_rows"}, {"rows": 0.0}
        for call in (call for call in group.calls.values() if call.states and call.states[0].merge != "kll"):
            label = call.expr.sql.replace("`", "").replace("@", "")
            values[label] = finish(call, stored.columns, stored.types)
            inexact = stored.types[call.id] == "double"
            tolerances[label] = HLL_TOLERANCE if call.states[0].merge == "hll" else TOLERANCE * inexact
        names = f"map({', '.join(f'{literal(each.id)}, {literal(each.name)}' for each in cells)})[_aggregation]"
        columns = ["_partition", *masks, *named(values | {"_aggregation": names})]
        shown_if = {field.name: is_in("_aggregation", (each.name for each in own)) for field, own in holders.items()}
        comparison = Comparison(tolerances, {field.name: column for field, column in fields.items()}, shown_if)
        return comparison.differences(
            *(side.where(self._built).selectExpr(*columns) for side in (self._layer(CELLS), expected))
        )

    @property
    def _built(self) -> str:
        """True for the rows of aggregations that their partition has."""
        having = defaultdict(list)
        for partition in self.partitions:
            having[partition.aggregations].append(partition.id)
        return " OR ".join(f"({is_in('_aggregation', a)} AND {is_in('_partition', ids)})" for a, ids in having.items())

    def _layer(self, layer: str) -> DataFrame:
        return self.answers.stored.layer(layer, self.star.name).where(
            is_in("_partition", (p.id for p in self.partitions))
        )

    def _members(self, name: str) -> Members:
        """From the dimension's own sources where they still are what the stored generation was read from."""
        context, stored = self.answers.context, self.answers.members(name)
        state = context.dimension(stored.layout.table).state
        readings = state.read
        current = state.number == self.answers.state.dimensions[name].number and not state.edits_wait
        if not current or state.duplicates or any(reading.version is None for reading in readings.values()):
            return stored
        sources = stored.dimension.sources
        tables = {
            join: as_read(identified(context.pin(sources[join]), readings[join]), readings[join]) for join in sources
        }
        rows = flattening.flatten(stored.dimension, stored.layout, tables).distinct()
        return replace(stored, frame=rows.selectExpr("*", "1 AS _copies"))


def _counts(name: str, stored: DataFrame, expected: DataFrame, keys: Mapping[str, str] | None = None) -> DataFrame:
    """Compares, exactly, every column that is not a key."""
    values = [column for column in stored.columns if column not in ("_partition", *(keys or {}).values())]
    sides = (side.selectExpr("*", f"{literal(name)} AS _aggregation") for side in (stored, expected))
    return Comparison(dict.fromkeys(values, 0), keys or {}).differences(*sides)
