"""The words in which a run refuses to harm frozen partitions."""

from collections.abc import Collection, Iterable

from sparkcube.errors import UsageError
from sparkcube.planning import labels
from sparkcube.store.state import CubeState, Partition
from sparkcube.words import counted, some

MOST_LISTED = 12


def destroying(state: CubeState, group: str, partitions: Collection[Partition], cause: str, remedy: str) -> UsageError:
    return UsageError(
        f"{cause} would destroy {counted(len(partitions), 'frozen partition')} of {group} "
        f"({some(labels_of(partitions))}). The cube is unchanged. {remedy}; or pass "
        f"{thaw_option(state, group, partitions)} to rebuild from what the source has now, which drops any partition "
        "whose rows were purged."
    )


def thaw_option(state: CubeState, group: str, partitions: Collection[Partition]) -> str:
    """One that thaws these and no others, as what it thaws may be lost."""
    names = labels_of(partitions)
    span, keys = f"{names[0]}..{names[-1]}", [p.key for p in state.groups[group].partitions.values()]
    owner = f"{group}:" if len(state.groups) > 1 else ""
    if len(names) == 1:
        return f'thaw="{owner}{names[0]}" (--thaw)'
    try:
        if labels.select([span], keys) == set(names):
            return f'thaw="{owner}{span}" (--thaw)'
    except UsageError:
        pass  # their names do not sort as their values do
    listed = some((f'"{owner}{name}"' for name in names), MOST_LISTED)
    return f"thaw=[{listed}] (--thaw)"


def labels_of(partitions: Iterable[Partition]) -> list[str]:
    return [p.label for p in sorted(partitions, key=lambda p: p.key.order)]
