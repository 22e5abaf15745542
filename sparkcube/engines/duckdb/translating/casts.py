"""Spark's casts, and the types that it gives to values which must be alike."""

import re
from collections.abc import Iterable
from datetime import datetime

from sqlglot import exp

from sparkcube.engines.duckdb.translating.values import Typed, duck_cast, duck_type, fill, is_decimal, refuse
from sparkcube.errors import NeedsSparkError
from sparkcube.model.layout import DATE_TYPES, INTEGER_TYPES, is_numeric
from sparkcube.sql.decimals import digits

FLOATING_TYPES = ("float", "double")

_TYPES = {
    exp.DType.TINYINT: "tinyint",
    exp.DType.SMALLINT: "smallint",
    exp.DType.INT: "int",
    exp.DType.BIGINT: "bigint",
    exp.DType.FLOAT: "float",
    exp.DType.DOUBLE: "double",
    exp.DType.BOOLEAN: "boolean",
    exp.DType.TEXT: "string",
    exp.DType.BINARY: "binary",
    exp.DType.DATE: "date",
    exp.DType.TIMESTAMPTZ: "timestamp",
    exp.DType.TIMESTAMPLTZ: "timestamp",
    exp.DType.TIMESTAMPNTZ: "timestamp_ntz",
}
# Each type takes the ones before it.
_TIME_ORDER = ("date", "timestamp_ntz", "timestamp")
# The ways to write a value that both engines read alike.
_PLAIN_TEXT = {
    **dict.fromkeys(INTEGER_TYPES, r"-?[0-9]+"),
    **dict.fromkeys(FLOATING_TYPES, r"-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?|NaN|nan|-?Infinity|-?inf"),
    "decimal": r"-?[0-9]+(\.[0-9]+)?",
    "boolean": "true|false|TRUE|FALSE",
    "date": "[0-9]{4}-[0-9]{2}-[0-9]{2}",
}
_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d)(?:(:\d\d(?:\.\d{1,6})?)(Z|[-+]\d\d:\d\d(?::\d\d)?)?)?)?")
# A double holds every whole number of this many digits.
_DOUBLE_DIGITS = 15


def type_named(node: exp.DataType) -> str:
    """Spark's own spelling of a type."""
    sizes = [each.name for each in node.expressions]
    if node.this == exp.DType.DECIMAL and len(sizes) <= 2 and all(size.isdigit() for size in sizes):
        precision, scale = map(int, (*sizes, *("10", "0")[len(sizes) :]))
        if scale <= precision and 0 < precision <= 38:
            return f"decimal({precision},{scale})"
    if sizes or node.this not in _TYPES:
        refuse(f"the type {node.sql('spark')}")
    return _TYPES[node.this]


def wider(a: str, b: str) -> str:
    if "void" in (a, b) or a == b:
        return b if a == "void" else a
    if a in DATE_TYPES and b in DATE_TYPES:
        return max(a, b, key=_TIME_ORDER.index)
    if not (is_numeric(a) and is_numeric(b)):
        raise NeedsSparkError(f"it mixes {a} and {b}")
    if a in FLOATING_TYPES or b in FLOATING_TYPES:
        return "double"
    if a in INTEGER_TYPES and b in INTEGER_TYPES:
        return max(a, b, key=INTEGER_TYPES.index)
    (p1, s1), (p2, s2) = digits(a), digits(b)
    whole = max(p1 - s1, p2 - s2)
    scale = min(max(s1, s2), 38 - whole)
    return f"decimal({whole + scale},{scale})"


def common_type(values: Iterable[Typed]) -> str:
    """The type of the branches of a CASE or a union, or of an IN list. Text in quotes follows the others."""
    type_, only_literals = "void", True
    for value in values:
        is_literal = isinstance(value.literal, str)
        if is_literal and type_ != "void":
            type_ = _beside_text(type_)
        elif type_ == "string" and only_literals and value.type != "void":
            type_ = _beside_text(value.type)
        else:
            type_ = wider(type_, value.type)
        only_literals = only_literals and (is_literal or value.type == "void")
    return type_


def _beside_text(type_: str) -> str:
    if is_numeric(type_):
        return "bigint" if type_ in INTEGER_TYPES else "double"
    return type_


def alike(*values: Typed) -> list[Typed]:
    type_ = common_type(values)
    return [convert(value, type_) for value in values]


def operand_type(value: Typed, other: Typed) -> str:
    """Beside a decimal, a whole number that is written out has just its own digits."""
    if isinstance(value.literal, int) and value.type != "tinyint" and is_decimal(other.type):
        return f"decimal({len(str(abs(value.literal)))},0)"
    return value.type


def convert(value: Typed, target: str, cast: str = "CAST") -> Typed:
    """Spark's CAST, or its TRY_CAST."""
    if value.type == target:
        return value
    if isinstance(value.literal, str) and target in DATE_TYPES:
        return Typed(_moment(value.literal, target), target)
    form = _form(value, target, cast)
    if form is None:
        refuse(f"a cast of {value.type} to {target}")
    between_timestamps = {value.type, target} == {"timestamp", "timestamp_ntz"}
    return Typed(fill(form, value), target, uncast=value if between_timestamps else None)


def _form(value: Typed, target: str, cast: str) -> str | None:
    source, plain = value.type, f"{cast}({{0}} AS {duck_type(target)})"
    if source == "void":
        return plain if re.fullmatch(r"[\w(,)]+", target) else "{0}"
    if source == "string":
        return _from_text(value, target, plain)
    if target == "string":
        return _to_text(source)
    if source in DATE_TYPES and target in DATE_TYPES:
        return _between_times(source, target)
    if is_numeric(source) and is_numeric(target):
        return _between_numbers(source, target, plain)
    if is_numeric(source) and target == "boolean":
        return "({0} <> 0)"
    if source == "boolean" and is_numeric(target):
        return plain.format("CAST({0} AS INT)")
    return None


def _between_numbers(source: str, target: str, plain: str) -> str:
    if source in INTEGER_TYPES:
        return plain
    if target in INTEGER_TYPES:
        truncated = plain.format("trunc({0})")
        if target == "bigint" and source in FLOATING_TYPES:
            # The largest BIGINT is 2^63 as a double, so Spark lets that through.
            return f"CASE WHEN {{0}} = 9223372036854775808e0 THEN 9223372036854775807 ELSE {truncated} END"
        return truncated
    if is_decimal(source):
        # DuckDB's own cast of a long decimal can miss the nearest double.
        by_text = target == "float" or (target == "double" and digits(source)[0] > _DOUBLE_DIGITS)
        return plain.format("CAST({0} AS VARCHAR)") if by_text else plain
    if is_decimal(target):
        return _double_to_decimal(target, plain)
    if target == "float":
        return "coalesce(TRY_CAST({0} AS FLOAT), CAST({0} * CAST('inf' AS DOUBLE) AS FLOAT))"
    return plain


def _double_to_decimal(target: str, plain: str) -> str:
    # Spark rounds the digits that the double prints as: 1.005 gives 1.01.
    text, (precision, scale) = "CAST(CAST({0} AS DOUBLE) AS VARCHAR)", digits(target)
    if scale == 38:
        refuse(f"a cast of double to {target}")
    if precision == scale:
        # To read 1e-07, DuckDB needs room for a digit before the point.
        text = plain.replace(target, f"decimal({precision + 1},{scale})").format(text)
    return f"CASE WHEN isfinite({{0}}) THEN {plain.format(text)} END"


def _between_times(source: str, target: str) -> str:
    if source == "date" and target == "timestamp":
        return "start_of_day(CAST({0} AS TIMESTAMP))"
    if target == "timestamp":
        return "instant({0})"
    return f"CAST({'local_time({0})' if source == 'timestamp' else '{0}'} AS {duck_type(target)})"


def _to_text(source: str) -> str | None:
    if source in (*INTEGER_TYPES, "boolean"):
        return "CAST({0} AS VARCHAR)"
    if is_decimal(source):
        # Where there is no room for a whole part, DuckDB writes .5 for 0.5.
        return r"regexp_replace(CAST({0} AS VARCHAR), '^(-?)\.', '\10.')"
    if source in DATE_TYPES:
        return f"CAST(four_digit_year({'local_time({0})' if source == 'timestamp' else '{0}'}) AS VARCHAR)"
    return None


def _from_text(value: Typed, target: str, plain: str) -> str | None:
    if target == "binary":
        return "encode({0})"
    pattern = _PLAIN_TEXT.get(target.partition("(")[0])
    if pattern is None:
        return None
    if isinstance(value.literal, str):
        if not re.fullmatch(pattern, value.literal):
            refuse(f"'{value.literal[:40]}' as a value of type {target}")
        return plain
    pattern = pattern.replace("{", "{{").replace("}", "}}")
    odd = f"error('it casts text that is not plainly of type {target}')"
    return f"CASE WHEN NOT regexp_full_match({{0}}, '{pattern}') THEN {odd} ELSE {plain} END"


def _moment(text: str, target: str) -> str:
    """A date or a time in quotes. Only a timestamp heeds an offset."""
    try:
        moment = datetime.fromisoformat(text) if _MOMENT.fullmatch(text) and text[11:13] != "24" else None
    except ValueError:
        moment = None
    if moment is None:
        refuse(f"'{text[:40]}' as a value of type {target}")
    if target == "date":
        return duck_cast(f"'{moment.date()}'", "date").sql
    if target == "timestamp" and moment.tzinfo:
        return duck_cast(f"'{moment}'", "timestamp").sql
    wall = duck_cast(f"'{moment.replace(tzinfo=None)}'", "timestamp_ntz").sql
    return f"instant({wall})" if target == "timestamp" else wall
