"""An answer as a text table, CSV, JSON or a file."""

import io
import json
import math
import re
from decimal import ROUND_HALF_UP, Decimal, localcontext
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.compute
import pyarrow.csv
import pyarrow.parquet

from sparkcube.display.view import Figure, View
from sparkcube.errors import UsageError
from sparkcube.model.cube import Model
from sparkcube.model.fields import DATE_LEVELS, Field
from sparkcube.model.names import Names
from sparkcube.querying.question import SUBTOTAL, column_name

MOST_ROWS = 1000


def as_text(table: pyarrow.Table, model: Model) -> str:
    formats = {name: group.measures[name].format for name, group in model.measures.items()}
    formats |= {name: calculation.format for name, calculation in model.calculations.items()}
    names = table.column_names
    known = Names.of_cube(model)
    bases = [Field(role, name) for role, dimension in known.roles.items() for name in dimension.attributes]
    bases += [Field("", name) for name in known.attributes]
    attributes = {column_name(base._replace(level=level)) for base in bases for level in ("", *DATE_LEVELS)}
    members = next((i for i, name in enumerate(names) if name not in attributes or name in formats), len(names))
    rows = []
    for row in zip(*(column.to_pylist() for column in table.slice(0, MOST_ROWS).columns), strict=True):
        rolled_up = row[-1] if names[-1] == SUBTOTAL else 0
        kept = members - rolled_up
        shown: list[object] = ["NULL" if value is None else str(value) for value in row[:members]]
        for i in range(max(kept, 0), members):
            shown[i] = "(all)"
        shown += [formatted(v, formats.get(n, "")) for v, n in zip(row[members:], names[members:], strict=True)]
        rows.append(shown)
    more = []
    if len(table) > MOST_ROWS:
        more.append(f"... and {len(table) - MOST_ROWS:,} more rows; --format csv prints them all")
    return View("", names, rows, more, most_rows=MOST_ROWS).text() or "no rows"


def formatted(value: Any, pattern: str) -> object:
    """Under a spreadsheet's number format, such as `$#,##0.00` or `0.0%`."""
    match = re.fullmatch(r"([^#0]*)([#0,]+)(?:\.([#0]+))?([^#0]*)", pattern)
    if not match or not isinstance(value, int | float | Decimal) or not math.isfinite(value):
        return value
    before, whole, places, after = match.groups(default="")
    with localcontext(rounding=ROUND_HALF_UP, prec=60):
        number = Decimal(str(value)) * (100 if "%" in after else 1)
        sign = "-" if number < 0 else ""
        grouping = "," if "," in whole else ""
        return Figure(f"{sign}{before}{abs(number):{grouping}.{len(places)}f}{after}")


def as_data(table: pyarrow.Table, kind: str) -> str:
    if kind == "json":
        rows = (
            "{" + ", ".join(f"{json.dumps(k)}: {_json(v)}" for k, v in row.items()) + "}" for row in table.to_pylist()
        )
        return "[" + ",\n ".join(rows) + "]"
    out = io.BytesIO()
    pyarrow.csv.write_csv(pyarrow.table([_inert(column) for column in table.columns], names=table.column_names), out)
    return out.getvalue().decode().removesuffix("\n")


def write(table: pyarrow.Table, path: Path) -> None:
    kind = path.suffix.lower().lstrip(".")
    if kind not in ("parquet", "csv", "json"):
        raise UsageError(f"the name of the output file must end in .parquet, .csv or .json, and {path} does not.")
    try:
        if kind == "parquet":
            pyarrow.parquet.write_table(table, path)
        else:
            path.write_text(as_data(table, kind) + "\n", encoding="utf-8")
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror or error}.") from None


def _json(value: Any) -> str:
    if isinstance(value, Decimal):
        return f"{value:f}"  # every digit, which a float would not keep
    finite = not isinstance(value, float) or math.isfinite(value)
    return json.dumps(
        value if finite else json.dumps(value), default=lambda v: v.isoformat() if hasattr(v, "isoformat") else str(v)
    )


def _inert(column: pyarrow.ChunkedArray) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if pyarrow.types.is_nested(column.type) or pyarrow.types.is_binary(column.type):
        column = pyarrow.array(
            [None if value is None else _json(value) for value in column.to_pylist()], pyarrow.string()
        )
    if pyarrow.types.is_string(column.type) or pyarrow.types.is_large_string(column.type):
        return pyarrow.compute.replace_substring_regex(column, r"^([=+\-@\t\r])", r"'\1")
    return column
