"""A source with no log can move under a run. The run notices, and reads it again."""

import pytest

from sparkcube.lake.dimension_table import StoredDimension
from sparkcube.processing.dimensions import updates
from sparkcube.processing.observing import impact
from tests.shop import FEB, JAN, ORDER_COLUMNS, actions, at, order, variant

ORDERS = [order(JAN, 10, id=1), order(FEB, 5, id=2, store=2)]
STORES = [(1, "North", ""), (2, "East", "")]


def around_first_call(monkeypatch, owner, name, before=lambda: None, after=lambda: None):
    real = getattr(owner, name)

    def once(*arguments, **options):
        monkeypatch.setattr(owner, name, real)
        before()
        try:
            return real(*arguments, **options)
        finally:
            after()

    monkeypatch.setattr(owner, name, once)


def test_a_view_that_is_empty_while_the_facts_of_an_edited_member_are_sought(shop, monkeypatch):
    shop.with_stores(*STORES)
    shop.insert(*ORDERS)
    shop.sql(f"CREATE OR REPLACE VIEW blinking_orders AS SELECT * FROM {shop.orders}")
    shop.group["source"] = "blinking_orders"
    shop.cube.process()
    shop.sql(f"UPDATE {shop.stores} SET region = 'South' WHERE id = 1")
    empty, refill = lambda: shop.sql(f"DELETE FROM {shop.orders}"), lambda: shop.insert(*ORDERS)
    around_first_call(monkeypatch, impact, "edits", empty, refill)

    assert actions(shop.process()) == {"2026-01": "full", "2026-02": "skip"}
    assert shop.ask(by="store.region") == {"South": 10, "East": 5}


@pytest.mark.parametrize("named", [variant("by path"), "in the catalog, with ids"])
def test_files_that_are_half_reloaded_at_the_plan_are_not_published(shop, named):
    def land(mode, *values):
        shop.frame(ORDER_COLUMNS, values).write.mode(mode).parquet(str(shop.folder / "files"))

    land("overwrite", *ORDERS)
    shop.orders = f"parquet.`{shop.folder}/files`"
    shop.group["source"] = {"path": str(shop.folder / "files"), "format": "parquet"}
    if named != "by path":
        shop.sql(f"CREATE TABLE reloaded_files USING parquet LOCATION '{shop.folder}/files'")
        shop.group.update(source="reloaded_files", batch_ids="id")
    shop.cube.process()
    land("overwrite", ORDERS[0])

    run = shop.process(progress=at("planned", lambda: land("append", ORDERS[1])))

    assert (actions(run), shop.total()) == ({"2026-01": "skip", "2026-02": "skip"}, 15)


def test_a_limited_run_does_not_mind_that_other_partitions_move(shop):
    shop.insert(*ORDERS)
    shop.sql(f"CREATE OR REPLACE VIEW busy_orders AS SELECT * FROM {shop.orders}")
    shop.group["source"], events = "busy_orders", []
    grow = at("planned", lambda: shop.insert(order(FEB, 1)))

    shop.cube.process(partitions="2026-01", progress=lambda event: (events.append(event.kind), grow(event)))

    assert ("committed" in events, "retry" in events) == (True, False)


def test_a_dimension_that_is_half_reloaded_or_empty_for_the_write_is_read_again(shop, monkeypatch):
    shop.with_stores(*STORES, source="reloaded_stores", interval_minutes=60)
    shop.sql(f"CREATE OR REPLACE VIEW reloaded_stores AS SELECT * FROM {shop.stores}")
    shop.insert(*ORDERS)
    empty, refill = lambda: shop.sql(f"DELETE FROM {shop.stores}"), lambda: shop.write("stores", STORES)
    around_first_call(monkeypatch, StoredDimension, "commit", empty, refill)
    assert shop.process().key_errors == []

    shop.write("stores", STORES[:1], mode="overwrite")
    around_first_call(monkeypatch, updates, "all_changes", after=lambda: shop.write("stores", STORES[1:]))
    run = shop.process(dimensions="update")

    assert (set(actions(run).values()), run.dimensions[0].action) == ({"skip"}, "skip")


def test_a_dimension_that_never_stops_growing_is_still_processed_and_may_lose_a_member(shop, monkeypatch):
    shop.with_stores(*STORES, source="busy_stores")
    shop.sql(f"CREATE OR REPLACE VIEW busy_stores AS SELECT * FROM {shop.stores}")
    shop.insert(*ORDERS)
    shop.cube.process()
    shop.sql(f"DELETE FROM {shop.stores} WHERE id = 2")
    real, keys = updates.all_changes, iter(range(3, 99))

    def grow_and_compare(*arguments, **options):
        shop.write("stores", [(next(keys), "West", "")])
        return real(*arguments, **options)

    monkeypatch.setattr(updates, "all_changes", grow_and_compare)

    assert shop.process().dimensions[0].reason == "4 added, 0 edited, 1 deleted"
