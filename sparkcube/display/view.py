"""A titled table with notes, and how it looks as text and as HTML."""

import html
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

from rich.cells import cell_len

from sparkcube.words import printable, printable_lines

MOST_ROWS = 40
_NOTE = '<div style="white-space:pre-wrap">'


class Figure(str):
    """A number that is already formatted."""


@dataclass(frozen=True)
class View:
    title: str = ""
    columns: Sequence[str] = ()
    rows: Sequence[Sequence[object]] = ()
    notes: Sequence[str] = ()
    most_rows: int = MOST_ROWS

    def shown(self) -> tuple[list[list[str]], list[bool], str]:
        """The header and rows as text, which columns are numbers, and a note on rows left out."""
        rows, gap = list(self.rows), ""
        if len(rows) > self.most_rows:
            gap = f"... and {len(rows) - self.most_rows:,} more; --json or .as_dict() has them all"
            rows = rows[: self.most_rows]
        numeric = [
            any(_is_number(row[i]) or isinstance(row[i], Figure) for row in rows) for i in range(len(self.columns))
        ]
        if not rows:
            return [], numeric, gap
        return [[_cell(value) for value in row] for row in (self.columns, *rows)], numeric, gap

    def text(self) -> str:
        rows, numeric, gap = self.shown()
        widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
        table = ["  ".join(map(_padded, row, widths, numeric)) for row in rows]
        notes = [line for note in self.notes for line in note.split("\n")]
        indent = "  " if self.title else ""
        lines = [self.title, *(indent + line.rstrip(" ") for line in (*table, gap, *notes) if line)]
        return printable_lines("\n".join(filter(None, lines)))

    def html(self) -> str:
        rows, numeric, gap = self.shown()

        def line(row: list[str], tag: str) -> str:
            cells = zip(row, numeric, strict=True)
            return "".join(
                f'<{tag} style="text-align:{"right" if n else "left"}">{html.escape(c)}</{tag}>' for c, n in cells
            )

        table = "".join(f"<tr>{line(row, 'td' if i else 'th')}</tr>" for i, row in enumerate(rows))
        notes = "".join(f"{_NOTE}{html.escape(note)}</div>" for note in (gap, *self.notes) if note)
        if table:
            table = f"<table>{table}</table>"
        return f"<div><b>{html.escape(self.title)}</b>{table}{notes}</div>"


def _is_number(value: object) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def _cell(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, Decimal):
        return f"{value:,f}"
    return f"{value:,}" if _is_number(value) else printable(str(value))


def _padded(text: str, width: int, to_the_right: bool) -> str:
    padding = " " * (width - cell_len(text))
    return padding + text if to_the_right else text + padding
