"""What a run does to one partition."""

from dataclasses import dataclass
from enum import Enum, auto

from sparkcube.planning.changes import Appended, Finding, Impact
from sparkcube.results.runs import Action
from sparkcube.store.names import LAYERS, group_id
from sparkcube.store.state import Folder, Partition, Reading


class Scope(Enum):
    """Why a task is part of a run, or is not."""

    ASKED = auto()
    TIED = auto()
    """Asked for, and it must be published together with the new model and members."""
    TAKEN_IN = auto()
    """Not asked for, but tied in the same way."""
    LEFT_OUT = auto()


@dataclass(frozen=True)
class Task:
    """`keep` and `build` hold aggregation ids, TALLY, ERRORS and DETAIL. What is in neither is removed."""

    group: str
    built: Partition
    found: Finding
    action: Action
    reason: str
    read: Reading | None = None
    """What the partition equals once the task is done."""
    scope: Scope = Scope.ASKED
    rows: int = 0
    keep: frozenset[str] = frozenset()
    build: frozenset[str] = frozenset()
    """Computed from all the partition's rows."""
    appended: Appended | None = None
    """New rows, which are merged into what is kept."""
    moved: Impact | None = None
    """Facts of changed members, which are moved between kept cells."""
    freezes: bool = False
    """The partition is frozen from when the task is done."""

    @property
    def due(self) -> bool:
        return self.action != Action.SKIP and self.scope != Scope.LEFT_OUT

    @property
    def tied(self) -> bool:
        return self.scope in (Scope.TIED, Scope.TAKEN_IN)

    @property
    def folders(self) -> set[Folder]:
        untouched = set() if self.appended or self.moved else self.keep
        layers = set(LAYERS) - untouched
        return {Folder(layer, group_id(self.group), self.built.folder) for layer in layers}
