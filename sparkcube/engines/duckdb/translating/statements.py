"""Translates queries: their tables, joins, unions and clauses."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import NamedTuple

from sqlglot import exp

from sparkcube.engines.duckdb.translating.casts import common_type, convert
from sparkcube.engines.duckdb.translating.expressions import Expressions, direction
from sparkcube.engines.duckdb.translating.parsing import refuse_node
from sparkcube.engines.duckdb.translating.scope import Column, Scope
from sparkcube.engines.duckdb.translating.values import Typed, fill, identifier, refuse

_JOINS = {
    ("", ""): "INNER",
    ("", "INNER"): "INNER",
    ("", "CROSS"): "INNER",
    ("LEFT", ""): "LEFT",
    ("LEFT", "OUTER"): "LEFT",
}


class Rows(NamedTuple):
    """A query, kept in parts so that a union can still cast its columns."""

    columns: Sequence[Column]
    rest: str
    """All that follows the select list."""
    distinct: bool = False
    is_final: bool = False
    """Other rows would come, or in another order, if its select list were changed."""

    def sql(self, names: Sequence[str] = ()) -> str:
        """Unless they are given `names`, the columns are c0, c1..."""
        names = names or [f"c{i}" for i in range(len(self.columns))]
        selected = ", ".join(f"{column.value.sql} AS {name}" for column, name in zip(self.columns, names, strict=True))
        return f"SELECT {'DISTINCT ' if self.distinct else ''}{selected}{self.rest}"


class Statement:
    """The translation of one statement."""

    def __init__(self, tables: Mapping[str, Mapping[str, str]]) -> None:
        self._tables = {name.lower(): columns for name, columns in tables.items()}
        self._numbers = count()
        # Every WITH moves to the front under a name of its own, as none can see an outer query's columns.
        self._definitions: list[str] = []
        self._visible: dict[str, tuple[str, Sequence[Column]]] = {}

    def sql(self, node: exp.Expr) -> str:
        rows = self._query(node)
        head = f"WITH {', '.join(self._definitions)} " if self._definitions else ""
        return head + rows.sql([identifier(column.name) for column in rows.columns])

    def _query(self, node: exp.Expr) -> Rows:
        if isinstance(node, exp.Subquery):
            return self._query(node.this)
        if isinstance(node, exp.Values):
            return self._values(node)
        if not isinstance(node, exp.Select | exp.Union):
            refuse_node(node)
        outer = self._visible
        for definition in node.ctes:
            rows, name = self._query(definition.this), f"_with{next(self._numbers)}"
            self._definitions.append(f"{name} AS ({rows.sql()})")
            self._visible = self._visible | {definition.alias.lower(): (name, _renamed(rows.columns, definition))}
        rows = self._select(node) if isinstance(node, exp.Select) else self._union(node)
        self._visible = outer
        return rows

    def _select(self, node: exp.Select) -> Rows:
        rest, scope = self._from(node)
        selected = list(self._selected(node.expressions, scope))
        if where := node.args.get("where"):
            rest += f" WHERE {Expressions(scope).condition(where.this)}"
        keys = node.args["group"].expressions if node.args.get("group") else []
        if keys:
            # Here a column wins over an alias of the same name.
            seen = scope.with_aliases(column for column in selected if not scope.has(column.name))
            rest += f" GROUP BY {', '.join(self._key(key, seen, selected) for key in keys)}"
        if having := node.args.get("having"):
            grouped = {key.name.lower() for key in keys if isinstance(key, exp.Column) and scope.has(key.name)}
            seen = scope.with_aliases(column for column in selected if column.name.lower() not in grouped)
            rest += f" HAVING {Expressions(seen).condition(having.this)}"
        distinct = node.args.get("distinct")
        ending = self._ending(node, scope, selected)
        return Rows(selected, rest + ending, bool(distinct), is_final=bool(distinct or keys or ending))

    def _selected(self, nodes: Sequence[exp.Expr], scope: Scope) -> Iterator[Column]:
        expressions, exploded = Expressions(scope), False
        for i, node in enumerate(nodes):
            inner = node.unalias()
            if isinstance(node, exp.Star) or (isinstance(node, exp.Column) and node.is_star):
                yield from scope.star(node.text("table"))
            elif _is_call(inner, "explode") and not exploded:
                exploded = True
                yield Column(node.alias or "col", _explode(inner, expressions))
            else:
                name = node.alias or (node.name if isinstance(node, exp.Column) else f"_c{i}")
                yield Column(name, expressions.typed(inner))

    def _ending(self, node: exp.Expr, scope: Scope, selected: Sequence[Column]) -> str:
        sql = ""
        if order := node.args.get("order"):
            seen = scope.with_aliases(selected)
            keys = [f"{self._key(each.this, seen, selected)} {direction(each)}" for each in order.expressions]
            sql += f" ORDER BY {', '.join(keys)}"
        if limit := node.args.get("limit"):
            rows = Expressions(Scope()).typed(limit.expression).literal
            if not isinstance(rows, int):
                refuse("a LIMIT that is not a plain number")
            sql += f" LIMIT {rows}"
        return sql

    def _key(self, node: exp.Expr, scope: Scope, selected: Sequence[Column]) -> str:
        """What to group or to order by: a position in the select list wherever there is one."""
        value = Expressions(scope).typed(node)
        if isinstance(value.literal, int) and value.type == "int":
            return str(value.literal)
        for position, column in enumerate(selected, 1):
            if column.value.sql == value.sql:
                return str(position)
        return f"CAST({value.sql} AS INT)" if value.sql.isdigit() else value.sql

    def _from(self, node: exp.Select) -> tuple[str, Scope]:
        if not node.args.get("from_"):
            return "", Scope()
        sql, columns = self._source(node.args["from_"].this)
        for join in node.args.get("joins") or ():
            kind = _JOINS.get((join.side, join.kind)) or refuse(f"{join.side} {join.kind}".strip() + " JOIN")
            source, more = self._source(join.this)
            columns += more
            on = Expressions(Scope(columns)).condition(join.args["on"]) if join.args.get("on") else "true"
            sql += f" {kind} JOIN {source} ON {on}"
        return f" FROM {sql}", Scope(columns)

    def _source(self, node: exp.Expr) -> tuple[str, list[Column]]:
        alias = f"t{next(self._numbers)}"
        if not isinstance(node, exp.Table):
            rows = self._query(node)
            return f"({rows.sql()}) AS {alias}", _read(_renamed(rows.columns, node), alias, node.alias)
        if not isinstance(node.this, exp.Identifier):
            refuse_node(node)
        if node.name.lower() in self._visible:
            name, columns = self._visible[node.name.lower()]
            return f"{name} AS {alias}", _read(_renamed(columns, node), alias, node.alias_or_name)
        if node.name.lower() not in self._tables:
            refuse(f"the unknown table {node.name}")
        types, table = self._tables[node.name.lower()], node.alias_or_name.lower()
        if any(" collate " in type_ for type_ in types.values()):
            refuse("a collation")
        columns = [Column(name, Typed(f"{alias}.{identifier(name)}", type_), table) for name, type_ in types.items()]
        return f"{identifier(node.name)} AS {alias}", _renamed(columns, node)

    def _union(self, node: exp.Union) -> Rows:
        branches = [self._query(branch) for branch in _branches(node)]
        types = _common_types([[column.value for column in branch.columns] for branch in branches])
        united = " UNION ALL ".join(f"({self._as_types(branch, types).sql()})" for branch in branches)
        alias = f"t{next(self._numbers)}"
        columns = [
            Column(column.name, Typed(f"{alias}.c{i}", types[i])) for i, column in enumerate(branches[0].columns)
        ]
        ending = self._ending(node, Scope(columns), columns)
        distinct = bool(node.args.get("distinct"))
        return Rows(columns, f" FROM ({united}) AS {alias}{ending}", distinct, is_final=distinct or bool(ending))

    def _as_types(self, rows: Rows, types: Sequence[str]) -> Rows:
        pairs = zip(rows.columns, types, strict=True)
        if rows.is_final and any(column.value.type != type_ for column, type_ in pairs):
            alias = f"t{next(self._numbers)}"
            rows = Rows(_read(rows.columns, alias, ""), f" FROM ({rows.sql()}) AS {alias}")
        pairs = zip(rows.columns, types, strict=True)
        return rows._replace(columns=[Column(column.name, convert(column.value, type_)) for column, type_ in pairs])

    def _values(self, node: exp.Values) -> Rows:
        constants = Expressions(Scope())
        rows = [[constants.typed(each) for each in row.expressions] for row in node.expressions]
        types, alias = _common_types(rows), f"t{next(self._numbers)}"
        listed = ", ".join(
            f"({', '.join(convert(value, type_).sql for value, type_ in zip(row, types, strict=True))})" for row in rows
        )
        columns = [Column(f"col{i + 1}", Typed(f"{alias}.c{i}", type_)) for i, type_ in enumerate(types)]
        names = ", ".join(f"c{i}" for i in range(len(types)))
        return Rows(_renamed(columns, node), f" FROM (VALUES {listed}) AS {alias}({names})")


def _branches(node: exp.Union) -> list[exp.Expr]:
    """The queries of a chain of unions. In a loop, as there can be more than Python's stack would hold."""
    branches, left = [node.expression], node.this
    while isinstance(left, exp.Union) and not any(map(left.args.get, ("distinct", "with_", "order", "limit"))):
        branches.append(left.expression)
        left = left.this
    return [left, *reversed(branches)]


def _common_types(rows: Sequence[Sequence[Typed]]) -> list[str]:
    if len({len(row) for row in rows}) != 1:
        refuse("rows of different lengths")
    return [common_type(column) for column in zip(*rows, strict=True)]


def _read(columns: Sequence[Column], alias: str, table: str) -> list[Column]:
    """A query's columns as an outer query sees them. `alias` is its name in DuckDB, and `table` in Spark."""
    return [Column(each.name, Typed(f"{alias}.c{i}", each.value.type), table.lower()) for i, each in enumerate(columns)]


def _renamed(columns: Sequence[Column], node: exp.Expr) -> list[Column]:
    """The columns under the names of an alias such as `v(a, b)`."""
    names = node.alias_column_names
    if not names:
        return list(columns)
    if len(names) != len(columns):
        refuse("an alias with the wrong number of columns")
    return [column._replace(name=name) for column, name in zip(columns, names, strict=True)]


def _is_call(node: exp.Expr, name: str) -> bool:
    return isinstance(node, exp.Anonymous) and node.name.lower() == name


def _explode(node: exp.Expr, expressions: Expressions) -> Typed:
    match node.expressions:
        case [sequence] if _is_call(sequence, "sequence") and len(sequence.expressions) == 2:
            ends = [expressions.typed(each) for each in sequence.expressions]
            type_ = common_type(ends)
            if type_ in ("int", "bigint"):
                numbers = fill("generate_series({0}, {1}, CASE WHEN {0} > {1} THEN -1 ELSE 1 END)", *ends)
                return Typed(f"CAST(unnest({numbers}) AS {type_})", type_)
    return refuse("the function explode, of other than a sequence of whole numbers")
