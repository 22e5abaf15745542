"""Spark's rules for the types of numbers, and DuckDB SQL that gives the same digits."""

from sparkcube.errors import NeedsSparkError
from sparkcube.model.layout import INTEGER_TYPES, is_numeric
from sparkcube.sql.decimals import digits, of_operation

# DuckDB divides decimals as doubles, so they are divided as whole numbers, rounding half up.
MACROS = """
CREATE MACRO unscaled(x) AS CAST(replace(CAST(x AS VARCHAR), '.', '') AS HUGEINT);
CREATE MACRO rounded_quotient(a, b) AS sign(a) * sign(b) * ((abs(a) + abs(b) // 2) // abs(b));
"""


def wider(a: str, b: str) -> str:
    """The common type of the branches of a CASE or a coalesce."""
    if "void" in (a, b) or a == b:
        return b if a == "void" else a
    if not (is_numeric(a) and is_numeric(b)):
        raise NeedsSparkError(f"it mixes {a} and {b}")
    if {a, b} & {"float", "double"}:
        return "double"
    if a in INTEGER_TYPES and b in INTEGER_TYPES:
        return max(a, b, key=INTEGER_TYPES.index)
    (p1, s1), (p2, s2) = digits(a), digits(b)
    whole = max(p1 - s1, p2 - s2)
    scale = min(max(s1, s2), 38 - whole)
    return f"decimal({whole + scale},{scale})"


def of_sum(type_: str) -> str:
    if type_.startswith("decimal"):
        precision, scale = digits(type_)
        return f"decimal({min(precision + 10, 38)},{scale})"
    return "bigint" if type_ in INTEGER_TYPES else "double"


def operate(operator: str, a: str, left: str, b: str, right: str) -> tuple[str, str]:
    """The SQL and the type of `a operator b`, whose types are `left` and `right`."""
    if not (is_numeric(left) and is_numeric(right)) or "float" in (left, right):
        raise NeedsSparkError(f"it does arithmetic on {left} and {right}")
    if "double" in (left, right) or not (left.startswith("decimal") or right.startswith("decimal")):
        type_ = "double" if operator == "/" else wider(left, right)
        return f"(CAST({a} AS {type_}) {operator} CAST({b} AS {type_}))", type_
    (_, s1), (_, s2) = digits(left), digits(right)
    precision, scale = of_operation(operator, digits(left), digits(right))
    type_ = f"decimal({precision},{scale})"
    if operator in "/%":
        shift = scale - s1 + s2 if operator == "/" else scale - s1
        a, b = _whole(a, s1, max(shift, 0)), _whole(b, s2, max(-shift, 0) if operator == "/" else scale - s2)
        exact = f"rounded_quotient({a}, {b})" if operator == "/" else f"({a} % {b})"
        unit = f"CAST('1e-{scale}' AS decimal({min(scale + 1, 38)},{scale}))"
        return f"CAST(CAST({exact} AS decimal(38,0)) * {unit} AS {type_})", type_
    return f"CAST(CAST({a} AS decimal(38,{s1})) {operator} CAST({b} AS decimal(38,{s2})) AS {type_})", type_


def _whole(sql: str, scale: int, zeros: int) -> str:
    return f"(unscaled(CAST({sql} AS decimal(38,{scale}))) * CAST('1{'0' * zeros}' AS HUGEINT))"
