"""What a calculation is made of: measures, each perhaps moved in time, narrowed, or taken over a total."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import TYPE_CHECKING

from sparkcube.model.fields import Field
from sparkcube.model.filters import Filter
from sparkcube.words import fingerprint

if TYPE_CHECKING:
    from sparkcube.model.formulas import Across


@dataclass(frozen=True)
class Time:
    """What a time function follows: a date attribute, a hierarchy of a role, or whichever of those a question uses."""

    role: str
    date: Field | None = None
    hierarchy: str = ""

    @property
    def name(self) -> str:
        return self.date.name if self.date else ".".join(filter(None, (self.role, self.hierarchy)))

    def goes_with(self, other: "Time") -> bool:
        """Whether the two speak of the same dates."""
        return self.role == other.role and (self.date is None or other.date in (None, self.date))


class Move(Enum):
    TO_DATE = auto()
    AT = auto()
    PREVIOUS = auto()
    LAST_YEAR = auto()
    ROLLING = auto()
    RUNNING = auto()


@dataclass(frozen=True)
class Window:
    """Maps the dates of a cell to other dates."""

    move: Move
    time: Time
    level: Field | None = None
    period: str = ""
    """In place of a level: the year, quarter, month or week, which is known by its length."""
    count: int = 1


@dataclass(frozen=True)
class Total:
    """Attributes of `by` to aggregate over; with `one_level`, only the finest of them."""

    over: tuple[Field, ...] | None
    """None for all. A field with no attribute stands for its whole role."""
    one_level: bool = False


@dataclass(frozen=True)
class PartOf:
    """The cell as a part of a total. A balance is then taken at the total's dates, so that the parts add up."""

    total: Total


@dataclass(frozen=True)
class Ignoring:
    over: tuple[Field, ...]
    """As those of `Total`."""


@dataclass(frozen=True)
class Narrowed:
    filters: tuple[Filter, ...]


Scope = Window | Total | PartOf | Ignoring | Narrowed


@dataclass(frozen=True)
class Term:
    subject: "str | Across"
    """A measure or a calculation, by its name, or a formula across members."""
    scopes: tuple[Scope, ...] = ()
    """The outermost first."""

    @cached_property
    def id(self) -> str:
        return "t_" + fingerprint(repr(self))
