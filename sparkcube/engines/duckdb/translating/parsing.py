"""Reads Spark SQL, and refuses every part of it that has no translation."""

from typing import Any, ClassVar, NoReturn

import sqlglot
from sqlglot import exp
from sqlglot.dialects.spark import Spark
from sqlglot.parsers.spark import SparkParser

from sparkcube.engines.duckdb.translating.values import refuse

_BINARY = (
    *(exp.Add, exp.Sub, exp.Mul, exp.And, exp.Or),
    *(exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE, exp.NullSafeEQ, exp.NullSafeNEQ),
)
# The nodes that are translated, each with the arguments that its translation reads.
_TRANSLATED: dict[type[exp.Expr], set[str]] = {
    exp.Select: {"with_", "distinct", "expressions", "from_", "joins", "where", "group", "having", "order", "limit"},
    exp.Union: {"with_", "this", "expression", "distinct", "order", "limit"},
    exp.CTE: {"this", "alias"},
    exp.Subquery: {"this", "alias"},
    exp.Table: {"this", "alias"},
    exp.Values: {"expressions", "alias"},
    exp.TableAlias: {"this", "columns"},
    exp.Join: {"this", "side", "kind", "on"},
    exp.Ordered: {"this", "desc", "nulls_first"},
    exp.Limit: {"expression"},
    exp.Alias: {"this", "alias"},
    exp.Column: {"this", "table"},
    exp.Identifier: {"this", "quoted"},
    exp.Literal: {"this", "is_string"},
    exp.Cast: {"this", "to"},
    exp.TryCast: {"this", "to", "safe"},
    exp.DataType: {"this", "expressions"},
    exp.Case: {"this", "ifs", "default"},
    exp.If: {"this", "true", "false"},
    exp.Anonymous: {"this", "expressions"},
    exp.Window: {"this", "partition_by", "order", "over"},
    exp.Interval: {"this", "unit"},
    exp.Trim: {"this", "expression", "position"},
    exp.In: {"this", "expressions"},
    exp.Between: {"this", "low", "high"},
    **{node: {"this", "expression", "safe"} for node in (exp.Div, exp.Mod, exp.IntDiv, exp.DPipe)},
    **{node: {"this", "expression"} for node in (*_BINARY, exp.WithinGroup, exp.Extract)},
    **{node: {"this", "expression", "negate"} for node in (exp.Is, exp.Like, exp.ILike)},
    **{node: {"expressions"} for node in (exp.With, exp.Group, exp.Order, exp.Distinct, exp.Tuple)},
    **{node: {"this"} for node in (exp.From, exp.Where, exp.Having, exp.Paren, exp.Not, exp.Neg)},
    **{node: {"this"} for node in (exp.Boolean, exp.HexString, exp.RawString, exp.DataTypeParam, exp.Var)},
    **{node: set() for node in (exp.Null, exp.Star, exp.CurrentDate, exp.CurrentTimestamp)},
}
# What a user calls a node or an argument, where sqlglot calls it something else.
_NAMES = {
    "all": "GROUP BY ALL",
    "block": "several statements",
    "concat": "two strings side by side (write a quote as \\')",
    "db": "a name of several parts",
    "grouping_sets": "GROUPING SETS",
    "hint": "a hint",
    "ignorenulls": "IGNORE NULLS",
    "laterals": "LATERAL VIEW",
    "method": "NATURAL JOIN",
    "pivots": "PIVOT",
    "query": "a subquery in an expression",
    "respectnulls": "RESPECT NULLS",
    "sample": "TABLESAMPLE",
    "spec": "a window frame",
    "windows": "a named window",
}
_NAMED_BY_KEYWORD = (exp.Escape, exp.Except, exp.Filter, exp.Intersect, exp.Collate)


class _AsWritten(Spark):
    """Keeps every function and number as it is written, where sqlglot would reinterpret it."""

    class Parser(SparkParser):
        STRICT_CAST = True
        FUNCTIONS: ClassVar[dict[str, Any]] = {}
        FUNCTION_PARSERS: ClassVar[dict[str, Any]] = {
            name: SparkParser.FUNCTION_PARSERS[name] for name in ("CAST", "TRY_CAST", "EXTRACT", "TRIM")
        }
        NO_PAREN_FUNCTION_PARSERS: ClassVar[dict[str, Any]] = {"CASE": SparkParser.NO_PAREN_FUNCTION_PARSERS["CASE"]}
        EXTRACT_FUNCTIONS: ClassVar[dict[str, Any]] = {}
        SUBQUERY_PREDICATES: ClassVar[dict[Any, Any]] = {}
        FUNC_TOKENS = SparkParser.FUNC_TOKENS | {sqlglot.TokenType.ANY}

        def build_cast(self, strict: bool, **kwargs: Any) -> exp.Expr:
            # sqlglot reads 7L as a cast, but beside a decimal Spark gives the two different types.
            suffix, value = self._prev.text.upper(), kwargs["this"]
            if suffix in Spark.Tokenizer.NUMERIC_LITERALS and isinstance(value, exp.Literal) and not value.is_string:
                return exp.Literal(this=value.name + suffix, is_string=False)
            return super().build_cast(strict, **kwargs)


def parse(sql: str) -> exp.Expr:
    """The tree of a statement that holds only translated nodes and arguments."""
    tree = sqlglot.parse_one(sql, dialect=_AsWritten)
    waiting = [tree]
    while waiting:
        node = waiting.pop()
        translated = _TRANSLATED.get(type(node))
        if translated is None:
            refuse_node(node)
        for name, value in node.args.items():
            if not value:
                continue
            if name not in translated:
                refuse(_NAMES.get(name) or f"{name.strip('_').upper()} in {_shown(node)}")
            if isinstance(value, list):
                waiting += value
            elif isinstance(value, exp.Expr):
                waiting.append(value)
    return tree


def refuse_node(node: exp.Expr) -> NoReturn:
    refuse(node.key.upper() if isinstance(node, _NAMED_BY_KEYWORD) else _NAMES.get(node.key) or _shown(node))


def _shown(node: exp.Expr) -> str:
    if isinstance(node, exp.Query):
        return "a query"
    sql = node.sql("spark", unsupported_level=sqlglot.ErrorLevel.IGNORE, normalize_functions=False)
    return sql.strip().replace("`@", "`")[:80]
