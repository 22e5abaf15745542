"""An answer as a text table and as a workbook, which another library reads back."""

import zipfile
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import openpyxl
import pyarrow
import pytest
from openpyxl.utils.escape import unescape

from sparkcube.display import tables
from sparkcube.errors import ChangedValuesWarning, UsageError

pytestmark = pytest.mark.filterwarnings("error::sparkcube.errors.ChangedValuesWarning")


def answer(**columns):
    """Each column is its values, its kind and perhaps its format."""
    arrays = [pyarrow.array(values) for values, *_ in columns.values()]
    fields = [
        pyarrow.field(name, array.type, metadata=dict(zip(("kind", "format"), notes, strict=False)))
        for (name, (_, *notes)), array in zip(columns.items(), arrays, strict=True)
    ]
    return pyarrow.table(arrays, schema=pyarrow.schema(fields))


SUBTOTALS = answer(
    year=([None, 2026, 2026, 2026], "member"),
    month=([None, None, date(2026, 1, 1), None], "member", "mmm yy"),
    profit=([Decimal("-1234.50"), Decimal("-1234.50"), Decimal("7.00"), None], "measure", "Currency"),
    units=([3000, 3000, 1000, 2000], "measure", "0 units"),
    subtotal=([2, 1, 0, 0], "subtotal"),
)


@pytest.fixture
def written(tmp_path):
    def cells(table):
        tables.write(table, tmp_path / "a.XLSX")
        return list(openpyxl.load_workbook(tmp_path / "a.XLSX").active.iter_rows())

    return cells


def values(rows):
    return [[cell.value for cell in row] for row in rows]


def test_a_table_shows_formats_and_subtotals_and_passes_over_a_refused_format():
    assert tables.as_text(SUBTOTALS).splitlines() == [
        "year   month        profit  units  subtotal",
        "(all)  (all)   ($1,234.50)  3,000         2",
        "2026   (all)   ($1,234.50)  3,000         1",
        "2026   Jan 26        $7.00  1,000         0",
        "2026   NULL                 2,000         0",
    ]


def test_columns_with_no_metadata_are_plain():
    table = pyarrow.table({"key": ["a", None], "subtotal": [1, 1000]})

    assert tables.as_text(table).splitlines() == ["key  subtotal", "a           1", "        1,000"]


def test_a_workbook_has_typed_cells_with_their_formats(written):
    rows = written(SUBTOTALS)

    assert values(rows) == [
        ["year", "month", "profit", "units", "subtotal"],
        ["(all)", "(all)", -1234.5, 3000, 2],
        [2026, "(all)", -1234.5, 3000, 1],
        [2026, datetime(2026, 1, 1), 7, 1000, 0],
        [2026, None, None, 2000, 0],
    ]
    assert [cell.number_format for cell in rows[3]] == ["0", "mmm yy", "$#,##0.00;($#,##0.00)", "0", "0"]


def test_an_empty_answer_has_its_header(written):
    assert values(written(SUBTOTALS.slice(0, 0))) == [SUBTOTALS.column_names]


def test_text_stays_text(written):
    texts = ["=1+1", "{=A1}", "mailto:a", "007", "#N/A", " a\n", "a\x00\x1b\uffff", "_x0041_", "<r>&</r>", "x" * 32_767]

    rows = written(pyarrow.table({"=name": texts}))

    assert [unescape(cell.value) for (cell,) in rows] == ["=name", *texts]
    assert {(cell.data_type, cell.hyperlink) for (cell,) in rows} == {("s", None)}


def test_other_types(written):
    table = answer(
        late=([True],),
        paid=([True], "measure", "Yes/No"),
        took=([timedelta(hours=36)],),
        tags=([["a", None]],),
        until=([datetime.max],),
        zoned=([datetime(2026, 7, 1, 0, 30, tzinfo=ZoneInfo("Europe/Paris"))],),
    )

    row = written(table)[1]

    assert [cell.value for cell in row[:4]] == [True, 1, timedelta(hours=36), '["a", null]']
    assert row[1].number_format == '"Yes";"Yes";"No"'
    assert row[4].value == datetime(9999, 12, 31, 23, 59, 59, 999_000)
    assert (row[5].value, row[5].number_format) == (datetime(2026, 7, 1, 0, 30), 'yyyy-mm-dd hh:mm:ss "CEST"')


def test_a_column_with_a_number_too_long_for_excel_is_text(written):
    table = answer(
        key=([2**63 - 1, 7], "member"),
        fits=([10**15 - 1, 10**18], "member"),
        money=([Decimal("12345678901234567.89"), None], "measure", "Standard"),
    )

    with pytest.warns(ChangedValuesWarning, match=r"are text: key, money\."):
        rows = written(table)

    assert values(rows[1:]) == [["9223372036854775807", 10**15 - 1, "12,345,678,901,234,567.89"], ["7", 10**18, None]]


def test_a_quotient_stays_a_number_and_is_rounded_with_a_warning(written):
    with pytest.warns(ChangedValuesWarning, match=r"are rounded: mean\."):
        rows = written(answer(mean=([Decimal(1000) / 3], "measure")))

    assert rows[1][0].value == pytest.approx(1000 / 3, rel=1e-15)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (float("nan"), "NaN"),
        (float("-inf"), "-Infinity"),
        (1.7e308, "1.7e+308"),
        (date(1899, 12, 31), "1899-12-31"),
        (datetime(1, 1, 1, 12), "0001-01-01 12:00:00"),
        (timedelta(hours=-1), "-1:00:00"),
    ],
)
def test_a_value_that_excel_lacks_is_text(written, value, text):
    with pytest.warns(ChangedValuesWarning, match=r"text in: x\."):
        assert values(written(pyarrow.table({"x": [value]}))) == [["x"], [text]]


def test_a_year_past_9999_is_text(written):
    assert values(written(pyarrow.table({"x": pyarrow.array([3_000_000], pyarrow.date32())})))[1] == ["10183-09-21"]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pyarrow.table({"x": pyarrow.nulls(1_048_576)}), "1,048,576 rows, and an Excel sheet holds 1,048,575"),
        (pyarrow.table([pyarrow.nulls(0)] * 16_385, names=["x"] * 16_385), "16,385 columns"),
        (pyarrow.table({"note": ["😀" * 16_384]}), "note has a text of 32,768 characters"),
    ],
)
def test_what_a_sheet_cannot_hold_is_refused(tmp_path, table, message):
    with pytest.raises(UsageError, match=message):
        tables.write(table, tmp_path / "a.xlsx")

    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("name", ["a.xlsx", "a.csv", "a.json", "a.parquet"])
def test_a_failed_write_leaves_the_earlier_file(tmp_path, name):
    resource = pytest.importorskip("resource")
    (tmp_path / name).write_text("earlier")
    table, limits = pyarrow.table({"x": range(5000)}), resource.getrlimit(resource.RLIMIT_FSIZE)

    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(UsageError, match=f"cannot write .*{name}: File too large"):
            tables.write(table, tmp_path / name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {name: "earlier"}


def test_a_replaced_file_keeps_its_mode_and_its_link(tmp_path):
    (tmp_path / "real.xlsx").touch(0o600)
    (tmp_path / "link.xlsx").symlink_to(Path("real.xlsx"))

    tables.write(SUBTOTALS, tmp_path / "link.xlsx")

    assert zipfile.is_zipfile(tmp_path / "real.xlsx")
    assert (tmp_path / "real.xlsx").stat().st_mode & 0o777 == 0o600
