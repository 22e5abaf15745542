"""Comparisons, with the types that Spark compares in."""

from collections.abc import Sequence

from sparkcube.engines.duckdb.translating.casts import common_type, convert, operand_type
from sparkcube.engines.duckdb.translating.strings import lower
from sparkcube.engines.duckdb.translating.values import Typed, refuse
from sparkcube.model.layout import is_plain


def comparable(a: Typed, b: Typed) -> tuple[Typed, Typed]:
    type_ = _ordered(common_type([a._replace(type=operand_type(a, b)), b._replace(type=operand_type(b, a))]))
    return convert(a, type_), convert(b, type_)


def compare(operator: str, a: Typed, b: Typed) -> str:
    a, b = comparable(a, b)
    return f"({a.sql} {operator} {b.sql})"


def compare_to_constant(operator: str, value: Typed, constant: Typed) -> str:
    """Spark moves a cast between timestamps to a constant that survives it. That matters when the clocks change."""
    value, constant = comparable(value, constant)
    plain = compare(operator, value, constant)
    if value.uncast is None:
        return plain
    moved = convert(constant, value.uncast.type)
    survives = compare("=", convert(moved, constant.type), constant)
    return f"CASE WHEN {survives} THEN {compare(operator, value.uncast, moved)} ELSE {plain} END"


def is_in(subject: Typed, values: Sequence[Typed]) -> str:
    type_ = _ordered(common_type([subject, *values]))
    return f"({convert(subject, type_).sql} IN ({', '.join(convert(value, type_).sql for value in values)}))"


def like(subject: Typed, pattern: Typed) -> str:
    return f"({subject.sql} LIKE {pattern.sql}{_escape(subject, pattern)})"


def ilike(subject: Typed, pattern: Typed) -> str:
    escape = _escape(subject, pattern)
    return f"({lower(subject).sql} LIKE {lower(pattern).sql}{escape})"


def _escape(subject: Typed, pattern: Typed) -> str:
    if subject.type != "string" or not isinstance(pattern.literal, str):
        refuse("LIKE, other than of a string and a pattern in quotes")
    if "\\" in pattern.literal.replace("\\\\", "").replace("\\%", "").replace("\\_", ""):
        refuse("a LIKE pattern with a backslash that escapes nothing")
    return " ESCAPE '\\'" if "\\" in pattern.literal else ""


def _ordered(type_: str) -> str:
    if not is_plain(type_) and type_ != "void":
        refuse(f"a comparison of values of type {type_}")
    return type_
