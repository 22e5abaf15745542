"""Time functions over one sale of 1 a day, at 10:00, in 2024 and 2025; so each answer is a number of days."""

from datetime import date, datetime

import pyarrow
import pytest
from deltalake import write_deltalake

import sparkcube
from sparkcube import QueryError
from tests.dates import days, fiscal, retail
from tests.shop import Shop, arrow_rows, rows

DAYS = days(date(2024, 1, 1), date(2025, 12, 31))
Q1 = "day BETWEEN '2025-01-01' AND '2025-03-31'"
FEBRUARY = "day.month = '2025-02-01'"


def key(day):
    return day.year * 10000 + day.month * 100 + day.day


def calendar_row(day):
    return {
        "id": key(day),
        "d": day,
        "year": day.year,
        "month": day.month,
        "dom": day.day,
        "weekday": f"{day:%a}",
        "fy": fiscal(day)[0],
        "month_of_year": fiscal(day)[2],
        # As in AdventureWorks, these years interleave.
        "bad_fy": fiscal(day)[0] - (day.month == 8),
        "bad_month": day.month,
        "r52": retail(day)[0],
        "week": retail(day)[3],
        "is_launch": day.year == 2025 and day.month == 5,
    }


@pytest.fixture(scope="module")
def shop(spark, tmp_path_factory):
    shop = Shop(spark, tmp_path_factory.mktemp("time_cases"))

    def table(name, records):
        write_deltalake(shop.folder / name, pyarrow.Table.from_pylist(records))
        return str(shop.folder / name)

    facts = [
        {"d": day, "sold": datetime(day.year, day.month, day.day, 10), "n": 1}
        | dict.fromkeys(["date_id", "late_id", "work_id", "today_id", "header_id"], key(day))
        | {"month_id": key(day) // 100}
        for day in DAYS
    ]
    table("orders", facts)
    attributes = {name: name for name in calendar_row(DAYS[0]) if name != "id"}
    hierarchies = {
        "calendar": ["year", "month", "dom"],
        "fiscal": ["fy", "month_of_year"],
        "bad": ["bad_fy", "bad_month"],
        "retail": ["r52", "week"],
    }

    def calendar(name, dates):
        source = table(name, list(map(calendar_row, dates)))
        return {"source": source, "key": "id", "attributes": attributes, "hierarchies": hierarchies}

    months = [{"id": y * 100 + m, "year": y, "month": m} for y in (2024, 2025, 2026) for m in range(1, 13)][2:]
    headers = [
        {"id": key(day) + n * 10**8, "placed": day, "odd": day.day % 2 == n, "month": day.month}
        for day in DAYS
        for n in (0, 1)
    ]
    shop.model["dimensions"] = {
        "date": calendar("dates", days(date(2023, 1, 1), date(2026, 12, 31))),
        "late": calendar("late", days(date(2024, 10, 20), date(2025, 12, 31))),
        "work": calendar("work", [day for day in DAYS if day.weekday() < 5]),
        # It ends today, and has members for "unknown" and "never".
        "today": calendar("today", [date(1900, 1, 1), *days(DAYS[0], date(2025, 6, 18)), date(9999, 12, 1)]),
        "period": {
            "source": table("months", months),
            "key": "id",
            "attributes": {"year": "year", "month": "month"},
            "hierarchies": {"calendar": ["year", "month"]},
        },
        "header": {
            "source": table("headers", headers),
            "key": "id",
            "attributes": {"placed": "placed", "odd": "odd", "month": "month"},
        },
    }
    shop.group.update(
        dimensions={
            "date": "date_id",
            "late": "late_id",
            "work": "work_id",
            "today": "today_id",
            "period": "month_id",
            "header": "header_id",
        },
        attributes={
            "day": "d",
            "yr": "year(d)",
            "fy": "year(add_months(d, 6))",
            "sold": "CAST(sold AS TIMESTAMP)",
            "sold_hour": "hour(CAST(sold AS TIMESTAMP))",
            "sold_by_hour": "date_trunc('hour', CAST(sold AS TIMESTAMP))",
            "key_month": "date_id div 100",
        },
        partition_by="day.year",
        measures={"sales": "sum(n)"},
        aggregations=[["day.month"], ["date.month"], ["date.month_of_year"]],
        storage="detail",
    )
    shop.model["calculations"] = {"so_far": "ytd(sales, date)"}
    shop.run = shop.cube.process()
    shop.reader = sparkcube.open(shop.folder / "cubes" / "sales")
    return shop


CASES = [
    ("last_year(sales, day)", None, Q1, [91]),
    ("sales / last_year(sales, date) - 1", None, None, [None]),
    ("sales - last_year(sales, day)", None, None, [None]),
    ("previous(sales, day)", None, None, [None]),
    ("last_year(sales, day)", None, "day >= '2025-12-01'", [31]),
    ("previous(sales, day)", None, Q1, [92]),
    ("previous(sales, day.month)", None, Q1, [90]),
    ("previous(sales, day)", None, "day BETWEEN '2025-03-03' AND '2025-03-16'", [14]),
    ("last_year(sales, day)", None, "day BETWEEN '2025-02-10' AND '2025-03-10'", [30]),
    ("mtd(sales, sold)", "sold.day", "sold >= '2025-04-05 09:00:00' AND sold < '2025-04-07'", [5, 6]),
    ("mtd(sales, sold)", None, "sold = '2025-04-05 23:00:00'", [5]),
    ("previous(sales, day)", "day.month", f"dayofweek(day) = 2 AND {FEBRUARY}", [4]),
    ("previous(sales, sold)", None, "sold_hour = 10 AND year(sold) = 2025", [366]),
    ("last_year(sales, day)", "day.month", "yr = 2025 AND month(day) = 1", [31]),
    ("previous(sales, day)", "fy", None, [182, 365]),
    ("previous(sales, day)", None, "fy = 2026", [365]),
    ("ytd(sales, date.fiscal)", "date.month_of_year", "date.fy = 2025 AND date.month_of_year <= 3", [31, 62, 92]),
    ("ytd(sales, date.calendar)", "date.month_of_year", "date.fy = 2025 AND date.month_of_year = 7", [31]),
    ("so_far", "date.month_of_year", "date.fy = 2025 AND date.month_of_year = 7", [215]),
    ("so_far", "date.month", "date.year = 2025 AND date.month = 1", [31]),
    ("ytd(sales, date.calendar)", None, "date.year = 2025 AND date.month = 3 AND date.dom = 15", [74]),
    ("ytd(sales, date.calendar)", None, "date.year = 2025 AND date.weekday = 'Mon'", [52]),
    ("last_year(sales, date.calendar)", None, "date.is_launch", [31]),
    ("last_year(sales, date.calendar)", None, "date.month = 3", [None]),
    ("last_year(sales, date.calendar)", "key_month", "key_month = 202502", [29]),
    ("last_year(sales, date.d)", "date.month", "date.year = 2025 AND date.month = 2", [29]),
    ("last_year(sales, date.calendar)", "date.week", "date.r52 = 2025 AND date.week = 1", [7]),
    ("mtd(sales, day)", "day.year", None, [31, 31]),
    ("ytd(last_year(sales, day), day)", None, None, [366]),
    ("at(sales, day.year)", None, "day.month IN ('2024-05-01', '2025-05-01')", [731]),
    ("running(sales, day)", "day.year", None, [366, 731]),
    ("last_year(sales, late.calendar)", "late.year", "late.year = 2025", [73]),
    ("last_year(sales, late.calendar)", "late.month", "late.year = 2025", [12, 30, 31]),
    ("last_year(sales, late.retail)", "late.week", "late.r52 = 2025 AND late.week IN (37, 38, 39)", [7, 7]),
    ("ytd(sales, late.fiscal)", "late.month", "late.year = 2025 AND late.month = 1", [104]),
    ("previous(sales, work.calendar)", "work.month", "work.year = 2025 AND work.month = 3", [20]),
    ("previous(sales, work.calendar)", "work.dom", "work.d = '2025-03-03'", [1]),
    ("last_year(sales, work.calendar)", None, "work.year = 2025", [262]),
    ("ytd(sales, period.calendar)", "period.month", "period.year = 2025 AND period.month < 3", [31, 59]),
    ("last_year(sales, period.calendar)", "period.month", "period.year = 2025 AND period.month IN (2, 4)", [30]),
    ("last_year(sales, header.placed)", "header.odd", "header.placed.month = '2025-02-01'", [15, 14]),
    ("ytd(sales FILTER (WHERE dayofweek(day) = 2), day)", None, FEBRUARY, [8]),
    ("ytd(sales, day) FILTER (WHERE day.month = '2025-02-01')", None, None, [59]),
    ("rolling(avg_per(sales, day.month), day, 2)", "day.month", FEBRUARY, [29.5]),
    ("max_per(ytd(sales, day), day.month)", None, Q1, [90]),
    ("last_year(sum_per(mtd(sales, day), day.day), day)", None, FEBRUARY, [435]),
    ("last_year(share_of_total(sales, day.month), day)", ["day.year", "day.month"], "month(day) = 2", [1]),
    ("mtd(sales, day)", ["day.day", "dayofweek(day)"], "day = '2025-03-20'", [20]),
    ("mtd(sales, day)", "day(day)", "yr = 2025 AND month(day) = 3 AND day < '2025-03-04'", [1, 2, 3]),
    ("ytd(sales, day)", "dayofweek(day) = 2 as monday", FEBRUARY, [51, 8]),
    ("ytd(sales, day)", None, "yr = 2025 AND month(day) = 3 AND day(day) = 15", [74]),
    ("ytd(sales, day)", "day.month", "yr = 2025 AND weekofyear(day) = 10", [68]),
    ("ytd(sales, day)", None, f"{FEBRUARY} AND day <> '2025-01-05'", [59]),
    ("last_year(sales, day)", None, "day BETWEEN '2025-01-27' AND '2025-03-02'", [36]),
    ("last_year(sales, day)", "yr = 2025 as now", "yr = 2025", [366]),
    ("last_year(sales, date)", "date.is_launch", "date.year = 2025 AND date.month = 5", [31]),
    ("last_year(sales, date)", None, "year(date.d) >= 2025", [366]),
    ("ytd(sales, date)", None, "date.year NOT IN (2023, 2024)", [365]),
    ("last_year(sales, date)", None, "date.year <> 2023", [None]),
    ("last_year(sales, date)", None, "date.month BETWEEN 1 AND 12", [None]),
    ("ytd(sales, date)", "header.odd", "date.fy = 2025", [186, 179]),
    ("wtd(sales, date)", None, "date.d = '2025-03-04'", [3]),
    ("previous(sales, date)", None, "date.d BETWEEN '2024-07-01' AND '2025-06-30'", [182]),
    ("ytd(sales, header.placed)", "header.month", "header.month < 4 AND year(header.placed) = 2025", [31, 59, 90]),
    ("ytd(sales, sold)", None, "sold IS NOT NULL", [365]),
    ("previous(sales, today.calendar)", "today.month", "today.year = 2025 AND today.month = 6", [31]),
    ("previous(sales, today.calendar)", None, "today.d BETWEEN '2025-06-01' AND '2025-06-30'", [31]),
    ("last_year(sales, today.calendar)", None, "today.d BETWEEN '2025-06-01' AND '2025-06-18'", [18]),
    ("last_year(sales, today.calendar)", None, "today.year = 2025", [366]),
    ("ytd(sales, today.calendar)", None, None, [169]),
    ("ytd(sales, day)", None, f"{FEBRUARY} AND day(day) <= 15", [30]),
    ("ytd(sales, day)", "ceil(dayofyear(day) / 7)", "day BETWEEN '2025-01-01' AND '2025-01-20'", [7, 14, 20]),
    ("ytd(ignoring(sales, day), day)", None, FEBRUARY, [731]),
]


@pytest.mark.parametrize(("formula", "by", "where", "expected"), CASES)
def test_a_time_function_maps_dates_to_dates(shop, formula, by, where, expected):
    assert [row[-1] for row in arrow_rows(shop.reader.query(formula, by, where))] == expected


@pytest.mark.parametrize(
    ("formula", "by", "where", "expected"),
    [pytest.param(*case, marks=[pytest.mark.variant] * bool(i % 8)) for i, case in enumerate(CASES)],
)
def test_spark_maps_them_alike(shop, formula, by, where, expected):
    assert [row[-1] for row in rows(shop.cube.query(formula, by, where))] == expected


def test_a_total_row_is_shifted_as_a_whole(shop):
    found = arrow_rows(shop.reader.query("last_year(sales, day)", "day.month", Q1, subtotals=True))

    assert [row[1] for row in found] == [31, 29, 31, 91]


def test_whole_months_are_read_from_months(shop):
    def route(*question):
        return shop.reader.explain(*question).aggregation

    assert route("last_year(sales, day)", None, Q1) == "day.month, day.year"
    assert route("ytd(sales, day)") == "day.month, day.year"
    assert route("ytd(sales, date.fiscal)", "date.month_of_year").startswith("date.")
    assert route("last_year(sales, day)", None, "day = '2025-03-05'") is None


@pytest.mark.parametrize(
    ("formula", "by", "where", "message"),
    [
        (
            "ytd(sales, date.bad)",
            "date.bad_fy",
            None,
            "overlap in date.bad_fy: 2023 runs from 2023-01-01 to 2023-08-31",
        ),
        ("so_far", "date.bad_fy", None, "periods of date.bad overlap"),
        ("wtd(sales, date.calendar)", "date.month", None, "no level of date.calendar has periods of a week"),
        ("ytd(sales, sold)", "sold", None, "needs a level of sold"),
        ("ytd(sales, sold)", "sold_by_hour", None, "sold_by_hour comes from the same columns"),
        ("ytd(sales, sold)", None, "sold + INTERVAL 3 HOURS > '2025-01-01'", "cannot tell which days"),
        ("ytd(sales, day)", None, "dayofweek(day) = 2 AND yr = 2025 OR yr = 2020", "both bounds the dates and splits"),
        ("previous(share_of_total(sales), day)", "day.month", None, "a total over day.month has no one meaning"),
        ("previous(ytd(sales, day), day.week, 200000)", None, FEBRUARY, "outside the years 1 to"),
        ("ytd(sales, yr)", None, None, "yr is neither"),
    ],
)
def test_what_has_no_right_number_is_refused(shop, formula, by, where, message):
    with pytest.raises(QueryError, match=message):
        shop.reader.query(formula, by, where)


def test_a_run_says_which_periods_overlap(shop):
    [note] = [note for note in shop.run.notes if "date." in note]

    assert note.startswith("the periods of date.bad overlap in date.bad_fy: 2023 runs from")
    assert note in str(shop.run)
    assert shop.cube.history()[0].notes == shop.run.notes
