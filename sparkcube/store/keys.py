"""What a partition is: its typed values. Its name and its place in the order follow from them."""

import re
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple

from sparkcube.model.layout import DATE_TYPES, Layout, is_numeric

Rank = tuple[Decimal, list[tuple[int, str]]]


class KeyPart(NamedTuple):
    """One of the attributes that a measure group is partitioned by."""

    column: str
    """Its stored column, which is named after its definition."""
    type: str
    level: str = ""
    hidden: bool = False
    """It is the key that tells apart the members of the part before it."""


@dataclass(frozen=True)
class PartitionKey:
    parts: tuple[KeyPart, ...] = ()
    values: tuple[str | None, ...] = ()
    """As Spark casts them to text."""

    @cached_property
    def label(self) -> str:
        text = ""
        for part, value in zip(self.parts, self.values, strict=True):
            text += f" ({value})" if part.hidden else "/" + _name(part.level, value)
        return text[1:] or "all"

    @cached_property
    def order(self) -> list[Rank]:
        """Numbers by size, dates by time, text with 9 before 10, and NULL last."""
        return [_rank(part.type, value) for part, value in zip(self.parts, self.values, strict=True)]

    @property
    def number(self) -> Decimal | None:
        """Its value, if that is a single number."""
        if len(self.parts) == 1 and is_numeric(self.parts[0].type):
            return as_number(self.values[0] or "")
        return None


def key_parts(layout: Layout, group: str) -> tuple[KeyPart, ...]:
    stored = layout.groups[group]
    return tuple(
        KeyPart(stored.columns[field.alias], stored.type_of(field), field.level, field.hidden)
        for field in layout.partition_fields(group)
    )


def as_number(text: str) -> Decimal | None:
    return Decimal(text) if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?(E[-+]?[0-9]{1,3})?", text) else None


def in_order(text: str) -> list[tuple[int, str]]:
    """A sort key under which 9 comes before 10."""
    return [(int(part), "") if i % 2 else (-1, part) for i, part in enumerate(re.split(r"([0-9]{1,30})", text))]


def _rank(type_: str, value: str | None) -> Rank:
    if value is None:
        return Decimal("Infinity"), []
    if is_numeric(type_):
        return as_number(value) or Decimal(0), []
    if type_ in DATE_TYPES and (year := re.match(r"[-+]?[0-9]+", value)):
        return Decimal(year[0]), in_order(value)
    return Decimal(0), in_order(value)


def _name(level: str, value: str | None) -> str:
    if not value:
        return "NULL" if value is None else "''"
    if level in ("", "year", "day") or not re.fullmatch(r"(?!0000)\d{4}-\d\d-\d\d", value):
        return value
    day = date.fromisoformat(value)
    year, week, _ = day.isocalendar()
    return {"month": value[:7], "quarter": f"{value[:4]}-Q{(day.month + 2) // 3}", "week": f"{year}-W{week:02}"}[level]
