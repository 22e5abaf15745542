"""A titled table with notes, and how it looks as text and as HTML."""

import html
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

MOST_ROWS = 40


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
        return [list(self.columns), *([_cell(value) for value in row] for row in rows)] if rows else [], numeric, gap

    def text(self) -> str:
        rows, numeric, gap = self.shown()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [
            "  ".join(c.rjust(w) if right else c.ljust(w) for c, w, right in zip(row, widths, numeric, strict=True))
            for row in rows
        ]
        indent = "  " if self.title else ""
        return "\n".join(filter(None, [self.title, *(indent + n.rstrip() for n in (*lines, gap, *self.notes) if n)]))

    def html(self) -> str:
        rows, numeric, gap = self.shown()

        def line(row: list[str], tag: str) -> str:
            cells = zip(row, numeric, strict=True)
            return "".join(
                f'<{tag} style="text-align:{"right" if n else "left"}">{html.escape(c)}</{tag}>' for c, n in cells
            )

        table = "".join(f"<tr>{line(row, 'td' if i else 'th')}</tr>" for i, row in enumerate(rows))
        notes = "".join(f"<div>{html.escape(note)}</div>" for note in (gap, *self.notes) if note)
        return f"<div><b>{html.escape(self.title)}</b>{f'<table>{table}</table>' if table else ''}{notes}</div>"


def _is_number(value: object) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def _cell(value: object) -> str:
    text = "" if value is None else f"{value:,{'f' * isinstance(value, Decimal)}}" if _is_number(value) else str(value)
    # A member's name must not move the cursor or colour the terminal.
    return "".join(c if c.isprintable() or c == "\xa0" else repr(c)[1:-1] for c in text)
