"""The SQL of one aggregate call in an answer: from stored states, or from the inputs of facts."""

from sparkcube.model.groups import Call, MeasureState
from sparkcube.model.inputs import OverInputs
from sparkcube.model.layout import GroupLayout, value_id
from sparkcube.model.measures import states_of
from sparkcube.model.merging import average, checked_sum, finish, merge, wide_sum


def from_states(call: Call, stored: GroupLayout, measure: str) -> str:
    """Over rows that have the call's stored columns."""

    def merged(state: MeasureState) -> str:
        own, type_ = stored.columns[state.id], stored.types[state.id]
        if state.merge != "sum":
            return merge(state, stored.columns, type_)
        total = wide_sum(own, type_) if call.function == "avg" else checked_sum(own, type_, measure)
        return f"CASE WHEN sum({stored.columns[state.partners[0]]}) <> 0 THEN {total} END"

    return finish(call, {state.id: merged(state) for state in call.states}, stored.types)


def from_values(call: Call, column: str, stored: GroupLayout, measure: str) -> str:
    """Of a DISTINCT aggregate, over rows that have its value in a column."""
    assert call.value is not None
    count, type_ = f"count(DISTINCT {column})", stored.types[call.id]
    if call.function == "count":
        return count
    if call.function == "sum":
        return checked_sum(column, type_, measure, distinct=True)
    return average(wide_sum(column, stored.types[value_id(call.value)], distinct=True), count, type_)


def from_inputs(call: Call, over: OverInputs, stored: GroupLayout, measure: str) -> str:
    if call.value:
        return from_values(call, over.arguments[0], stored, measure)
    if call.function == "sum":
        return checked_sum(over.arguments[0], stored.types[call.id], measure)
    if call.states and call.states[0].merge in ("hll", "kll"):
        # The same sketch as a stored one, so that both routes estimate alike.
        return finish(call, states_from_inputs(call, over, stored, measure), stored.types)
    return over.sql


def states_from_inputs(call: Call, over: OverInputs, stored: GroupLayout, measure: str) -> dict[str, str]:
    """By their ids."""
    states = {}
    for own, written in zip(call.states, states_of(call.function, list(over.arguments), None), strict=True):
        type_ = stored.types[own.id]
        summed = checked_sum(f"CAST({over.arguments[0]} AS {type_})", type_, measure)
        states[own.id] = summed if own.merge == "sum" else written.sql
    return states
