"""Conditions on a source's own columns, by which Delta passes over the files of other partitions."""

from collections.abc import Collection
from datetime import date, timedelta

from sparkcube.model.layout import Layout
from sparkcube.sql.quoting import literal
from sparkcube.store.state import Partition

_LONGEST_DAYS = {"day": 1, "week": 7, "month": 31, "quarter": 92, "year": 366}


def file_skipping(layout: Layout, name: str, partitions: Collection[Partition]) -> str:
    """True for every row of the partitions, and perhaps for others; empty if nothing can be said."""
    types, terms = layout.groups[name], []
    for i, field in enumerate(layout.partition_fields(name)):
        if field.role:
            continue
        sql, type_ = f"({layout.model.groups[name].attributes[field.attribute].expr.sql})", types.type_of(field.base)
        values = sorted({value for p in partitions if (value := p.values[i]) is not None})
        options = [f"{sql} IS NULL"] * any(p.values[i] is None for p in partitions)
        if field.level:
            spans = _spans(values, field.level)
            if spans is None:
                continue
            options += [f"({sql} >= CAST('{a}' AS {type_}) AND {sql} < CAST('{b}' AS {type_}))" for a, b in spans]
        elif values:
            options.append(f"{sql} IN ({', '.join(f'CAST({literal(value)} AS {type_})' for value in values)})")
        terms.append(f"({' OR '.join(options) or 'false'})")
    return " AND ".join(terms)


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
