"""Which stored aggregation answers: the smallest that holds every attribute asked for."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass

from sparkcube.errors import QueryError
from sparkcube.model.fields import Field
from sparkcube.model.groups import Call
from sparkcube.model.hidden import visible_name
from sparkcube.model.layout import Aggregation, value_id
from sparkcube.store.state import CubeState
from sparkcube.words import counted, find, some

FACTS = "facts"

Sizes = Callable[[str, str], Mapping[str, int]]
"""The number of rows of each aggregation, given a measure group and a layer."""


@dataclass(frozen=True)
class Choice:
    aggregation: Aggregation | None
    reason: str


def choose(
    state: CubeState, group: str, call: Call | None, fields: Collection[Field], sizes: Sizes, using: str | None
) -> Choice:
    """Where to get a call, by these fields. With no call, any rows that have the fields will do."""
    stored = state.layout.groups[group]
    if using == FACTS:
        return Choice(None, "the facts were asked for")
    if call and not call.states and not call.value:
        return Choice(None, f"{call.function} does not roll up")
    value = value_id(call.value) if call and call.value else ""
    kind = [each for each in stored.aggregations.values() if each.value == value or call is None]

    def lacks(aggregation: Aggregation) -> list[Field]:
        return [field for field in fields if not any(stored.holds(held, field) for held in aggregation.fields)]

    holding = [each for each in kind if not lacks(each)]
    ready = [each for each in holding if each.id in state.complete(group)]
    if using and call and not value:
        if not (name := find(using, (each.name for each in ready))):
            raise QueryError(
                f"[{using}] cannot answer this. Those that can: {some([*(f'[{a.name}]' for a in ready), FACTS], 9)}."
            )
        return Choice(next(each for each in ready if each.name == name), "it was asked for")
    if ready:
        ready = [each for each in ready if each.layer == "cells"] or ready
        if len(ready) == 1 or ready[0].value:
            return Choice(
                ready[0], f"the only {'layer of distinct values' if value else 'aggregation'} with all that is asked"
            )
        rows = sizes(group, "cells")
        best = min(ready, key=lambda each: (rows.get(each.id, 0), len(each.fields)))
        return Choice(
            best, f"the smallest of {len(ready)} that can answer, with {counted(rows.get(best.id, 0), 'cell')}"
        )
    if holding:
        return Choice(None, f"[{holding[0].name}] is not built for every partition")
    nowhere = [field for field in fields if all(field in lacks(each) for each in kind)]
    missing = sorted({field._replace(attribute=visible_name(field.attribute)).name for field in nowhere})
    together = some(sorted(field.name for field in fields if not field.hidden), 9)
    return Choice(None, f"no aggregation has {some(missing, 9) if missing else f'all of {together}'}")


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
