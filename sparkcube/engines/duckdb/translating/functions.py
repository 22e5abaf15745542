"""The scalar functions that DuckDB is known to evaluate as Spark does, and those that choose between values."""

from collections.abc import Callable, Sequence
from functools import partial

from sparkcube.engines.duckdb.translating.casts import alike, convert
from sparkcube.engines.duckdb.translating.comparisons import compare
from sparkcube.engines.duckdb.translating.dates import DATES
from sparkcube.engines.duckdb.translating.numeric import NUMERIC
from sparkcube.engines.duckdb.translating.signatures import Translation, apply, implicit, quoted_text
from sparkcube.engines.duckdb.translating.strings import STRINGS
from sparkcube.engines.duckdb.translating.values import Typed, fill, refuse, require, string
from sparkcube.model.layout import INTEGER_TYPES, is_plain

_SKETCHES = ("approx_", "percentile_approx", "hll_", "kll_", "theta_")
_CASTS = (*INTEGER_TYPES, "float", "double", "boolean", "string", "binary", "date", "timestamp")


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


def _is(test: str, value: Typed) -> Typed:
    return Typed(f"({value.sql} IS {test})", "boolean")


def _nvl(value: Typed, otherwise: Typed) -> Typed:
    return _pick("coalesce", value, otherwise)


def _nvl2(value: Typed, then: Typed, otherwise: Typed) -> Typed:
    return _if(_is("NOT NULL", value), then, otherwise)


def _nullif(value: Typed, other: Typed) -> Typed:
    equal = compare("=", value._replace(sql="{0}"), other._replace(sql="{1}"))
    sql = fill(f"CASE WHEN {equal} THEN NULL ELSE {{0}} END", value, other)
    return Typed(sql, value.type, nonzero=other.literal == 0)


def _raise_error(message: Typed) -> Typed:
    return Typed(f"error({string(quoted_text(message)).sql})", "void")


def _cast(type_: str, value: Typed) -> Typed:
    return convert(value, type_)


_FUNCTIONS: dict[str, Translation] = {
    **{name: partial(_pick, name) for name in ("coalesce", "greatest", "least")},
    **dict.fromkeys(("nvl", "ifnull"), _nvl),
    "nvl2": _nvl2,
    "if": _if,
    "nullif": _nullif,
    "isnull": partial(_is, "NULL"),
    "isnotnull": partial(_is, "NOT NULL"),
    "raise_error": _raise_error,
    **{type_: partial(_cast, type_) for type_ in _CASTS},
    "decimal": partial(_cast, "decimal(10,0)"),
    **NUMERIC,
    **DATES,
    **STRINGS,
}
