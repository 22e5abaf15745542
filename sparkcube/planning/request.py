"""What a run was asked to do."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NotRequired, TypedDict

from sparkcube.errors import UsageError
from sparkcube.model.cube import Model
from sparkcube.words import find, fingerprint, suggest, unknown_option

PROCESS_TYPES = ("default", "full", "add", "data", "index", "clear-index", "clear", "structure")
DIMENSION_TYPES = ("default", "full", "update", "add", "data", "index", "clear")
_DIMENSION_TYPES_IN_A_RUN = ("default", "full", "update", "data", "add", "skip")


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


@dataclass(frozen=True)
class Request:
    type: str = "default"
    groups: tuple[str, ...] | None = None
    partitions: tuple[str, ...] | None = None
    dimensions: str = "default"
    through_batch: int | None = None
    batch_size: int | str | None = None
    keep_going: bool = False
    publish_each_batch: bool = False
    lazy: bool = False
    allow_empty: bool = False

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
            type=one_of(type, PROCESS_TYPES, "a cube"),
            groups=groups and tuple(spelt(name, model.groups, "measure group") for name in groups),
            partitions=as_tuple(partitions),
            dimensions=one_of(options.get("dimensions", "default"), _DIMENSION_TYPES_IN_A_RUN, "dimensions"),
            through_batch=options.get("through_batch"),
            batch_size=batch_size,
            keep_going=options.get("keep_going", False),
            publish_each_batch=options.get("publish_each_batch", False),
            lazy=options.get("lazy", False),
            allow_empty=options.get("allow_empty", False),
        )

    def __post_init__(self) -> None:
        size = self.batch_size
        if not (size is None or size == "all" or (isinstance(size, int) and size > 0)):
            raise UsageError(f"the batch size is a number of partitions, at least 1, or 'all'; not {size!r}.")
        if self.type == "structure" and self.limited:
            raise UsageError("the type 'structure' applies to the whole cube. Use 'clear' for a part of it.")
        if self.partitions == () or self.groups == ():
            raise UsageError("the list of partitions or measure groups is empty. Leave it out to process them all.")

    @property
    def limited(self) -> bool:
        return self.groups is not None or self.partitions is not None

    @property
    def reads_sources(self) -> bool:
        return self.type not in ("clear", "clear-index")

    @property
    def identity(self) -> str:
        """The same for a run and its repeat, which resumes it."""
        return fingerprint(self.type, self.groups, self.partitions, self.through_batch, self.lazy)


def one_of(text: str, known: Sequence[str], what: str) -> str:
    """Takes `ProcessClearIndex` and `clear_index` for `clear-index`."""
    spellings = {name.replace("-", ""): name for name in known}
    found = find(text.lower().removeprefix("process").replace("-", "").replace("_", ""), spellings)
    if not found:
        raise UsageError(f"'{text}' is not a process type for {what}. Choose from: {', '.join(known)}.")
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
