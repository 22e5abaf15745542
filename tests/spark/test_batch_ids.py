"""Watermarks at their edges. The cells are right whether or not a log backs the ids up."""

import pytest

from tests.shop import APR, BATCH_IDS, FEB, JAN, JUN, MAR, MAY, actions, order, variant


@pytest.mark.parametrize("how", [variant("log"), "view"])
def test_null_ids_split_batches_restarts_and_rows_that_move(shop, how):
    shop.group.update(BATCH_IDS)
    shop.insert(order(JAN, 1), order(FEB, 1, batch=7), order(MAR, 1, batch=7), order(APR, 1, batch=1))
    shop.insert(order(APR, 2, id=1, batch=2), order(MAY, 1, batch=7), order(JUN, 1, batch=7))
    if how == "view":
        shop.sql(f"CREATE OR REPLACE VIEW stamped_orders AS SELECT * FROM {shop.orders}")
        shop.group["source"] = "stamped_orders"
    shop.cube.process()
    shop.insert(order(JAN, 10), order(FEB, 10, batch=7), order(MAR, 10, batch=1), order(JUN, 10, batch=8))
    shop.sql(f"UPDATE {shop.orders} SET day = '{MAY}', updated = 8 WHERE id = 1")

    run = shop.process()

    unstamped = "add" if how == "log" else "full"
    assert actions(run) == {
        "2026-01": unstamped,  # it has only NULL ids
        "2026-02": unstamped,  # the second commit of batch 7
        "2026-03": unstamped,  # the ids started again
        "2026-04": "full",  # a row left it, and no id of its own shows that
        "2026-05": unstamped,  # that row came, with an id below the watermark
        "2026-06": "add",
    }

    shop.insert(order(JAN, 100, batch=2), order(MAR, 100, batch=2), order(JUN, 100, batch=9))
    run = shop.process("inserted IS NULL OR inserted <= 8", through_batch=8)
    assert {month for month, action in actions(run).items() if action != "skip"} == {"2026-01", "2026-03"}
    assert actions(shop.process())["2026-06"] == "add"
    assert shop.cube.verify().ok
