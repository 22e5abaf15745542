"""Spark's rules for decimal types, and decimal sums as sums of whole numbers."""

import re
from collections.abc import Mapping

from sqlglot import exp

from sparkcube.sql.expressions import parse
from sparkcube.sql.quoting import quote
from sparkcube.sql.signals import Signal

OPERATORS = {exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/", exp.Mod: "%"}

_INTEGER_DIGITS = {"tinyint": 3, "smallint": 5, "int": 10, "bigint": 20}
# A double holds this many digits with room for the error of one multiplication.
_DOUBLE_DIGITS = 15

Digits = tuple[int, int]
"""Precision and scale."""


def digits(type_: str) -> Digits:
    match = re.fullmatch(r"decimal\((\d+),(\d+)\)", type_)
    return (int(match[1]), int(match[2])) if match else (_INTEGER_DIGITS[type_], 0)


def of_operation(operator: str, left: Digits, right: Digits) -> Digits:
    (p1, s1), (p2, s2) = left, right
    scale = {"*": s1 + s2, "/": max(6, s1 + p2 + 1)}.get(operator, max(s1, s2))
    wholes = {"*": p1 - s1 + p2 - s2 + 1, "/": p1 - s1 + s2, "%": min(p1 - s1, p2 - s2)}
    whole = wholes.get(operator, max(p1 - s1, p2 - s2) + 1)
    if whole + scale > 38:
        scale = max(38 - whole, min(scale, 6))
    return min(whole + scale, 38), scale


def unscaled(sql: str, types: Mapping[str, str]) -> tuple[str, int] | None:
    """An expression over decimal columns as a BIGINT of its digits, and its scale; None unless that is exact.

    Spark adds and multiplies wide decimals as objects, several times slower. A value that does not fit raises an error.
    """
    found = _unscaled(parse(sql), types)
    return (found[0], found[1][1]) if found and found[1][1] <= _DOUBLE_DIGITS else None


def _unscaled(node: exp.Expr, types: Mapping[str, str]) -> tuple[str, Digits] | None:
    node = node.unnest()
    if isinstance(node, exp.Literal) and not node.is_string and re.fullmatch(r"\d{1,9}(\.\d{1,9})?", node.name):
        whole, _, fraction = node.name.partition(".")
        return f"{int(whole + fraction)}L", (len(whole + fraction), len(fraction))
    if isinstance(node, exp.Column) and not node.table:
        return _column(quote(node.name), types.get(node.name.lower(), ""))
    if not isinstance(node, exp.Add | exp.Sub | exp.Mul):
        return None
    left, right, operator = _unscaled(node.left, types), _unscaled(node.right, types), OPERATORS[type(node)]
    if not left or not right:
        return None
    result = of_operation(operator, left[1], right[1])
    scale = left[1][1] + right[1][1] if operator == "*" else max(left[1][1], right[1][1])
    if result[1] != scale or scale > _DOUBLE_DIGITS:
        return None  # Spark would round here
    a, b = (
        sql if operator == "*" or own[1] == scale else f"{sql} * {10 ** (scale - own[1])}L"
        for sql, own in (left, right)
    )
    return f"({a} {operator} {b})", result


def _column(sql: str, type_: str) -> tuple[str, Digits] | None:
    if type_ in _INTEGER_DIGITS:
        return f"CAST({sql} AS BIGINT)", digits(type_)
    if not type_.startswith("decimal") or digits(type_)[1] > _DOUBLE_DIGITS:
        return None
    precision, scale = digits(type_)
    value = f"CAST({sql} AS DOUBLE) * 1e{scale}"
    if precision > _DOUBLE_DIGITS:
        value = f"IF(abs({value}) >= 1e{_DOUBLE_DIGITS}, {Signal.TOO_LARGE.sql}, {value})"
    return f"CAST(rint({value}) AS BIGINT)", (precision, scale)
