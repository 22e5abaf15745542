"""The one checksum: the sum of a hash of each row. It is stored, so a change here is a change of format."""

from collections.abc import Mapping

from pyspark.sql import DataFrame

from sparkcube.compute.frames import named
from sparkcube.sql.quoting import quote
from sparkcube.store.state import Tally


def row_hash(types: Mapping[str, str], seed: int = 0) -> str:
    """Of some columns, given with their types. NULLs are marked, since xxhash64 skips them."""
    values, marks = [str(seed)], []
    for name, type_ in types.items():
        column = quote(name)
        if "<" in type_ or type_ == "variant":
            values.append(f"to_json(struct({column}))")
        else:
            values.append(f"CAST({column} AS BINARY)" if " collate " in type_ else column)
        marks.append(f"{column} IS NULL")
    for i in range(0, len(marks), 30):
        values.append(" + ".join(f"IF({mark}, {1 << bit}, 0)" for bit, mark in enumerate(marks[i : i + 30])))
    return f"xxhash64({', '.join(values)})"


def terms(hash_: str) -> dict[str, str]:
    """What one row adds to each part of a tally. Halves cannot overflow, and XOR would cancel duplicate rows."""
    return {"_rows": "1L", "_high": f"shiftright({hash_}, 32)", "_low": f"shiftright(shiftleft({hash_}, 32), 32)"}


def sums(hash_: str) -> dict[str, str]:
    """The aggregates that make a tally."""
    return {name: f"coalesce(sum({sql}), 0)" for name, sql in terms(hash_).items()}


def tally_of(rows: DataFrame) -> Tally:
    """Of all its columns, in any order."""
    return Tally(*rows.selectExpr(*named(sums(row_hash(dict(sorted(rows.dtypes)))))).collect()[0])
