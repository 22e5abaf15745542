"""Where rows come from."""

from dataclasses import dataclass, field
from typing import Annotated

import pydantic

from sparkcube.words import fold


@dataclass(frozen=True)
class Location:
    """A path or URI, or a catalog name."""

    name: str
    is_path: bool

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Inbox:
    """Whose pushed rows these are: a measure group's, or a dimension's, which the cubes of a store share."""

    cube: str
    """Empty for a dimension."""
    name: str
    """A joined table is `dimension.join`."""

    @property
    def folded(self) -> "Inbox":
        return Inbox(fold(self.cube), fold(self.name))


@dataclass(frozen=True)
class Source:
    location: Location
    format: str = "delta"
    identity: str = ""
    """Tells apart sources that only their options locate, such as JDBC tables."""
    pushed: bool = False
    options: Annotated[dict[str, str], pydantic.Field(exclude=True)] = field(
        default_factory=dict, repr=False, compare=False
    )
    """Never stored, as they can hold a password."""
    inbox: Inbox | None = field(default=None, compare=False)
    """What a pushed source's table is looked up by. None in a stored model means its own place in it."""
