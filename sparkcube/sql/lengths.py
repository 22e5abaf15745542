"""CHAR and VARCHAR. Spark shows both as text, and keeps the declared type in a column's metadata."""

import re
from collections.abc import Mapping
from typing import Any

DECLARED_TYPE = "__CHAR_VARCHAR_TYPE_STRING"


def declared_type(metadata: Mapping[str, Any] | None) -> str:
    """Such as `varchar(3)` or `array<char(5)>`; empty for a column with no length in its type."""
    return str((metadata or {}).get(DECLARED_TYPE, "")).lower()


def is_padded(type_: str) -> bool:
    """Whether the type has a CHAR, which Spark pads with spaces as it reads and compares it."""
    return bool(re.search(r"\bchar\(", type_))


def as_stored(type_: str) -> str:
    """A CHAR is stored as plain text."""
    return "string" if char_length(type_) else type_


def char_length(type_: str) -> int | None:
    match = re.fullmatch(r"char\((\d+)\)", type_)
    return int(match[1]) if match else None
