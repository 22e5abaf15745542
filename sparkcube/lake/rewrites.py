"""The commits of a source that may have changed rows in place, as its history tells them."""

from dataclasses import dataclass

from sparkcube.lake.sources import Pinned
from sparkcube.planning.log import LEAVE_ROWS_ALONE

_ONLY_REMOVE = {"DELETE", "TRUNCATE"}


@dataclass(frozen=True)
class Rewrite:
    """One commit, or several with only appends between them."""

    operation: str
    first: int
    last: int
    deleted: int | None
    """How many rows they deleted, if that is known."""


def rewrites_after(pinned: Pinned, version: int) -> list[Rewrite]:
    through = pinned.reading.version or 0
    history = pinned.table.spark.sql(f"DESCRIBE HISTORY {pinned.table.sql} LIMIT {through - version + 20}")
    commits = history.select("version", "operation", "operationParameters", "operationMetrics").collect()
    found: list[Rewrite] = []
    joins_last = False
    for number, operation, parameters, metrics in sorted(row for row in commits if version < row[0] <= through):
        modes = {(parameters or {}).get(key, "").lower() for key in ("mode", "outputMode")}
        if operation in LEAVE_ROWS_ALONE or "append" in modes:
            continue
        if operation in _ONLY_REMOVE:
            joins_last = False
            continue
        deleted = _deleted(operation, metrics or {})
        if joins_last and deleted is not None:
            last = found.pop()
            found.append(Rewrite(last.operation, last.first, number, (last.deleted or 0) + deleted))
        else:
            found.append(Rewrite(operation, number, number, deleted))
        joins_last = deleted is not None
    return found


def _deleted(operation: str, metrics: dict[str, str]) -> int | None:
    if operation == "UPDATE":
        return 0
    # Delta's Rust writer spells it in the second way.
    count = metrics.get("numTargetRowsDeleted") or metrics.get("num_target_rows_deleted")
    return int(count) if operation == "MERGE" and count else None
