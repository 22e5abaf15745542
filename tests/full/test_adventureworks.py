"""Time functions on Microsoft's AdventureWorks, whose fiscal years interleave, against plain SQL."""

import pytest

import sparkcube
from sparkcube import QueryError
from tests.shop import Shop, arrow_rows, outside_data, rows


@pytest.fixture(scope="module")
def shop(spark, tmp_path_factory):
    data, shop = outside_data("adventureworks"), Shop(spark, tmp_path_factory.mktemp("adventureworks"))
    month = {
        "expr": "concat(EnglishMonthName, ' ', CalendarYear)",
        "order_by": "CalendarYear * 100 + MonthNumberOfYear",
    }
    shop.model["dimensions"] = {
        "date": {
            "source": {"path": str(data / "DimDate.parquet"), "format": "parquet"},
            "key": "DateKey",
            "attributes": {
                "day": "FullDateAlternateKey",
                "year": "CalendarYear",
                "semester": "CalendarSemester",
                "quarter": "CalendarQuarter",
                "fiscal_year": "FiscalYear",
                "fiscal_quarter": "FiscalQuarter",
                "month": month,
            },
            "hierarchies": {
                "calendar": ["year", "semester", "quarter", "month", "day"],
                "fiscal": ["fiscal_year", "fiscal_quarter", "month", "day"],
            },
        }
    }
    shop.model["measure_groups"] = {
        "internet": {
            "source": {"path": str(data / "FactInternetSales.parquet"), "format": "parquet"},
            "dimensions": {"date": "OrderDateKey"},
            "measures": {"sales": "sum(SalesAmount)", "customers": "count(distinct CustomerKey)"},
            "aggregations": [["date.calendar.month"]],
            "storage": "detail",
        }
    }
    shop.run, shop.facts = shop.cube.process(), f"parquet.`{data / 'FactInternetSales.parquet'}`"
    shop.reader = sparkcube.open(shop.folder / "cubes" / "sales")
    return shop


def both(shop, *question):
    found = rows(shop.cube.query(*question))
    assert arrow_rows(shop.reader.query(*question)) == found
    return found


def plain(shop, first, last):
    values = "sum(SalesAmount), count(distinct CustomerKey)"
    return rows(shop.sql(f"SELECT {values} FROM {shop.facts} WHERE OrderDateKey BETWEEN {first} AND {last}"))


def test_growth_with_no_date_is_null(shop):
    assert both(shop, "sales / last_year(sales, date) - 1") == [(None,)]


def test_the_fiscal_hierarchy_is_refused_and_the_run_says_so(shop):
    assert [note.partition(":")[0] for note in shop.run.notes] == [
        "the periods of date.fiscal overlap in date.fiscal_year"
    ]
    with pytest.raises(QueryError, match=r"the periods of date\.fiscal overlap"):
        shop.reader.query("ytd(sales, date.fiscal)", where="date.month = 'July 2011'")


@pytest.mark.parametrize(
    ("function", "where", "first", "last"),
    [
        ("ytd", "date.month = 'July 2011'", 20110101, 20110731),
        ("last_year", "date.month BETWEEN 'January 2013' AND 'March 2013'", 20120101, 20120331),
        ("previous", "date.year = 2013 AND date.semester = 1", 20120701, 20121231),
        ("qtd", "date.day = '2013-05-20'", 20130401, 20130520),
    ],
)
def test_the_calendar_hierarchy_works(shop, function, where, first, last):
    asked = [f"{function}({measure}, date.calendar)" for measure in ("sales", "customers")]

    assert both(shop, asked, None, where) == plain(shop, first, last)
