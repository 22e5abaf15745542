"""An answer as an Excel workbook. What Excel cannot hold is refused, or changed with a warning."""

import io
import math
import tempfile
import warnings
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import cache
from typing import Any, NamedTuple

import pyarrow
import xlsxwriter
from xlsxwriter.exceptions import FileCreateError, FileSizeError

from sparkcube.display.columns import ALL, Column, columns_of
from sparkcube.errors import ChangedValuesWarning, UsageError
from sparkcube.formatting.values import excel_code, formatted
from sparkcube.results.headings import Kind
from sparkcube.words import counted, some

# Excel's limits.
MOST_ROWS = 1_048_576
MOST_COLUMNS = 16_384
MOST_CHARACTERS = 32_767
DIGITS = 15
_FLOAT_SIZES = (2.3e-308, 9.99e307)
# Before this, Excel's weekdays are wrong and other programs count its days differently.
_FIRST_DAY = date(1900, 3, 1)

# Below this, rounding to Excel's digits keeps four decimals.
_ROUNDED_BELOW = 10 ** (DIGITS - 4)
_ROWS_FOR_WIDTH = 200
_INSTEAD = "Write a .parquet or .csv file instead."


class Change(Enum):
    LONG_NUMBERS = f"Excel keeps {DIGITS} digits of a number, so these columns are text"
    ROUNDED = f"Excel keeps {DIGITS} digits of a number, so the last decimals of these columns are rounded"
    OUT_OF_RANGE = "Excel has no NaN, infinity, negative time or date before March 1900, so those are text in"


class Cell(NamedTuple):
    value: object
    code: str | None = None
    change: Change | None = None


def as_workbook(table: pyarrow.Table) -> bytes:
    """One sheet. Nested and binary columns must be text by now."""
    _require_fit(table)
    columns = columns_of(table)
    for column in columns:
        _require_short_text(column)
    out = io.BytesIO()
    # Rows go through temporary files, as a full sheet would take gigabytes of memory.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        book = xlsxwriter.Workbook(out, {"constant_memory": True, "tmpdir": folder})
        changed = _add_sheet(book, columns)
        try:
            book.close()
        except FileCreateError as error:
            raise error.args[0] from None  # the OSError behind it
        except FileSizeError:
            raise UsageError(f"the answer is too large for a workbook. {_INSTEAD}") from None
    for change in Change:
        if names := [column.name for i, column in enumerate(columns) if (i, change) in changed]:
            warnings.warn(f"{change.value}: {some(names, 10)}.", ChangedValuesWarning, stacklevel=2)
    return out.getvalue()


def _add_sheet(book: Any, columns: list[Column]) -> set[tuple[int, Change]]:
    """Returns what was changed, by column."""
    sheet, bold, changed = book.add_worksheet(), book.add_format({"bold": True}), set()
    style = cache(lambda code: book.add_format({"num_format": code}) if code else None)
    sheet.freeze_panes(1, 0)
    for i, column in enumerate(columns):
        sheet.set_column(i, i, _width(column))
        _put(sheet, 0, i, column.name, bold)
    for row, cells in enumerate(zip(*map(_cells, columns), strict=True), 1):
        for i, cell in enumerate(cells):
            _put(sheet, row, i, cell.value, style(cell.code))
            if cell.change:
                changed.add((i, cell.change))
    return changed


def _require_fit(table: pyarrow.Table) -> None:
    for count, most, noun in ((table.num_rows, MOST_ROWS - 1, "row"), (table.num_columns, MOST_COLUMNS, "column")):
        if count > most:
            raise UsageError(f"the answer has {counted(count, noun)}, and an Excel sheet holds {most:,}. {_INSTEAD}")


def _require_short_text(column: Column) -> None:
    for value in (column.name, *column.values):
        # Excel counts an emoji as two.
        if isinstance(value, str) and (length := len(value.encode("utf-16-le")) // 2) > MOST_CHARACTERS:
            raise UsageError(
                f"the column {column.name[:100]} has a text of {length:,} characters, and an Excel cell holds "
                f"{MOST_CHARACTERS:,}. {_INSTEAD}"
            )


def _cells(column: Column) -> Iterator[Cell]:
    # The whole column, as Excel's SUM would pass over a few cells of text without a word.
    as_text = any(_is_too_long(value) and not _may_be_rounded(value, column) for value in column.values)
    for row, value in enumerate(column.values):
        if row in column.summed:
            yield Cell(ALL)
        elif as_text and isinstance(value, int | Decimal):
            yield Cell(formatted(value, column.format) or f"{Decimal(value):f}", change=Change.LONG_NUMBERS)
        else:
            yield _cell(value, column.format)


def _is_too_long(value: object) -> bool:
    return isinstance(value, int | Decimal) and len(f"{Decimal(value):f}".replace(".", "").strip("-0")) > DIGITS


def _may_be_rounded(value: object, column: Column) -> bool:
    """A quotient has more decimals than anyone reads, and is of no use as text."""
    return column.kind == Kind.MEASURE and isinstance(value, Decimal) and value.copy_abs() < _ROUNDED_BELOW


def _cell(value: object, format_: str) -> Cell:
    code = excel_code(value, format_)
    match value:
        case bool():
            return Cell(int(value), code) if code else Cell(value)  # Excel formats no boolean
        case int() | Decimal():
            return Cell(float(value), code or _all_digits(value), Change.ROUNDED if _is_too_long(value) else None)
        case float() if value and not _FLOAT_SIZES[0] <= abs(value) <= _FLOAT_SIZES[1]:
            return Cell(str(value if math.isfinite(value) else Decimal(value)), change=Change.OUT_OF_RANGE)
        case date() if value.toordinal() < _FIRST_DAY.toordinal():
            return Cell(str(value), change=Change.OUT_OF_RANGE)
        case timedelta() if value < timedelta():
            return Cell(f"-{-value}", change=Change.OUT_OF_RANGE)
        case datetime():
            # Excel has no zones, and would round the last microseconds of a day into the next.
            on_the_clock = value.replace(tzinfo=None, microsecond=value.microsecond // 1000 * 1000)
            zone = f' "{value.tzname()}"' if value.tzinfo else ""
            return Cell(on_the_clock, code or f"yyyy-mm-dd hh:mm:ss{'.000' if value.microsecond else ''}{zone}")
        case date():
            return Cell(value, code or "yyyy-mm-dd")
        case time():
            return Cell(value, code or "hh:mm:ss")
        case timedelta():
            return Cell(value / timedelta(days=1), code or "[h]:mm:ss")
        case None | float():
            return Cell(value, code)
    return Cell(str(value), code)


def _all_digits(value: int | Decimal) -> str:
    """Excel's General shows a key of 12 digits as 1.23457E+11."""
    places = len(f"{Decimal(value):f}".partition(".")[2])
    return "0." + "0" * min(places, DIGITS) if places else "0"


def _width(column: Column) -> int:
    """Excel shows #### for a number or a date that does not fit."""
    numbers = [value for value in column.values if isinstance(value, int | float | Decimal) and math.isfinite(value)]
    sample = [*column.values[:_ROWS_FOR_WIDTH], min(numbers, default=None), max(numbers, default=None)]
    texts = [formatted(value, column.format) or str(value) for value in sample]
    return min(max(map(len, [column.name, *texts])) + 3, 60)


def _put(sheet: Any, row: int, column: int, value: object, style: object) -> None:
    """Never through `write`, which takes text for a formula or a link by its look."""
    if isinstance(value, str):
        sheet.write_string(row, column, value, style)
    elif isinstance(value, bool):
        sheet.write_boolean(row, column, value, style)
    elif isinstance(value, int | float):
        sheet.write_number(row, column, value, style)
    elif value is not None:
        sheet.write_datetime(row, column, value, style)
