"""Which words of an expression are names, however they are spelt.

Spark reserves no word: in `CASE WHEN end > 0 THEN end END` only the last is a keyword. A word's place decides, and
where two readings fit, as in `sum(distinct - x)`, Spark takes the keyword. This walk does the same. It follows only
whether an operand or an operator comes next, and which brackets and CASEs are open.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

# Each doubtful word doubles the readings, so a hopeless expression is given up.
_MOST_STEPS_PER_WORD = 20

WITHOUT_BRACKETS = {"current_date", "current_time", "current_timestamp", "current_user", "session_user"}
_VALUES = {"null", "true", "false", *WITHOUT_BRACKETS}
_LITERAL_TYPES = {"date", "time", "timestamp", "timestamp_ltz", "timestamp_ntz"}
_TIME_UNITS = ("year", "month", "week", "day", "hour", "minute", "second", "millisecond", "microsecond")
_UNITS = {*_TIME_UNITS, *(unit + "s" for unit in _TIME_UNITS)}
_PREDICATES = {"between", "ilike", "in", "like", "regexp", "rlike"}
_INFIXES = {"and", "div", "escape", "for", "from", "or", "placing", *_PREDICATES}
_SUFFIXES = {"asc", "desc", "first", "ignore", "last", "nulls", "respect"}
_CLAUSES = (("filter", "(", "where"), ("within", "group", "(", "order by"))
_OPENERS = {")": "(", "]": "["}
_MAY_FOLLOW = {"when": ("case", "then"), "then": ("when",), "else": ("then",), "end": ("then", "else")}


class _Place(NamedTuple):
    at: int
    wants_operand: bool
    open: tuple[str, ...]
    """The open brackets, and the latest keyword of each open CASE."""


_Step = tuple[_Place, tuple[int, ...]]
"""Where a reading goes on, and the names that it passes on the way."""


def names_among(keys: Sequence[str]) -> set[int]:
    """The positions of the bare names among lower-case words. Empty if they make no expression."""
    padded = [*keys, "", "", "", ""]
    pending: list[_Step] = [(_Place(0, True, ()), ())]
    tried: set[_Place] = set()
    while pending and len(tried) <= _MOST_STEPS_PER_WORD * len(padded):
        place, names = pending.pop()
        if place == (len(keys), False, ()):
            return set(names)
        if place.at < len(keys) and place not in tried:
            tried.add(place)
            steps = _operand(padded, place) if place.wants_operand else _operator(padded, place)
            pending += reversed([(following, names + passed) for following, passed in steps])
    return set()


def _operand(keys: list[str], place: _Place) -> Iterator[_Step]:
    """The ways to read on where an operand is due, the one that Spark prefers first."""
    i, _, open_ = place
    key, following = keys[i], keys[i + 1]
    if key in ("-", "+", "~", "!", "not") or (key in ("<", ">") and keys[i - 1] == key):
        yield _Place(i + 1, True, open_), ()
    elif key == "." and following[:1].isdigit():
        yield _Place(i + 2, False, open_), ()
    elif key == "(":
        yield _Place(i + 1, True, (*open_, key)), ()
    elif key == ":":
        yield _Place(i + 2, False, open_), (i + 1,)
    elif key == "case":
        if following == "when":
            yield _Place(i + 2, True, (*open_, "when")), ()
        yield _Place(i + 1, True, (*open_, "case")), ()
    elif key == "interval" and (end := _after_interval(keys, i)) > i + 1:
        yield _Place(end, False, open_), ()
    elif key in _LITERAL_TYPES and _is_string(following):
        yield _Place(i + 2, False, open_), ()
    if key.isidentifier():
        is_name = following != "(" and key not in _VALUES
        yield _Place(i + 1, False, open_), (i,) if is_name else ()
    elif key == "*" or key[0].isalnum() or key[0] in "'\"`":
        yield _Place(i + 1, False, open_), ()


def _operator(keys: list[str], place: _Place) -> Iterator[_Step]:
    """The ways to read on after an operand."""
    i, _, open_ = place
    key, innermost = keys[i], open_[-1] if open_ else ""
    if key == "(":
        yield from _arguments(keys, i, open_)
    elif key == "[":
        yield _Place(i + 1, True, (*open_, key)), ()
    elif key in _OPENERS:
        if innermost == _OPENERS[key]:
            yield _Place(i + 1, False, open_[:-1]), ()
    elif key in _MAY_FOLLOW:
        if innermost in _MAY_FOLLOW[key]:
            yield _Place(i + 1, False, open_[:-1]) if key == "end" else _Place(i + 1, True, (*open_[:-1], key)), ()
    elif key in (".", ":"):
        yield _Place(i + 2, False, open_), (i + 1,) if keys[i + 1].isidentifier() and keys[i + 2] != "(" else ()
    elif key in ("as", "::", "collate"):
        yield _Place(_after_type(keys, i + 1), False, open_), ()
    elif key == "is":
        i += 2 if keys[i + 1] == "not" else 1
        yield _Place(i + 2, True, open_) if keys[i] == "distinct" else _Place(i + 1, False, open_), ()
    elif key in _SUFFIXES or _is_string(key) or (key in ("not", "!") and keys[i + 1] in _PREDICATES):
        yield _Place(i + 1, False, open_), ()
    elif key in _INFIXES or not (key[0].isalnum() or key[0] in "_`"):
        yield _Place(i + 1, True, open_), ()
    for clause in _CLAUSES:
        if key == clause[0] and tuple(keys[i : i + len(clause)]) == clause:
            yield _Place(i + len(clause), True, (*open_, "(")), ()


def _arguments(keys: list[str], i: int, open_: tuple[str, ...]) -> Iterator[_Step]:
    """The ways into the brackets of a call."""
    first, inside = keys[i + 1], (*open_, "(")
    if first == ")":
        yield _Place(i + 2, False, open_), ()
    if keys[i - 1] == "trim" and first in ("both", "leading", "trailing", "from"):
        if keys[i + 2] == "from":
            yield _Place(i + 3, True, inside), ()
        if "from" in keys[i + 1 : _after_closing(keys, i, "(", ")")]:
            yield _Place(i + 2, True, inside), ()
    if first in ("distinct", "all") and keys[i - 1] not in ("cast", "try_cast"):
        yield _Place(i + 2, True, inside), ()
    yield _Place(i + 1, True, inside), ()


def _after_interval(keys: list[str], i: int) -> int:
    """The end of a literal such as `INTERVAL 1 DAY -2 HOURS` or `INTERVAL '1-2' YEAR TO MONTH`."""
    end = i + 1
    while True:
        amount = end + (keys[end] in ("-", "+"))
        if not ((keys[amount][:1].isdigit() or _is_string(keys[amount])) and keys[amount + 1] in _UNITS):
            break
        end = _after_units(keys, amount + 1)
    return i + 2 if end == i + 1 and _is_string(keys[end]) else end


def _after_units(keys: list[str], i: int) -> int:
    return i + 3 if keys[i + 1] == "to" and keys[i + 2] in _UNITS else i + 1


def _after_type(keys: list[str], i: int) -> int:
    if keys[i] == "interval" and keys[i + 1] in _UNITS:
        return _after_units(keys, i + 1)
    if keys[i] in ("array", "map", "struct") and keys[i + 1] == "<":
        return _after_closing(keys, i + 1, "<", ">")
    return _after_closing(keys, i + 1, "(", ")") if keys[i + 1] == "(" else i + 1


def _after_closing(keys: list[str], i: int, opener: str, closer: str) -> int:
    depth = 0
    for j in range(i, len(keys)):
        depth += (keys[j] == opener) - (keys[j] == closer)
        if not depth:
            return j + 1
    return len(keys)


def _is_string(key: str) -> bool:
    return key.endswith(("'", '"'))
