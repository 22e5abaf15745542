"""Python values as Spark SQL."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal

from sparkcube.sql.expressions import ExpressionError
from sparkcube.sql.quoting import literal


@dataclass(frozen=True)
class Written:
    """A constant as a user wrote it in SQL, such as `DATE '2025-01-01'` or `current_date() - 7`."""

    sql: str


def date_in(value: object) -> date | None:
    """The date that a value plainly is, if it is one."""
    if isinstance(value, Written):
        found = re.fullmatch(r"(?:date\s*)?'(\d{4}-\d\d-\d\d)'", value.sql, re.I)
        value = found and found[1]
    with suppress(ValueError):
        value = date.fromisoformat(value) if isinstance(value, str) else value
    return value if type(value) is date else None


def value_sql(value: object) -> str:
    match value:
        case Written(sql):
            return sql
        case None | bool():
            return {None: "NULL", True: "true", False: "false"}[value]
        case str():
            return literal(value)
        case bytes():
            return f"X'{value.hex()}'"
        case int() | Decimal() if math.isfinite(value):
            return f"{Decimal(value):f}" if value >= 0 else f"({Decimal(value):f})"
        case float():
            return f"CAST('{value}' AS DOUBLE)"
        case datetime():
            # With no zone it is a time on the clock, which must not pass through the cube's zone and back.
            return f"CAST('{value.isoformat(' ')}' AS {'TIMESTAMP' if value.tzinfo else 'TIMESTAMP_NTZ'})"
        case date():
            return f"DATE '{value}'"
        case list() | tuple() | set() | frozenset() if value:
            return ", ".join(map(value_sql, value))
    raise ExpressionError(
        f"a parameter is text, a number, a date, None, or a list of those with at least one: {value!r}."
    )
