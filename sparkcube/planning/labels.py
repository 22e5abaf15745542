"""What partitions are called, and which of them a user's list picks."""

import re
from collections.abc import Iterable, Sequence
from datetime import date

from sparkcube.errors import UsageError
from sparkcube.model.fields import Field
from sparkcube.words import find, suggest


def label(fields: Sequence[Field], values: Sequence[str | None]) -> str:
    text = ""
    for field, value in zip(fields, values, strict=True):
        text += f" ({value})" if field.hidden else "/" + _period(field.level, value)
    return text[1:] or "all"


def _period(level: str, value: str | None) -> str:
    if not value:
        return "NULL" if value is None else "''"
    if level in ("", "year", "day") or not re.fullmatch(r"(?!0000)\d{4}-\d\d-\d\d", value):
        return value
    day = date.fromisoformat(value)
    year, week, _ = day.isocalendar()
    return {"month": value[:7], "quarter": f"{value[:4]}-Q{(day.month + 2) // 3}", "week": f"{year}-W{week:02}"}[level]


def in_order(text: str) -> list[tuple[int, str]]:
    """A sort key under which 9 comes before 10."""
    return [(int(part), "") if i % 2 else (-1, part) for i, part in enumerate(re.split(r"([0-9]{1,30})", text))]


def select(wanted: Iterable[str], labels: Iterable[str]) -> set[str]:
    """The labels picked by names and by ranges, `first..last`, which include both ends and may omit either."""
    known = sorted(set(labels), key=in_order)
    picked: set[str] = set()
    for text in wanted:
        first, dots, last = (part.strip() for part in text.partition(".."))
        if exact := (text if text in known else find(text, known)):
            found = [exact]
        elif dots:
            end = in_order(last)[:-1] if last[-1:].isdigit() else in_order(last)
            # The end is compared as a prefix, so that ..2026-03 takes in the days of March.
            found = [
                n for n in known if in_order(first) <= in_order(n) and (not last or in_order(n)[: len(end)] <= end)
            ]
        else:
            found = []
        if not found:
            raise UsageError(f"there is no partition '{text}'.{suggest(text, known)}")
        picked.update(found)
    return picked
