"""The one place through which every stored row, fact and member is read. A restriction here holds for all above it."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import pyarrow

from sparkcube.errors import QueryError
from sparkcube.model.fields import Expr, Field
from sparkcube.model.filters import Filter
from sparkcube.model.names import Names, at_level, reaches
from sparkcube.querying.comparing import settled
from sparkcube.querying.frozen import FrozenReads, Need
from sparkcube.querying.relations import (
    FactRows,
    MemberRows,
    Numbers,
    OtherVersion,
    Relation,
    Source,
    Statement,
    StoredRows,
    Way,
)
from sparkcube.querying.routing import Choice, Router
from sparkcube.sql.quoting import is_in, literal
from sparkcube.sql.select import Join, Select, distinct, extend, grouped, select, tables_in, text, union_all
from sparkcube.store.state import Contents, KeptMembers, Partition
from sparkcube.words import fold

T = TypeVar("T")


class Rows:
    """Each read gives its fields under their aliases."""

    def __init__(self, source: Source, using: str | None = None) -> None:
        self.source, self.state, self.layout = source, source.state, source.state.layout
        self.names = Names.of_cube(self.layout.model)
        self._relations: dict[Relation, str] = {}
        self.detours: list[tuple[Way, list[Partition]]] = []
        """The frozen partitions that were read in a way of their own."""
        self._restriction: Sequence[Filter] = ()
        self.router = Router(self.state, source.sizes, self.determines, using)
        # A range in it goes by the order of all members, so it is settled while nothing is restricted.
        self._restriction = [self.settled(each) for each in source.restriction]
        self.router = replace(self.router, restricted=frozenset(f for each in self._restriction for f in each.fields))

    def of_group(
        self,
        group: str,
        choice: Choice,
        fields: Collection[Field],
        inputs: Collection[Expr] = (),
        need: Need = Need(),  # noqa: B008
        *,
        whole: bool = False,
    ) -> Select:
        """An aggregation's rows with the calls' states; or facts with these inputs, and if `whole` all they have."""
        fields = self.router.with_restricted(group, fields)
        # Facts that cannot be told to pass a restriction are not shown.
        where = [each.sql for each in self._restriction] if self.router.can_restrict(group) else ["false"]
        frozen = FrozenReads(self, group, fields, need)
        if choice.aggregation is None:
            frozen.require_facts(inputs, choice.reason, whole=whole)
            facts = FactRows(group, frozenset(fields), frozenset(inputs), whole, choice.reason)
            return extend(self._name(facts), where=where)
        stored, usual = self.layout.groups[group], Way(choice.aggregation)
        ids = [choice.aggregation.value] if choice.aggregation.value else [s.id for c in need.calls for s in c.states]
        held, ways = [stored.columns[id_] for id_ in ids] if need.calls else [], frozen.ways(usual)
        apart = [p.id for partitions in ways.values() for p in partitions]
        parts = [self.stored(group, usual, fields, held, [f"NOT ({is_in('_partition', apart)})"] if apart else [])]
        for way, partitions in ways.items():
            if way:
                parts.append(self.stored(group, way, fields, held, [is_in("_partition", (p.id for p in partitions))]))
                self.detours.append((way, partitions))
        return extend(union_all(parts), where=where)

    def stored(
        self, group: str, way: Way, fields: Collection[Field], held: Iterable[str], where: Iterable[str]
    ) -> Select:
        """With some stored columns as they are, and then the fields. It applies no restriction."""
        aggregation, stored = way.aggregation, self.layout.groups[group]
        values = {column: "_rows" if column in way.counts else column for column in held}
        columns, missing = {}, dict[str, list[Field]]()
        for field in sorted(fields):
            own = field if field in aggregation.fields else stored.holder(aggregation, field)
            if own is None:
                missing.setdefault(field.role, []).append(field)
            else:
                columns[field.alias] = at_level(stored.columns[own.alias], "" if own == field else field.level)
        joins = []
        for i, (role, wanted) in enumerate(missing.items()):
            keys = [field for field in aggregation.fields if field.role == role]
            on = [f"s.{stored.columns[key.alias]} <=> m{i}.{key.sql}" for key in keys]
            kept = next((each for each in way.members if each.role == fold(role)), None)
            joins.append(Join(self.with_unknown({*keys, *wanted}, kept), f"m{i}", on, "LEFT"))
            columns |= {field.alias: f"m{i}.{field.sql}" for field in wanted}
        table = self._name(StoredRows(group, aggregation.layer, aggregation.id))
        return select(table, values | dict(sorted(columns.items())), where=where, joins=joins)

    def of_other_version(self, source: Source, statement: Statement) -> Select:
        return extend(self._name(OtherVersion(source, statement)))

    def has_members(self, contents: Contents, fields: Collection[Field]) -> bool:
        """Whether a frozen partition has members that give some fields of one role."""
        role = min(fields).role
        kept, columns = contents.members_of(role), self.layout.dimensions[self.layout.model.roles[role].name].columns
        return bool(contents.detail) or (
            kept is not None and all(columns.get(f.attribute) in kept.columns for f in fields)
        )

    def earlier_members(self, contents: Contents, role: str) -> KeptMembers | None:
        """Those that a frozen partition goes by, unless they are the present ones."""
        kept = contents.members_of(role)
        return kept if kept and kept.generation != self.state.dimensions[self.layout.model.roles[role].name] else None

    def members(self, role: str, fields: Collection[Field]) -> Select:
        own = [each for each in self._restriction if all(field.role == role for field in each.fields)]
        members = self._all_members(role, {*fields, *(field for each in own for field in each.fields)})
        if not own:
            return members
        return select(members, {f.alias: f.sql for f in sorted(set(fields))}, where=[each.sql for each in own])

    def values(self, fields: Collection[Field], filters: Sequence[Filter] = ()) -> Select:
        """The fields of one role's members; or those of one fact attribute, wherever facts have them.

        The caller applies the `filters`.
        """
        first = min(fields)
        if first.role:
            return self.members(first.role, fields)
        groups = [name for name, group in self.layout.model.groups.items() if reaches(group, first)]
        columns = {field.alias: field.sql for field in sorted(set(fields))}
        return union_all(
            [
                select(self.of_group(g, self.router.any(g, fields), fields, need=Need((), filters)), columns)
                for g in groups
            ]
        )

    def numbers(self, columns: Mapping[str, Sequence[int]]) -> Select:
        arrays = {name: pyarrow.array(values, pyarrow.int32()) for name, values in columns.items()}
        return extend(self._name(Numbers(pyarrow.table(arrays))))

    def settled(self, filter_: Filter) -> Filter:
        def values_of(fields: Sequence[Field]) -> Any:
            return self.fetch(distinct(self.values(fields), (field.alias for field in fields)))

        return settled(filter_, self.layout, self.names, values_of)

    def determines(self, held: Collection[Field], wanted: Collection[Field], kept: KeptMembers | None = None) -> bool:
        """Whether members of a role that agree in some fields, Unknown among them, always agree in others."""

        def find_out() -> bool:
            keys = [field.alias for field in sorted(held)]
            counts = grouped(self.with_unknown({*held, *wanted}, kept), keys, {"_n": "count(*)"})
            return bool(self.fetch(select(counts, {"_n": "max(_n)"}))[0][0].as_py() == 1)

        key = "determines", frozenset(held), frozenset(wanted), kept
        return self.source.runs_ahead and self.remembered(key, find_out)

    def remembered(self, key: Hashable, find_out: Callable[[], T]) -> T:
        memo, key = self.source.memo, (key, tuple(self._restriction))
        if key not in memo:
            memo[key] = find_out()
        found: T = memo[key]
        return found

    def statement(self, rows: Select) -> Statement:
        used = tables_in(rows)
        return Statement(text(rows), {name: relation for relation, name in self._relations.items() if name in used})

    def fetch(self, rows: Select) -> Any:
        if not self.source.runs_ahead:
            raise QueryError("a view cannot hold a range of ordered members, which may change. List them with IN.")
        return self.source.fetch(self.statement(rows))

    def _name(self, relation: Relation) -> str:
        return self._relations.setdefault(relation, f"_r{len(self._relations)}_")

    def _all_members(self, role: str, fields: Collection[Field], kept: KeptMembers | None = None) -> Select:
        dimension = self.layout.model.roles[role].name
        stored = self.layout.dimensions[dimension].columns
        columns = {field.alias: at_level(stored[field.attribute], field.level) for field in sorted(fields)}
        return select(self._name(MemberRows(dimension, kept)), columns)

    def with_unknown(self, fields: Collection[Field], kept: KeptMembers | None = None) -> Select:
        """Every combination that a fact can have of some fields of one role."""
        role = min(fields).role
        unknown = {}
        for field in sorted(fields):
            type_ = self.layout.types[field.alias]
            is_named = type_ == "string" and not field.hidden
            name = literal(self.layout.model.roles[role].unknown_name)
            unknown[field.alias] = name if is_named else f"CAST(NULL AS {type_})"
        return distinct(union_all([self._all_members(role, fields, kept), select(None, unknown)]), unknown)
