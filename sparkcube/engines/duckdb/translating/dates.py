"""The functions of dates and times. They call the macros in `connection`, which know the time zone."""

import re
from functools import partial

from sparkcube.engines.duckdb.translating.casts import convert
from sparkcube.engines.duckdb.translating.signatures import Translation, form, implicit, quoted_text
from sparkcube.engines.duckdb.translating.values import Typed, duck_cast, fill_by_name, refuse, require, string
from sparkcube.model.layout import DATE_TYPES

_DAY_SECONDS = 86_400
_INTERVAL_SECONDS = {"week": 7 * _DAY_SECONDS, "day": _DAY_SECONDS, "hour": 3600, "minute": 60, "second": 1}
_INTERVAL_MONTHS = {"year": 12, "month": 1}
_DATE_UNITS = {
    **dict.fromkeys(("year", "yyyy", "yy"), "year"),
    **dict.fromkeys(("month", "mon", "mm"), "month"),
    "quarter": "quarter",
    "week": "week",
}
_CLOCK_UNITS = {"day": "day", "dd": "day", "hour": "hour", "minute": "minute", "second": "second"}
_PATTERN_LETTERS = {"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%-m", "dd": "%d", "d": "%-d"}
_PATTERN_LETTERS |= {"EEEE": "%A", "EEE": "%a", "EE": "%a", "E": "%a", "HH": "%H", "H": "%-H", "mm": "%M", "ss": "%S"}
_PATTERN_PART = re.compile(r"([A-Za-z])\1*|'[^']+'(?!')|.", re.DOTALL)


def add_days(operator: str, day: Typed, days: Typed) -> Typed:
    return Typed(f"({implicit(day, 'date').sql} {operator} {implicit(days, 'int').sql})", "date")


def add_interval(value: Typed, count: int, unit: str) -> Typed:
    unit = unit.lower().removesuffix("s")
    if value.type not in DATE_TYPES or unit not in _INTERVAL_SECONDS | _INTERVAL_MONTHS:
        refuse(f"an INTERVAL of {unit}s with a value of type {value.type}")
    if unit in _INTERVAL_MONTHS:
        return _on_the_calendar(value, f"to_months({count * _INTERVAL_MONTHS[unit]})")
    if value.type == "date" and _INTERVAL_SECONDS[unit] < _DAY_SECONDS:
        value = convert(value, "timestamp")
    # Whole days move the calendar, and only the rest is time that passes.
    sign = -1 if count < 0 else 1
    days, seconds = divmod(abs(count) * _INTERVAL_SECONDS[unit], _DAY_SECONDS)
    if days:
        value = _on_the_calendar(value, f"to_days({sign * days})")
    if seconds:
        return Typed(f"({value.sql} + to_seconds({sign * seconds}))", value.type)
    return Typed(value.sql, value.type)


def _on_the_calendar(value: Typed, interval: str) -> Typed:
    if value.type == "timestamp":
        return Typed(fill_by_name(f"instant_near(local_time({{0}}) + {interval}, {{0}})", value), "timestamp")
    return duck_cast(f"{value.sql} + {interval}", value.type)


def _of_date(sql: str) -> Translation:
    return form(f"CAST({sql} AS INT)", "date", "int")


def _wall(value: Typed) -> str:
    """What the clock shows."""
    return value.sql if value.type == "timestamp_ntz" else f"local_time({implicit(value, 'timestamp').sql})"


def _of_clock(part: str, value: Typed) -> Typed:
    return duck_cast(f"{part}({_wall(value)})", "int")


def _exact_seconds(value: Typed) -> Typed:
    return duck_cast(f"microsecond({_wall(value)}) * 0.000001", "decimal(8,6)")


def _extract(field: Typed, value: Typed) -> Typed:
    name = quoted_text(field).lower()
    require(name in _FIELDS)
    return _FIELDS[name](value)


def _trunc(day: Typed, unit: Typed) -> Typed:
    name = quoted_text(unit).lower()
    require(name in _DATE_UNITS)
    return duck_cast(f"date_trunc('{_DATE_UNITS[name]}', {implicit(day, 'date').sql})", "date")


def _date_trunc(unit: Typed, value: Typed) -> Typed:
    name, moment = quoted_text(unit).lower(), implicit(value, "timestamp")
    if name not in _CLOCK_UNITS:
        return convert(_trunc(moment, unit), "timestamp")
    truncated = f"instant_near(date_trunc('{_CLOCK_UNITS[name]}', local_time({{0}})), {{0}})"
    return Typed(fill_by_name(truncated, moment), "timestamp")


def _date_format(value: Typed, pattern: Typed) -> Typed:
    pieces = []
    for match in _PATTERN_PART.finditer(quoted_text(pattern)):
        part = match[0]
        if part in _PATTERN_LETTERS:
            pieces.append(f"strftime({{0}}, '{_PATTERN_LETTERS[part]}')")
        elif part == "Q":
            pieces.append("CAST(quarter({0}) AS VARCHAR)")
        else:
            require(part in " -/.,:_()" or (len(part) > 2 and part[0] == "'"))
            pieces.append(string(part.strip("'")).sql.replace("{", "{{").replace("}", "}}"))
    require(pieces)
    wall = Typed(f"four_digit_year(local_time({implicit(value, 'timestamp').sql}))", "timestamp_ntz")
    return Typed(fill_by_name(f"CASE WHEN {{0}} IS NOT NULL THEN {' || '.join(pieces)} END", wall), "string")


_PARTS: dict[str, Translation] = {
    **{part: _of_date(f"{part}({{0}})") for part in ("year", "quarter", "month", "day", "dayofmonth", "dayofyear")},
    **{part: partial(_of_clock, part) for part in ("hour", "minute", "second")},
    "weekofyear": _of_date("week({0})"),
    "dayofweek": _of_date("dayofweek({0}) + 1"),
    "weekday": _of_date("isodow({0}) - 1"),
}
_FIELDS: dict[str, Translation] = {
    **dict.fromkeys(("year", "y", "years", "yr", "yrs"), _PARTS["year"]),
    **dict.fromkeys(("quarter", "qtr"), _PARTS["quarter"]),
    **dict.fromkeys(("month", "mon", "mons", "months"), _PARTS["month"]),
    **dict.fromkeys(("week", "w", "weeks"), _PARTS["weekofyear"]),
    **dict.fromkeys(("day", "d", "days"), _PARTS["day"]),
    **dict.fromkeys(("dayofweek", "dow"), _PARTS["dayofweek"]),
    **dict.fromkeys(("dayofweek_iso", "dow_iso"), _of_date("isodow({0})")),
    **dict.fromkeys(("hour", "h", "hours", "hr", "hrs"), _PARTS["hour"]),
    **dict.fromkeys(("minute", "m", "min", "mins", "minutes"), _PARTS["minute"]),
    **dict.fromkeys(("second", "s", "sec", "seconds", "secs"), _exact_seconds),
    "yearofweek": _of_date("isoyear({0})"),
    "doy": _PARTS["dayofyear"],
}
DATES: dict[str, Translation] = {
    **_PARTS,
    **dict.fromkeys(("extract", "date_part", "datepart"), _extract),
    "to_date": form("{0}", "date", "date"),
    "trunc": _trunc,
    "date_trunc": _date_trunc,
    "date_format": _date_format,
    "monthname": form("strftime({0}, '%b')", "date", "string"),
    "dayname": form("strftime({0}, '%a')", "date", "string"),
    "last_day": form("last_day({0})", "date", "date"),
    "add_months": form("CAST({0} + to_months({1}) AS DATE)", "date int", "date"),
    **dict.fromkeys(("date_add", "dateadd"), partial(add_days, "+")),
    "date_sub": partial(add_days, "-"),
    **dict.fromkeys(("datediff", "date_diff"), form("CAST({0} - {1} AS INT)", "date date", "int")),
    "make_date": form("make_date({0}, {1}, {2})", "int int int", "date"),
    "unix_date": _of_date("{0} - DATE '1970-01-01'"),
    "date_from_unix_date": form("(DATE '1970-01-01' + {0})", "int", "date"),
    **dict.fromkeys(("current_date", "curdate"), form("CAST(local_time(now()) AS DATE)", "", "date")),
    **dict.fromkeys(("current_timestamp", "now"), form("now()", "", "timestamp")),
}
