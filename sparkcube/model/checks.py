"""What must hold of a cube before it is published."""

from collections.abc import Callable
from dataclasses import dataclass

from sparkcube.model.formula_parser import FormulaParser
from sparkcube.model.formulas import Across, Formula, Nested, Text, Within, walk
from sparkcube.sql.expressions import ExpressionError, FunctionCall, replace_calls
from sparkcube.sql.filtering import filters_as_calls

_BEFORE = {"before"}


@dataclass(frozen=True)
class Expectation:
    condition: Formula
    befores: dict[str, Formula]
    """What stands for each `before(...)` in the condition, by the text of its argument."""


def parse_expectation(parser: FormulaParser, text: str, published: Callable[[str], Formula]) -> Expectation:
    """`published` gives the formula for the published value of some text."""
    names: dict[str, str] = {}

    def stand_in(call: FunctionCall) -> str:
        if len(call.arguments) != 1 or not call.arguments[0] or call.distinct or call.condition:
            raise ExpressionError("write before as before(revenue), with any FILTER inside its brackets.")
        replace_calls(call.arguments[0], _BEFORE, _refuse_nested)
        return names.setdefault(call.arguments[0], f"before__{len(names)}")

    filters_as_calls(text)  # for its errors, which would otherwise quote the stand-ins
    plain = replace_calls(text, _BEFORE, stand_in)
    befores = {argument: Text((Nested(published(argument)),)) for argument in names}
    condition = parser.parse(plain, {names[argument]: formula for argument, formula in befores.items()})
    for scoped in (part for part in walk(condition) if isinstance(part, Within | Across)):
        if any(part is before for part in walk(scoped) for before in befores.values()):
            raise ExpressionError("before goes outside other functions of the cube, as in before(ytd(revenue, day)).")
    return Expectation(condition, dict(befores))


def _refuse_nested(call: FunctionCall) -> str:
    raise ExpressionError("before cannot be inside before. Only the published cube is at hand.")
