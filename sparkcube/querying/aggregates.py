"""The SQL of one aggregate call in an answer: from stored states, or from the inputs of facts."""

from dataclasses import dataclass

from sparkcube.model.groups import Call, MeasureState
from sparkcube.model.inputs import OverInputs
from sparkcube.model.layout import GroupLayout, value_id
from sparkcube.model.measures import states_of
from sparkcube.model.merging import average, finish, merge, wide_sum
from sparkcube.sql.signals import Signal


@dataclass(frozen=True)
class Aggregate:
    call: Call
    stored: GroupLayout
    measure: str
    """One that has the call, for an overflow to name."""
    is_lazy: bool
    """Whether the SQL may run after the question has returned, so that only the SQL itself can name the measure."""

    def from_states(self) -> str:
        """Over rows that have the call's stored columns."""
        return finish(self.call, {state.id: self._merged(state) for state in self.call.states}, self.stored.types)

    def from_values(self, column: str) -> str:
        """Of a DISTINCT aggregate, over rows that have its value in a column."""
        call, types = self.call, self.stored.types
        assert call.value is not None
        count = f"count(DISTINCT {column})"
        if call.function == "count":
            return count
        if call.function == "sum":
            return self._sum(column, types[call.id], distinct=True)
        return average(wide_sum(column, types[value_id(call.value)], distinct=True), count, types[call.id])

    def from_inputs(self, over: OverInputs) -> str:
        call = self.call
        if call.value:
            return self.from_values(over.arguments[0])
        if call.function == "sum":
            return self._sum(over.arguments[0], self.stored.types[call.id])
        if call.states and call.states[0].merge in ("hll", "kll"):
            # The same sketch as a stored one, so that both routes estimate alike.
            return finish(call, self.states_from_inputs(over), self.stored.types)
        return over.sql

    def states_from_inputs(self, over: OverInputs) -> dict[str, str]:
        """By their ids."""
        states, written = {}, states_of(self.call.function, list(over.arguments), None)
        for own, plain in zip(self.call.states, written, strict=True):
            type_ = self.stored.types[own.id]
            is_sum = own.merge == "sum"
            states[own.id] = self._sum(f"CAST({over.arguments[0]} AS {type_})", type_) if is_sum else plain.sql
        return states

    def _merged(self, state: MeasureState) -> str:
        columns, type_ = self.stored.columns, self.stored.types[state.id]
        if state.merge != "sum":
            return merge(state, columns, type_)
        total = (wide_sum if self.call.function == "avg" else self._sum)(columns[state.id], type_)
        return f"CASE WHEN sum({columns[state.partners[0]]}) <> 0 THEN {total} END"

    def _sum(self, value: str, type_: str, *, distinct: bool = False) -> str:
        argument = f"DISTINCT {value}" if distinct else value
        # Trying a sum of decimals costs time on every row.
        if type_ == "double" or (type_.startswith("decimal") and not self.is_lazy):
            return f"CAST(sum({argument}) AS {type_})"
        fail = Signal.OVERFLOW.saying(
            f"{self.measure} is too large for {type_}. Cast its values to DOUBLE in the model"
        )
        return f"CASE WHEN count({value}) > 0 THEN coalesce(try_cast(try_sum({argument}) AS {type_}), {fail}) END"
