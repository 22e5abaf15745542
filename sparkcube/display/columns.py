"""What an answer's Arrow fields say about its columns. A field with no metadata is a plain column."""

from dataclasses import dataclass

import pyarrow

from sparkcube.results.headings import Kind

ALL = "(all)"


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    format: str
    values: list[object]
    summed: frozenset[int]
    """The rows that sum over this column's members."""


def columns_of(table: pyarrow.Table) -> list[Column]:
    kinds = [Kind(_metadata(field, b"kind")) for field in table.schema]
    depths = table.column(kinds.index(Kind.SUBTOTAL)).to_pylist() if Kind.SUBTOTAL in kinds else []
    columns = []
    for i, (field, kind) in enumerate(zip(table.schema, kinds, strict=True)):
        later_members = kinds[i + 1 :].count(Kind.MEMBER)
        summed = [row for row, depth in enumerate(depths) if kind == Kind.MEMBER and depth > later_members]
        columns.append(Column(field.name, kind, _metadata(field, b"format"), _values(table[i]), frozenset(summed)))
    return columns


def _metadata(field: pyarrow.Field, key: bytes) -> str:
    return str((field.metadata or {}).get(key, b"").decode())


def _values(column: pyarrow.ChunkedArray) -> list[object]:
    try:
        return list(column.to_pylist())
    except OverflowError:  # Spark has years that Python lacks
        return list(column.cast(pyarrow.string()).to_pylist())
