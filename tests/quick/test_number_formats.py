"""A format shows a value as Excel would, or is refused with its line."""

from datetime import date, datetime, time, timedelta
from decimal import Decimal, localcontext
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sparkcube.formatting.codes import FormatError, sections_of
from sparkcube.formatting.values import excel_code, formatted
from sparkcube.modelfile.load import load

DAY, EVENING = date(2026, 3, 4), datetime(2026, 12, 31, 23, 59, 59, 999_999)
SCALED = '[>=1000000]0.0,,"M";[>=1000]0.0,"K";0'


@pytest.mark.parametrize(
    ("value", "format_", "text"),
    [
        (1234.5, "$#,##0.00;($#,##0.00)", "$1,234.50"),
        (-1234.5, "$#,##0.00;($#,##0.00)", "($1,234.50)"),
        (-1234.5, "$#,##0.00", "-$1,234.50"),
        (0, '0;-0;"none"', "none"),
        (-5, "0;;", ""),
        (-5, "[Green]0;[Red](0)", "(5)"),
        (-0.001, "0.00", "0.00"),
        (Decimal("2.5"), "0", "3"),
        (1.005, "0.00", "1.01"),
        (0.12345, "0.0%", "12.3%"),
        (0.5, "0.##%", "50.%"),
        (-5, '0.##;(0.## "kg")', "(5. kg)"),
        (1_234_567, '0.0,,"M"', "1.2M"),
        (1_234_567, "#,##0,.0K", "1,234.6K"),
        (1_234_567, "0,,.00", "1.23"),
        (2500, SCALED, "2.5K"),
        (-2500, SCALED, "-2500"),
        (-2500, '[<=-1000](0.0,"K");0', "(2.5K)"),
        (12345.678, "##0.0E+0", "12.3E+3"),
        (12345.678, "$0.0E+0", "$1.2E+4"),
        (1.5, "# ?/?", "1 1/2"),
        (5, r'\Z0" a;b"', "Z5 a;b"),
        (5, "0.00 [$€-407]", "5.00 €"),
        (5, "[$-409]0.0x", "5.0x"),
        (-5, '_($* #,##0.00_);_($* (#,##0.00);_($* "-"??_);_(@_)', " $(5.00)"),
        (5551234567, "(000) 000-0000", "(555) 123-4567"),
        ("web", '"by "@', "by web"),
        (DAY, "dd.mm.yyyy", "04.03.2026"),
        (DAY, "[$-409]mmm yyyy;@", "Mar 2026"),
        (DAY, "yyyy-mm", "2026-03"),
        (date(1850, 1, 2), "ddd yyyy-mm-dd", "Wed 1850-01-02"),
        (EVENING, "yyyy-mm-dd hh:mm", "2026-12-31 23:59"),
        (EVENING, "yyyy-mm-ddThh:mm:ss.00", "2026-12-31T23:59:59.99"),
        (EVENING.replace(tzinfo=ZoneInfo("Asia/Tokyo")), "mmm d h AM/PM", "Dec 31 11 PM"),
        (time(9, 5), "hh:mm", "09:05"),
        (timedelta(hours=36, seconds=50), "[h]:mm", "36:00"),
        (31 / 72, "h:mm:ss", "10:20:00"),
    ],
)
def test_excels_codes(value, format_, text):
    assert formatted(value, format_) == text


@pytest.mark.parametrize(
    ("value", "name", "text"),
    [
        (Decimal("-1234567.123456789000"), "General Number", "-1234567.123456789"),
        (-1234.5, "currency", "($1,234.50)"),
        (1234.5, "FIXED", "1234.50"),
        (1234.5, "Standard", "1,234.50"),
        (0.125, "Percent", "12.50%"),
        (1234.5, "Scientific", "1.23E+03"),
        (-2, "Yes/No", "Yes"),
        (False, "true/false", "False"),
        (True, "On/Off", "On"),
        (DAY, "General Date", "3/4/2026"),
        (EVENING, "general date", "12/31/2026 11:59:59 PM"),
        (DAY, "Long Date", "Wednesday, March 4, 2026"),
        (DAY, "Medium Date", "04-Mar-26"),
        (EVENING, "Short Date", "12/31/2026"),
        (EVENING, "Long Time", "11:59:59 PM"),
        (EVENING, "Medium Time", "11:59 PM"),
        (EVENING, "Short Time", "23:59"),
    ],
)
def test_analysis_services_names(value, name, text):
    assert formatted(value, name) == text


@settings(derandomize=True, database=None)
@given(st.integers(-(10**38) + 1, 10**38 - 1))
def test_every_digit_is_kept_whatever_the_callers_precision(number):
    cents = Decimal(f"{number}e-2")
    with localcontext(prec=5):
        assert formatted(number, "#,##0") == f"{number:,}"
        assert formatted(number, "General") == str(number)
        assert formatted(cents, "Standard") == f"{cents:,f}"
        assert formatted(cents, "0%") == f"{number}%"


@pytest.mark.parametrize(
    ("value", "format_"),
    [
        *((value, "0.00") for value in (None, float("nan"), float("-inf"), "text", DAY, [1])),
        *((2026, format_) for format_ in ("", "yyyy", "mmm", "@", "0 units")),
    ],
)
def test_a_value_that_its_format_does_not_suit_is_left_as_it_is(value, format_):
    assert (formatted(value, format_), excel_code(value, format_)) == (None, None)


@pytest.mark.parametrize(
    ("format_", "cause"),
    [
        ("Curency", "Did you mean 'Currency'?"),
        ("0 units", "'n' is not a code"),
        ("N2", "'N' is not a code"),
        ("%.2f", "is not a code"),
        ("hh:nn", "'n' is not a code"),
        ("0.0M", "mixes codes"),
        ('0 "kg', "quote is not closed"),
        ("[Pink]0", "brackets hold"),
        ("0\\", "must follow"),
        ("0.0.0", "make no number"),
        ("?/8", "is not a code"),
        ("0/0", "a fraction is written"),
        ("0;0;0;@;0", "more than four"),
        ("0;0;0;0", "fourth section"),
        ("@;0", "last section"),
        ("0;0;[>1]0", "first two sections"),
        ("0\x1b", "control character"),
        ("0" * 256, "longer than 255"),
    ],
)
def test_other_formats_are_refused_with_the_cause(format_, cause):
    with pytest.raises(FormatError) as refused:
        sections_of(format_)

    assert cause in str(refused.value)


PIECES = [*'0#?.,%;@ -/"\\_*ymdhsK', "0.00", "E+0", "General", "[Red]", "[>1]", "[h]", "AM/PM", "# ?/?", "[$€]"]
VALUES = [0, -1.5, 1e308, 5e-324, 10**37, True, "a", date.min, datetime.max, time(), timedelta(-1), timedelta.max]


@settings(derandomize=True, database=None, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=6).map("".join))
def test_no_format_and_no_value_is_an_error(format_):
    assert not any("\0" in (formatted(value, format_) or "") for value in VALUES)


MODEL = """name: sales
store: ./cubes
dimensions:
  shop:
    source: ./shops
    key: id
    attributes:
      size: {expr: size, format: 0 metres}
measure_groups:
  orders:
    source: ./orders
    attributes:
      day: {expr: day, format: Shrt Date}
    measures:
      revenue:
        expr: sum(amount)
        format: "[Pink]0"
      cost: {expr: sum(cost), format: 0.00}
      tax: {expr: sum(tax), format: "0.00_ "}
calculations:
  margin: {expr: revenue - cost, format: Percnt}
"""


def test_each_faulty_format_is_reported_at_its_line(tmp_path):
    (tmp_path / "m.yml").write_text(MODEL)

    problems = {problem.line: str(problem) for problem in load(tmp_path / "m.yml").document.problems}

    assert sorted(problems) == [8, 13, 17, 18, 21]
    assert problems[18].endswith('YAML reads this as a number. Put it in quotes, as in "0.00".')
    assert problems[21] == (
        "line 21, calculations.margin.format: cannot use the format 'Percnt': 'P' is not a code. "
        "Did you mean 'Percent'?"
    )
