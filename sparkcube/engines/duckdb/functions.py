"""The scalar functions that DuckDB is known to evaluate as Spark does."""

from collections.abc import Callable, Sequence
from functools import partial

from sparkcube.engines.duckdb.casts import alike
from sparkcube.engines.duckdb.comparisons import compare
from sparkcube.engines.duckdb.signatures import Translation, apply, form, implicit
from sparkcube.engines.duckdb.values import Typed, duck_cast, fill, is_decimal, refuse, require
from sparkcube.model.layout import is_numeric, is_plain
from sparkcube.sql.decimals import digits

_SKETCHES = ("approx_", "percentile_approx", "hll_", "kll_", "theta_")


def function(name: str, arguments: Callable[[], Sequence[Typed]]) -> Typed:
    """`arguments` are translated only for a known function, so that a refusal names the outermost cause."""
    if name not in _FUNCTIONS:
        refuse("a sketch" if name.startswith(_SKETCHES) else f"the function {name}")
    return apply(name, _FUNCTIONS[name], arguments())


def _pick(name: str, first: Typed, *others: Typed) -> Typed:
    values = alike(first, *others)
    require(name == "coalesce" or is_plain(values[0].type))
    return Typed(f"{name}({', '.join(value.sql for value in values)})", values[0].type)


def _if(condition: Typed, then: Typed, otherwise: Typed) -> Typed:
    then, otherwise = alike(then, otherwise)
    return Typed(f"CASE WHEN {implicit(condition, 'boolean').sql} THEN {then.sql} ELSE {otherwise.sql} END", then.type)


def _nullif(value: Typed, other: Typed) -> Typed:
    equal = compare("=", value._replace(sql="{0}"), other._replace(sql="{1}"))
    sql = fill(f"CASE WHEN {equal} THEN NULL ELSE {{0}} END", value, other)
    return Typed(sql, value.type, nonzero=other.literal == 0)


def _raise_error(message: Typed) -> Typed:
    require(isinstance(message.literal, str))
    return Typed(f"error({message.sql})", "void")


def _abs(value: Typed) -> Typed:
    require(is_numeric(value.type))
    return Typed(f"abs({value.sql})", value.type)


def _round(value: Typed, places: Typed) -> Typed:
    require(is_decimal(value.type) and isinstance(places.literal, int) and places.literal >= 0)
    precision, scale = digits(value.type)
    kept = min(scale, int(places.literal or 0))
    return duck_cast(value.sql, f"decimal({min(precision - scale + 1 + kept, 38)},{kept})")


def _trunc(day: Typed, unit: Typed) -> Typed:
    require(unit.literal in ("year", "quarter", "month", "week"))
    return duck_cast(f"date_trunc({unit.sql}, {implicit(day, 'date').sql})", "date")


_FUNCTIONS: dict[str, Translation] = {
    **{name: partial(_pick, name) for name in ("coalesce", "greatest", "least")},
    "if": _if,
    "nullif": _nullif,
    "raise_error": _raise_error,
    "abs": _abs,
    "round": _round,
    "sqrt": form("sqrt({0})", "double", "double"),
    "trunc": _trunc,
    **{part: form(f"CAST({part}({{0}}) AS INT)", "date", "int") for part in ("year", "quarter", "month", "day")},
    "unix_date": form("CAST({0} - DATE '1970-01-01' AS INT)", "date", "int"),
    "date_from_unix_date": form("(DATE '1970-01-01' + {0})", "int", "date"),
    "make_date": form("make_date({0}, {1}, {2})", "int int int", "date"),
    "rtrim": form("rtrim({0}, ' ')", "string", "string"),
}
