"""Spark's arithmetic, as DuckDB SQL that gives the same types and digits."""

from sparkcube.engines.duckdb.casts import FLOATING_TYPES, convert, operand_type, wider
from sparkcube.engines.duckdb.values import Typed, duck_cast, fill, is_decimal
from sparkcube.errors import NeedsSparkError
from sparkcube.model.layout import is_numeric
from sparkcube.sql.decimals import digits, of_operation

# Of two whole numbers, with halves away from zero.
ROUNDED_QUOTIENT = "(sign({0}) * sign({1}) * ((abs({0}) + abs({1}) // 2) // abs({1})))"


def operate(operator: str, a: Typed, b: Typed, cast: str = "CAST") -> Typed:
    """`a operator b`, for + - * / and %. With TRY_CAST, a decimal that does not fit its type is NULL."""
    left, right = operand_types(operator, a, b)
    if left in FLOATING_TYPES or right in FLOATING_TYPES or not (is_decimal(left) or is_decimal(right)):
        type_ = "double" if operator == "/" else wider(left, right)
        form = f"({{0}} {operator} {{1}})"
        if operator in "/%" and not b.nonzero:
            form = f"CASE WHEN {{1}} = 0 AND {{0}} IS NOT NULL THEN error('it divides by zero') ELSE {form} END"
        return Typed(fill(form, convert(a, type_), convert(b, type_)), type_)
    (_, s1), (_, s2) = digits(left), digits(right)
    precision, scale = of_operation(operator, digits(left), digits(right))
    type_ = f"decimal({precision},{scale})"
    # DuckDB divides decimals as doubles, so they are divided as whole numbers.
    if operator == "/":
        shift = scale - s1 + s2
        exact = scaled(fill(ROUNDED_QUOTIENT, unscaled(a, max(shift, 0)), unscaled(b, max(-shift, 0))), scale)
    elif operator == "%":
        exact = scaled(f"({unscaled(a, scale - s1).sql} % {unscaled(b, scale - s2).sql})", scale)
    else:
        exact = f"CAST({a.sql} AS decimal(38,{s1})) {operator} CAST({b.sql} AS decimal(38,{s2}))"
    return Typed(f"{cast}({exact} AS {type_})", type_)


def operand_types(operator: str, a: Typed, b: Typed) -> tuple[str, str]:
    left, right = operand_type(a, b), operand_type(b, a)
    if not all(is_numeric(type_) or type_ == "void" for type_ in (left, right)):
        raise NeedsSparkError(f"it does arithmetic on {a.type} and {b.type}")
    if left == right == "void" or (operator == "/" and "void" in (left, right)):
        return "double", "double"
    return right if left == "void" else left, left if right == "void" else right


def negate(value: Typed) -> Typed:
    type_, _ = operand_types("-", value, value)
    return Typed(f"(-{convert(value, type_).sql})", type_)


def unscaled(value: Typed, zeros: int = 0) -> Typed:
    """The digits of a decimal or a whole number as a HUGEINT, with `zeros` more behind them."""
    sql = f"unscaled({value.sql})" if is_decimal(value.type) else duck_cast(value.sql, "hugeint").sql
    return Typed(f"({sql} * CAST('1{'0' * zeros}' AS HUGEINT))" if zeros else sql, "hugeint")


def scaled(whole: str, scale: int) -> str:
    """The decimal(38, scale) that has the digits of a whole number."""
    return f"(CAST({whole} AS decimal(38,0)) * CAST('1e-{scale}' AS decimal({min(scale + 1, 38)},{scale})))"
