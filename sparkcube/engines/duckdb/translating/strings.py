"""The functions of strings."""

from functools import partial

from sparkcube.engines.duckdb.translating.signatures import Translation, form, implicit
from sparkcube.engines.duckdb.translating.values import Typed, fill, number, string

_SPACE, _EMPTY, _ALL = string(" "), string(""), number("2147483647")
_AT_LEAST_0 = "CASE WHEN {1} < 0 THEN 0 ELSE {1} END"
# Both engines change the case of these alike: most Latin, Greek and Cyrillic letters, and what has no case.
_SIMPLE_CASE = (
    r"\x00-\x{148}\x{14A}-\x{17F}\x{1A0}\x{1A1}\x{1AF}\x{1B0}\x{218}-\x{21B}\x{300}-\x{344}\x{386}-\x{38F}"
    r"\x{391}-\x{3A1}\x{3A4}-\x{3AF}\x{3B1}-\x{3CE}\x{400}-\x{4FF}\x{1EA0}-\x{1EF9}\x{2600}-\x{27BF}\x{3000}-\x{30FF}"
    r"\x{FE0F}\x{1F300}-\x{1FAFF}\p{Lo}\p{Mc}\p{Nd}\p{P}\p{Sc}\p{Sm}\p{Z}\x{590}-\x{FFF}\x{2122}"
)


def _change_case(name: str, sql: str, more_letters: str, value: Typed) -> Typed:
    others = f"[^{_SIMPLE_CASE}{more_letters}]".replace("{", "{{").replace("}", "}}")
    odd = f"error('it uses the function {name} on a letter with special rules')"
    checked = f"CASE WHEN regexp_matches({{0}}, '{others}') THEN {odd} ELSE {sql} END"
    return Typed(fill(checked, implicit(value, "string")), "string")


# DuckDB turns one letter into one. The lower case of a sigma depends on its place in the word.
upper = partial(_change_case, "upper", "upper(replace({0}, 'ß', 'SS'))", r"\x{3A3}")
lower = partial(_change_case, "lower", "lower(replace({0}, 'İ', 'i' || chr(775)))", "")


def concat(first: Typed, *others: Typed) -> Typed:
    return Typed(f"({' || '.join(implicit(value, 'string').sql for value in (first, *others))})", "string")


def _concat_ws(separator: Typed, first: Typed, *others: Typed) -> Typed:
    texts = (implicit(value, "string").sql for value in (separator, first, *others))
    return Typed(f"concat_ws({', '.join(texts)})", "string")


def _substring(text: Typed, position: Typed, length: Typed = _ALL) -> Typed:
    # The start can lie before the text, and the length counts from there.
    start = "CASE WHEN {1} < 0 THEN length({0}) + {1} WHEN {1} > 0 THEN {1} - 1 ELSE {1} END"
    part = f"substring({{0}}, greatest({start}, 0) + 1, greatest({{2}} + least({start}, 0), 0))"
    sql = f"CASE WHEN {{1}} IS NOT NULL AND {{2}} IS NOT NULL THEN {part} END"
    return form(sql, "string int int", "string")(text, position, length)


def _trim(name: str, first: Typed, second: Typed | None = None) -> Typed:
    # Unless it is told otherwise, DuckDB also trims other kinds of space.
    text, characters = (first, _SPACE) if second is None else (second, first)
    return form(f"{name}({{0}}, {{1}})", "string string", "string")(text, characters)


def _pad(name: str, text: Typed, length: Typed, padding: Typed = _SPACE) -> Typed:
    sql = f"CASE WHEN {{2}} = '' THEN left({{0}}, {_AT_LEAST_0}) ELSE {name}({{0}}, {{1}}, {{2}}) END"
    return form(sql, "string int string", "string")(text, length, padding)


def _replace(text: Typed, old: Typed, new: Typed = _EMPTY) -> Typed:
    return form("replace({0}, {1}, {2})", "string string string", "string")(text, old, new)


STRINGS: dict[str, Translation] = {
    "concat": concat,
    "concat_ws": _concat_ws,
    **dict.fromkeys(("upper", "ucase"), upper),
    **dict.fromkeys(("lower", "lcase"), lower),
    **dict.fromkeys(
        ("length", "len", "char_length", "character_length"), form("CAST(length({0}) AS INT)", "string", "int")
    ),
    **dict.fromkeys(("substr", "substring"), _substring),
    **{name: form(f"{name}({{0}}, {_AT_LEAST_0})", "string int", "string") for name in ("left", "right")},
    **{name: partial(_trim, name) for name in ("trim", "ltrim", "rtrim")},
    **{name: partial(_pad, name) for name in ("lpad", "rpad")},
    "replace": _replace,
    "startswith": form("starts_with({0}, {1})", "string string", "boolean"),
    "endswith": form("ends_with({0}, {1})", "string string", "boolean"),
    "contains": form("contains({0}, {1})", "string string", "boolean"),
}
