"""The steps of a run that publishes a state which is already built."""

from sparkcube.results.runs import Action, Step
from sparkcube.store.state import CubeState, Partition


def steps_between(old: CubeState | None, new: CubeState, origin: str) -> list[Step]:
    """A partition is named if its facts differ. One whose cells only follow other members is not."""
    before = {
        (name, p.label): p for name, group in (old.groups if old else {}).items() for p in group.partitions.values()
    }
    after = {(name, p.label): p for name, group in new.groups.items() for p in group.partitions.values()}
    steps = []
    for key, p in sorted((before | after).items(), key=lambda item: (item[0][0], item[1].key.order)):
        if key not in after:
            steps.append(Step(*key, Action.DROP, f"it is not in {origin}", rows_lost=p.tally.rows))
        elif key in before and _are_alike(before[key], p):
            steps.append(Step(*key, Action.SKIP, "it has the same facts", frozen=bool(p.frozen)))
        else:
            steps.append(Step(*key, Action.COPY, f"as it is in {origin}", frozen=bool(p.frozen)))
    return steps


def _are_alike(a: Partition, b: Partition) -> bool:
    return (a.tally, a.aggregations) == (b.tally, b.aggregations)
