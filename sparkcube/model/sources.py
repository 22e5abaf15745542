"""Where rows come from."""

from dataclasses import dataclass, field
from typing import Annotated

import pydantic


@dataclass(frozen=True)
class Location:
    """A path or URI, or a catalog name."""

    name: str
    is_path: bool

    def __str__(self) -> str:
        return self.name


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
