"""`FILTER (WHERE ...)` after a name, a call or a bracket, which SQL allows only after an aggregate."""

from dataclasses import replace

from sqlglot.errors import SqlglotError

from sparkcube.sql.expressions import ExpressionError
from sparkcube.sql.tokens import Word, after_group, key_at, text_of, words_of

FILTERED = "_sparkcube_filtered"
_NOT_FUNCTIONS = {"and", "or", "not", "in", "between", "div", "case", "when", "then", "else", "like", "where"}


def filters_as_calls(text: str) -> str:
    """Write each `x FILTER (WHERE c)` as a call of FILTERED with `x` and `c`."""
    try:
        words = words_of(text)
    except SqlglotError:
        return text  # parsing it will say what is wrong
    found = False
    while (i := _next_filter(words)) is not None:
        start, end = _start_of_operand(words, i), after_group(words, i + 1)
        operand, condition = words[start:i], words[i + 3 : end - 1]
        if not condition or words[end - 1].key != ")":
            raise ExpressionError("write FILTER as revenue FILTER (WHERE product.category = 'Bikes').")
        head = [replace(operand[0], text=FILTERED), Word("(")]
        words[start:end] = [*head, *operand, Word(","), *condition, Word(")")]
        found = True
    return text_of(words) if found else text


def _next_filter(words: list[Word]) -> int | None:
    for i in range(1, len(words)):
        if (words[i].syntax, key_at(words, i + 1), key_at(words, i + 2)) == ("filter", "(", "where"):
            return i
    return None


def _start_of_operand(words: list[Word], end: int) -> int:
    if words[end - 1].syntax not in (")", "end"):
        return end - 1
    openings = [i for i in range(end - 1) if words[i].syntax in ("(", "case") and after_group(words, i) == end]
    if not openings:
        return end - 1
    before = words[openings[0] - 1].key if openings[0] else ""
    is_call = words[openings[0]].key == "(" and before.strip("`").isidentifier() and before not in _NOT_FUNCTIONS
    return openings[0] - 1 if is_call else openings[0]
