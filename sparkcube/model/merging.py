"""The SQL that merges stored states, and finishes them into the value of an aggregate."""

import re
from collections.abc import Mapping

from sparkcube.model.groups import Call, MeasureState
from sparkcube.model.measures import KLL_SIZE, SPREADS
from sparkcube.sql.decimals import digits, unscaled
from sparkcube.sql.expressions import as_call


def in_whole_numbers(
    states: Mapping[str, MeasureState], types: Mapping[str, str], columns: Mapping[str, str]
) -> dict[str, str]:
    """Faster SQL, by id, for the decimal sums that allow it and for their counts. It fails where they overflow."""
    out = {}
    for state in states.values():
        if state.merge != "sum" or not types[state.id].startswith("decimal"):
            continue
        call = as_call(state.sql)
        found = unscaled(call.arguments[0], columns)
        if found and found[1] == digits(types[state.id])[1]:
            rest = f"({found[0]})" + (f" FILTER (WHERE {call.condition})" if call.condition else "")
            out[state.id] = f"CAST(CAST(sum{rest} AS decimal(20,0)) * 1e-{found[1]}BD AS {types[state.id]})"
            out[state.partners[0]] = f"count{rest}"
    return out


def merge(state: MeasureState, column: Mapping[str, str], type_: str) -> str:
    """An aggregate that merges rows of a state. `column` has the column of each state id."""
    own = column[state.id]
    match state.merge:
        case "count":
            return f"CAST(sum({own}) AS BIGINT)"
        case "sum":
            return f"CASE WHEN sum({column[state.partners[0]]}) <> 0 THEN CAST(sum({own}) AS {type_}) END"
        case "squares":
            # The spread between the parts' means, as covariances: squaring large means would lose it.
            count, total = (column[partner] for partner in state.partners)
            mean = f"{total} / nullif({count}, 0)"
            between = (
                f"covar_pop({total}, {mean}) - sum({total}) / nullif(sum({count}), 0) * covar_pop({count}, {mean})"
            )
            return f"sum({own}) + count({total}) * abs({between})"
        case "hll":
            return f"hll_union_agg({own})"
        case "kll":
            return f"kll_merge_agg_double({own}, {KLL_SIZE})"
        case _:
            return f"{state.merge}({own})"


def wide_sum(value: str, type_: str, *, distinct: bool = False) -> str:
    """A sum on the way to an average, which Spark gives for BIGINTs whose sum does not fit in one."""
    value = f"CAST({value} AS decimal(20,0))" if type_ == "bigint" else value
    return f"sum({'DISTINCT ' if distinct else ''}{value})"


def finish(call: Call, merged: Mapping[str, str], types: Mapping[str, str]) -> str:
    """The value of a call, in the type that Spark gives it. `merged` has the SQL of each merged state."""
    main, *others = (f"({merged[state.id]})" for state in call.states)
    if call.function in ("count", "count_if"):
        return f"coalesce({main}, 0)"
    if call.function == "avg":
        return average(main, others[0], types[call.id])
    if call.function in SPREADS:
        rows = others[0] if call.function.endswith("_pop") else f"{others[0]} - 1"
        variance = f"{main} / nullif({rows}, 0)"
        return variance if call.function.startswith("var") else f"sqrt({variance})"
    if call.states[0].merge == "hll":
        return f"coalesce(hll_sketch_estimate({main}), 0)"
    if call.states[0].merge == "kll":
        quantile = f"kll_sketch_get_quantile_double({main}, CAST({call.argument} AS DOUBLE))"
        return f"CASE WHEN {others[0]} > 0 THEN CAST({quantile} AS {types[call.id]}) END"
    return main


def average(total: str, count: str, type_: str) -> str:
    count = f"nullif({count}, 0)"
    decimal = re.fullmatch(r"decimal\(\d+,(\d+)\)", type_)
    if not decimal:
        return f"CAST({total} AS DOUBLE) / {count}"
    # Spark keeps only six digits when it divides a wide decimal, so the remainder is divided apart.
    scale = int(decimal[1])
    rest = f"CAST({total} % {count} AS decimal({min(15 + scale, 38)},{scale}))"
    whole = f"CAST(({total} - {total} % {count}) / {count} AS decimal({max(37 - scale, 1)},0))"
    return f"CAST({whole} + CAST({rest} / {count} AS decimal({scale + 1},{scale})) AS {type_})"


def average_type(type_: str) -> str:
    """The type of Spark's avg."""
    decimal = re.fullmatch(r"decimal\((\d+),(\d+)\)", type_)
    return f"decimal({min(int(decimal[1]) + 4, 38)},{min(int(decimal[2]) + 4, 38)})" if decimal else "double"
