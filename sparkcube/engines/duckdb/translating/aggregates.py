"""The aggregates that DuckDB can be made to evaluate as Spark does."""

from collections.abc import Sequence
from functools import partial

from sparkcube.engines.duckdb.translating.arithmetic import ROUNDED_QUOTIENT, power_of_ten, scaled, unscaled
from sparkcube.engines.duckdb.translating.casts import convert
from sparkcube.engines.duckdb.translating.moments import MOMENTS, where_both
from sparkcube.engines.duckdb.translating.ordered import ORDERED, WITHIN_GROUP
from sparkcube.engines.duckdb.translating.rowsets import Rowset
from sparkcube.engines.duckdb.translating.signatures import Translation, apply, implicit
from sparkcube.engines.duckdb.translating.values import (
    Typed,
    duck_cast,
    fill,
    fill_by_name,
    is_decimal,
    refuse,
    require,
)
from sparkcube.model.layout import INTEGER_TYPES, is_plain
from sparkcube.model.merging import average_type
from sparkcube.sql.decimals import digits

RANKINGS = ("row_number", "rank", "dense_rank")

# Ten billion values of up to this many digits cannot overflow DuckDB's widest decimal.
_SUMMABLE_DIGITS = 28
# Spark averages decimals of up to this many digits as doubles.
_AVERAGED_AS_DOUBLE = 11


def aggregate(name: str, rows: Rowset, arguments: Sequence[Typed]) -> Typed:
    if rows.within_group and name not in WITHIN_GROUP:
        refuse(f"WITHIN GROUP after the function {name}")
    return apply(name, AGGREGATES[name], arguments, rows)


def _count(rows: Rowset, first: Typed, *others: Typed) -> Typed:
    if not others:
        return Typed(rows.of("count", first.sql), "bigint")
    values = (first, *others)
    present = " AND ".join(f"{value.sql} IS NOT NULL" for value in values)
    fields = ", ".join(f"a{i} := {value.sql}" for i, value in enumerate(values))
    return Typed(rows.of("count", f"CASE WHEN {present} THEN struct_pack({fields}) END"), "bigint")


def _count_if(rows: Rowset, condition: Typed) -> Typed:
    return Typed(rows.of("count", f"CASE WHEN {implicit(condition, 'boolean').sql} THEN 1 END"), "bigint")


def _extreme(function: str, rows: Rowset, value: Typed) -> Typed:
    require(is_plain(value.type) or value.type == "void")
    return Typed(rows.of(function, value.sql), value.type)


def _logical(function: str, rows: Rowset, value: Typed) -> Typed:
    return Typed(rows.of(function, implicit(value, "boolean").sql), "boolean")


def _sum_type(type_: str) -> str:
    if is_decimal(type_):
        precision, scale = digits(type_)
        return f"decimal({min(precision + 10, 38)},{scale})"
    return "bigint" if type_ in INTEGER_TYPES else "double"


def _sum(rows: Rowset, value: Typed) -> Typed:
    type_ = _sum_type(value.type)
    if type_ == "double":
        return Typed(rows.of("sum", implicit(value, "double").sql), "double")
    return duck_cast(rows.of("sum", value.sql), type_)


def _try_sum(rows: Rowset, value: Typed) -> Typed:
    type_ = _sum_type(value.type)
    if type_ == "double":
        return _sum(rows, value)
    precision, scale = digits(value.type)
    if precision <= _SUMMABLE_DIGITS:
        return Typed(f"TRY_CAST({rows.of('sum', value.sql)} AS {type_})", type_)
    # DuckDB's sum would fail on an overflow, so the few huge values are added apart, in a slow type without bounds.
    huge = f"abs({{0}}) >= CAST('1e{_SUMMABLE_DIGITS - scale}' AS {value.type})"
    small = rows.of("sum", fill(f"CASE WHEN {huge} THEN CAST(0 AS {value.type}) ELSE {{0}} END", value))
    large = rows.of("sum", fill(f"CASE WHEN {huge} THEN CAST(CAST(unscaled({{0}}) AS VARCHAR) AS BIGNUM) END", value))
    total = f"CAST(CAST(unscaled({small}) AS VARCHAR) AS BIGNUM) + coalesce({large}, CAST(0 AS BIGNUM))"
    return duck_cast(scaled(f"TRY_CAST(CAST({total} AS VARCHAR) AS decimal(38,0))", scale), type_)


def _average(rows: Rowset, value: Typed, *, or_null: bool = False) -> Typed:
    if not is_decimal(value.type):
        # DuckDB adds whole numbers in 128 bits.
        number = value if value.type in INTEGER_TYPES else implicit(value, "double")
        return Typed(rows.of("avg", number.sql), "double")
    type_ = average_type(value.type)
    (precision, scale), (_, kept) = digits(value.type), digits(type_)
    total = unscaled(_try_sum(rows, value) if or_null else _sum(rows, value))
    count = Typed(rows.of("count", value.sql), "bigint")
    if precision <= _AVERAGED_AS_DOUBLE:
        return convert(Typed(f"(CAST({total.sql} AS DOUBLE) / {count.sql} / 1e{scale})", "double"), type_)
    # The remainder is divided apart, as the whole sum may have no room for more digits.
    shift = power_of_ten(kept - scale)
    quotient = f"{{0}} // {{1}} * {shift} + {ROUNDED_QUOTIENT.format(f'{{0}} % {{1}} * {shift}', '{1}')}"
    average = duck_cast(scaled(quotient, kept), type_).sql
    return Typed(fill_by_name(f"TRY({average})" if or_null else average, total, count), type_)


def _try_average(rows: Rowset, value: Typed) -> Typed:
    return _average(rows, value, or_null=True)


def _bits(function: str, rows: Rowset, value: Typed) -> Typed:
    require(value.type in INTEGER_TYPES)
    return Typed(rows.of(function, value.sql), value.type)


def _pair_count(rows: Rowset, y: Typed, x: Typed) -> Typed:
    require(not rows.distinct)
    return _count(rows, y, x)


def _average_x(rows: Rowset, y: Typed, x: Typed) -> Typed:
    require(not rows.distinct)
    return _average(rows, where_both(x, y))


def _average_y(rows: Rowset, y: Typed, x: Typed) -> Typed:
    return _average_x(rows, x, y)


AGGREGATES: dict[str, Translation] = {
    "count": _count,
    "count_if": _count_if,
    "sum": _sum,
    "try_sum": _try_sum,
    "try_avg": _try_average,
    "regr_count": _pair_count,
    "regr_avgx": _average_x,
    "regr_avgy": _average_y,
    **{name: partial(_bits, name) for name in ("bit_and", "bit_or", "bit_xor")},
    **dict.fromkeys(("avg", "mean"), _average),
    **{name: partial(_extreme, name) for name in ("min", "max")},
    **dict.fromkeys(("bool_and", "every"), partial(_logical, "bool_and")),
    **dict.fromkeys(("bool_or", "any", "some"), partial(_logical, "bool_or")),
    **MOMENTS,
    **ORDERED,
}
