"""Frozen partitions outlive their source rows. The plain SQL runs over a copy that is never purged."""

from collections import Counter
from datetime import date

import pyarrow.parquet
import pytest

import sparkcube
from sparkcube import CheckError, ProcessError, QueryError, UsageError
from tests.shop import (
    APR,
    BATCH_IDS,
    FEB,
    JAN,
    MAR,
    MAY,
    ORDER_COLUMNS,
    Died,
    actions,
    arrow_rows,
    at,
    die,
    order,
    reasons,
    rows,
    variant,
)

ORDERS = [
    order(JAN, 10, id=1),
    order(JAN, 2, "shop", id=2, store=2, buyer="q"),
    order(FEB, 5, id=3),
    order(MAR, 7, id=4),
]
STORES = [(1, "North", "big"), (2, "South", "small")]


def purge(shop, month=1):
    shop.sql(f"DELETE FROM {shop.orders} WHERE month(day) = {month} AND year(day) < 2027")


def frozen(run):
    return [step.partition for step in run.steps if step.frozen]


def both(shop, *question, **options):
    """The answer, on which the two engines agree."""
    found = rows(shop.cube.query(*question, **options))
    assert arrow_rows(sparkcube.open(shop.folder / "cubes" / "sales").query(*question, **options)) == found
    return found


def refused(shop, *question, **options):
    messages = set()
    for engine in (shop.cube, sparkcube.open(shop.folder / "cubes" / "sales")):
        with pytest.raises(QueryError, match="frozen partition") as caught:
            engine.query(*question, **options)
        messages.add(str(caught.value))
    [message] = messages
    return message


def erasable(folder, text):
    files = (file for file in folder.rglob("*.parquet") if "_delta_log" not in file.parts)
    return [file for file in files if text in str(pyarrow.parquet.ParquetFile(file).read().to_pylist())]


@pytest.mark.parametrize("ids", [{}, variant(BATCH_IDS)])
def test_totals_outlive_a_purge_that_came_before_the_rule(shop, ids):
    shop.group.update(ids)
    shop.insert(*ORDERS)
    shop.cube.process()
    purge(shop)
    shop.insert(order(FEB, 1000), order(MAR, 1))
    shop.group["freeze"] = {"before": "2026-03"}

    run = shop.cube.process()

    assert (actions(run), frozen(run)) == (
        {"2026-01": "skip", "2026-02": "skip", "2026-03": "add"},
        ["2026-01", "2026-02"],
    )
    assert [step.rows_left_out for step in run.steps] == [0, 1, 0]
    assert shop.ask() == {"2026-01": 12, "2026-02": 5, "2026-03": 8}

    # A partition that was never built is built once; and a purge does not hide a row that arrives with it.
    shop.insert(order(date(2025, 12, 1), 3), order(JAN, 1000), order(FEB, 1000))
    shop.sql(f"DELETE FROM {shop.orders} WHERE id = 3")
    run = shop.cube.process()
    assert (actions(run)["2025-12"], frozen(run)) == ("full", ["2025-12", "2026-01", "2026-02"])
    purge(shop, 12)
    shop.cube.process()
    assert shop.ask() == {"2025-12": 3, "2026-01": 12, "2026-02": 5, "2026-03": 8}
    status = shop.cube.status()
    assert [(p.state, p.rows_left_out) for p in status.partitions] == [
        ("frozen", 0),
        ("frozen", 1),
        ("frozen", 2),
        ("processed", 0),
    ]
    assert (status.stale, status.complete) == (False, True)
    checked = shop.cube.verify()
    assert (checked.ok, checked.partitions, len(checked.unchecked)) == (True, 1, 3)

    shop.sql(f"UPDATE {shop.orders} SET day = '{MAR}' WHERE month(day) = 1")
    assert actions(shop.cube.process())["2026-03"] == "add", "it was left out, so it counts only once"
    assert actions(shop.cube.process(thaw="2026-02"))["2026-02"] == "full"
    assert shop.ask() == {"2025-12": 3, "2026-01": 12, "2026-02": 2000, "2026-03": 1008}


def test_nothing_destroys_them_by_the_way(shop):
    shop.with_stores(*STORES)
    shop.group["freeze"] = {"before": "2026-03"}
    shop.insert(*ORDERS)
    shop.cube.process()
    purge(shop)

    def edited(**changes):
        return shop.fresh_cube(measure_groups={"orders": {k: v for k, v in (shop.group | changes).items() if v}})

    attempts = {
        "the type 'full'": lambda: shop.cube.process("full"),
        "the type 'clear'": lambda: shop.cube.process("clear"),
        "the type 'clear-index'": lambda: shop.cube.process("clear-index"),
        "the type 'structure'": lambda: shop.cube.process("structure"),
        "the new partitioning": edited(partition_by="day.day").process,
        "the new filter": edited(filter="amount > 2").process,
        "renaming or removing orders": shop.fresh_cube(measure_groups={"sales": shop.group}).process,
        "removing the measure revenue": edited(measures={"orders": "count(*)"}).process,
        r"removing the aggregation \[store.region": edited(aggregations=[["channel"]]).process,
        "removing 'freeze'": edited(freeze=None).process,
        "changing 'freeze'": edited(freeze={"before": "2026-01"}).process,
    }
    for cause, attempt in attempts.items():
        with pytest.raises(UsageError, match=f'{cause}.* would destroy 2 frozen .* thaw="2026-01..2026-02"'):
            attempt()
    with pytest.raises(UsageError, match="froze with"):
        shop.cube.process_dimension("store", "clear")

    assert actions(shop.cube.process("full", "2026-03"))["2026-03"] == "full"
    assert shop.ask() == {"2026-01": 12, "2026-02": 5, "2026-03": 7}
    del shop.group["freeze"]
    run = shop.process(thaw="2026-01..2026-02")
    assert [(step.action, step.rows_lost, step.frozen) for step in run.steps[:2]] == [
        ("drop", 2, False),
        ("full", 0, False),
    ]


def test_what_they_lack_is_derived_or_refused(shop):
    shop.with_stores(*STORES, attributes={"region": "region", "size": "note", "id": "id"})
    shop.group["measures"] = {"revenue": "sum(amount)", "buyers": "count(distinct buyer)"}
    shop.group.update(freeze={"before": "2026-03"}, aggregations=[["channel", "store.id"]])
    shop.model["calculations"] = {"so_far": "ytd(revenue, day)"}
    shop.insert(*ORDERS, order(date(2027, 1, 1), 1))
    shop.cube.process()
    purge(shop)
    shop.sql(f"UPDATE {shop.stores} SET region = 'East' WHERE id = 1")
    shop.group["measures"] |= {"mean": "avg(amount)", "orders": "count(*)", "top": "max(amount)"}
    shop.group["attributes"]["buyer"] = "buyer"
    shop.group["aggregations"] += [["channel"], ["buyer"], ["store.region"]]

    run = shop.cube.process()
    shop.insert(order(MAR, 1))
    assert actions(shop.cube.process())["2026-03"] == "add", "a neighbour in the same folder"

    assert actions(run) == {"2026-01": "skip", "2026-02": "skip", "2026-03": "full", "2027-01": "full"}
    assert both(shop, ["revenue", "mean", "orders", "buyers"], "channel") == [
        ("shop", 2, 2, 1, 1),
        ("web", 24, 4.8, 5, 1),
    ]
    assert both(shop, "revenue", "store.region") == [("East", 9), ("North", 15), ("South", 2)]
    assert both(shop, "buyers", "store.size") == [("big", 1), ("small", 1)]
    assert "with the members that they froze with" in str(shop.cube.explain("revenue", "store.region"))
    notes = " ".join(shop.cube.status().notes)
    assert "members of store that they froze with" in notes and "has no top for frozen 2026-01, 2026-02" in notes
    assert "the measure top, which 2 frozen partitions of orders did not keep: 2026-01, 2026-02" in refused(shop, "top")
    assert ": 2026-02." in refused(shop, "top", where="day >= '2026-02-28'")
    assert ": 2026-01." in refused(shop, "top", where="store.region = 'South'")
    assert "an aggregation by buyer" in refused(shop, "revenue", "buyer")
    assert "the values of buyers by buyer" in refused(shop, "buyers", "buyer")
    assert "the facts" in refused(shop, "revenue", "day")
    assert refused(shop, "so_far", ["buyer", "day.month"], "day.month = '2026-03-01'")
    assert both(shop, "so_far", "buyer", "day.year = 2027") == [("p", 1)]
    assert both(shop, "top", where="day.month >= '2026-03-01'") == [(7,)]
    assert both(shop, "revenue", "buyer", "day.quarter >= '2026-04-01'") == [("p", 1)]
    assert rows(shop.cube.query("top", where="day >= '2026-03-01'")) == [(7,)]
    assert rows(shop.cube.query("so_far", "day", "day >= '2027-01-01'")) == [(date(2027, 1, 1), 1)]
    assert shop.cube.drill_through("day > '2026-02-28'").count() == 3
    with pytest.raises(QueryError, match="frozen"):
        shop.cube.drill_through()
    with pytest.raises(QueryError, match="frozen"):
        shop.cube.create_view("frozen_tops", "top")


@pytest.mark.variant
def test_with_their_detail_they_follow_members_and_measures_and_give_up_a_person(shop):
    shop.with_stores(*STORES)
    shop.group.update(freeze={"before": "2026-03"}, storage="detail")
    shop.group["measures"]["buyers"] = "count(distinct buyer)"
    shop.insert(*ORDERS, order(JAN, 40, store=2, buyer="Ada Quill"))
    shop.cube.process()
    purge(shop)
    shop.sql(f"UPDATE {shop.stores} SET region = 'East' WHERE id = 2")

    assert actions(shop.cube.process()) == {"2026-01": "index", "2026-02": "skip", "2026-03": "skip"}
    assert shop.ask(by="store.region") == {"East": 42, "North": 22}
    checked = shop.cube.verify()
    assert (checked.ok, checked.partitions) == (True, 3)

    shop.group["measures"] |= {"top": "max(amount)", "middle": "median(amount)", "last_id": "max(id)"}
    assert actions(shop.cube.process()) == {"2026-01": "index", "2026-02": "index", "2026-03": "full"}
    assert both(shop, ["top", "middle", "buyers"]) == [(40, 7, 3)]
    assert "the measure last_id" in refused(shop, "last_id")
    assert "a column of the facts" in refused(shop, "last_id", "day")
    assert both(shop, "last_id", "day", "day >= '2026-03-01'") == [(MAR, 4)]

    run = shop.cube.erase("orders", "buyer = 'Ada Quill'")
    assert erasable(shop.folder / "cubes", "Ada Quill") and erasable(shop.folder / "cubes" / "_dimension", "South")
    shop.cube.vacuum(0)

    assert actions(run) == {"2026-01": "full", "2026-02": "skip", "2026-03": "skip"}
    assert both(shop, ["revenue", "top", "buyers"]) == [(24, 10, 2)]
    assert not erasable(shop.folder / "cubes", "Ada Quill") and not erasable(shop.folder / "cubes", "South")
    assert set(actions(shop.cube.process()).values()) == {"skip"}


def test_a_rolling_window_moves_and_takes_no_notice_of_a_stray_date(shop):
    shop.group.update(freeze={"keep_open": 1}, keep_last=3)
    shop.insert(order(date(2025, 1, 1), 1), *ORDERS, order(date(2099, 1, 1), 9), order(None, 8))
    run = shop.cube.process()
    assert (list(actions(run)), frozen(run)) == (
        ["2026-01", "2026-02", "2026-03", "2099-01", "NULL"],
        ["2026-01", "2026-02"],
    )

    shop.insert(order(MAR, 1), order(APR, 4), order(date(2025, 1, 1), 1))
    [january] = [step for step in shop.cube.plan().steps if step.action == "drop"]
    run = shop.cube.process()

    assert (january.partition, january.rows_lost, january.reason) == ("2026-01", 2, "keep_last keeps the newest 3")
    assert (actions(run)["2026-03"], frozen(run)) == ("add", ["2026-02", "2026-03"])
    # One that is purged just as it is reached keeps its cells.
    shop.insert(order(MAY, 6))
    purge(shop, 4)
    assert frozen(shop.cube.process()) == ["2026-03", "2026-04"]
    assert shop.ask() == {"2026-03": 8, "2026-04": 4, "2026-05": 6, "2099-01": 9, None: 8}
    assert shop.cube.verify().ok

    shop.group["keep_last"] = 12
    shop.cube.process()
    assert Counter(shop.ask()) - Counter({"2026-03": 8, "2026-04": 4, "2026-05": 6, "2099-01": 9, None: 8}) == {
        "2025-01": 2,
        "2026-01": 12,
        "2026-02": 5,
    }


MOVES = {
    "update": "UPDATE ORDERS SET day = '2026-03-01' WHERE id = 1",
    "update of more": "UPDATE ORDERS SET day = '2026-03-01', amount = 11 WHERE id = 1",
    "merge with a feed": """MERGE INTO ORDERS o USING (SELECT explode(array(1, 4)) AS id) n ON o.id = n.id
        WHEN MATCHED AND o.id = 4 THEN DELETE WHEN MATCHED THEN UPDATE SET day = '2026-03-01', amount = 11""",
    "merge": """MERGE INTO ORDERS o USING (SELECT explode(array(1, 2)) AS id) n ON o.id = n.id
        WHEN MATCHED AND o.id = 2 THEN DELETE WHEN MATCHED THEN UPDATE SET day = '2026-03-01', amount = 11""",
    "overwrite": """INSERT OVERWRITE ORDERS SELECT id, IF(id = 1, DATE '2026-03-01', day), amount, channel, store_id,
        buyer, inserted, updated FROM ORDERS""",
}


@pytest.mark.parametrize(
    ("move", "vectors"),
    [
        ("update", False),
        variant("update of more", True),
        variant("merge", False),
        variant("overwrite", False),
        variant("merge with a feed", False),
    ],
)
def test_a_row_that_is_redated_out_of_one_is_refused(shop, move, vectors):
    shop.group["freeze"] = {"before": "2026-03"}
    shop.insert(
        *ORDERS,
        **{
            "delta.enableDeletionVectors": str(vectors).lower(),
            "delta.enableChangeDataFeed": str("feed" in move).lower(),
        },
    )
    shop.cube.process()
    shop.sql(MOVES[move].replace("ORDERS", shop.orders))

    with pytest.raises(ProcessError, match=r"at version 1 moved 1 row of orders from a frozen partition \(2026-01\)"):
        shop.cube.process()

    shop.sql(f"UPDATE {shop.orders} SET day = '{JAN}' WHERE id = 1")
    purge(shop)
    shop.insert(order(MAR, 10))
    shop.cube.process()
    assert shop.ask() == {"2026-01": 12, "2026-02": 5, "2026-03": 10 if "feed" in move else 17}


@pytest.mark.variant
def test_held_work_freezes_nothing_and_a_rule_saves_what_it_dropped(shop):
    shop.model["checks"] = {"sane": {"by": "day.month", "expect": "revenue BETWEEN 1 AND 99"}}
    shop.insert(*ORDERS)
    shop.cube.process()
    purge(shop)
    with pytest.raises(CheckError):
        shop.cube.process()
    shop.group["freeze"] = {"before": "2026-03"}
    shop.insert(order(date(2025, 12, 1), 3), order(date(2025, 12, 2), 1000))
    with pytest.raises(CheckError, match="2025-12-01"):
        shop.cube.process()
    shop.sql(f"DELETE FROM {shop.orders} WHERE amount = 1000")

    run = shop.cube.process()

    assert (actions(run)["2025-12"], frozen(run)) == ("full", ["2025-12", "2026-01", "2026-02"])
    assert shop.ask() == {"2025-12": 3, "2026-01": 12, "2026-02": 5, "2026-03": 7}


@pytest.mark.variant
def test_a_repair_needs_a_thaw_and_the_members_can_be_given_up(shop):
    shop.with_stores((1, "Ada Quill", "big"), attributes={"region": "region", "id": "id"})
    shop.group.update(freeze={"before": "2026-02"}, aggregations=[["store.id"]])
    shop.insert(order(JAN, 10), order(FEB, 5))
    shop.cube.process()
    shop.sql(f"UPDATE {shop.cube_table} SET _rows = 9 WHERE _layer = 'cells'")
    with pytest.raises(UsageError, match="a repair would destroy 1 frozen"):
        shop.cube.verify(repair=True)
    assert shop.cube.verify(repair=True, thaw="2026-01").repaired

    shop.sql(f"UPDATE {shop.stores} SET region = 'erased'")
    shop.cube.process()
    shop.cube.vacuum(0)
    assert both(shop, "revenue", "store.region") == [("Ada Quill", 10), ("erased", 5)]
    with pytest.raises(UsageError, match="froze with no detail"):
        shop.cube.erase("orders", "store_id = 1")
    shop.cube.erase("store")
    shop.cube.vacuum(0)

    assert not erasable(shop.folder / "cubes", "Ada Quill")
    assert both(shop, "revenue", "store.id") == [(1, 15)]
    assert refused(shop, "revenue", "store.region")


@pytest.mark.variant
@pytest.mark.parametrize("storage", ["aggregates", "detail"])
def test_partitions_of_a_calendar(shop, storage):
    days = [(JAN, 2026, 1, "January"), (FEB, 2026, 2, "February"), (MAR, 2026, 3, "March"), (APR, 2026, 4, "April")]
    shop.write("days", days, {"day": "date", "year": "int", "number": "int", "name": "string"})
    attributes = {"date": "day", "year": "year", "month": {"expr": "name", "key": "number"}}
    calendar = {"source": str(shop.folder / "days"), "key": "day", "attributes": attributes}
    shop.model["dimensions"] = {"on": calendar | {"hierarchies": {"calendar": ["year", "month"]}}}
    shop.group.update(dimensions={"on": "day"}, partition_by="on.month", freeze={"keep_open": 2}, storage=storage)
    shop.insert(*ORDERS, order(APR, 1))
    assert frozen(shop.cube.process()) == ["2026/February (2)", "2026/January (1)"]
    shop.group["measures"]["last_id"] = "max(id)"
    shop.cube.process()

    assert rows(shop.cube.query("last_id", where="on.date BETWEEN '2026-03-01' AND '2026-03-31'")) == [(4,)]
    assert "February" in refused(shop, "last_id", "on.month", "on.month = 'February'")
    shop.sql(f"UPDATE {shop.table('days')} SET number = 3, name = 'March' WHERE number = 2")
    with pytest.raises(ProcessError, match="an edit of the members moved 1 row"):
        shop.cube.process()


@pytest.mark.variant
def test_a_source_with_no_log_and_timestamps(shop):
    shop.insert(*ORDERS)
    shop.sql(
        f"CREATE OR REPLACE TEMP VIEW timed AS SELECT *, timestamp(day) + INTERVAL 5 HOURS AS at FROM {shop.orders}"
    )
    shop.group.update(
        source="timed", attributes={"channel": "channel", "day": "`at`"}, freeze={"before": "2026-03"}, keep_last=2
    )
    shop.cube.process()
    purge(shop, 2)
    shop.insert(order(MAR, 1))
    shop.group["measures"]["top"] = "max(amount)"
    shop.cube.process()
    shop.insert(order(FEB, 1), order(MAR, 1), order(JAN, 1))

    assert reasons(shop.cube.process())["2026-02"] == "frozen; 1 new or corrected row left out"
    assert shop.ask() == {"2026-02": 5, "2026-03": 9}
    assert rows(shop.cube.query("top", where="day >= '2026-03-01 00:00:00'")) == [(7,)]
    assert refused(shop, "top", where="day >= '2026-02-28 23:00:00'")


@pytest.mark.variant
def test_held_work_cannot_cost_them_anything(shop):
    """Not by moving the window, not by a thaw over a bad source, and not by an edit that is undone."""
    shop.group.update(freeze={"keep_open": 1}, keep_last=3, storage="detail")
    shop.insert(*ORDERS)
    shop.cube.process()
    purge(shop)
    shop.insert(order(APR, 1000))
    assert actions(shop.cube.process(hold=True))["2026-01"] == "drop"
    purge(shop, 4)
    shop.cube.process()
    assert shop.ask() == {"2026-01": 12, "2026-02": 5, "2026-03": 7}

    shop.sql(f"UPDATE {shop.orders} SET amount = 500 WHERE id = 3")
    shop.cube.process(thaw="2026-02", hold=True)
    shop.sql(f"UPDATE {shop.orders} SET amount = 6 WHERE id = 3")
    assert frozen(shop.cube.process()) == ["2026-01", "2026-02"]
    shop.sql(f"UPDATE {shop.orders} SET amount = 500 WHERE id = 3")
    shop.cube.process(thaw="2026-02", hold=True)
    shop.cube.discard()
    shop.fresh_cube(measure_groups={"orders": shop.group | {"aggregations": [["channel"], []]}}).process(hold=True)
    shop.cube.process()

    assert shop.ask() == {"2026-01": 12, "2026-02": 6, "2026-03": 7}


@pytest.mark.variant
def test_one_that_freezes_as_it_is_keeps_its_distinct_values_and_a_killed_thaw_shows_nothing(shop):
    shop.group["measures"]["buyers"] = "count(distinct buyer)"
    shop.group["attributes"]["paid"] = "IF(amount < 5, NULL, day)"
    shop.group.update(freeze={"keep_open": 1}, aggregations=[["channel", "paid.month"]])
    shop.insert(*ORDERS[:2])
    shop.cube.process()
    shop.sql(f"DELETE FROM {shop.orders} WHERE id = 2")
    shop.insert(*ORDERS[2:])
    shop.group["attributes"]["store"] = "store_id"
    shop.group["aggregations"].append(["store"])

    assert frozen(shop.cube.process()) == ["2026-01", "2026-02"]
    assert both(shop, "buyers") == [(2,)]
    assert ": 2026-01." in refused(shop, "revenue", where="paid IS NULL")

    with pytest.raises(Died):
        shop.cube.process(thaw="2026-01..2026-02", batch_size=1, publish_each_batch=True, progress=at("committed", die))
    assert frozen(shop.cube.process()) == ["2026-01", "2026-02"]
    assert shop.total() == 24


@pytest.mark.variant
def test_a_batch_that_one_has_counted_is_retracted_only_with_a_thaw(shop):
    shop.group.update(source={"push": True}, freeze={"before": "2026-02"})
    shop.cube.push("orders", shop.frame(ORDER_COLUMNS, [order(JAN, 1000), order(FEB, 5)]), 1)
    shop.cube.push("orders", shop.frame(ORDER_COLUMNS, [order(JAN, 7)]), 2)

    shop.cube.retract("orders", 2)
    with pytest.raises(UsageError, match="2026-01 of orders counted this batch"):
        shop.cube.retract("orders", 1)
    shop.cube.retract("orders", 1, thaw="2026-01")
    shop.cube.push("orders", shop.frame(ORDER_COLUMNS, [order(JAN, 10), order(FEB, 5)]), 1)

    assert shop.ask() == {"2026-01": 10, "2026-02": 5}


@pytest.mark.variant
def test_a_month_waits_for_the_rows_above_a_batch_id(shop):
    shop.group.update(BATCH_IDS, freeze={"keep_open": 1})
    shop.insert(order(JAN, 1, batch=1), order(FEB, 2, batch=1), order(MAR, 3, batch=1), order(FEB, 4, batch=2))

    assert frozen(shop.cube.process(through_batch=1)) == ["2026-01"]
    assert frozen(shop.process()) == ["2026-01", "2026-02"]
