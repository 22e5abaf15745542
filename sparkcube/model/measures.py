"""Splits a measure into aggregate calls, and each call into states that merge."""

from collections.abc import Callable
from dataclasses import replace

from sqlglot import exp

from sparkcube.model.fields import Expr
from sparkcube.model.groups import Call, MeasureState
from sparkcube.sql.expressions import ExpressionError, FunctionCall, as_call, identity, parse, replace_calls

SPREADS = {"variance", "var_samp", "var_pop", "std", "stddev", "stddev_samp", "stddev_pop"}
_EXTREMES = {
    "min": "min",
    "max": "max",
    "bool_and": "min",
    "every": "min",
    "bool_or": "max",
    "any": "max",
    "some": "max",
}
_SKETCHES = {"approx_count_distinct", "approx_percentile", "percentile_approx"}
_ORDER_DEPENDENT = {
    "first",
    "last",
    "first_value",
    "last_value",
    "any_value",
    "collect_list",
    "array_agg",
    "collect_set",
}
_FROM_FACTS = set(
    """bit_and bit_or bit_xor corr covar_pop covar_samp kurtosis listagg max_by median min_by mode percentile
    percentile_cont percentile_disc regr_avgx regr_avgy regr_count regr_intercept regr_r2 regr_slope regr_sxx regr_sxy
    regr_syy skewness string_agg try_avg try_sum""".split()  # noqa: SIM905
)
AGGREGATES = {"sum", "count", "count_if", "avg", "mean"}.union(
    SPREADS, _EXTREMES, _SKETCHES, _ORDER_DEPENDENT, _FROM_FACTS
)

OF_ANY_TYPE = {
    *("count", "count_if", "approx_count_distinct", "max_by", "min_by", "mode", "listagg", "string_agg"),
    *_EXTREMES,
}
"""The aggregates that take text as text."""

HLL_PRECISION = 14
KLL_SIZE = 800


def split_measure(text: str, compile_row: Callable[[str], Expr]) -> tuple[str, tuple[Call, ...]]:
    """A formula over call ids, and the calls. `compile_row` resolves the columns of an expression."""
    calls: dict[str, Call] = {}

    def take(written: FunctionCall) -> str:
        call = _call(written, compile_row)
        calls[call.id] = call
        return call.id

    parse(text)
    formula = replace_calls(text, AGGREGATES, take)
    loose = [column.name for column in parse(formula).find_all(exp.Column) if column.name not in calls]
    if loose or not calls:
        example = f"sum({loose[0]})" if loose else "count(*)"
        what = f"'{loose[0]}' is outside any aggregate" if loose else "this has no aggregate"
        raise ExpressionError(f"{what}. Write for example {example}; a formula over measures is a calculation.")
    return formula, tuple(calls.values())


def rewritten(call: Call, sql: str) -> Call:
    """The call with other SQL over the same columns. It keeps its id, by which its measure's formula knows it."""
    return replace(_call(as_call(sql), lambda text: replace(call.expr, sql=text)), id=call.id)


def with_wide_sum(call: Call) -> Call:
    """An average whose sum is kept as a decimal. Spark averages BIGINTs whose sum does not fit in one."""
    written, (total, count) = as_call(call.expr.sql), call.states
    clause = f" FILTER (WHERE {written.condition})" if written.condition else ""
    sql = f"sum(CAST({written.arguments[0]} AS DECIMAL(20,0))){clause}"
    return replace(call, states=(replace(total, id="s_" + identity(sql), sql=sql), count))


def _call(written: FunctionCall, compile_row: Callable[[str], Expr]) -> Call:
    name = "avg" if written.name == "mean" else written.name
    if name in _ORDER_DEPENDENT:
        raise ExpressionError(f"{name} depends on the order of rows. Use min or max, or over_time for a balance.")
    for text in (*written.arguments, written.condition or ""):
        replace_calls(text, AGGREGATES, _refuse_nested)
    expr = compile_row(written.sql)
    call_id = "c_" + identity(expr.sql)
    arguments = ["1" if text == "*" else compile_row(text).sql for text in written.arguments if text]
    condition = compile_row(written.condition).sql if written.condition else None
    if not arguments:
        return Call(call_id, name, expr)
    if written.distinct and name in ("count", "sum", "avg"):
        return Call(call_id, name, expr, value=Expr(_distinct_value(arguments, condition), expr.columns, expr.fields))
    if written.distinct and name not in _EXTREMES:
        return Call(call_id, name, expr)
    fraction = arguments[1] if "percentile" in name and name in _SKETCHES and len(arguments) > 1 else ""
    return Call(call_id, name, expr, states_of(name, arguments, condition), argument=fraction)


def _refuse_nested(call: FunctionCall) -> str:
    raise ExpressionError(f"{call.name} is inside another aggregate. Aggregates cannot be nested.")


def _distinct_value(arguments: list[str], condition: str | None) -> str:
    conditions = [f"({condition})"] if condition else []
    value = arguments[0]
    if len(arguments) > 1:
        conditions += [f"({argument}) IS NOT NULL" for argument in arguments]
        value = f"named_struct({', '.join(f'{chr(39)}v{i}{chr(39)}, {a}' for i, a in enumerate(arguments))})"
    return f"CASE WHEN {' AND '.join(conditions)} THEN {value} END" if conditions else value


def states_of(name: str, arguments: list[str], condition: str | None) -> tuple[MeasureState, ...]:
    """The main state comes first."""
    value, clause = ", ".join(arguments), f" FILTER (WHERE {condition})" if condition else ""

    def state(merge: str, sql: str, *partners: MeasureState) -> MeasureState:
        return MeasureState("s_" + identity(sql), merge, sql, tuple(p.id for p in partners))  # type: ignore[arg-type]

    count = state("count", f"count({value}){clause}")
    if name in ("count", "count_if"):
        return (state("count", f"{name}({value}){clause}"),)
    if name in ("sum", "avg"):
        # The count also tells when subtracting rows has left a sum empty.
        return state("sum", f"sum({value}){clause}", count), count
    if name in _EXTREMES:
        return (state(_EXTREMES[name], f"{_EXTREMES[name]}({value}){clause}"),)
    if name in SPREADS:
        total = state("sum", f"sum(CAST({value} AS DOUBLE)){clause}", count)
        return state("squares", f"var_pop({value}){clause} * {count.sql}", count, total), count, total
    if name in _SKETCHES and len(arguments) > (1 if name == "approx_count_distinct" else 2):
        raise ExpressionError(f"{name} has a fixed accuracy here. Remove its last argument.")
    if name == "approx_count_distinct":
        return (state("hll", f"hll_sketch_agg(CAST({value} AS STRING), {HLL_PRECISION}){clause}"),)
    if name in _SKETCHES:
        count = state("count", f"count({arguments[0]}){clause}")
        return state("kll", f"kll_sketch_agg_double(CAST({arguments[0]} AS DOUBLE), {KLL_SIZE}){clause}"), count
    return ()
