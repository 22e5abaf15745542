"""Which stored aggregation answers: the smallest that holds, or determines, every attribute asked for."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from sparkcube.errors import QueryError
from sparkcube.model.fields import Field
from sparkcube.model.groups import Call
from sparkcube.model.layout import Aggregation, value_id
from sparkcube.model.names import reaches
from sparkcube.store.names import CELLS
from sparkcube.store.state import CubeState
from sparkcube.words import counted, find, some

FACTS = "facts"


@dataclass(frozen=True)
class Choice:
    aggregation: Aggregation | None
    reason: str


@dataclass(frozen=True)
class Router:
    """A `call` of None is content with any rows that have the fields."""

    state: CubeState
    sizes: Callable[[str, str], Mapping[str, int]]
    """The number of rows of each aggregation, given a measure group and a layer."""
    determines: Callable[[Collection[Field], Collection[Field]], bool]
    """Whether some fields of a role settle others."""
    using: str | None = None
    restricted: frozenset[Field] = frozenset()
    """The fields of the restriction, which every read needs."""

    def any(self, group: str, fields: Collection[Field]) -> Choice:
        return self.choose(group, None, fields)

    def choose(self, group: str, call: Call | None, fields: Collection[Field]) -> Choice:
        fields = self.with_restricted(group, fields)
        if self.using == FACTS and call:
            return Choice(None, "the facts were asked for")
        if call and not call.states and not call.value:
            return Choice(None, f"{call.function} does not roll up")
        if self.using and call and not call.value:
            return self._named(group, self._ready(group, call), fields)
        ready = self._ready(group, call)
        if holding := [each for each in ready if not self._lacks(group, each, fields)]:
            return self._smallest(group, holding)
        for each in self._by_size(group, [each for each in ready if self._may_determine(group, each, fields)]):
            if self._determines(group, each, fields):
                found = some(sorted({field.owner.name for field in self._lacks(group, each, fields)}), 9)
                return Choice(each, f"no aggregation has {found}, and this is the smallest whose members determine it")
        return Choice(None, self._why_none(group, call, fields))

    def holds(self, group: str, call: Call | None, fields: Collection[Field]) -> bool:
        """Whether an aggregation has the fields as they stand; the one that was asked for, if one was."""
        ready = self._ready(group, call)
        if self.using and call and not call.value:
            ready = [each for each in ready if find(self.using, [each.name])]
        return any(not self._lacks(group, each, self.with_restricted(group, fields)) for each in ready)

    def determined(self, group: str, call: Call | None, fields: Collection[Field]) -> bool:
        """Whether an aggregation has them or determines them."""
        fields = self.with_restricted(group, fields)
        return any(self._determines(group, each, fields) for each in self._ready(group, call))

    def can_restrict(self, group: str) -> bool:
        return all(reaches(self.state.layout.model.groups[group], field) for field in self.restricted)

    def with_restricted(self, group: str, fields: Collection[Field]) -> set[Field]:
        return {*fields, *(self.restricted if self.can_restrict(group) else ())}

    def _of_kind(self, group: str, call: Call | None) -> list[Aggregation]:
        if call and not call.states and not call.value:
            return []
        value = value_id(call.value) if call and call.value else ""
        aggregations = self.state.layout.groups[group].aggregations.values()
        return [each for each in aggregations if each.value == value or call is None]

    def _ready(self, group: str, call: Call | None) -> list[Aggregation]:
        complete = set(self.state.ready(group))
        return [each for each in self._of_kind(group, call) if each.id in complete]

    def _lacks(self, group: str, aggregation: Aggregation, fields: Collection[Field]) -> list[Field]:
        stored = self.state.layout.groups[group]
        return [field for field in fields if stored.holder(aggregation, field) is None]

    def _may_determine(self, group: str, aggregation: Aggregation, fields: Collection[Field]) -> bool:
        roles = {field.role for field in aggregation.fields if field.role}
        return all(field.role in roles for field in self._lacks(group, aggregation, fields))

    def _determines(self, group: str, aggregation: Aggregation, fields: Collection[Field]) -> bool:
        lacking = self._lacks(group, aggregation, fields)
        return self._may_determine(group, aggregation, fields) and all(
            self.determines([f for f in aggregation.fields if f.role == role], [f for f in lacking if f.role == role])
            for role in sorted({field.role for field in lacking})
        )

    def _named(self, group: str, ready: Sequence[Aggregation], fields: Collection[Field]) -> Choice:
        for each in ready:
            if find(self.using or "", [each.name]) and self._determines(group, each, fields):
                return Choice(each, "it was asked for")
        able = [f"[{each.name}]" for each in ready if not self._lacks(group, each, fields)]
        raise QueryError(f"[{self.using}] cannot answer this. Those that can: {some([*able, FACTS], 9)}.")

    def _by_size(self, group: str, aggregations: Sequence[Aggregation]) -> list[Aggregation]:
        rows = self.sizes(group, CELLS) if aggregations[1:] else {}
        return sorted(aggregations, key=lambda each: (each.layer != CELLS, rows.get(each.id, 0), len(each.fields)))

    def _smallest(self, group: str, holding: Sequence[Aggregation]) -> Choice:
        holding = [each for each in holding if each.layer == CELLS] or holding[:1]
        if len(holding) == 1:
            kind = "layer of distinct values" if holding[0].value else "aggregation"
            return Choice(holding[0], f"the only {kind} with all that is asked")
        best = self._by_size(group, holding)[0]
        cells = counted(self.sizes(group, CELLS).get(best.id, 0), "cell")
        return Choice(best, f"the smallest of {len(holding)} that can answer, with {cells}")

    def _why_none(self, group: str, call: Call | None, fields: Collection[Field]) -> str:
        lacks = {each: self._lacks(group, each, fields) for each in self._of_kind(group, call)}
        if unbuilt := [each for each, lacking in lacks.items() if not lacking]:
            return f"[{unbuilt[0].name}] is not built for every partition"
        nowhere = sorted({f.owner.name for f in fields if all(f in lacking for lacking in lacks.values())})
        together = some(sorted({field.owner.name for field in fields if not field.owner.hidden}), 9)
        return f"no aggregation has {some(nowhere, 9) if nowhere else f'all of {together}'}"


def gaps(state: CubeState, groups: Iterable[str]) -> list[str]:
    """What an answer from these measure groups leaves out."""
    out = []
    for name in groups:
        group = state.groups[name]
        unprocessed = [p.label for p in group.partitions.values() if not p.read]
        behind = [p.label for p in group.partitions.values() if p.read and p.behind]
        if group.read is None:
            out.append(f"{name} is not processed, so answers leave out all its facts")
        if unprocessed:
            out.append(f"{name} is partly processed: answers leave out {some(unprocessed)}")
        if behind:
            out.append(
                f"{name} is partly processed: the last run left {some(behind)} at an earlier version of the source"
            )
    return out
