"""A load is undone: by a rollback, or by retracting a pushed batch."""

import os
import shutil
import time

import pytest
from deltalake import DeltaTable

from sparkcube import ProcessError, UsageError
from sparkcube.lake import history
from tests.formats import archives, register_stores, shop_in
from tests.shop import FEB, JAN, MAR, ORDER_COLUMNS, Died, actions, die, order, rows


def version(shop):
    return DeltaTable(shop.folder / "cubes" / "sales").version()


def test_cells_members_model_and_watermarks_go_back_together(shop):
    shop.with_stores((1, "North", ""))
    shop.insert(order(JAN, 10), order(FEB, 5))
    first = shop.cube.process()
    shop.sql(f"UPDATE {shop.orders} SET amount = 100 * amount WHERE month(day) = 1")
    shop.sql(f"UPDATE {shop.stores} SET region = 'Oops'")
    shop.insert(order(MAR, 7))
    shop.model["calculations"] = {"doubled": "2 * revenue"}
    bad = shop.cube.process()
    shop.sql(f"OPTIMIZE {shop.orders}")
    assert set(actions(shop.cube.process()).values()) == {"skip"}
    assert rows(shop.cube.diff("revenue")) == [(15, 1012)]
    before = version(shop)

    with shop.without_files([*shop.data_files(), *shop.data_files("stores")]):
        run = shop.cube.rollback()

    assert version(shop) == before + 1
    assert shop.sql(f"DESCRIBE HISTORY {shop.cube_table}").first().operation == "WRITE"
    assert actions(run) == {"2026-01": "copy", "2026-02": "skip", "2026-03": "drop"}
    assert (run.totals[0].before, run.totals[0].after) == (1012, 15)
    assert shop.ask(by="store.region") == {"North": 15}
    assert rows(shop.cube.members("store.region")) == [("North",)]
    with pytest.raises(UsageError, match="not yet in the stored cube"):
        shop.total("doubled")
    between = shop.cube.diff("revenue", "store.region", before=first.id, after=bad.id[:8].upper())
    assert rows(between) == [("North", 15, None), ("Oops", None, 1012)]

    # The schedule goes on, and cannot bring the bad load back.
    assert shop.cube.process().status == "held"
    assert shop.total() == 15
    assert shop.cube.status().holding
    shop.sql(f"UPDATE {shop.orders} SET amount = 11 WHERE month(day) = 1")
    assert shop.cube.process().status == "held"
    shop.cube.publish()
    shop.assert_equals_plain_sql()
    shop.insert(order(MAR, 1))
    assert actions(shop.process())["2026-03"] == "add"


@pytest.mark.variant
def test_it_reaches_as_far_as_vacuum_retains_in_every_cube_that_shares_a_dimension(shop):
    shop.with_stores((1, "North", ""))
    shop.insert(order(JAN, 10))
    other = shop.fresh_cube(name="other")
    runs = []
    for region in ("North", "South"):
        shop.sql(f"UPDATE {shop.stores} SET region = '{region}'")
        runs.append(shop.cube.process())
        other.process()

    assert other.vacuum(0).generations_removed == {}
    with pytest.raises(ProcessError, match="only as far as `vacuum` retains"):
        other.rollback()
    assert rows(other.query("revenue", "store.region")) == [("South", 10)]
    shop.cube.rollback()
    assert rows(shop.cube.members("store.region")) == [("North",)]
    shop.cube.rollback(runs[1].id)

    assert shop.cube.vacuum(0).generations_removed == {"store": 1}
    before = version(shop)
    with pytest.raises(ProcessError, match="The cube is unchanged"):
        shop.cube.rollback(runs[0].id)
    assert version(shop) == before
    assert shop.ask(by="store.region") == {"South": 10}


def test_a_retracted_batch_can_be_pushed_again(shop):
    shop.group["source"] = {"push": True}
    shop.cube.push("orders", shop.frame(ORDER_COLUMNS, [order(JAN, 1000)]), 1, process=False)
    shop.cube.push("orders", shop.frame(ORDER_COLUMNS, [order(FEB, 5)]), 1, writer="other")

    assert actions(shop.cube.retract("orders", 1)) == {"2026-01": "drop", "2026-02": "skip"}
    shop.cube.retract("orders", 1, process=False)
    mended = shop.frame(ORDER_COLUMNS, [order(JAN, 10)])
    shop.cube.push("orders", mended, 1, process=False)
    shop.cube.push("orders", mended, 1)

    assert shop.ask() == {"2026-01": 10, "2026-02": 5}
    with pytest.raises(UsageError, match="no rows of batch 7"):
        shop.cube.retract("orders", 7)


@pytest.mark.variant
def test_each_rollback_goes_one_run_further_back_and_copies_only_what_differs(shop):
    shop.write("ledger", [(30,)], {"total": "int"})
    ledger = {"source": str(shop.folder / "ledger"), "measures": {"ledger_total": "sum(total)"}}
    shop.model["measure_groups"]["ledger"] = ledger
    shop.insert(order(JAN, 1))
    shop.cube.process()
    shop.insert(order(JAN, 10))
    shop.cube.process()
    shop.insert(order(JAN, 100), order(FEB, 100))
    shop.cube.process(batch_size=1, publish_each_batch=True)

    def cell_files():
        return {file for file in DeltaTable(shop.folder / "cubes" / "sales").file_uris() if "=cells" in file}

    before, totals = cell_files(), []
    for _ in range(2):
        shop.cube.rollback()
        totals.append(shop.total())

    assert totals == [11, 1]
    assert len(before) == 2 and len(before & cell_files()) == 1
    with pytest.raises(UsageError, match="no earlier version"):
        shop.cube.rollback()
    with pytest.raises(UsageError, match="not in the history"):
        shop.cube.rollback("nosuchrun")
    shop.cube.publish()
    assert shop.process().status == "succeeded"


@pytest.mark.variant
def test_a_cube_that_was_quiet_for_longer_than_the_retention_goes_back(shop):
    shop.insert(order(JAN, 10))
    shop.cube.process()
    long_ago = time.time() - 20 * 86400
    for file in (shop.folder / "cubes" / "sales" / "_delta_log").iterdir():
        os.utime(file, (long_ago, long_ago))
    shop.spark._jvm.org.apache.spark.sql.delta.DeltaLog.clearCache()
    shop.insert(order(JAN, 1000))
    assert shop.fresh_cube().process().totals[0].before == 10

    assert rows(shop.cube.diff("revenue")) == [(10, 1010)]
    shop.cube.rollback()

    assert shop.total() == 10


@pytest.mark.variant
@pytest.mark.parametrize("named", [False, True])
def test_a_run_of_the_first_format_can_be_undone(spark, tmp_path, named):
    shutil.unpack_archive(archives("generations")[0], tmp_path)
    shop = shop_in(spark, tmp_path, "generations")
    register_stores(shop)

    shop.cube.rollback(shop.cube.history()[-1].id if named else None)

    assert shop.ask(by="store.region") == {"West": 12, "Unknown": 5}
    assert shop.cube.process().status == "held"
    shop.cube.publish()
    shop.assert_equals_plain_sql()


@pytest.mark.variant
def test_a_rollback_that_was_killed_after_its_commit_is_not_done_twice(shop, monkeypatch):
    shop.group["measures"]["odd"] = "sum(IF(amount = 100, double('NaN'), 0D))"
    for amount in (1, 10, 100):
        shop.insert(order(JAN, amount))
        last = shop.cube.process()
    assert shop.cube.history(1)[0].id == last.id and "nan" in str(last)
    with monkeypatch.context() as patched, pytest.raises(Died):
        patched.setattr(history, "append", lambda *_: die())
        shop.cube.rollback()

    shop.cube.rollback()
    assert shop.total() == 11
    shop.cube.rollback()
    assert shop.total() == 1


@pytest.mark.variant
def test_a_cube_in_a_catalog_is_held_published_and_rolled_back(shop):
    schema = f"undone_{os.getpid()}"
    shop.sql(f"CREATE SCHEMA {schema}")
    shop.model |= {"store": schema, "checks": {"small": "revenue < 100"}}
    shop.group["source"] = {"push": True}
    shop.cube.push("orders", shop.frame(ORDER_COLUMNS, [order(JAN, 10)]), 1)
    with pytest.raises(ProcessError, match="small failed"):
        shop.cube.push("orders", shop.frame(ORDER_COLUMNS, [order(FEB, 500)]), 2)

    shop.cube.publish()
    assert shop.total() == 510
    shop.cube.rollback()
    assert shop.cube.retract("orders", 2, process=False) is None
    assert shop.cube.push("orders", shop.frame(ORDER_COLUMNS, [order(FEB, 5)]), 2).status == "held"

    assert rows(shop.cube.diff("revenue")) == [(10, 15)]
    shop.sql(f"DROP SCHEMA {schema} CASCADE")
