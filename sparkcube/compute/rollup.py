"""Computes grouping sets: aggregate the facts once into a few parents, then roll those up."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame

from sparkcube.compute.checksum import terms
from sparkcube.compute.frames import aggregate, named, null_safe_hash, with_columns
from sparkcube.compute.guard import CHECK, EXPECTATIONS, unless_unexpected
from sparkcube.compute.star import Star, code_of, decoded, key_json
from sparkcube.compute.tally import batch_ids
from sparkcube.model.fields import Field
from sparkcube.model.hidden import KNOWN
from sparkcube.model.layout import Aggregation, value_id
from sparkcube.model.links import key_error
from sparkcube.model.merging import in_whole_numbers, merge
from sparkcube.shortcuts import Shortcut
from sparkcube.sql.quoting import literal
from sparkcube.sql.working import OURS, PARTITION
from sparkcube.store.names import CELLS, DISTINCT, ERRORS, STATE, TALLY

CODES_ABOVE_ROWS = 2_000_000
MOST_CODED_MEMBERS = 1_000_000

_TALLIES = {"_high": "sum", "_low": "sum", "_inserted": "max", "_updated": "max"}
_HASH, _PARENT, _DISCARDED, _ERRORS = (OURS + name for name in ("hash", "parent", "discarded", "errors"))
_NO_TEXT = "CAST(NULL AS STRING)"

Codes = Mapping[Field, list[Field]]
"""The fields that each code stands for."""


@dataclass(frozen=True)
class _Child:
    """One kind of row that is rolled up from a parent."""

    layer: str
    id: str
    fields: tuple[Field, ...] = ()
    role: str | None = None


class Rollup:
    """From the joined rows of a star to the rows of a cube table. `targets` are as in `Task.build`."""

    def __init__(self, star: Star, *, whole_numbers: bool = False) -> None:
        """`whole_numbers` adds decimals faster, but fails on very large ones."""
        self.whole_numbers = whole_numbers
        self.star, self.group, self.stored = star, star.group, star.layout.groups[star.name]

    def aggregations(self, targets: Collection[str], layer: str) -> list[Aggregation]:
        return [each for each in self.stored.aggregations.values() if each.id in targets and each.layer == layer]

    def fields(self, targets: Collection[str]) -> list[Field]:
        """What the rows must have joined."""
        fields = [field for each in self.stored.aggregations.values() if each.id in targets for field in each.fields]
        values = {each.value for each in self.aggregations(targets, DISTINCT)}
        calls = [c for c in self.group.calls.values() if c.states or (c.value and value_id(c.value) in values)]
        fields += [field for call in calls for field in call.expr.fields]
        return [*fields, *self.star.discarded[1], *(self.star.every_role if ERRORS in targets else ())]

    def cells(
        self,
        rows: DataFrame,
        targets: Collection[str],
        parents: Sequence[frozenset[Field]],
        codes: Codes,
        sign: int,
        check: str,
    ) -> DataFrame:
        """Cells, key errors, tallies and the guard's `check`, still to be merged. One pass, so they cannot disagree."""
        children = [_Child(CELLS, each.id, each.fields) for each in self.aggregations(targets, CELLS)]
        children.append(_Child(CHECK, check))
        if TALLY in targets:
            children.append(_Child(STATE, TALLY))
        roles = list(self.group.roles) if ERRORS in targets else []
        children += [_Child(layer, ERRORS, role=role) for role in roles for layer in (ERRORS, STATE)]
        base = self._parents(rows, parents, codes, roles)
        family: dict[int, list[int]] = {}
        for i, child in enumerate(children):
            # Parents come largest first, and only the last carries key errors.
            family.setdefault(max(n for n, p in enumerate(parents) if p >= set(child.fields)), []).append(i)
        choices = " ".join(f"WHEN {n} THEN array({', '.join(map(str, own))})" for n, own in family.items())
        spread = base.selectExpr("*", f"explode(CASE {_PARENT} {choices} END) AS _child")
        columns = self._child_columns(children, roles, sign)
        wanted = f"CASE WHEN _layer = '{CELLS}' THEN NOT {_DISCARDED} ELSE _role IS NULL OR _kind IS NOT NULL END"
        return spread.selectExpr(*named(columns), _DISCARDED).where(wanted).drop(_DISCARDED)

    def codes(self, parents: Sequence[frozenset[Field]], facts: int) -> Codes:
        """The fields to group by a code, and look up afterwards. That pays only where facts far outnumber members."""
        if len(parents) > 1 or facts < CODES_ABOVE_ROWS:
            return {}
        out = {}
        for role in self.group.roles.values():
            fields = sorted(field for field in parents[0] if field.role == role.name)
            count = self.star.members[role.dimension].count
            if fields and count is not None and count <= min(facts / 10, MOST_CODED_MEMBERS):
                Shortcut.CODES.take()
                out[code_of(fields)] = fields
        return out

    def _parents(
        self, rows: DataFrame, parents: Sequence[frozenset[Field]], codes: Codes, roles: list[str]
    ) -> DataFrame:
        """The one aggregation of the facts. Each key and state costs time on every row, so what can wait stays out."""
        keys, states = self._keys(parents, codes, roles), self._states()
        later = {name: sql for name, sql in keys.items() if sql in ("false", _NO_TEXT)}
        rows = rows.selectExpr("*", f"{self.star.row_hash()} AS {_HASH}")
        if len(parents) > 1:
            rows = rows.selectExpr("*", f"explode(array{tuple(range(len(parents)))}) AS {_PARENT}")
        else:
            later[_PARENT] = "0"
        placing = [self.stored.columns[field.alias] for field in self.star.layout.partition_fields(self.star.name)]
        if placing and len(parents) == 1 and keys.keys() >= set(placing):
            later[PARTITION] = null_safe_hash(placing)
        by = [_PARENT, PARTITION, *keys, *(code.alias for code in codes)]
        base = aggregate(with_columns(rows, keys), [name for name in by if name not in later], states)
        for code, coded in codes.items():
            base = decoded(base, self.star.members[self.group.roles[code.role].dimension], coded)
            later |= {self.stored.columns[field.alias]: field.sql for field in coded}
        later |= {name: "CAST(NULL AS BIGINT)" for name in _TALLIES if name not in states}
        errors = f"from_json(nullif({_ERRORS}, ''), 'array<string>')"
        return with_columns(base, later | {f"_error{i}": f"get({errors}, {i})" for i in range(len(roles))})

    def _keys(self, parents: Sequence[frozenset[Field]], codes: Codes, roles: list[str]) -> dict[str, str]:
        count, fields = len(parents), sorted(frozenset().union(*parents).difference(*codes.values()))
        keys = {_DISCARDED: self.star.discarded[0], _ERRORS: _NO_TEXT}
        if roles:
            links = [self.group.roles[name] for name in roles]
            errors = ", ".join(f"concat({key_error(r)}, ' ', {key_json(key.sql for key in r.key)})" for r in links)
            # A NULL key keeps a row out of Spark's first-level hash map, which is fast for numbers and slow for text.
            none = "NULL" if any(self.stored.type_of(field) == "string" for field in fields) else "''"
            known = " AND ".join(Field(name, KNOWN).sql for name in roles)
            keys[_ERRORS] = _in_sets(f"IF({known}, {none}, to_json(array({errors})))", _PARENT, [count - 1], count)
        for field in fields:
            holders = [n for n, parent in enumerate(parents) if field in parent]
            keys[self.stored.columns[field.alias]] = _in_sets(field.sql, _PARENT, holders, count)
        return keys

    def _states(self) -> dict[str, str]:
        inputs = terms(_HASH) | batch_ids(self.star)
        tallies = {name: f"{how}({inputs[name]})" for name, how in _TALLIES.items() if name in inputs}
        measures = {id_: state.sql for id_, state in self.group.states.items()}
        faster = (
            in_whole_numbers(self.group.states, self.stored.types, self.stored.source_types)
            if self.whole_numbers
            else {}
        )
        if faster:
            Shortcut.WHOLE_NUMBERS.take()
            measures |= faster
        return {"_rows": "count(*)"} | tallies | {self.stored.columns[id_]: sql for id_, sql in measures.items()}

    def _child_columns(self, children: Sequence[_Child], roles: list[str], sign: int) -> dict[str, str]:
        def pick(values: Iterable[str | None]) -> str:
            return f"get(array({', '.join(map(literal, values))}), _child)"

        def only(sql: str, wanted: Iterable[bool]) -> str:
            return _in_sets(sql, "_child", [i for i, yes in enumerate(wanted) if yes], len(children))

        minus = "-" if sign < 0 else ""
        cases = [f"WHEN {i} THEN _error{roles.index(c.role)}" for i, c in enumerate(children) if c.role]
        error = f"CASE _child {' '.join(cases)} END" if cases else _NO_TEXT
        columns = {
            "_layer": pick(child.layer for child in children),
            "_aggregation": pick(child.id for child in children),
            "_partition": PARTITION,
            "_role": pick(child.role for child in children),
            "_kind": f"substring_index({error}, ' ', 1)",
            "_key": only(f"substr({error}, instr({error}, ' ') + 1)", (child.layer == ERRORS for child in children)),
            "_rows": f"IF({only('true', (child.layer == CHECK for child in children))}, _rows, {minus}_rows)",
        }
        columns |= {
            name: only(name, (child.id == TALLY or child.layer == CHECK for child in children)) for name in _TALLIES
        }
        for field in dict.fromkeys(field for child in children for field in child.fields):
            column = self.stored.columns[field.alias]
            columns[column] = only(column, (field in child.fields for child in children))
        for column in (self.stored.columns[id_] for id_ in self.group.states):
            columns[column] = only(minus + column, (child.layer == CELLS for child in children))
        return columns

    def merged(self, rows: DataFrame) -> DataFrame:
        """Aggregate a union of cells again, so that NULL members meet, which a join on them would not do."""
        present = set(rows.columns)
        fields = [self.stored.columns[f.alias] for each in self.stored.aggregations.values() for f in each.fields]
        keys = ["_layer", "_aggregation", "_partition", "_role", "_kind", "_key", *sorted(present.intersection(fields))]
        states = {"_rows": "sum(_rows)"} | {name: f"{how}({name})" for name, how in _TALLIES.items()}
        for state in self.group.states.values():
            if self.stored.columns[state.id] in present:
                states[self.stored.columns[state.id]] = merge(state, self.stored.columns, self.stored.types[state.id])
        if not present >= EXPECTATIONS.keys():
            return aggregate(rows, keys, states)  # no facts were read
        return aggregate(rows, keys, states | EXPECTATIONS).where(unless_unexpected("_rows <> 0")).drop(*EXPECTATIONS)

    def values(self, rows: DataFrame, aggregation: Aggregation) -> DataFrame:
        """Rows of the distinct layer, with repeats."""
        value = next(c.value for c in self.group.calls.values() if c.value and value_id(c.value) == aggregation.value)
        columns = {"_layer": literal(DISTINCT), "_aggregation": literal(aggregation.id), "_partition": PARTITION}
        columns |= {self.stored.columns[field.alias]: field.sql for field in aggregation.fields}
        columns[self.stored.columns[aggregation.value]] = value.sql
        return rows.where(f"NOT ({self.star.discarded[0]})").selectExpr(*named(columns))

    def columns_of(self, aggregation: Aggregation) -> list[str]:
        own = [self.stored.columns[key] for key in (*(f.alias for f in aggregation.fields), aggregation.value) if key]
        return ["_layer", "_aggregation", "_partition", *own]


def _in_sets(sql: str, number: str, sets: Sequence[int], count: int) -> str:
    """A value in some of `count` sets, and NULL in the others."""
    if len(sets) == count:
        return sql
    return f"CASE WHEN {number} IN ({', '.join(map(str, sets)) or 'NULL'}) THEN {sql} END"
