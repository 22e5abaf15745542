"""What a calculation is made of: measures, each perhaps moved in time or taken over a total."""

from dataclasses import dataclass

from sparkcube.model.fields import Field
from sparkcube.words import fingerprint


@dataclass(frozen=True)
class Window:
    """The periods that stand in for the current one."""

    kind: str
    """to_date, at, previous, last_year or rolling."""
    time: tuple[Field, ...]
    """A hierarchy's levels, or one date attribute."""
    level: Field | None = None
    count: int = 1


@dataclass(frozen=True)
class Total:
    """Attributes of `by` to aggregate over; with `one_level`, only the finest of them."""

    over: tuple[Field, ...] | None
    """None for all. A field with no attribute stands for its whole role."""
    one_level: bool = False


@dataclass(frozen=True)
class Term:
    measure: str
    windows: tuple[Window, ...] = ()
    """The outermost first."""
    totals: tuple[Total, ...] = ()

    @property
    def id(self) -> str:
        return "t_" + fingerprint(repr(self))
