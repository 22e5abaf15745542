"""Names and values as Spark SQL."""

import re
from collections.abc import Iterable


def quote(name: str) -> str:
    """A Spark SQL identifier."""
    return "`" + name.replace("`", "``") + "`"


def literal(text: str | None) -> str:
    """A Spark SQL string."""
    if text is None:
        return "CAST(NULL AS STRING)"
    # Spark would put a variable in place of ${...}, even inside a string.
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'").replace("${", "$\\u007B") + "'"


def is_in(column: str, values: Iterable[str | int]) -> str:
    """`column IN (...)`, which is false rather than a syntax error for no values."""
    listed = ", ".join(literal(v) if isinstance(v, str) else f"{v}L" for v in sorted(values))
    return f"{column} IN ({listed})" if listed else "false"


NAME_PART = r"(?:`(?:[^`]|``)+`|[\w-]+)"


def name_parts(name: str) -> list[str]:
    return [p[1:-1].replace("``", "`") if p[0] == "`" else p for p in re.findall(NAME_PART, name)]
