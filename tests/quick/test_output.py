"""Users' text stays text, and numbers keep their digits."""

import json
from decimal import Decimal

import pyarrow
import pytest

from sparkcube.display import tables
from sparkcube.results.runs import Plan, Step

ANSWER = pyarrow.table(
    {"name": ["=1+1", 'a,"b"\n', "", None], "n": [Decimal("-12345678901234567890.10"), None, None, None]}
)


def test_csv_quotes_text_keeps_null_apart_and_disarms_formulas():
    assert tables.as_data(ANSWER, "csv") == '"name","n"\n"\'=1+1",-12345678901234567890.10\n"a,""b""\n",\n"",\n,'


def test_json_keeps_every_digit_and_is_strict():
    assert json.loads(tables.as_data(ANSWER, "json"), parse_float=Decimal) == ANSWER.to_pylist()
    assert tables.as_data(pyarrow.table({"x": [float("nan")]}), "json") == '[{"x": "NaN"}]'


@pytest.mark.parametrize(
    ("value", "pattern", "text"),
    [(-1234.5, "$#,##0.00", "-$1,234.50"), (0.12345, "0.0%", "12.3%"), (Decimal("2.5"), "0", "3"), (7, "odd", 7)],
)
def test_number_formats(value, pattern, text):
    assert tables.formatted(value, pattern) == text


def test_a_partitions_name_is_neither_markup_nor_a_terminal_code():
    plan = Plan("sales", [Step("orders", "<script>\x1b[2J", "full", "new", 1200)], [], {})

    assert "<script>" not in plan._repr_html_()
    assert str(plan).splitlines() == [
        "sales: 1 of 1 partition needs work",
        "  partition        action       rows to read  reason",
        "  <script>\\x1b[2J  ProcessFull         1,200  new",
    ]
