"""A translated expression, and the constants that Spark SQL can write."""

import re
from decimal import Decimal
from typing import NamedTuple, NoReturn

from sparkcube.errors import NeedsSparkError

_DUCK_TYPES = {"string": "VARCHAR", "timestamp": "TIMESTAMPTZ", "timestamp_ntz": "TIMESTAMP", "binary": "BLOB"}
_SUFFIXES = {"Y": "tinyint", "S": "smallint", "L": "bigint", "F": "float", "D": "double"}
# SQL of up to this length is cheaper to repeat than to name.
_REPEATABLE = 300


class Typed(NamedTuple):
    sql: str
    """DuckDB SQL that needs no brackets around it, and has the DuckDB type that stands for `type`."""
    type: str
    """The type that Spark would give it."""
    literal: str | int | None = None
    """Its value, if it is written as a string or a whole number."""
    nonzero: bool = False
    """It is known never to be zero, so dividing by it needs no check."""
    uncast: "Typed | None" = None
    """What it is a cast of, if that cast is between the two types of timestamp."""


NULL = Typed("NULL", "void")


class UnfitArgumentsError(Exception):
    """A function is translated, but not for these arguments. The caller knows its name."""


def refuse(what: str) -> NoReturn:
    raise NeedsSparkError(f"it uses {what}")


def require(condition: object) -> None:
    if not condition:
        raise UnfitArgumentsError


def is_decimal(type_: str) -> bool:
    return type_.startswith("decimal")


def duck_type(type_: str) -> str:
    return _DUCK_TYPES.get(type_, type_)


def duck_cast(sql: str, type_: str) -> Typed:
    """DuckDB's own cast, for where it is known to agree with Spark's."""
    return Typed(f"CAST({sql} AS {duck_type(type_)})", type_)


def fill(form: str, *arguments: Typed) -> str:
    """`form` with its `{0}`, `{1}`... filled in, without the SQL doubling at each level of nesting."""
    if any(len(each.sql) > _REPEATABLE and form.count(f"{{{i}}}") > 1 for i, each in enumerate(arguments)):
        return fill_by_name(form, *arguments)
    return form.format(*(each.sql for each in arguments))


def fill_by_name(form: str, *arguments: Typed) -> str:
    """As `fill`, but the arguments are evaluated once, before `form` and outside it."""
    fields = ", ".join(f"a{i} := {each.sql}" for i, each in enumerate(arguments))
    body = form.format(*(f"struct_extract(v, 'a{i}')" for i in range(len(arguments))))
    return f"list_extract(list_transform([struct_pack({fields})], lambda v: {body}), 1)"


def identifier(name: str) -> str:
    if not name or "\0" in name:
        refuse("a name that is empty or holds a zero byte")
    return '"' + name.replace('"', '""') + '"'


def string(text: str) -> Typed:
    if not text.isascii() and re.search("[\ud800-\udfff]", text):
        refuse("a string that is not valid Unicode")
    sql = "'" + text.replace("'", "''") + "'"
    if "\0" in text:
        sql = "(" + sql.replace("\0", "' || chr(0) || '") + ")"
    return Typed(sql, "string", text)


def binary(hexadecimal: str) -> Typed:
    return Typed(f"unhex('{'0' * (len(hexadecimal) % 2)}{hexadecimal}')", "binary")


def number(written: str) -> Typed:
    """A number with its sign and suffix, such as `-1.5`, `1e3`, `7L` or `2.50BD`."""
    match = re.fullmatch(r"(-?(?:\d+\.?\d*|\.\d+)(?:E[-+]?\d{1,3})?)(BD|[YSLFD]|)", written.upper())
    if not match:
        refuse(f"the number {written[:40]}")
    text, suffix = match.groups()
    value = Decimal(text)
    if suffix in ("F", "D") or ("E" in text and not suffix):
        return duck_cast(f"'{text}'", _SUFFIXES.get(suffix, "double"))._replace(nonzero=abs(value) > 1e-30)
    if suffix != "BD" and text.lstrip("-").isdigit() and -(2**63) <= value < 2**63:
        whole = int(value)
        type_ = _SUFFIXES.get(suffix, "int" if -(2**31) <= whole < 2**31 else "bigint")
        sql = str(whole) if type_ == "int" and whole >= 0 else duck_cast(str(whole), type_).sql
        return Typed(sql, type_, whole, nonzero=whole != 0)
    _, figures, exponent = value.as_tuple()
    scale = -int(exponent)
    precision = max(len(figures), scale)
    if suffix not in ("", "BD") or scale < 0 or precision > 38:
        refuse(f"the number {written[:40]}")
    return duck_cast(f"'{value:f}'", f"decimal({precision},{scale})")._replace(nonzero=value != 0)
