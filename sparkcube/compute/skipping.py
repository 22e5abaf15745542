"""Conditions on a source's own columns, by which Delta passes over the files of other partitions."""

from collections.abc import Collection
from datetime import date, timedelta

from sparkcube.model.layout import Layout
from sparkcube.sql.quoting import literal
from sparkcube.store.keys import key_parts
from sparkcube.store.state import Partition

_LONGEST_DAYS = {"day": 1, "week": 7, "month": 31, "quarter": 92, "year": 366}
# What bytes that are not UTF-8 turn into on their way to Python.
_UNREADABLE = "\ufffd"


def file_skipping(layout: Layout, name: str, partitions: Collection[Partition]) -> str:
    """True for every row of the partitions, and perhaps for others; empty if nothing can be said."""
    types, parts, terms = layout.groups[name], key_parts(layout, name), []
    if any(p.key.parts != parts for p in partitions):
        return ""  # one is left from an earlier `partition_by`
    for i, field in enumerate(layout.partition_fields(name)):
        if field.role:
            continue
        sql, type_ = f"({layout.model.groups[name].attributes[field.attribute].expr.sql})", types.type_of(field.base)
        values = sorted({value for p in partitions if (value := p.key.values[i]) is not None})
        options = _in_periods(sql, type_, values, field.level) if field.level else _among(sql, type_, values)
        if options is None:
            continue
        if any(p.key.values[i] is None for p in partitions):
            options.append(f"{sql} IS NULL")
        terms.append(f"({' OR '.join(options) or 'false'})")
    return " AND ".join(terms)


def _among(sql: str, type_: str, values: list[str]) -> list[str] | None:
    if any(_UNREADABLE in value for value in values):
        return None
    listed = ", ".join(f"TRY_CAST({literal(value)} AS {type_})" for value in values)
    return [f"{sql} IN ({listed})"] if values else []


def _in_periods(sql: str, type_: str, starts: list[str], level: str) -> list[str] | None:
    spans = _spans(starts, level)
    if spans is None:
        return None
    return [f"({sql} >= CAST('{first}' AS {type_}) AND {sql} < CAST('{end}' AS {type_}))" for first, end in spans]


def _spans(starts: list[str], level: str) -> list[tuple[date, date]] | None:
    """A few ranges of days that cover the periods; None for dates beyond Python's."""
    spans: list[tuple[date, date]] = []
    try:
        for start in sorted(date(int(text), 1, 1) if level == "year" else date.fromisoformat(text) for text in starts):
            end = start + timedelta(_LONGEST_DAYS[level])
            end = end.replace(day=1) if level in ("month", "quarter", "year") else end
            # Past a few dozen ranges the last one just grows, as a long chain of ORs overflows Spark's stack.
            if spans and (spans[-1][1] >= start or len(spans) == 40):
                start = spans.pop()[0]
            spans.append((start, end))
    except (ValueError, OverflowError):
        return None
    return spans
