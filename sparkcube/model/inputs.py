"""A measure group's inputs: all that it computes from a fact before any grouping.

Stored detail keeps them, evaluated by Spark, so that a reader with no JVM needs none of their SQL.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from sqlglot import exp

from sparkcube.model.fields import Expr
from sparkcube.model.groups import Call, MeasureGroup
from sparkcube.model.measures import OF_ANY_TYPE
from sparkcube.sql.expressions import as_call, identity, parse
from sparkcube.sql.quoting import quote
from sparkcube.sql.tokens import after_group, key_at, text_of, words_of

TypeOf = Callable[[Expr], str]
"""Empty where it is not known yet."""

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


def inputs_of(group: MeasureGroup, type_of: TypeOf) -> dict[str, Expr]:
    """By id: attributes, the keys of links, and the arguments of aggregates."""
    inputs = [attribute.expr for attribute in group.attributes.values()]
    for role in group.roles.values():
        inputs += [expr for expr in role.inputs if not (role.via and expr in role.key)]
    for call in group.calls.values():
        inputs += over_inputs(call, type_of).inputs
    return {input_id(expr): expr for expr in inputs}


def over_inputs(call: Call, type_of: TypeOf) -> OverInputs:
    if call.value:
        value = _as_read_by(call.function, call.value, type_of)
        return OverInputs(call.function, (input_id(value),), (value,), distinct=True)
    written, order = as_call(call.expr.sql), list(_within_group(call.expr.sql))
    arguments = ["1" if text == "*" else text for text in written.arguments if text]
    if call.function == "count" and len(arguments) > 1:
        arguments = [f"CASE WHEN {' AND '.join(f'({text}) IS NOT NULL' for text in arguments)} THEN 1 END"]
    varying = {text for text in (*arguments, *(text for text, _ in order)) if parse(text).find(exp.Column)}
    if not varying and (written.condition or not parse(arguments[0]).is_number):
        varying = {arguments[0]}
    inputs: dict[str, Expr] = {}
    for text in sorted(varying):
        # Rows outside the FILTER are not evaluated, as it may be there to guard a cast.
        expr = _part(f"CASE WHEN {written.condition} THEN {text} END" if written.condition else text, call.expr)
        inputs[text] = _as_read_by(call.function, expr, type_of)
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


def _as_read_by(function: str, expr: Expr, type_of: TypeOf) -> Expr:
    """With the cast that Spark would make, and an interval as a number, as Delta stores none."""
    type_ = type_of(expr)
    if type_.startswith("interval"):
        return replace(expr, sql=f"CAST({expr.sql} AS DECIMAL(30,6))")
    return (
        replace(expr, sql=f"CAST({expr.sql} AS DOUBLE)") if type_ == "string" and function not in OF_ANY_TYPE else expr
    )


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
