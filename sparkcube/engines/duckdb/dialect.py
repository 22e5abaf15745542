"""An answer's Spark SQL as DuckDB SQL. Only what is known to mean the same is let through."""

import re
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, ClassVar, NoReturn

import sqlglot
from sqlglot import exp
from sqlglot.dialects.spark import Spark
from sqlglot.errors import SqlglotError
from sqlglot.parsers.spark import SparkParser

from sparkcube.engines.duckdb.arithmetic import operate, wider
from sparkcube.engines.duckdb.functions import Typed, cast, constant, function
from sparkcube.errors import NeedsSparkError
from sparkcube.model.layout import DATE_TYPES, INTEGER_TYPES, is_numeric
from sparkcube.sql.decimals import OPERATORS

_COMPARISONS = {
    exp.EQ: "=",
    exp.NEQ: "<>",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.GT: ">",
    exp.GTE: ">=",
    exp.NullSafeEQ: "IS NOT DISTINCT FROM",
    exp.NullSafeNEQ: "IS DISTINCT FROM",
}
_LITERALS = {
    "date": r"\d{4}-\d\d-\d\d",
    "timestamp": r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d:\d\d(\.\d{1,6})?)?",
    "boolean": "true|false",
}


class _Plain(Spark):
    """Keeps every function as it is written, where sqlglot would reinterpret it."""

    class Parser(SparkParser):
        FUNCTIONS: ClassVar[dict[str, Any]] = {}
        FUNCTION_PARSERS: ClassVar[dict[str, Any]] = {"CAST": SparkParser.FUNCTION_PARSERS["CAST"]}


def to_duckdb(sql: str, types: Mapping[str, str]) -> str:
    """`types` has the type of each stored column. Raises `NeedsSparkError` with the cause."""
    try:
        return _Translator(types).query(sqlglot.parse_one(sql, dialect=_Plain))
    except (SqlglotError, RecursionError):
        raise NeedsSparkError("its SQL is beyond this reader") from None


def _name(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


class _Translator:
    def __init__(self, types: Mapping[str, str]) -> None:
        # An answer gives each name one meaning at a time, so one table of types serves all its subqueries.
        self.types = dict(types)

    def query(self, node: exp.Expr) -> str:
        alias = f" AS {node.alias}" if node.alias else ""
        match node:
            case exp.Table():
                return node.name + alias
            case exp.Subquery():
                return f"({self.query(node.this)}){alias}"
            case exp.Union():
                return f"{self.query(node.left)} UNION ALL {self.query(node.right)}"
            case exp.Values():
                self.types |= dict.fromkeys(node.alias_column_names, "int")
                rows = ", ".join(row.sql() for row in node.expressions)
                return f"(VALUES {rows}){alias}({', '.join(node.alias_column_names)})"
        args = node.args
        source = f" FROM {self.query(args['from_'].this)}" if args.get("from_") else ""
        for join in args.get("joins") or ():
            source += f" {join.side or join.kind} JOIN {self.query(join.this)}"
            if join.args.get("on"):
                source += f" ON {self.sql(join.args['on'])}"
        rest = self._clauses(args)
        columns = [(each.alias, self.typed(each.unalias())) for each in node.expressions]
        self.types |= {name: type_ for name, (_, type_) in columns if name}
        selected = ", ".join(f"{sql} AS {_name(name)}" if name else sql for name, (sql, _) in columns)
        select = "SELECT DISTINCT" if args.get("distinct") else "SELECT"
        return f"{select} {selected}{source}{rest}"

    def _clauses(self, args: Mapping[str, Any]) -> str:
        sql = ""
        if args.get("where"):
            sql += f" WHERE {self._condition(args['where'].this)}"
        if args.get("group"):
            sql += f" GROUP BY {self.listed(args['group'].expressions)}"
        if args.get("order"):
            sql += f" ORDER BY {self.listed(args['order'].expressions)}"
        if args.get("limit"):
            sql += f" LIMIT {self.sql(args['limit'].expression)}"
        return sql

    def sql(self, node: exp.Expr) -> str:
        return self.typed(node)[0]

    def listed(self, nodes: Sequence[exp.Expr]) -> str:
        return ", ".join(map(self.sql, nodes))

    def typed(self, node: exp.Expr) -> Typed:
        match node:
            case exp.Paren():
                sql, type_ = self.typed(node.this)
                return f"({sql})", type_
            case exp.Star():
                return "*", "star"
            case exp.Column() if not node.args.get("db"):
                return f"{node.table}.{_name(node.name)}".lstrip("."), self.types.get(node.name, "unknown")
            case exp.Null() | exp.Boolean():
                return node.sql(), "void" if isinstance(node, exp.Null) else "boolean"
            case exp.Literal():
                return constant(node)
            case exp.Neg():
                sql, type_ = self.typed(node.this)
                if not is_numeric(type_):
                    self._refuse(node)
                return f"(-{sql})", type_
            case exp.Cast():
                return self._conversion(node)
            case exp.Case():
                return self._case(node)
            case exp.Anonymous():
                return self._function(node)
            case exp.Distinct():
                sql, type_ = self.typed(node.expressions[0])
                return f"DISTINCT {sql}", type_
            case exp.Window():
                sql, type_ = self.typed(node.this)
                over = f"PARTITION BY {self.listed(node.args['partition_by'])}" if node.args.get("partition_by") else ""
                if node.args.get("order"):
                    over += f" ORDER BY {self.listed(node.args['order'].expressions)}"
                return f"{sql} OVER ({over})", type_
            case exp.Ordered():
                nulls = "FIRST" if node.args.get("nulls_first") else "LAST"
                return f"{self.sql(node.this)} {'DESC' if node.args.get('desc') else 'ASC'} NULLS {nulls}", "void"
            case exp.Binary() if type(node) in OPERATORS:
                return self._arithmetic(node)
        return self._predicate(node), "boolean"

    def _condition(self, node: exp.Expr) -> str:
        sql, type_ = self.typed(node)
        if type_ not in ("boolean", "void"):
            self._refuse(node)
        return sql

    def _predicate(self, node: exp.Expr) -> str:
        negated = "NOT " if node.args.get("negate") else ""
        match node:
            case exp.And() | exp.Or():
                return f"({self._condition(node.left)} {node.key} {self._condition(node.right)})"
            case exp.Not():
                return f"(NOT {self._condition(node.this)})"
            case exp.Is() if isinstance(node.right, exp.Null | exp.Boolean):
                subject = self.sql(node.left) if isinstance(node.right, exp.Null) else self._condition(node.left)
                return f"({subject} IS {negated}{node.right.sql()})"
            case exp.Like() if self.typed(node.left)[1] == "string" and node.right.is_string:
                return f"({self.sql(node.left)} {negated}LIKE {self.sql(node.right)})"
            case exp.In() if node.expressions:
                subject, *values = self._alike([node.this, *node.expressions])
                return f"({subject} {negated}IN ({', '.join(values)}))"
            case exp.Between():
                subject, low, high = self._alike([node.this, node.args["low"], node.args["high"]])
                return f"({subject} {negated}BETWEEN {low} AND {high})"
            case exp.Binary() if type(node) in _COMPARISONS:
                left, right = self._alike([node.left, node.right])
                return f"({left} {_COMPARISONS[type(node)]} {right})"
        return self._refuse(node)

    def _alike(self, nodes: Sequence[exp.Expr]) -> Sequence[str]:
        return self._comparable(nodes, [self.typed(node) for node in nodes])

    def _comparable(self, nodes: Sequence[exp.Expr], typed: Sequence[Typed]) -> Sequence[str]:
        """Values to compare. Text in quotes takes the type of the others, if it is plainly of that type."""
        common = reduce(
            wider, (type_ for node, (_, type_) in zip(nodes, typed, strict=True) if not node.is_string), "void"
        )
        if common in ("void", "string"):
            return [sql for sql, _ in typed]
        pattern = r"-?\d{1,18}" if common in INTEGER_TYPES else _LITERALS.get(common.removesuffix("_ntz"), "(?!)")
        out = []
        for node, (sql, type_) in zip(nodes, typed, strict=True):
            if node.is_string and not re.fullmatch(pattern, node.name):
                self._refuse(node)
            out.append(sql if type_ == common else cast(sql, "bigint" if common in INTEGER_TYPES else common))
        return out

    def _arithmetic(self, node: exp.Binary) -> Typed:
        sides = [self.typed(node.left), self.typed(node.right)]
        for i, side in enumerate((node.left, node.right)):
            # Beside a decimal, a whole number has just its own digits.
            if side.unnest().is_int and sides[1 - i][1].startswith("decimal"):
                sides[i] = sides[i][0], f"decimal({len(str(abs(side.unnest().to_py())))},0)"
        return operate(OPERATORS[type(node)], *sides[0], *sides[1])

    def _conversion(self, node: exp.Cast) -> Typed:
        sql, source = self.typed(node.this)
        target = node.to.sql("spark").lower().replace(" ", "").replace("timestamp_ltz", "timestamp")
        target = "decimal(10,0)" if target == "decimal" else target
        exact = source in INTEGER_TYPES or source.startswith("decimal")
        pattern = r"-?[\d.]+(e[-+]?\d+)?" if target == "double" else _LITERALS.get(target, "(?!)")
        plain_text = node.this.is_string and re.fullmatch(pattern, node.this.name) is not None
        same = (
            source in ("void", target)
            or (is_numeric(source) and target == "double")
            or (exact and target.startswith("decimal"))
            or (source in INTEGER_TYPES and target in INTEGER_TYPES)
            or (source in DATE_TYPES and target in DATE_TYPES)
        )
        if not (same or plain_text):
            self._refuse(node)
        return cast(sql, target), target

    def _case(self, node: exp.Case) -> Typed:
        if node.this:
            self._refuse(node)
        branches = [self.typed(each.args["true"]) for each in node.args["ifs"]]
        default = self.typed(node.args.get("default") or exp.Null())
        type_ = reduce(wider, (own for _, own in branches), default[1])
        whens = [
            f"WHEN {self._condition(each.this)} THEN {cast(sql, type_)}"
            for each, (sql, _) in zip(node.args["ifs"], branches, strict=True)
        ]
        return f"CASE {' '.join(whens)} ELSE {cast(default[0], type_)} END", type_

    def _function(self, node: exp.Anonymous) -> Typed:
        name, arguments = node.name.lower(), [self.typed(each) for each in node.expressions]
        if name == "nullif" and len(arguments) == 2:
            type_ = arguments[0][1]
            return cast(f"nullif({', '.join(self._comparable(node.expressions, arguments))})", type_), type_
        return function(name, arguments)

    def _refuse(self, node: exp.Expr) -> NoReturn:
        raise NeedsSparkError(f"it uses {node.sql('spark').replace('`@', '`')[:80]}")
