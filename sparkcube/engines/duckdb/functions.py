"""The literals and functions that DuckDB is known to evaluate as Spark does."""

from collections.abc import Callable, Sequence
from functools import reduce

from sqlglot import exp

from sparkcube.engines.duckdb.arithmetic import of_sum, wider
from sparkcube.errors import NeedsSparkError
from sparkcube.model.layout import DATE_TYPES, is_numeric
from sparkcube.sql.decimals import digits

Typed = tuple[str, str]
"""DuckDB SQL, and the type that Spark would give it."""

_DUCK_TYPES = {"string": "VARCHAR", "timestamp": "TIMESTAMPTZ", "timestamp_ntz": "TIMESTAMP", "binary": "BLOB"}
# By name: the DuckDB form, the kinds of first argument allowed, and the result's type.
_FUNCTIONS: dict[str, tuple[str, Callable[[str], object], str | None]] = {
    "abs": ("abs({})", is_numeric, None),
    "sqrt": ("sqrt(CASE WHEN {0} >= 0 THEN {0} WHEN {0} < 0 THEN 'NaN'::DOUBLE END)", "double".__eq__, "double"),
    "min": ("min({})", bool, None),
    "max": ("max({})", bool, None),
    "count": ("count({})", bool, "bigint"),
    "covar_pop": ("covar_pop({}, {})", is_numeric, "double"),
    "row_number": ("row_number()", bool, "int"),
    **{
        part: (f"CAST({part}({{}}) AS INT)", DATE_TYPES.__contains__, "int")
        for part in ("year", "quarter", "month", "day")
    },
    "unix_date": ("CAST({} - DATE '1970-01-01' AS INT)", "date".__eq__, "int"),
    "date_from_unix_date": ("(DATE '1970-01-01' + CAST({} AS INT))", bool, "date"),
    "make_date": ("make_date({}, {}, {})", "int".__eq__, "date"),
    "sequence": ("generate_series({}, {})", "int".__eq__, "array"),
    "explode": ("unnest({})", "array".__eq__, "int"),
}
_TRUNCATIONS = ("'year'", "'quarter'", "'month'", "'week'")


def cast(sql: str, type_: str) -> str:
    return sql if type_ == "void" else f"CAST({sql} AS {_DUCK_TYPES.get(type_, type_)})"


def constant(node: exp.Literal) -> Typed:
    text = node.name
    if node.is_string:
        if "\\" in text or "\0" in text:
            raise NeedsSparkError("it has a backslash in a string")
        return "'" + text.replace("'", "''") + "'", "string"
    if "e" in text.lower():
        return cast(text, "double"), "double"
    whole, dot, fraction = text.partition(".")
    if not dot and int(text) < 2**63:
        return text, "int" if int(text) < 2**31 else "bigint"
    type_ = f"decimal({max(len((whole + fraction).lstrip('0')), len(fraction), 1)},{len(fraction)})"
    return cast(f"'{text}'", type_), type_


def function(name: str, arguments: Sequence[Typed]) -> Typed:
    sqls, first = [sql for sql, _ in arguments], arguments[0][1] if arguments else "none"
    if name in ("coalesce", "greatest", "least") and arguments:
        type_ = reduce(wider, (own for _, own in arguments))
        return f"{name}({', '.join(cast(sql, type_) for sql in sqls)})", type_
    if name == "sum" and is_numeric(first):
        return cast(f"sum({sqls[0]})", of_sum(first)), of_sum(first)
    if name == "trunc" and first == "date" and sqls[-1] in _TRUNCATIONS:
        return f"CAST(date_trunc({sqls[1]}, {sqls[0]}) AS DATE)", "date"
    if name == "round" and first.startswith("decimal") and len(sqls) == 2 and sqls[1].isdigit():
        (precision, scale), kept = digits(first), min(digits(first)[1], int(sqls[1]))
        type_ = f"decimal({min(precision - scale + 1 + kept, 38)},{kept})"
        return cast(sqls[0], type_), type_
    form, allows, result = _FUNCTIONS.get(name, ("", lambda _: False, None))
    arity = 1 if "{0}" in form else form.count("{}")
    if not allows(first) or len(sqls) != arity:
        what = "a sketch" if name.startswith(("hll", "kll")) else f"the function {name}"
        raise NeedsSparkError(f"it uses {what}")
    return form.format(*sqls), result or first
