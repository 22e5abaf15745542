"""Calculations that see members, pivots, and conditions on padded and ordered text; on both engines."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

import sparkcube
from sparkcube import ModelError, QueryError
from sparkcube.cli.main import main
from sparkcube.model.fields import Field
from sparkcube.model.filters import Bound, InList, Range
from sparkcube.model.formulas import Name
from sparkcube.querying.query import Key, Query, Value
from tests.shop import Shop, arrow_rows, rows, variant

BIG = 1_700_000_000_000_000_000
PADDED = ["code = rpad('AB', 4)", "upper('a') || 'B ' = code OR false", "code IN (CAST('AB ' AS STRING), NULL)"]
CUSTOMERS = {"id": "int", "name": "string", "city": "string"}
COLUMNS = {
    "day": "date",
    "product_id": "int",
    "customer_id": "int",
    "amount": "int",
    "code": "string",
    "seen": "timestamp",
}
SALES = [
    ("2024-12-30", 1, 1, 10, "AB", "2025-11-02 01:30:00-04:00"),
    ("2025-01-05", 1, 1, 30, "AB", "2025-11-02 01:30:00-05:00"),
    ("2025-01-05", 2, 2, 40, "CD", "2025-11-02 00:30:00-04:00"),
    ("2025-02-07", 3, 2, 5, "CD", None),
    ("2025-03-09", 4, 3, 7, "ABC", None),
    ("2025-04-01", 3, 3, 8, None, None),
]


@pytest.fixture(scope="module")
def shop(spark, tmp_path_factory):
    shop = Shop(spark, tmp_path_factory.mktemp("members"))
    shop.sql(
        f"CREATE TABLE {shop.orders} (day date, product_id int, customer_id int, amount int, code char(4), "
        "seen timestamp, clock timestamp_ntz, big bigint) USING delta"
    )
    sales = shop.frame(COLUMNS, SALES).selectExpr("*", "TIMESTAMP_NTZ '2025-03-09 02:30:00' AS clock", f"{BIG} AS big")
    sales.write.format("delta").mode("append").save(str(shop.folder / "orders"))
    shop.sql(f"CREATE TABLE {shop.table('products')} (id int, category string, name string, line char(3)) USING delta")
    shop.sql(
        f"INSERT INTO {shop.table('products')} VALUES (1, 'Bikes', 'Road', 'R'), (2, 'Bikes', 'Trail', 'M'), "
        "(3, 'Parts', 'Bell', 'R'), (4, 'Parts', 'Pump', 'S'), (5, 'Socks', 'Wool', 'S')"
    )
    shop.write("customers", [(1, "Ann", "Oslo"), (2, "Ann", "Rome"), (3, "Bo", "Rome")], CUSTOMERS)
    stock = [("2025-01-31", 1, 7), ("2025-01-31", 3, 2), ("2025-02-02", 1, 1), ("2025-02-02", 2, 3)]
    shop.write("stock", stock, {"day": "date", "product_id": "int", "units": "int"})
    product = {"category": "category", "name": "name", "line": "line"}
    month = {"expr": "date_format(day, 'MMMM yyyy')", "order_by": ["year(day)", "month(day)"]}
    shop.model |= {
        "time_zone": "America/New_York",
        "dimensions": {
            "product": {"source": str(shop.folder / "products"), "key": "id", "attributes": product},
            "customer": {
                "source": str(shop.folder / "customers"),
                "key": "id",
                "attributes": {"name": {"expr": "name", "key": "id"}, "city": "city"},
            },
        },
        "calculations": {"bikes": "revenue FILTER (WHERE product.category = 'Bikes')", "place": "rank(revenue, code)"},
    }
    shop.group.update(
        dimensions={"product": "product_id", "customer": "customer_id"},
        attributes={"day": "day", "code": "code", "month": month, "seen": "seen", "clock": "clock"},
        partition_by="day.year",
        measures={
            "revenue": {"expr": "sum(amount)", "format": "Currency"},
            "buyers": "count(distinct customer_id)",
            "road": "sum(amount) FILTER (WHERE product.line = 'R')",
            "mean": "avg(big)",
            "half": "sum(big div 2)",
            "huge": "sum(big)",
        },
        aggregations=[["product.name", "customer.name", "day"], ["code", "month", "seen", "clock"]],
    )
    shop.model["measure_groups"]["stock"] = {
        "source": str(shop.folder / "stock"),
        "dimensions": {"product": "product_id"},
        "attributes": {"day": "day"},
        "measures": {name: {"expr": "sum(units)", "over_time": name, "time": "day"} for name in ("last", "average")},
        "aggregations": [["product.name", "day"]],
    }
    shop.cube.process()
    shop.reader = sparkcube.open(shop.folder / "cubes" / "sales")
    return shop


@pytest.fixture(params=["duckdb", variant("spark")])
def ask(request, shop):
    if request.param == "spark":
        return lambda *question, **options: rows(shop.cube.query(*question, **options))
    return lambda *question, **options: arrow_rows(shop.reader.query(*question, **options))


def test_a_filter_narrows_a_measure_or_a_formula(ask):
    asked = [
        "bikes",
        "(revenue / buyers) FILTER (WHERE day.year = 2025)",
        "bikes FILTER (WHERE customer.city = 'Rome')",
    ]

    assert ask(asked) == [(80, 30, 40)]
    assert ask(["revenue", "bikes", "revenue - bikes"], "product.category") == [
        ("Bikes", 80, 80, 0),
        ("Parts", 20, None, 20),
    ]


def test_ignoring_leaves_out_by_and_where_and_adds_no_rows(ask):
    asked = ["revenue", "ignoring(revenue, product.category)", "ignoring(bikes, product)"]

    assert ask(asked, "product.category", "product.category <> 'Bikes'") == [("Parts", 20, 100, 80)]
    assert ask("ignoring(revenue, product.category)", "product.name", "product.category = 'Parts'") == [
        ("Bell", 13),
        ("Pump", 7),
    ]
    assert ask(["revenue", "ignoring(revenue, day)"], "month", "day.year = 2024") == [("December 2024", 10, 10)]
    assert ask("ignoring(last, customer)", "customer.city") == [("Oslo", 4), ("Rome", 4)]
    with pytest.raises(QueryError, match=r"product\.category cannot be left out of"):
        ask("ignoring(revenue, product)", where="product.category = 'Bikes' OR code = 'AB'")


def test_a_rank_is_within_the_rest_of_the_row_and_ties_share_it(ask):
    assert ask("rank(revenue, product.name)", "product.name") == [("Bell", 3), ("Pump", 4), ("Road", 1), ("Trail", 1)]
    assert ask("rank(revenue, product.name) as r", ["day.year", "product.name"], having="r = 1", subtotals=True) == [
        (2024, "Road", 1, 0),
        (2025, "Trail", 1, 0),
    ]
    assert [row[-1] for row in ask("rank(revenue, day.year)", ["day.year", "day.quarter"])] == [2, 1, 1]
    assert ask(["revenue", "place - 1"]) == [(100, None)]
    assert ask("last_year(rank(revenue, product.name), day)", "product.name", "day.year = 2025") == [("Road", 1)]


def test_per_takes_each_member_that_is_not_empty(ask):
    asked = [f"{function}_per(revenue, customer.name)" for function in ("avg", "sum", "min", "max", "count")]

    assert ask(asked) == [(100 / 3, 100, 15, 45, 3)]
    assert ask(["count_per(bikes, customer.name)", "sum_per(buyers, day.month)"], "customer.city") == [
        ("Oslo", 1, 2),
        ("Rome", 1, 4),
    ]
    assert ask("max_per(avg_per(revenue, day.day), customer.name)") == [(22.5,)]
    assert ask("running(count_per(revenue, customer.name), day)", "day.year") == [(2024, 1), (2025, 3)]


def test_having_moves_a_column_in_time_like_any_measure(ask):
    assert ask("revenue as r", "day.year", having="r > previous(r, day)") == [(2025, 90)]


def test_columns_pivot_and_rows_are_ordered_as_a_whole(ask, shop):
    options = {"columns": "day.year", "order": "-revenue", "limit": 1, "subtotals": True}

    assert ask("revenue", "customer.name", columns="day.year") == [("Ann", 10, 30), ("Ann", None, 45), ("Bo", None, 15)]
    assert ask("revenue", "product.category", **options) == [(None, 10, 90, 1), ("Bikes", 10, 70, 0)]
    assert ask("revenue", where="code = 'nothing'", columns="code") == []
    assert shop.reader.query("revenue", columns="customer.name").column_names == ["Ann", "Ann (2)", "Bo"]
    assert shop.reader.query(["revenue", "buyers"], columns="day.year").column_names[1:3] == [
        "2024_buyers",
        "2025_revenue",
    ]


def test_by_takes_expressions_which_group_before_values_are_merged(ask):
    size = "CASE WHEN product.name IN ('Road', 'Bell') THEN 'a' ELSE 'b' END as size"

    assert ask("revenue", "code is null") == [(False, 92), (True, 8)]
    assert ask("buyers", size, order="-size") == [("b", 2), ("a", 3)]
    assert ask(["revenue", "share_of_total(revenue)"], "month(day) % 2 as odd", subtotals=True) == [
        (0, 23, 0.23, 0),
        (1, 77, 0.77, 0),
        (None, 100, 1, 1),
    ]


def test_a_char_compares_as_it_does_in_sql(ask, shop):
    for where in ("code = 'AB'", "code IN ('AB ')", "code <= 'AB'", "NOT code <> 'AB' OR code = 'x'", *PADDED):
        assert ask("revenue", where=where) == [(40,)]
    assert rows(shop.cube.query("revenue", where="code = 'AB'", using="facts")) == [(40,)]
    assert ask(["revenue", "road"], where="product.line = 'R'") == [(53, 53)]


def test_a_local_time_is_the_first_of_two_and_a_clock_does_not_shift(ask):
    assert ask("revenue", where="seen >= '2025-11-02 01:00:00'") == [(40,)]
    assert ask("revenue", where="seen >= :t", parameters={"t": datetime(2025, 11, 2, 1)}) == [(40,)]
    assert ask("revenue", where="seen >= :t", parameters={"t": datetime(2025, 11, 2, 6, tzinfo=UTC)}) == [(30,)]
    assert ask("revenue", where="clock = :t", parameters={"t": datetime(2025, 3, 9, 2, 30)}) == [(100,)]
    assert ask("revenue", where="clock = :t", parameters={"t": datetime(2025, 3, 9, 3, 30)}) == [(None,)]


def test_a_range_of_ordered_text_goes_by_its_order(ask):
    assert ask("revenue", "month", "month BETWEEN 'January 2025' AND 'March 2025'") == [
        ("January 2025", 70),
        ("February 2025", 5),
        ("March 2025", 7),
    ]
    assert ask("revenue", where="month < 'February 2025'") == [(80,)]
    with pytest.raises(QueryError, match=r"'Janvier 2025' is not one of them\. Did you mean 'January 2025'"):
        ask("revenue", where="month >= 'Janvier 2025'")
    with pytest.raises(QueryError, match="must be a condition of its own"):
        ask("revenue", where="month > 'March 2025' OR code = 'AB'")


def test_a_quotient_with_no_divisor_stays_null(ask):
    assert ask("try_divide(revenue, previous(revenue, day)) - 1", "day.year") == [(2024, None), (2025, 8)]


def test_parent_takes_the_finest_in_any_order(ask):
    for by in (["day.year", "day.month"], ["day.month", "day.year"]):
        assert sorted(row[-1] for row in ask("parent(revenue, day)", by)) == [10, 90, 90, 90, 90]
    with pytest.raises(QueryError, match="parent must name one"):
        ask("parent(revenue, product)", ["product.name", "product.line"])


def test_shares_of_a_balance_add_up(ask):
    found = ask(["last", "share_of_total(last)", "share_of_total(average)"], "product.name")

    assert found == [
        ("Bell", 2, None, pytest.approx(2 / 13)),
        ("Road", 1, 0.25, pytest.approx(8 / 13)),
        ("Trail", 3, 0.75, pytest.approx(3 / 13)),
    ]


def test_shares_of_balances_that_are_summed_by_member_add_up(ask):
    found = ask("share_of_total(sum_per(last, product.name))", "product.name")

    assert [share for _, share in found] == pytest.approx([2 / 6, 1 / 6, 3 / 6])


def test_a_row_that_is_null_throughout_leaves_the_type_of_its_column(ask):
    asked = ["sum_per(last_year(half, day), customer.name)", "coalesce(max_per(last, customer.name), half)"]

    assert ask(asked, "day.year", "day.year = 2025", subtotals=True)[0] == (2025, BIG // 2, BIG // 2 * 5, 0)
    assert [repr(row[1]) for row in ask(asked[0], "day.year", subtotals=True)] == [repr(BIG // 2), "None"]


def test_a_limit_does_not_count_subtotals(ask):
    assert ask("revenue", ["product.category", "product.name"], limit=3, subtotals=True) == [
        ("Bikes", "Road", 40, 0),
        ("Bikes", "Trail", 40, 0),
        ("Bikes", None, 80, 1),
        ("Parts", "Bell", 13, 0),
        ("Parts", None, 20, 1),
        (None, None, 100, 2),
    ]


def test_empty_fills_the_gaps_of_a_date(ask, shop):
    where = "day BETWEEN '2025-01-04' AND '2025-01-06'"

    assert [n for _, n in ask("revenue", "day", where, empty=True)] == [None, 70, None]
    assert arrow_rows(shop.reader.members("day", where)) == [(date(2025, 1, 5),)]


def test_an_average_of_large_numbers_does_not_overflow_and_a_sum_is_named(ask):
    assert ask(["mean", "half", "CAST(revenue AS DEC(5))"]) == [(BIG, BIG * 3, Decimal(100))]
    with pytest.raises(Exception, match="huge is too large for bigint"):
        ask(["revenue", "huge"])


def test_an_overflow_in_a_formula_names_its_column(shop):
    with pytest.raises(QueryError, match="cannot compute twice: "):
        shop.reader.query(["revenue", "half * 2 as twice"])


def test_order_takes_names_in_backticks(ask):
    assert ask("revenue as `net sales`", "code", order=["`net sales` desc", "`code`"], limit=1) == [("CD  ", 45)]
    assert ask("buyers", "product.name", order=["-`revenue`", "`product`.`name` desc"], limit=1) == [("Trail", 1)]


def test_an_attribute_that_members_determine_needs_no_facts(shop):
    by_city, by_line = shop.reader.explain("revenue", "customer.city"), shop.reader.explain("buyers", "product.line")

    assert by_city.aggregation == "product.name, customer.name, day, day.year"
    assert "whose members determine it" in by_city.reason
    assert by_line.aggregation.startswith("values of buyers")
    assert shop.cube.explain("revenue", ["customer.city", "code"]).aggregation is None
    with pytest.raises(QueryError, match=r"a view reads aggregations only, and no aggregation has customer\.city"):
        shop.cube.create_view("by_city", "revenue", "customer.city")


def test_members_come_with_their_keys(shop):
    found = shop.reader.members("customer", keys=True)

    assert found.column_names == ["customer_name", "customer_city", "customer_name_key", "customer_key"]
    assert arrow_rows(found) == rows(shop.cube.members("customer", keys=True))
    assert arrow_rows(found) == [("Ann", "Oslo", 1, 1), ("Ann", "Rome", 2, 2), ("Bo", "Rome", 3, 3)]


def test_a_query_can_be_built_with_no_text(shop):
    where = InList(Field("", "code"), ("AB", None)), Range(Field("", "day", "year"), low=Bound(2024, included=False))
    query = Query((Value("r", Name("revenue")),), (Key.of(Field("", "month")),), where)

    assert arrow_rows(shop.reader.engine.answer(query)) == [("January 2025", 30), ("April 2025", 8)]
    assert hash(query) == hash(Query(query.values, query.by, where))


def test_a_restriction_holds_for_everything_above_it(shop):
    restricted = sparkcube.open(shop.reader.path).snapshot()
    restricted.engine.restriction = (InList(Field("customer", "city"), ("Rome",)),)
    asked = ["ignoring(revenue, customer)", "running(revenue, day)", "count_per(revenue, customer.name)", "last"]

    assert arrow_rows(restricted.query(asked)) == [(60, 60, 2, None)]
    assert arrow_rows(restricted.members("customer.city")) == [("Rome",)]
    assert arrow_rows(restricted.members("day.year")) == [(2025,)]


def test_the_command_line_says_why_there_is_no_answer(shop, tmp_path, capsys):
    def run(*arguments):
        with pytest.raises(SystemExit):
            main(["query", str(tmp_path / "m.yml"), *arguments])
        return capsys.readouterr()

    model = shop.model | {"calculations": {"twice": "revenue * 2"}}
    (tmp_path / "m.yml").write_text(json.dumps(model))

    assert "last is NULL, as its measure group stock does not reach code" in run("last", "--by", "code").err
    assert "'twice' is in the model, and not yet in the stored cube" in run("twice").err
    assert run("revenue", "--columns", "day.year").out.split() == ["2024", "2025", "$10.00", "$90.00"]


@pytest.mark.parametrize(
    ("calculation", "message"),
    [
        ({"expr": "revenue", "format": "yyyy"}, "'yyyy' is no format for bigint"),
        ("revenue FILTER (WHERE product.category)", "FILTER takes a condition, not string"),
        variant("avg_per(revenue, code.month)", "date levels need a date"),
        variant("ytd(revenue, code)", "follows a hierarchy or a date"),
    ],
)
def test_validate_checks_what_a_calculation_names(shop, calculation, message):
    with pytest.raises(ModelError, match=message):
        shop.fresh_cube(calculations={"wrong": calculation}).validate()
