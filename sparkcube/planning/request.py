"""What a run was asked to do."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple, NotRequired, TypedDict, TypeVar

from sparkcube.errors import UsageError
from sparkcube.model.cube import Model
from sparkcube.model.fields import Expr
from sparkcube.results.runs import ProcessType
from sparkcube.words import find, fingerprint, suggest, unknown_option

T = TypeVar("T", bound=StrEnum)


class DimensionType(StrEnum):
    """What a run is asked to do to dimensions."""

    DEFAULT = "default"
    FULL = "full"
    UPDATE = "update"
    ADD = "add"
    DATA = "data"
    INDEX = "index"
    CLEAR = "clear"
    SKIP = "skip"


DIMENSION_TYPES_ALONE = [each for each in DimensionType if each != DimensionType.SKIP]
DIMENSION_TYPES_IN_A_RUN = [each for each in DimensionType if each not in (DimensionType.INDEX, DimensionType.CLEAR)]


class RunOptions(TypedDict):
    """The keywords that `plan` and `process` share; docs/processing.md explains them."""

    measure_groups: NotRequired[str | Sequence[str] | None]
    dimensions: NotRequired[str]
    through_batch: NotRequired[int | None]
    errors: NotRequired[Mapping[str, Any] | None]
    keep_going: NotRequired[bool]
    publish_each_batch: NotRequired[bool]
    lazy: NotRequired[bool]
    allow_empty: NotRequired[bool]
    hold: NotRequired[bool]
    thaw: NotRequired[str | Sequence[str] | None]


class Retracted(NamedTuple):
    """The pushed batch that was taken out just before the run."""

    name: str
    batch_id: int


class Erasure(NamedTuple):
    """What frozen partitions give up: the facts of a measure group that meet a condition, or a dimension's members."""

    name: str
    condition: Expr | None = None
    partitions: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Request:
    type: ProcessType = ProcessType.DEFAULT
    groups: tuple[str, ...] | None = None
    partitions: tuple[str, ...] | None = None
    dimensions: DimensionType = DimensionType.DEFAULT
    through_batch: int | None = None
    batch_size: int | str | None = None
    keep_going: bool = False
    publish_each_batch: bool = False
    lazy: bool = False
    allow_empty: bool = False
    hold: bool = False
    thaw: tuple[str, ...] | None = None
    erase: Erasure | None = None
    retracted: Retracted | None = None
    # A run adds the next five to its own request, as it learns.
    due_dimensions: frozenset[str] = frozenset()
    """Those to update even within their interval."""
    rereads: int = 0
    """How often it has found that a source was not as it had been."""
    careful: bool = False
    """Trust no log and pass over no file: scan the facts, and rebuild what differs."""
    afresh: bool = False
    """Start from the published cube, whatever is held or staged."""
    keeps_old_values: bool = False
    """Keep each layer of distinct values that the model's edit would replace."""

    @classmethod
    def asked(
        cls,
        model: Model,
        type: str,
        partitions: str | Sequence[str] | None,
        batch_size: int | str | None,
        options: RunOptions,
    ) -> "Request":
        if problem := unknown_option(options, RunOptions.__annotations__):
            raise UsageError(problem)
        groups = as_tuple(options.get("measure_groups"))
        return cls(
            type=one_of(type, ProcessType, "a cube"),
            groups=None if groups is None else tuple(spelt(name, model.groups, "measure group") for name in groups),
            partitions=as_tuple(partitions),
            dimensions=one_of(options.get("dimensions", "default"), DIMENSION_TYPES_IN_A_RUN, "dimensions"),
            through_batch=options.get("through_batch"),
            batch_size=batch_size,
            keep_going=options.get("keep_going", False),
            publish_each_batch=options.get("publish_each_batch", False),
            # Checks are of the whole cube, so nothing would be published any sooner.
            lazy=options.get("lazy", False) and not model.checks,
            allow_empty=options.get("allow_empty", False),
            hold=options.get("hold", False),
            thaw=as_tuple(options.get("thaw")),
        )

    def __post_init__(self) -> None:
        size = self.batch_size
        if not (size is None or size == "all" or (isinstance(size, int) and size > 0)):
            raise UsageError(f"the batch size is a number of partitions, at least 1, or 'all'; not {size!r}.")
        if self.type == ProcessType.STRUCTURE and self.limited:
            raise UsageError("the type 'structure' applies to the whole cube. Use 'clear' for a part of it.")
        if self.thaw and self.type in (ProcessType.ADD, ProcessType.INDEX):
            raise UsageError(f"a thawed partition is rebuilt, which the type '{self.type}' cannot do. Use the default.")
        if self.partitions == () or self.groups == ():
            raise UsageError("the list of partitions or measure groups is empty. Leave it out to process them all.")

    @property
    def limited(self) -> bool:
        return self.groups is not None or self.partitions is not None

    @property
    def whole(self) -> bool:
        """Whether it leaves every partition current."""
        return self.type in (ProcessType.DEFAULT, ProcessType.FULL, ProcessType.ADD) and not self.limited

    @property
    def reads_sources(self) -> bool:
        return self.type not in (ProcessType.CLEAR, ProcessType.CLEAR_INDEX)

    @property
    def identity(self) -> str:
        """The same for a run and its repeat, which resumes it."""
        undoing = [self.thaw, repr(self.erase)] if self.thaw or self.erase else []
        return fingerprint(self.type, self.groups, self.partitions, self.through_batch, self.lazy, *undoing)

    def allows_empty(self, name: str) -> bool:
        """Of the source of a measure group or a dimension."""
        return self.allow_empty or (self.retracted is not None and self.retracted.name == name)

    def dimension_type(self, name: str) -> DimensionType:
        return DimensionType.UPDATE if name in self.due_dimensions else self.dimensions


def one_of(text: str, known: Iterable[T], what: str) -> T:
    """Takes `ProcessClearIndex` and `clear_index` for `clear-index`."""
    spellings = {name.replace("-", ""): name for name in known}
    found = find(text.lower().removeprefix("process").replace("-", "").replace("_", ""), spellings)
    if not found:
        raise UsageError(f"'{text}' is not a process type for {what}. Choose from: {', '.join(spellings.values())}.")
    return spellings[found]


def spelt(name: str, known: Collection[str], what: str) -> str:
    """As the model spells it."""
    found = find(name, known)
    if not found:
        raise UsageError(f"the model has no {what} '{name}'.{suggest(name, known)}")
    return found


def as_tuple(value: str | Sequence[str] | None) -> tuple[str, ...] | None:
    if value is None:
        return None
    return (str(value),) if isinstance(value, str | int) else tuple(map(str, value))
