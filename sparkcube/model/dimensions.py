"""A dimension, and the links by which facts reach it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from sparkcube.model.fields import Attribute, Expr, Field
from sparkcube.model.hidden import VALID_FROM, AttributeName, Hidden
from sparkcube.model.sources import Source
from sparkcube.words import Spellings

MAIN_TABLE = "@main"
"""What the expressions of a dimension call its key table."""


@dataclass(frozen=True)
class ErrorRule:
    action: Literal["convert", "discard", "fail"]
    most_rows: int | None = None
    most_share: float | None = None

    @property
    def can_fail(self) -> bool:
        return self.action == "fail" or self.most_rows is not None or self.most_share is not None

    def allows(self, errors: int, rows: int) -> bool:
        if self.most_rows is not None:
            return errors <= self.most_rows
        if self.most_share is not None:
            return errors <= self.most_share * rows
        return errors == 0 or self.action != "fail"


@dataclass(frozen=True)
class Join:
    source: Source
    on: tuple[tuple[Expr, str], ...]
    """Our expression, and its column."""


@dataclass(frozen=True)
class Dimension:
    name: str
    source: Source
    key: tuple[AttributeName, ...]
    """The hidden attributes that hold the key."""
    joins: dict[str, Join]
    attributes: dict[AttributeName, Attribute]
    hierarchies: dict[str, tuple[Field, ...]]
    duplicate_key: ErrorRule = ErrorRule("fail")
    unknown_name: str = "Unknown"
    unknown_visible: bool = True
    rising_key: bool = False
    interval_minutes: float = 0
    description: str = ""

    @property
    def sources(self) -> dict[str, Source]:
        """The key table first, under the empty name."""
        return {"": self.source} | {name: join.source for name, join in self.joins.items()}

    @cached_property
    def attribute_names(self) -> Spellings:
        """Those that users see."""
        return Spellings(name for name in self.attributes if not isinstance(name, Hidden))

    @cached_property
    def hierarchy_names(self) -> Spellings:
        return Spellings(self.hierarchies)

    @property
    def rigid(self) -> list[str]:
        return [name for name, attribute in self.attributes.items() if attribute.rigid]

    @property
    def is_dated(self) -> bool:
        return VALID_FROM in self.attributes

    @property
    def identity(self) -> tuple[str, ...]:
        """What tells one member from another: a type 2 dimension has one for each period of a key."""
        return (*self.key, VALID_FROM) if self.is_dated else self.key


@dataclass(frozen=True)
class Role:
    """How a measure group reaches a dimension."""

    name: str
    dimension: str
    key: tuple[Expr, ...]
    to: tuple[Field, ...]
    reach: tuple[Field, ...] | None = None
    """The attributes reached, when the link is above the key."""
    at: Expr | None = None
    via: str = ""
    key_not_found: ErrorRule = ErrorRule("convert")
    null_key: ErrorRule = ErrorRule("convert")
    padded: tuple[int, ...] = ()
    """The parts of the key that are CHAR on both sides, between which SQL takes no notice of trailing spaces."""

    @property
    def inputs(self) -> tuple[Expr, ...]:
        return (*self.key, self.at) if self.at else self.key

    @property
    def rules(self) -> dict[str, ErrorRule]:
        return {"key_not_found": self.key_not_found, "null_key": self.null_key}
