"""Reads an Excel format code into sections, and refuses a faulty one. xlfmt would show something for any text."""

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from sparkcube.formatting.names import NAMED
from sparkcube.words import closest, find

MAX_LENGTH = 255  # Excel's


class FormatError(ValueError):
    """What is wrong with a format; the caller knows where it stands."""


_PIECE = re.compile(
    r"""(?P<literal>"[^"]*"|[\\_*].)
    |(?P<colour>\[(?:black|blue|cyan|green|magenta|red|white|yellow|color\ ?(?:5[0-6]|[1-4]\d|[1-9]))\])
    |(?P<condition>\[(?:[<>]=?|<>|=)-?\d+(?:\.\d+)?\])
    |(?P<currency>\[\$[^-\]"]*(?:-(?:[0-9a-f]{1,4}|[a-z]{1,3}(?:-[a-z0-9]+)+))?\])
    |(?P<general>general)
    |(?P<exponent>e[+-][0#]+)
    |(?P<fraction>\#\ \?{1,3}/(?:\?{1,3}|[1-9]\d{0,3}))
    |(?P<time>am/pm|a/p|h+|\[hh?\]|\[mm?\]|(?:s+|\[ss?\])(?:\.0{1,3})?)
    |(?P<date>y+|d+)
    |(?P<month_or_minute>m+)
    |(?P<digit>[0#?])
    |(?P<point>\.)
    |(?P<comma>,)
    |(?P<percent>%)
    |(?P<text>@)
    |(?P<end>;)
    |(?P<other>.)""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
_OF_DATES = {"date", "time", "month_or_minute"}
_OF_NUMBERS = {"digit", "exponent", "fraction", "general", "percent"}
_SHAPES = {"digit": "0", "point": ".", "comma": ",", "exponent": "E", "fraction": "F", "general": "G", "percent": "%"}
_NUMBER_SHAPE = re.compile(r"%?(?:0[0,]*(?:\.0*,*)?|\.0+,*)?%?|0+(?:\.0*)?E|F|G")
# Excel shows other letters as they are. These are codes in it or in Analysis Services.
_RESERVED_LETTERS = "abcegnpqtw"
_HOW_TO_WRITE = (
    """Write an Excel format such as #,##0.00, with any text in "double quotes", or a name such as Currency."""
)


class Piece(NamedTuple):
    kind: str
    """The name of its group in `_PIECE`."""
    code: str


@dataclass(frozen=True)
class Section:
    """What stands between semicolons."""

    pieces: tuple[Piece, ...]

    @cached_property
    def kinds(self) -> frozenset[str]:
        return frozenset(piece.kind for piece in self.pieces)

    @cached_property
    def code(self) -> str:
        return "".join(piece.code for piece in self.pieces)

    @property
    def is_dated(self) -> bool:
        """It shows a date, a time of day or a length of time."""
        return not self.kinds.isdisjoint(_OF_DATES)


@lru_cache(maxsize=1024)
def sections_of(format_: str) -> tuple[Section, ...]:
    """Of a code or a name. Raises `FormatError` with the cause."""
    if name := find(" ".join(format_.split()), NAMED):
        return _read(NAMED[name])
    try:
        return _read(format_)
    except FormatError as error:
        meant = closest(format_, NAMED)
        advice = f"Did you mean '{meant}'?" if meant else _HOW_TO_WRITE
        raise FormatError(f"cannot use the format '{format_}': {error}. {advice}") from None


def _read(code: str) -> tuple[Section, ...]:
    if len(code) > MAX_LENGTH:
        raise FormatError(f"it is longer than {MAX_LENGTH} characters")
    if re.search(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", code):
        raise FormatError("it has a line break or a control character")
    written: list[list[Piece]] = [[]]
    for match in _PIECE.finditer(code):
        if match.lastgroup == "end":
            written.append([])
        else:
            written[-1].append(Piece(str(match.lastgroup), match[0]))
    sections = tuple(_checked(Section(tuple(pieces))) for pieces in written)
    if len(sections) > 4:
        raise FormatError("it has more than four sections")
    if any("text" in section.kinds for section in sections[:-1]):
        raise FormatError("@ belongs in the last section")
    if any(section.is_dated or section.kinds & _OF_NUMBERS for section in sections[3:]):
        raise FormatError("the fourth section is for text, and cannot show a number")
    if any("condition" in section.kinds for section in sections[2:]):
        raise FormatError("only the first two sections can have a condition")
    return sections


def _checked(section: Section) -> Section:
    """In one spelling that xlfmt and Excel both take."""
    section = Section(_scaled_last([_as_literal(section, i) for i in range(len(section.pieces))]))
    kinds = [piece.kind for piece in section.pieces]
    if any(kinds.count(kind) > 1 for kind in ("condition", "colour", "percent")):
        raise FormatError("a section can have only one condition, one colour and one %")
    if sum([section.is_dated, bool(section.kinds & _OF_NUMBERS), "text" in kinds]) > 1:
        raise FormatError("a section mixes codes for numbers (0 #), dates (y m d h s) or text (@)")
    if not _NUMBER_SHAPE.fullmatch("".join(_SHAPES.get(piece.kind, "") for piece in section.pieces)):
        raise FormatError("its digits, commas, point and exponent make no number")
    slashes = [i for i, piece in enumerate(section.pieces) if piece.code in ("/", "\\/", '"/"')]
    if any("digit" in kinds[:i] and "digit" in kinds[i:] for i in slashes):
        raise FormatError("a fraction is written as # ?/? or # ??/16")
    return section


def _scaled_last(pieces: list[Piece]) -> tuple[Piece, ...]:
    """`0,.0` as `0.0,`."""
    kinds = [piece.kind for piece in pieces]
    if "point" in kinds:
        point = kinds.index("point")
        last = max(i for i, kind in enumerate(kinds) if kind in ("digit", "point"))
        while point and pieces[point - 1].kind == "comma":
            pieces.insert(last, pieces.pop(point - 1))
            point -= 1
    return tuple(pieces)


def _as_literal(section: Section, i: int) -> Piece:
    """A piece, with a backslash before it if it is a sign that is no code where it stands."""
    piece = section.pieces[i]
    sign, before = piece.code, [each.kind for each in section.pieces[:i] if each.kind != "comma"]
    if (piece.kind == "point" and "digit" not in section.kinds) or (piece.kind == "comma" and before[-1:] != ["digit"]):
        return Piece("literal", "\\" + sign)
    if piece.kind != "other":
        return piece
    if sign == '"':
        raise FormatError("a quote is not closed")
    if sign in "[]":
        raise FormatError("brackets hold a colour, a condition, a currency or elapsed time, as in [Red] or [>=100]")
    if sign in "\\_*":
        raise FormatError(f"a character must follow '{sign}'")
    is_unit = "digit" in section.kinds and sign.isalpha() and sign.lower() not in _RESERVED_LETTERS
    if sign.isascii() and sign.isalnum() and not (is_unit or (section.is_dated and sign in "TZ")):
        raise FormatError(f"'{sign}' is not a code")
    return Piece("literal", sign if sign in " $-+/():" else "\\" + sign)
