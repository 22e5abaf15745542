"""Process types, stored detail, lazy aggregations, push mode and watch."""

from datetime import timedelta

import pytest

from sparkcube import PartialCubeWarning, ProcessError, UsageError
from tests.shop import FEB, JAN, MAR, ORDER_COLUMNS, Died, actions, at, die, order, rows


def states(shop):
    return [partition.state for partition in shop.cube.status().partitions]


def test_each_type_leaves_its_state_and_a_partial_aggregation_never_answers(shop):
    shop.insert(order(JAN, 10), order(FEB, 5, id=1))
    shop.cube.process("structure")
    with pytest.warns(PartialCubeWarning, match="not processed"):
        assert shop.ask() == {}

    shop.cube.process("data")
    assert (states(shop), shop.cube.explain("revenue").aggregation, shop.total()) == (["data only"] * 2, None, 15)

    shop.insert(order(FEB, 100))
    assert actions(shop.cube.process("index", "2026-02..")) == {"2026-01": "skip", "2026-02": "index"}
    assert "not built for every partition" in shop.cube.explain("revenue").reason
    assert shop.total() == 15

    assert actions(shop.cube.process("add")) == {"2026-01": "skip", "2026-02": "add"}
    shop.sql(f"DELETE FROM {shop.orders} WHERE id = 1")
    with pytest.raises(ProcessError, match=r"ProcessAdd would leave 1 partition wrong: 2026-02"):
        shop.cube.process("add")
    assert actions(shop.process()) == {"2026-01": "index", "2026-02": "full"}

    assert actions(shop.cube.process("clear-index", "2026-01")) == {"2026-01": "clear", "2026-02": "skip"}
    assert actions(shop.cube.process("clear", "2026-02")) == {"2026-01": "skip", "2026-02": "clear"}
    assert states(shop) == ["data only", "unprocessed"]
    assert shop.sql(f"SELECT * FROM {shop.cube_table} WHERE _layer = 'cells'").count() == 0


def test_a_forced_run_resumes_when_repeated(shop):
    shop.insert(order(JAN, 10), order(FEB, 5))
    shop.cube.process()
    with pytest.raises(Died):
        shop.cube.process("full", batch_size=1, progress=at("committed", die))

    assert actions(shop.process(type="full", batch_size=1)) == {"2026-01": "skip", "2026-02": "full"}
    assert actions(shop.cube.plan("full")) == {"2026-01": "full", "2026-02": "full"}


def test_lazy_aggregations_over_stored_detail_never_read_the_facts_again(shop):
    shop.with_stores((1, "North", ""), (2, "East", ""))
    shop.group["storage"] = "detail"
    shop.group["measures"]["middle"] = "median(amount)"
    shop.insert(order(JAN, 10), order(JAN, 2), order(FEB, 5, store=2))
    seen = []

    def look(event):
        if event.kind == "committed":
            seen.append((shop.cube.explain("revenue", "channel").aggregation, shop.total()))

    shop.cube.process(lazy=True, progress=look)
    assert seen == [(None, 17), ("channel, day.month", 17)]
    shop.insert(order(JAN, 3))
    assert actions(shop.cube.process()) == {"2026-01": "add", "2026-02": "skip"}

    shop.sql(f"UPDATE {shop.stores} SET region = 'South' WHERE id = 1")
    with shop.without_files([shop.folder / "orders"]):
        assert actions(shop.cube.process("index")) == {"2026-01": "index", "2026-02": "skip"}
        assert shop.ask("middle", "store.region") == {"South": 3, "East": 5}
    shop.assert_equals_plain_sql()
    assert shop.cube.verify().ok


def test_pushed_batches_count_once_in_any_order_and_survive_a_rebuild(shop):
    member_columns = {"id": "int", "region": "string"}
    shop.group.update(source={"push": True}, dimensions={"store": "store_id"}, aggregations=[["store.region"]])
    shop.model["dimensions"] = {"store": {"source": {"push": True}, "key": "id", "attributes": {"region": "region"}}}
    shop.cube.push("store", shop.frame(member_columns, [(1, "North")]), 1, process=False)
    shop.write("queue", [order(JAN, 10)], ORDER_COLUMNS)
    stream = shop.spark.readStream.format("delta").load(str(shop.folder / "queue")).writeStream
    stream = stream.foreachBatch(lambda batch, id_: shop.cube.push("orders", batch, id_ + 7))
    stream.option("checkpointLocation", str(shop.folder / "mark")).trigger(availableNow=True).start().awaitTermination()
    assert shop.ask(by="store.region") == {"North": 10}

    late = shop.frame(ORDER_COLUMNS, [order(JAN, 5)])
    shop.cube.push("orders", late, 3, process=False)
    assert actions(shop.cube.push("orders", late, 3)) == {"2026-01": "add"}
    with pytest.raises(ProcessError, match="pushed before, with other rows"):
        shop.cube.push("orders", late, 7)
    with pytest.raises(UsageError, match="takes no pushed rows"):
        shop.cube.push("returns", late, 1)

    shop.cube.push("orders", late.limit(0), 4, process=False)
    with pytest.raises(ProcessError, match="pushed before, with other rows"):
        shop.cube.push("orders", late, 4)

    shop.cube.push("store", shop.frame(member_columns, [(1, "South")]), 0, writer="started over", process=False)
    shop.cube.process("full")
    assert shop.ask(by="store.region") == {"South": 15}


def test_watch_processes_after_a_change_and_status_tells_how_stale(shop):
    shop.insert(order(JAN, 10))
    runs = shop.cube.watch(quiet=0, longest=3600, poll=0.01)
    assert actions(next(runs)) == {"2026-01": "full"}
    assert not shop.cube.status().staler_than(timedelta(0))

    shop.insert(order(MAR, 5))
    status = shop.cube.status()

    assert (status.staler_than(timedelta(0)), status.staler_than(timedelta(hours=1))) == (True, False)
    assert actions(next(runs)) == {"2026-01": "skip", "2026-03": "full"}
    assert rows(shop.cube.query("revenue")) == [(15,)]
