"""What an expression does with its columns, where that changes how a cube must treat it."""

import re
from enum import Enum, auto

from sqlglot import exp

from sparkcube.sql.expressions import parse
from sparkcube.sql.tokens import after_group, key_at, words_of

_ORDERINGS = (exp.LT, exp.LTE, exp.GT, exp.GTE, exp.Between)
COMPARISONS = (*_ORDERINGS, exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.NullSafeNEQ, exp.In)
_OF_THE_DAY = set(
    """add_months date date_add date_diff date_sub dateadd datediff day dayname dayofmonth dayofweek dayofyear last_day
    month monthname next_day quarter to_date trunc weekday weekofyear year""".split()  # noqa: SIM905
)
_OF_THE_CLOCK = {"hour", "minute", "second"}
_UNITS_OF_DAYS = r"y(ears?|r|y|yyy)?|yearofweek|quarter|qtr|mm|mon(ths?)?|w(eeks?)?|d(ays?|d)?|dayofweek.*|dow.*|doy"


class Use(Enum):
    """What is taken of a timestamp."""

    DAY = auto()
    CLOCK = auto()
    """The time of day."""
    WHOLE = auto()


def ordered_columns(sql: str) -> set[str]:
    """Those that stand by themselves beside `<`, `>` or BETWEEN."""
    operands = (each.unnest() for node in parse(sql).find_all(*_ORDERINGS) for each in node.iter_expressions())
    return {each.name for each in operands if isinstance(each, exp.Column)}


def only_compares(sql: str) -> bool:
    """Whether each column in it is compared as it stands, with nothing computed from it."""
    return all(isinstance(column.parent, (*COMPARISONS, exp.Is)) for column in parse(sql).find_all(exp.Column))


def only_lists(sql: str) -> bool:
    """Whether it names what it selects, with no negation and no open range."""
    return parse(sql).find(exp.Not, exp.NEQ, exp.NullSafeNEQ, exp.LT, exp.LTE, exp.GT, exp.GTE) is None


def only_excludes(sql: str) -> bool:
    """Whether it names what it leaves out, as `<>` and NOT IN do."""
    tree = parse(sql).unnest()
    if isinstance(tree, exp.Not):
        return isinstance(tree.this.unnest(), exp.Predicate) and only_lists(tree.this.sql("spark"))
    return isinstance(tree, exp.NEQ | exp.NullSafeNEQ) or bool(tree.args.get("negate"))


def uses_of(sql: str, column: str) -> set[Use]:
    """What an expression takes of a timestamp, which is one word in it."""
    words, uses = words_of(sql), set()
    for i, word in enumerate(words):
        if word.key != column.lower():
            continue
        if key_at(words, i + 1) == "is" and "null" in (key_at(words, i + 2), key_at(words, i + 3)):
            uses.add(Use.DAY)
            continue
        opening = max((j for j in range(i) if words[j].key == "(" and after_group(words, j) > i), default=0)
        inside = [each.key for each in words[opening + 1 : after_group(words, opening) - 1]]
        alone = opening > 0 and words[i - 1].key in ("(", ",", "from") and key_at(words, i + 1) in (")", ",", "as")
        uses.add(_use(words[opening - 1].key, inside) if alone else Use.WHOLE)
    return uses


def _use(function: str, inside: list[str]) -> Use:
    if function in ("date_add", "dateadd", "date_diff", "datediff") and inside[0].isalpha():
        return Use.WHOLE  # the form that names a unit keeps the time of day
    if function in _OF_THE_DAY or (function == "cast" and inside[-1] == "date"):
        return Use.DAY
    if function in _OF_THE_CLOCK:
        return Use.CLOCK
    if function in ("date_trunc", "date_part", "datepart", "extract"):
        unit = inside[0].strip("'\"").lower()
        if re.fullmatch(_UNITS_OF_DAYS, unit):
            return Use.DAY
        return Use.CLOCK if unit in _OF_THE_CLOCK and function != "date_trunc" else Use.WHOLE
    if function == "date_format" and inside[-1][0] in "'\"":
        letters = set(filter(str.isalpha, inside[-1]))
        return Use.DAY if letters <= set("yMLdDEQq") else Use.CLOCK if letters <= set("HhKkmsSa") else Use.WHOLE
    return Use.WHOLE
