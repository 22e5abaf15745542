"""Translates expressions, and gives each the type that Spark would."""

import re
from collections.abc import Sequence

from sqlglot import exp

from sparkcube.engines.duckdb.translating.aggregates import AGGREGATES, RANKINGS, aggregate
from sparkcube.engines.duckdb.translating.arithmetic import negate, operate, whole_quotient
from sparkcube.engines.duckdb.translating.casts import alike, convert, type_named
from sparkcube.engines.duckdb.translating.comparisons import compare, compare_to_constant, ilike, is_in, like
from sparkcube.engines.duckdb.translating.dates import add_days, add_interval
from sparkcube.engines.duckdb.translating.functions import function
from sparkcube.engines.duckdb.translating.ordered import extreme_by
from sparkcube.engines.duckdb.translating.parsing import refuse_node
from sparkcube.engines.duckdb.translating.rowsets import Rowset, SortKey
from sparkcube.engines.duckdb.translating.scope import Scope
from sparkcube.engines.duckdb.translating.values import NULL, Typed, binary, number, refuse, string
from sparkcube.sql.decimals import OPERATORS

_COMPARISONS: dict[type[exp.Expr], str] = {
    exp.EQ: "=",
    exp.NEQ: "!=",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.GT: ">",
    exp.GTE: ">=",
    exp.NullSafeEQ: "IS NOT DISTINCT FROM",
    exp.NullSafeNEQ: "IS DISTINCT FROM",
}
_DAY_COUNTS = ("tinyint", "smallint", "int")
_MIRRORED = str.maketrans("<>", "><")


def direction(node: exp.Expr) -> str:
    return f"{'DESC' if node.args.get('desc') else 'ASC'} NULLS {'FIRST' if node.args.get('nulls_first') else 'LAST'}"


class Expressions:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    def typed(self, node: exp.Expr) -> Typed:
        match node:
            case exp.Column() if not node.is_star:
                # An alias of a number is a column, and no longer a number that is written out.
                return self._scope.find(node.name, node.table)._replace(literal=None)
            case exp.Literal():
                return string(node.this) if node.is_string else number(node.this)
            case exp.Paren():
                return self.typed(node.this)
            case exp.Anonymous():
                return self._call(node)
            case exp.Cast():
                cast = "TRY_CAST" if isinstance(node, exp.TryCast) else "CAST"
                return convert(self.typed(node.this), type_named(node.to), cast)._replace(literal=None)
            case exp.Null() | exp.Boolean() | exp.RawString() | exp.HexString():
                return _constant(node)
            case exp.Neg() if isinstance(node.this, exp.Literal) and not node.this.is_string:
                return number(f"-{node.this.this}")
            case exp.Neg():
                return negate(self.typed(node.this))
            case exp.Case():
                return self._case(node)
            case exp.Window():
                return self._window(node)
            case exp.WithinGroup() if isinstance(node.this, exp.Anonymous) and node.this.name.lower() in AGGREGATES:
                inside = self._inside_aggregate()
                return inside._aggregate(node.this, Rowset(within_group=inside._sort_keys(node.expression)))
            case exp.Binary() if type(node) in OPERATORS:
                return self._arithmetic(node)
            case exp.IntDiv():
                return whole_quotient(self.typed(node.this), self.typed(node.expression))
            case exp.DPipe() | exp.Extract() | exp.Trim() | exp.CurrentDate() | exp.CurrentTimestamp():
                name, arguments = _as_call(node)
                return function(name, lambda: self._all(arguments))
        return Typed(self._predicate(node), "boolean")

    def condition(self, node: exp.Expr) -> str:
        value = self.typed(node)
        if value.type not in ("boolean", "void"):
            refuse(f"a value of type {value.type} as a condition")
        return convert(value, "boolean").sql

    def _predicate(self, node: exp.Expr) -> str:
        negated = "(NOT {})" if node.args.get("negate") else "{}"
        match node:
            case exp.And() | exp.Or():
                return "(" + f" {node.key} ".join(map(self.condition, node.flatten(unnest=False))) + ")"
            case exp.Not():
                return f"(NOT {self.condition(node.this)})"
            case exp.Is() if isinstance(node.expression, exp.Null):
                return negated.format(f"({self.typed(node.this).sql} IS NULL)")
            case exp.Is() if isinstance(node.expression, exp.Boolean):
                return negated.format(f"({self.condition(node.this)} IS {self.typed(node.expression).sql})")
            case exp.Like():
                return negated.format(like(self.typed(node.this), self.typed(node.expression)))
            case exp.ILike():
                return negated.format(ilike(self.typed(node.this), self.typed(node.expression)))
            case exp.In() if node.expressions:
                subject = self.typed(node.this)
                if len(node.expressions) == 1 and subject.type.startswith("timestamp"):
                    return self._compare("=", node.this, node.expressions[0])
                return is_in(subject, self._all(node.expressions))
            case exp.Between():
                low, high = node.args["low"], node.args["high"]
                return f"({self._compare('>=', node.this, low)} AND {self._compare('<=', node.this, high)})"
            case exp.Binary() if type(node) in _COMPARISONS:
                return self._compare(_COMPARISONS[type(node)], node.this, node.expression)
        return refuse_node(node)

    def _compare(self, operator: str, left: exp.Expr, right: exp.Expr) -> str:
        a, b = self.typed(left), self.typed(right)
        if a.type.startswith("timestamp") and _varies(left) and not _varies(right):
            return compare_to_constant(operator, a, b)
        if b.type.startswith("timestamp") and _varies(right) and not _varies(left):
            return compare_to_constant(operator.translate(_MIRRORED), b, a)
        return compare(operator, a, b)

    def _arithmetic(self, node: exp.Expr) -> Typed:
        # In a loop, as a long sum is deeper than Python's stack.
        chain = []
        while isinstance(node, exp.Binary) and type(node) in OPERATORS:
            chain.append(node)
            node = node.this
        value = self.typed(node)
        for step in reversed(chain):
            value = self._operate(OPERATORS[type(step)], value, step.expression)
        return value

    def _operate(self, operator: str, left: Typed, node: exp.Expr) -> Typed:
        if isinstance(node, exp.Interval) and operator in "+-":
            if not (isinstance(node.this, exp.Literal) and re.fullmatch(r"-?[0-9]{1,6}", node.name) and node.unit):
                refuse_node(node)
            return add_interval(left, int(node.name) * (-1 if operator == "-" else 1), node.unit.name)
        right = self.typed(node)
        if left.type == "date" and right.type in _DAY_COUNTS and operator in "+-":
            return add_days(operator, left, right)
        if right.type == "date" and left.type in _DAY_COUNTS and operator == "+":
            return add_days(operator, right, left)
        return operate(operator, left, right)

    def _case(self, node: exp.Case) -> Typed:
        whens = node.args["ifs"]
        if node.this:
            conditions = [self._compare("=", node.this, when.this) for when in whens]
        else:
            conditions = [self.condition(when.this) for when in whens]
        results = [*(when.args["true"] for when in whens), node.args.get("default") or exp.Null()]
        *values, default = alike(*self._all(results))
        branches = (f"WHEN {condition} THEN {value.sql}" for condition, value in zip(conditions, values, strict=True))
        return Typed(f"CASE {' '.join(branches)} ELSE {default.sql} END", default.type)

    def _call(self, node: exp.Anonymous) -> Typed:
        name = node.name.lower()
        if name in AGGREGATES:
            return self._inside_aggregate()._aggregate(node, Rowset())
        if name in ("max_by", "min_by"):
            return extreme_by(name, *self._inside_aggregate()._all(_value_and_key(node)))
        return function(name, lambda: self._all(node.expressions))

    def _window(self, node: exp.Window) -> Typed:
        clauses = []
        if keys := node.args.get("partition_by"):
            clauses.append(f"PARTITION BY {', '.join(key.sql for key in self._all(keys))}")
        if order := node.args.get("order"):
            clauses.append(f"ORDER BY {', '.join(key.sql for key in self._sort_keys(order))}")
        over, call = f" OVER ({' '.join(clauses)})", node.this
        if not isinstance(call, exp.Anonymous):
            refuse_node(call)
        name = call.name.lower()
        if name in RANKINGS and not call.expressions:
            return Typed(f"CAST({name}(){over} AS INT)", "int")
        if name not in ("min", "max", "count", "sum", "avg", "try_sum"):
            refuse(f"the function {name} over a window")
        return self._aggregate(call, Rowset(over=over))

    def _aggregate(self, node: exp.Anonymous, rows: Rowset) -> Typed:
        name, arguments = node.name.lower(), node.expressions
        match arguments:
            case [exp.Star()] if name == "count":
                return Typed(rows.of("count", "*"), "bigint")
            case [exp.Distinct() as distinct]:
                arguments, rows = distinct.expressions, rows._replace(distinct=True)
        return aggregate(name, rows, self._all(arguments))

    def _inside_aggregate(self) -> "Expressions":
        return Expressions(self._scope.without_aliases())

    def _sort_keys(self, order: exp.Expr) -> tuple[SortKey, ...]:
        return tuple(
            SortKey(self.typed(each.this), direction(each), bool(each.args.get("desc"))) for each in order.expressions
        )

    def _all(self, nodes: Sequence[exp.Expr]) -> list[Typed]:
        return [self.typed(node) for node in nodes]


def _varies(node: exp.Expr) -> bool:
    return node.find(exp.Column) is not None


def _constant(node: exp.Expr) -> Typed:
    match node:
        case exp.Boolean():
            return Typed("true" if node.this else "false", "boolean")
        case exp.RawString():
            return string(node.this)
        case exp.HexString():
            return binary(node.this)
    return NULL


def _as_call(node: exp.Expr) -> tuple[str, list[exp.Expr]]:
    """The function and the arguments that a special syntax stands for."""
    match node:
        case exp.DPipe() if not isinstance(node.expression, exp.Add | exp.Sub):  # Spark would join before it adds
            return "concat", list(node.flatten(unnest=False))
        case exp.Extract() if isinstance(node.this, exp.Var):
            return "extract", [exp.Literal.string(node.name), node.expression]
        case exp.Trim():
            name = {"LEADING": "ltrim", "TRAILING": "rtrim"}.get(node.args.get("position") or "", "trim")
            return name, [node.expression, node.this] if node.expression else [node.this]
        case exp.CurrentDate():
            return "current_date", []
        case exp.CurrentTimestamp():
            return "current_timestamp", []
    return refuse_node(node)


def _value_and_key(call: exp.Anonymous) -> list[exp.Expr]:
    """The `a` and `b` of `max_by(a, CASE WHEN b IS NOT NULL THEN struct(b, a) END)`, which has no ties."""
    match call.expressions:
        case [value, exp.Case() as choice] if len(choice.args["ifs"]) == 1 and not choice.args.get("default"):
            condition, pair = choice.args["ifs"][0].this, choice.args["ifs"][0].args["true"]
            if not choice.this and isinstance(pair, exp.Anonymous) and pair.name.lower() == "struct":
                key = pair.expressions[0] if pair.expressions[1:] == [value] else None
                if key and condition == exp.Not(this=exp.Is(this=key.copy(), expression=exp.Null())):
                    return [value, key]
    return refuse(f"the function {call.name.lower()} with no rule for ties")
