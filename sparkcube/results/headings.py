"""What an answer says about itself, in its Arrow metadata."""

from dataclasses import dataclass
from enum import StrEnum

NOTES = b"notes"
"""Of the table: why a column is NULL throughout, one reason a line."""


class Kind(StrEnum):
    PLAIN = ""
    MEMBER = "member"
    MEASURE = "measure"
    SUBTOTAL = "subtotal"
    """How many of the last member columns a row sums over."""


@dataclass(frozen=True)
class Heading:
    """Of one column. Each part that is not empty is a key of its field's metadata."""

    kind: Kind
    format: str = ""
