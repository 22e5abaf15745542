"""The attributes that sparkcube adds to a model, which users never see."""

import re
from collections.abc import Iterable
from enum import StrEnum
from typing import Annotated, Self

from pydantic import AfterValidator


class Purpose(StrEnum):
    KNOWN = "known"
    """True for a member, and NULL for Unknown."""
    KEY = "key"
    """A column of the dimension's key or, with an owner, of that attribute's."""
    ORDER = "order"
    LINK = "link"
    """The key by which a reference dimension is reached."""
    VALID_FROM = "from"
    VALID_TO = "to"
    CODE = "code"
    """A number that stands for several attributes while facts are grouped."""


class Hidden(str):
    """The name of such an attribute. It is text too, as it names a column; no user's name can have its `#`."""

    purpose: Purpose
    owner: str
    """The visible attribute that it serves, if it serves one."""
    tag: str
    """Tells apart several of one purpose."""

    def __new__(cls, purpose: Purpose, owner: str = "", tag: str | int = "") -> Self:
        name = super().__new__(cls, f"{owner}#{purpose}{tag}")
        name.purpose, name.owner, name.tag = purpose, owner, str(tag)
        return name

    def __getnewargs__(self) -> tuple[Purpose, str, str]:  # type: ignore[override]
        return self.purpose, self.owner, self.tag


KNOWN = Hidden(Purpose.KNOWN)
VALID_FROM = Hidden(Purpose.VALID_FROM)
VALID_TO = Hidden(Purpose.VALID_TO)


def visible_name(name: str) -> str:
    """The attribute that a user knows this one by; empty for one that serves a whole dimension."""
    return name.owner if isinstance(name, Hidden) else name


def serving(owner: str, names: Iterable[str], *purposes: Purpose) -> list[str]:
    """Those of the names that serve an attribute for one of the purposes."""
    return [name for name in names if isinstance(name, Hidden) and name.owner == owner and name.purpose in purposes]


def _from_stored(text: str) -> str:
    parts = re.fullmatch(rf"([^#]*)#({'|'.join(Purpose)})(.*)", text)
    return Hidden(Purpose(parts[2]), parts[1], parts[3]) if parts else text


AttributeName = Annotated[str, AfterValidator(_from_stored)]
"""A visible name, or a `Hidden` one, which is again that when a stored model is read."""
