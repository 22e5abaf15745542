"""Under `storage: detail` the reader answers everything, with the values that plain SQL gives on the source."""

import math
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from decimal import Decimal

import pytest

import sparkcube
from sparkcube import NeedsSparkError, StoreError
from tests.shop import FEB, JAN, Shop, actions, arrow_rows, order, reasons, rows

SALES = {
    "day": "date",
    "item": "string",
    "qty": "int",
    "price": "decimal(9,2)",
    "note": "string",
    "start": "int",
    "end": "int",
}
# None of the SQL inside the aggregates is on the reader's allow-list.
MEASURES = {
    "hashed": "sum(crc32(note) % 100)",
    "weighed": "sum(qty * cbrt({weight}))",
    "digits": "sum(try_cast(note AS INT)) FILTER (WHERE note RLIKE '^[0-9]+$')",
    "of_text": "avg(regexp_replace(note, '[^0-9]', '0'))",
    "mean": "round(avg(price * qty), 3)",
    "spread": "stddev(end - start)",
    "sounds": "count(distinct soundex(note))",
    "pairs": "count(distinct note, qty)",
    "both": "count(note, qty)",
    "webs": "count(*) FILTER (WHERE note RLIKE 'w')",
    "middle": "median(price)",
    "p90": "percentile_disc(0.9) WITHIN GROUP (ORDER BY price * qty DESC)",
    "linked": "covar_pop(price, cbrt(qty))",
    "latest": "max_by(start, struct(qty, day, start))",
    "slowest": "max_by(start, day - date_sub(day, start))",
    "fixed": "sum(crc32('a'))",
    "dearest": "max_by(reverse(item), start)",
}
STAR = """
    (SELECT s.*, i.weight, i.maker_id, IF(i.code IS NULL, 'Unknown', i.kind) AS kind FROM {sales} s
     LEFT JOIN {items} i ON i.code = reverse(s.item) AND i.since <= s.day AND (i.until IS NULL OR s.day < i.until)
     WHERE s.item IS NOT NULL) s LEFT JOIN {makers} m ON m.id = s.maker_id
"""
BY = {"item.kind": "kind", "maker.land": "IF(m.id IS NULL, 'Unknown', land)", "sound": "soundex(note)"}


@pytest.fixture(scope="module")
def shop(spark, tmp_path_factory):
    shop, pick = Shop(spark, tmp_path_factory.mktemp("detail")), random.Random(3)
    sales = [
        (
            date(2026, 1, 1) + timedelta(pick.randrange(90)),
            pick.choice(["1a", "1b", "1c", "9z", None]),
            pick.choice([None, 1, 2, 7]),
            Decimal(pick.randrange(9999)) / 100,
            pick.choice(["web", "wab", "12", "7", None]),
            n,
            n + pick.randrange(9),
        )
        for n in range(200)
    ]
    shop.write("orders", sales, SALES)
    items = [
        ("a1", "new", 8, 1, "2025-01-01", "2026-02-01"),
        ("a1", "old", 27, 2, "2026-02-01", None),
        ("b1", "old", 1, 2, "2025-01-01", None),
        ("c1", None, None, 7, "2025-01-01", None),
    ]
    columns = {"code": "string", "kind": "string", "weight": "int", "maker_id": "int", "since": "date", "until": "date"}
    shop.write("items", items, columns)
    shop.write("makers", [(1, "Peru"), (2, "Chad")], {"id": "int", "land": "string"})
    item = {
        "key": "code",
        "valid_from": "since",
        "valid_to": "until",
        "attributes": {"kind": "kind", "weight": "weight"},
    }
    shop.model["dimensions"] = {
        "item": {"source": str(shop.folder / "items"), **item},
        "maker": {"source": str(shop.folder / "makers"), "key": "id", "attributes": {"land": "land"}},
    }
    shop.group.update(
        dimensions={
            "item": {"key": "reverse(item)", "at": "day", "errors": {"null_key": "discard"}},
            "maker": {"via": "item", "key": "maker_id"},
        },
        attributes={"day": "day", "sound": "soundex(note)"},
        measures={name: sql.format(weight="item.weight") for name, sql in MEASURES.items()}
        | {"about": "approx_count_distinct(note)"},
        aggregations=[],
        storage="detail",
    )
    shop.cube.process()
    shop.reader = sparkcube.open(shop.folder / "cubes" / "sales")
    return shop


def plain(shop, by, where="true"):
    star = STAR.format(sales=shop.orders, items=shop.table("items"), makers=shop.table("makers"))
    values = ", ".join([BY[by], *(sql.format(weight="weight") for sql in MEASURES.values())])
    return rows(shop.sql(f"SELECT {values} FROM {star} WHERE {where} GROUP BY 1 ORDER BY 1 NULLS LAST"))


def assert_same(found, expected):
    assert len(found) == len(expected) > 1
    for ours, theirs in zip(found, expected, strict=True):
        for name, a, b in zip(["member", *MEASURES], ours, theirs, strict=True):
            assert math.isclose(a, b, rel_tol=1e-9) if isinstance(b, float) else repr(a) == repr(b), name


@pytest.mark.parametrize("by", BY)
def test_the_reader_answers_any_measure_by_any_attribute(shop, by):
    assert shop.reader.explain(list(MEASURES), by).routes[0].source == "the stored detail"
    assert_same(arrow_rows(shop.reader.query(list(MEASURES), by)), plain(shop, by))


def test_a_window_over_the_detail_aggregates_each_kind_of_measure_anew(shop):
    question = [f"rolling({name}, day.month, 2)" for name in MEASURES], "item.kind", "day = '2026-03-10'"
    expected = plain(shop, "item.kind", "day BETWEEN '2026-02-01' AND '2026-03-10'")

    assert_same(arrow_rows(shop.reader.query(*question)), expected)
    assert_same(rows(shop.cube.query(*question)), expected)


def test_the_reader_drills_through(shop):
    question = {"where": "maker.land = 'Peru' AND day.month = '2026-01-01'", "attributes": "item.kind"}

    found, expected = shop.reader.drill_through(**question), shop.cube.drill_through(**question)

    assert found.column_names == expected.columns == [*sorted(SALES), "item_kind"]
    assert sorted(arrow_rows(found), key=str) == sorted(rows(expected), key=str)
    assert len(found) == shop.sql(f"SELECT * FROM {shop.orders} WHERE item = '1a' AND month(day) = 1").count()
    assert len(shop.reader.drill_through(limit=3)) == 3


def test_what_the_reader_cannot_answer_is_refused_by_name(shop):
    with pytest.raises(NeedsSparkError, match="a sketch"):
        shop.reader.query("about", "item.kind")
    with pytest.raises(NeedsSparkError, match="the function reverse"):
        shop.reader.query("mean", where="reverse(sound) = 'x'")


def test_a_snapshot_answers_many_threads_alike(shop):
    questions = [("hashed", "item.kind"), ("ytd(sounds, day)", "day.week"), ("middle", "maker.land"), ("webs",)] * 6
    expected = [arrow_rows(shop.reader.query(*question)) for question in questions[:4]] * 6
    snapshot = sparkcube.open(shop.reader.path).snapshot()

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda question: arrow_rows(snapshot.query(*question)), questions)) == expected


def test_inputs_follow_members_and_edits_while_a_snapshot_stays(spark, tmp_path):
    shop = Shop(spark, tmp_path)
    shop.with_stores((1, "North", ""), (2, "South", ""))
    shop.group.update(storage="detail", aggregations=[])
    shop.group["measures"]["letters"] = "median(amount * length(store.region))"
    shop.insert(order(JAN, 10), order(FEB, 20, store=2))
    shop.cube.process()
    reader = sparkcube.open(tmp_path / "cubes" / "sales")
    before = reader.snapshot()

    shop.sql(f"UPDATE {shop.stores} SET region = 'Up' WHERE id = 1")
    with shop.without_files(shop.data_files()):
        assert actions(shop.cube.process()) == {"2026-01": "index", "2026-02": "skip"}
    assert arrow_rows(reader.query("letters", "store.region")) == [("South", 100), ("Up", 20)]

    shop.group["attributes"]["way"] = "reverse(channel)"
    shop.cube.process(partitions="2026-01")
    with pytest.raises(NeedsSparkError, match=r"lacks what the model computes from each fact\. Process the cube once"):
        reader.query("revenue", "way")
    shop.insert(order(FEB, 1, store=2))
    run = shop.cube.process()
    assert actions(run) == {"2026-01": "skip", "2026-02": "add"}
    assert "the stored detail lacks" in reasons(run)["2026-02"]
    assert arrow_rows(reader.query(["revenue", "letters"], "way")) == [("bew", 31, 20)]
    assert shop.cube.verify().ok

    assert arrow_rows(before.query("letters", "store.region")) == [("North", 50), ("South", 100)]
    assert before.generation < reader.snapshot().generation

    for file in (tmp_path / "cubes" / "sales" / "_layer=detail").rglob("*.parquet"):
        file.write_bytes(b"damaged")
    with pytest.raises(StoreError, match="missing or damaged"):
        reader.query("letters")
