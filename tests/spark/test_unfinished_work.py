"""What a limited or failed run leaves undone must still be right after further changes."""

from datetime import date

import pytest

from sparkcube import ProcessError
from tests.shop import BATCH_IDS, FEB, JAN, Died, actions, at, die, order

pytestmark = pytest.mark.filterwarnings("ignore::sparkcube.PartialCubeWarning")


def test_a_late_member_moves_facts_that_were_left_out_or_look_appended(shop):
    shop.with_stores((1, "North", ""))
    shop.group.update(BATCH_IDS, partition_by="store.region")
    shop.insert(order(JAN, 10, batch=1))
    shop.cube.process()
    shop.insert(order(JAN, 4, store=2, batch=2))
    shop.cube.process(partitions="North")
    shop.write("stores", [(2, "North", "")])

    assert actions(shop.cube.process(partitions="Unknown")) == {"North": "add", "Unknown": "drop"}
    assert shop.ask(by="store.region") == {"North": 14}


def test_an_aggregation_that_left_and_came_back_is_built_again_everywhere(shop):
    shop.with_stores((1, "North", ""))
    shop.insert(order(JAN, 10), order(FEB, 5))
    shop.cube.process()
    removed = shop.group["aggregations"].pop()
    shop.cube.process(partitions="2026-01")
    shop.group["aggregations"].append(removed)
    shop.model["dimensions"]["store"]["attributes"]["note"] = "note"
    shop.group["measures"]["notes"] = "count(distinct store.note)"
    shop.model["measure_groups"]["other"] = {"source": shop.group["source"], "measures": {"lines": "count(*)"}}
    assert [p.state for p in shop.cube.status().partitions] == ["processed", "processed", "unprocessed"]

    assert actions(shop.process()) == {"2026-01": "index", "2026-02": "index", "all": "full"}
    assert shop.total("notes") == 1


def test_an_index_run_on_a_cleared_cube_does_not_hide_new_partitions(shop):
    shop.insert(order(JAN, 10))
    shop.cube.process()
    shop.cube.process("clear")
    shop.group["partition_by"] = "channel"
    shop.cube.process("index")

    assert (actions(shop.cube.process()), shop.total()) == ({"2026-01": "drop", "web": "full"}, 10)


def test_repeating_a_run_does_not_get_it_past_a_limit_on_key_errors(shop):
    shop.with_stores((1, "North", ""), errors={"key_not_found": {"limit": 1}})
    shop.insert(order(JAN, 1, store=8), order(FEB, 1, store=9))

    for _ in range(2):
        with pytest.raises(ProcessError, match="has 2 rows whose store"):
            shop.cube.process(batch_size=1)


def test_a_limited_run_does_not_drop_purged_partitions_outside_its_range(shop):
    shop.with_stores((1, "North", ""), (2, "East", ""))
    shop.insert(order(JAN, 10, id=1), order(FEB, 5, store=2))
    shop.cube.process()
    shop.sql(f"DELETE FROM {shop.orders} WHERE id = 1")
    shop.sql(f"UPDATE {shop.stores} SET region = 'South' WHERE id = 2")

    with pytest.raises(ProcessError, match=r"would have to drop 1 partition outside its range.*orders 2026-01"):
        shop.cube.process(partitions="2026-02..")

    assert shop.ask() == {"2026-01": 10, "2026-02": 5}


def test_a_run_that_stopped_after_new_partitioning_goes_on_under_the_new_names(shop):
    shop.insert(order(date(2026, 1, 1), 10), order(FEB, 5))
    shop.model["measure_groups"]["other"] = {"source": shop.group["source"], "measures": {"lines": "count(*)"}}
    events = []
    shop.cube.process(progress=events.append)
    assert "computing batch 1 of 1: orders 2026-01, orders 2026-02, other all" in [event.message for event in events]

    shop.group["partition_by"] = "day.day"
    assert actions(shop.cube.process(), "orders") == {"2026-01-01": "full", "2026-02": "drop", "2026-02-10": "full"}

    shop.group["partition_by"] = ["channel", "day.year"]
    with pytest.raises(Died):
        shop.cube.process(batch_size=1, progress=at("committed", die))
    assert actions(shop.cube.process(), "orders") == {"2026-02-10": "drop", "web/2026": "full"}
    assert shop.total() == 15
