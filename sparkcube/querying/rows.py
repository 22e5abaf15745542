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
from sparkcube.querying.relations import FactRows, MemberRows, Numbers, Relation, Source, Statement, StoredRows
from sparkcube.querying.routing import Choice, Router
from sparkcube.sql.quoting import literal
from sparkcube.sql.select import Join, Select, distinct, extend, grouped, select, tables_in, text, union_all

T = TypeVar("T")


class Rows:
    """Each read gives its fields under their aliases."""

    def __init__(self, source: Source, using: str | None = None) -> None:
        self.source, self.state, self.layout = source, source.state, source.state.layout
        self.names = Names.of_cube(self.layout.model)
        self._relations: dict[Relation, str] = {}
        self._restriction: Sequence[Filter] = ()
        self.router = Router(self.state, source.sizes, self.determines, using)
        # A range in it goes by the order of all members, so it is settled while nothing is restricted.
        self._restriction = [self.settled(each) for each in source.restriction]
        self.router = replace(self.router, restricted=frozenset(f for each in self._restriction for f in each.fields))

    def of_group(
        self, group: str, choice: Choice, fields: Collection[Field], inputs: Iterable[Expr] = (), *, whole: bool = False
    ) -> Select:
        """An aggregation's rows with their stored states; or facts with these inputs, and if `whole` all they have."""
        fields = self.router.with_restricted(group, fields)
        # Facts that cannot be told to pass a restriction are not shown.
        where = [each.sql for each in self._restriction] if self.router.can_restrict(group) else ["false"]
        if choice.aggregation is None:
            facts = FactRows(group, frozenset(fields), frozenset(inputs), whole, choice.reason)
            return extend(self._name(facts), where=where)
        return extend(self._stored(group, choice, fields), where=where)

    def members(self, role: str, fields: Collection[Field]) -> Select:
        own = [each for each in self._restriction if all(field.role == role for field in each.fields)]
        members = self._all_members(role, {*fields, *(field for each in own for field in each.fields)})
        if not own:
            return members
        return select(members, {f.alias: f.sql for f in sorted(set(fields))}, where=[each.sql for each in own])

    def values(self, fields: Collection[Field]) -> Select:
        """The fields of one role's members; or those of one fact attribute, wherever facts have them."""
        first = min(fields)
        if first.role:
            return self.members(first.role, fields)
        groups = [name for name, group in self.layout.model.groups.items() if reaches(group, first)]
        columns = {field.alias: field.sql for field in sorted(set(fields))}
        return union_all([select(self.of_group(g, self.router.any(g, fields), fields), columns) for g in groups])

    def numbers(self, columns: Mapping[str, Sequence[int]]) -> Select:
        arrays = {name: pyarrow.array(values, pyarrow.int32()) for name, values in columns.items()}
        return extend(self._name(Numbers(pyarrow.table(arrays))))

    def settled(self, filter_: Filter) -> Filter:
        def values_of(fields: Sequence[Field]) -> Any:
            return self.fetch(distinct(self.values(fields), (field.alias for field in fields)))

        return settled(filter_, self.layout, self.names, values_of)

    def determines(self, held: Collection[Field], wanted: Collection[Field]) -> bool:
        """Whether members of a role that agree in some fields, Unknown among them, always agree in others."""

        def find_out() -> bool:
            keys = [field.alias for field in sorted(held)]
            counts = grouped(self._with_unknown({*held, *wanted}), keys, {"_n": "count(*)"})
            return bool(self.fetch(select(counts, {"_n": "max(_n)"}))[0][0].as_py() == 1)

        return self.source.runs_ahead and self.remembered(("determines", frozenset(held), frozenset(wanted)), find_out)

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

    def _stored(self, group: str, choice: Choice, fields: Collection[Field]) -> Select:
        aggregation, stored = choice.aggregation, self.layout.groups[group]
        assert aggregation is not None
        values = [aggregation.value] if aggregation.value else self.layout.model.groups[group].states
        columns = {stored.columns[id_]: stored.columns[id_] for id_ in values}
        missing: dict[str, list[Field]] = {}
        for field in sorted(fields):
            held = field if field in aggregation.fields else stored.holder(aggregation, field)
            if held is None:
                missing.setdefault(field.role, []).append(field)
            else:
                columns[field.alias] = at_level(stored.columns[held.alias], "" if held == field else field.level)
        joins = []
        for i, (role, wanted) in enumerate(missing.items()):
            keys = [field for field in aggregation.fields if field.role == role]
            on = [f"s.{stored.columns[key.alias]} <=> m{i}.{key.sql}" for key in keys]
            joins.append(Join(self._with_unknown({*keys, *wanted}), f"m{i}", on, "LEFT"))
            columns |= {field.alias: f"m{i}.{field.sql}" for field in wanted}
        return select(self._name(StoredRows(group, aggregation.layer, aggregation.id)), columns, joins=joins)

    def _all_members(self, role: str, fields: Collection[Field]) -> Select:
        dimension = self.layout.model.roles[role].name
        stored = self.layout.dimensions[dimension].columns
        columns = {field.alias: at_level(stored[field.attribute], field.level) for field in sorted(fields)}
        return select(self._name(MemberRows(dimension)), columns)

    def _with_unknown(self, fields: Collection[Field]) -> Select:
        """Every combination that a fact can have of some fields of one role."""
        role = min(fields).role
        unknown = {}
        for field in sorted(fields):
            type_ = self.layout.types[field.alias]
            is_named = type_ == "string" and not field.hidden
            name = literal(self.layout.model.roles[role].unknown_name)
            unknown[field.alias] = name if is_named else f"CAST(NULL AS {type_})"
        return distinct(union_all([self._all_members(role, fields), select(None, unknown)]), unknown)
