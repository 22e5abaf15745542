"""A value under a format. xlfmt draws it; this chooses the section, and steers around xlfmt's faults."""

import operator
import re
from datetime import date, datetime, time, timedelta
from decimal import Context, Decimal, localcontext

from xlfmt import format_value

from sparkcube.formatting.codes import FormatError, Section, sections_of
from sparkcube.words import fold

# Enough for the largest double with the most places that a code can ask for.
_PRECISION = 1000
# xlfmt finds fractions with floats, and has no dates after the year 9999.
_LARGEST_FRACTION = 10**9
_MOST_DAYS = 2_900_000
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    "=": operator.eq,
    "<>": operator.ne,
    ">=": operator.ge,
    ">": operator.gt,
}
_MARK = "\0"

Condition = tuple[str, Decimal]


def formatted(value: object, format_: str) -> str | None:
    """The text that Excel shows, but with every digit. None where the value is best shown as it is.

    That is so for NULL, NaN and infinity, for a value of another kind than the format's, and for a format that is
    refused, which a stored cube may still have.
    """
    sections = _sections_for(value, format_)
    if not sections:
        return None
    with localcontext(Context(prec=_PRECISION)):
        if isinstance(value, str):
            return str(format_value(value, f";;;{_code(sections[-1])}"))
        if isinstance(value, date | time):
            return _moment(value, sections[0])
        return _number(_as_decimal(value), [section for section in sections[:3] if "text" not in section.kinds])


def excel_code(value: object, format_: str) -> str | None:
    """The code under which a workbook's cell shows this value. None as for `formatted`."""
    return ";".join(section.code for section in _sections_for(value, format_)) or None


def _sections_for(value: object, format_: str) -> tuple[Section, ...]:
    has_time = isinstance(value, datetime) and value.time() != time()
    if fold(format_).split() == ["general", "date"] and not has_time:
        format_ = "Short Date"
    try:
        sections = sections_of(format_) if format_ else ()
    except FormatError:
        return ()
    return sections if sections and _suits(value, sections) else ()


def _suits(value: object, sections: tuple[Section, ...]) -> bool:
    first = sections[0]
    # A number is a length of time in days, but never a date: the year 2026 would show as 1905.
    has_calendar = any(_has_calendar(section) for section in sections)
    match value:
        case str():
            return len(sections) == 4 or "text" in sections[-1].kinds
        case date():
            return first.is_dated and not re.search(r"\[[hms]+\]", first.code, re.I)
        case time() | timedelta():
            return first.is_dated and not has_calendar
        case int() | float() | Decimal():
            return Decimal(value).is_finite() and "text" not in first.kinds and not has_calendar
    return False


def _has_calendar(section: Section) -> bool:
    return "date" in section.kinds or ("month_or_minute" in section.kinds and "time" not in section.kinds)


def _as_decimal(value: object) -> Decimal:
    if isinstance(value, timedelta):
        return Decimal(value // timedelta(microseconds=1)) / 86_400_000_000
    return Decimal(int(value) if isinstance(value, bool) else str(value))


def _moment(value: date | time, section: Section) -> str:
    if isinstance(value, datetime | time):
        value = value.replace(microsecond=value.microsecond // 1000 * 1000)
    # The system of 1904 reaches back before 1900, and has no false leap day.
    return _clock(value, section, "ss.000", date1904=True)


def _clock(value: object, section: Section, finest: str, *, date1904: bool) -> str:
    """xlfmt rounds to the finest unit in a code, so 23:59:45 would become the next day. A hidden unit prevents it."""
    # The d keeps an m before it a month.
    return str(format_value(value, f'{_code(section)}"{_MARK}"d{finest}', date1904)).partition(_MARK)[0]


def _number(value: Decimal, sections: list[Section]) -> str | None:
    """xlfmt's own choice of section drops the minus sign under a condition."""
    for i, section in enumerate(sections):
        condition = _condition(sections, i)
        if condition is None or _COMPARISONS[condition[0]](value, condition[1]):
            return _drawn(abs(value) if _is_for_negatives(sections, i) else value, section)
    return None


def _condition(sections: list[Section], i: int) -> Condition | None:
    """The section's own, else that of its place. None takes whatever is left."""
    for piece in sections[i].pieces:
        if piece.kind == "condition":
            limit = piece.code.strip("[<=>]")
            return piece.code[1 : -len(limit) - 1], Decimal(limit)
    if i == len(sections) - 1:
        return None
    return ("<" if i else ">" if len(sections) == 3 else ">="), Decimal(0)


def _is_for_negatives(sections: list[Section], i: int) -> bool:
    """Such a section writes its own sign."""
    if "condition" not in sections[i].kinds:
        return i == 1 and "condition" not in sections[0].kinds
    comparison, limit = _condition(sections, i) or ("", 0)
    return (comparison == "<" and limit <= 0) or (comparison in ("<=", "=") and limit < 0)


def _drawn(value: Decimal, section: Section) -> str | None:
    if section.is_dated:
        return _clock(value, section, "ss", date1904=False) if 0 <= value < _MOST_DAYS else None
    if "fraction" in section.kinds and abs(value) >= _LARGEST_FRACTION:
        return None
    text = str(format_value(value, f'{_code(section, general=_every_digit(value))}"{_MARK}"'))
    if text.endswith(_MARK):
        return text.removesuffix(_MARK)
    # With no decimals to show, xlfmt leaves out all that follows the point, such as the % of 0.##%.
    after = section.pieces[[piece.kind for piece in section.pieces].index("point") :]
    ending = Section(tuple(piece for piece in after if piece.kind in ("literal", "currency", "percent")))
    return text + str(format_value(0, f'"."{_code(ending)}'))


def _every_digit(value: Decimal) -> str:
    """A code for General, which xlfmt would cut to 11 characters."""
    if abs(value.adjusted()) > 38 and value:
        return "0.################E+00"
    places = len(f"{value.normalize():f}".partition(".")[2])
    return "0." + "0" * places if places else "0"


def _code(section: Section, general: str = "") -> str:
    """One section, spelt so that xlfmt reads it as Excel does."""
    out = []
    for kind, code in section.pieces:
        if kind == "general":
            out.append(general)
        elif kind == "currency":
            out.append(f'"{code[2:-1].partition("-")[0]}"')  # xlfmt takes a bare locale for a dollar sign
        elif kind == "exponent":
            out.append(code + "#")  # xlfmt loses the text before the number under 0.0E+0
        elif kind not in ("condition", "colour"):
            out.append(code)
    return "".join(out) or '""'
