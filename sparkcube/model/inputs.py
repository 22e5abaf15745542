"""A measure group's inputs: all that it computes from a fact before any grouping.

Stored detail keeps them, evaluated by Spark, so that a reader with no JVM needs none of their SQL.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from sqlglot import exp

from sparkcube.model.fields import Expr
from sparkcube.model.groups import Call, MeasureGroup
from sparkcube.model.measures import OF_ANY_TYPE
from sparkcube.sql.expressions import as_call, identity, parse
from sparkcube.sql.quoting import quote
from sparkcube.sql.tokens import after_group, key_at, text_of, words_of

IsText = Callable[[Expr], bool]

_DIRECTIONS = {"asc", "desc", "nulls", "first", "last"}


@dataclass(frozen=True)
class OverInputs:
    """An aggregate with no FILTER, whose arguments are constants or the ids of inputs."""

    function: str
    arguments: tuple[str, ...]
    inputs: tuple[Expr, ...]
    distinct: bool = False
    order: tuple[str, ...] = ()
    """Of its WITHIN GROUP."""

    @property
    def sql(self) -> str:
        """Where Spark would pick any of several values, this picks the same one every time."""
        function, arguments, order = self.function, self.arguments, self.order
        if function in ("max_by", "min_by"):
            value, by = arguments
            arguments = value, f"CASE WHEN {by} IS NOT NULL THEN struct({by}, {value}) END"
        elif function == "mode" and not order:
            arguments = arguments[0], "true"
        elif function in ("listagg", "string_agg") and not (order and self.distinct):
            order = *order, arguments[0]
        within = f" WITHIN GROUP (ORDER BY {', '.join(order)})" if order else ""
        return f"{function}({'DISTINCT ' if self.distinct else ''}{', '.join(arguments)}){within}"


def input_id(expr: Expr) -> str:
    return "i_" + identity(expr.sql)


def plain_column(expr: Expr) -> str | None:
    """The fact's column, in lower case, if the expression is just that."""
    return next((column.lower() for _, column in expr.columns if expr.sql == quote(column)), None)


def inputs_of(group: MeasureGroup, is_text: IsText) -> dict[str, Expr]:
    """By id: attributes, the keys of links, and the arguments of aggregates."""
    inputs = [attribute.expr for attribute in group.attributes.values()]
    for role in group.roles.values():
        inputs += [expr for expr in role.inputs if not (role.via and expr in role.key)]
    for call in group.calls.values():
        inputs += over_inputs(call, is_text).inputs
    return {input_id(expr): expr for expr in inputs}


def over_inputs(call: Call, is_text: IsText) -> OverInputs:
    if call.value:
        value = _as_number(call.value, is_text) if call.function != "count" else call.value
        return OverInputs(call.function, (input_id(value),), (value,), distinct=True)
    written, order = as_call(call.expr.sql), list(_within_group(call.expr.sql))
    arguments = ["1" if text == "*" else text for text in written.arguments if text]
    if call.function == "count" and len(arguments) > 1:
        arguments = [f"CASE WHEN {' AND '.join(f'({text}) IS NOT NULL' for text in arguments)} THEN 1 END"]
    varying = {text for text in (*arguments, *(text for text, _ in order)) if parse(text).find(exp.Column)}
    if written.condition and not varying:
        varying = {arguments[0]}
    inputs: dict[str, Expr] = {}
    for text in sorted(varying):
        # Rows outside the FILTER are not evaluated, as it may be there to guard a cast.
        expr = _part(f"CASE WHEN {written.condition} THEN {text} END" if written.condition else text, call.expr)
        inputs[text] = expr if call.function in OF_ANY_TYPE else _as_number(expr, is_text)
    ids = {text: input_id(expr) for text, expr in inputs.items()}
    return OverInputs(
        call.function,
        tuple(ids.get(text, text) for text in arguments),
        tuple(inputs.values()),
        written.distinct,
        tuple(f"{ids.get(text, text)} {direction}".strip() for text, direction in order),
    )


def _part(sql: str, whole: Expr) -> Expr:
    words = {word.text for word in words_of(sql)}
    columns = tuple(each for each in whole.columns if quote(each[1]) in words)
    return Expr(sql, columns, tuple(field for field in whole.fields if field.sql in words))


def _as_number(expr: Expr, is_text: IsText) -> Expr:
    """Spark reads text as a DOUBLE where an aggregate needs a number."""
    return Expr(f"CAST({expr.sql} AS DOUBLE)", expr.columns, expr.fields) if is_text(expr) else expr


def _within_group(sql: str) -> Iterator[tuple[str, str]]:
    """Each expression that it orders by, and its direction."""
    words = words_of(sql)
    after = after_group(words, 1)
    if key_at(words, after) != "within":
        return
    # After WITHIN, GROUP, the bracket and ORDER BY, which is one word.
    for item in as_call(f"f({text_of(words[after + 4 : after_group(words, after + 2) - 1])})").arguments:
        own = words_of(item)
        end = len(own)
        while own[end - 1].key in _DIRECTIONS:
            end -= 1
        yield text_of(own[:end]), text_of(own[end:])
