"""Edits to the model, and `verify`."""

import pytest

from sparkcube import QueryError
from tests.shop import FEB, JAN, actions, order, reasons, rows


def test_each_edit_costs_only_what_it_changed(shop):
    shop.insert(order(JAN, 1), order(FEB, 2, "shop"))
    shop.model["measure_groups"]["other"] = {"source": shop.group["source"], "measures": {"lines": "count(*)"}}
    shop.cube.process()

    shop.group["measures"]["revenue"] = "sum(amount * 0.5)"
    assert shop.total() == 3, "the old cube answers until the new one is published"
    run = shop.cube.process()
    assert (actions(run, "orders"), actions(run, "other")) == ({"2026-01": "full", "2026-02": "full"}, {"all": "skip"})
    assert reasons(run)["2026-01"] == "the model changed: measure revenue"
    assert rows(shop.cube.query(["revenue", "lines"])) == [(1.5, 2)]

    shop.group["measures"]["revenue"] = {"expr": "SUM( Amount * 0.5 ) -- half", "description": "Half"}
    shop.model["calculations"] = {"each": "revenue / lines"}
    with pytest.raises(QueryError, match="'each' is in the model, and not yet in the stored cube"):
        shop.total("each")
    with shop.without_files(shop.data_files()):
        assert set(actions(shop.cube.process()).values()) == {"skip"}
    assert shop.total("each") == 0.75

    shop.group["aggregations"].append(["day.day"])
    shop.insert(order(JAN, 4))
    run = shop.cube.process()
    assert actions(run) == {"2026-01": "add", "2026-02": "index", "all": "add"}
    assert reasons(run)["2026-02"] == "aggregations missing: [day.day, day.month]"
    assert (
        shop.ask(using="day.day, day.month") == shop.ask(using="channel, day.month") == {"2026-01": 2.5, "2026-02": 1}
    )

    del shop.model["measure_groups"]["other"], shop.model["calculations"], shop.group["aggregations"][0]
    with shop.without_files(shop.data_files()):
        assert actions(shop.cube.process()) == {"2026-01": "index", "2026-02": "index", "all": "drop"}
    assert shop.sql(f"SELECT * FROM {shop.cube_table} WHERE _layer = 'cells'").count() == 2


def test_verify_names_the_cells_that_differ_and_repair_rebuilds_them(shop):
    shop.with_stores((1, "North", ""))
    shop.group["measures"] |= {"buyers": "count(distinct buyer)", "spread": "stddev(amount)"}
    shop.insert(order(JAN, 10), order(JAN, 3, "shop"), order(FEB, 20, buyer="q"))
    shop.cube.process()
    shop.insert(order(FEB, 1000))
    assert shop.cube.verify().ok, "it compares at the recorded version"
    [column] = [
        c
        for c, v in shop.sql(f"SELECT * FROM {shop.cube_table} WHERE _layer = 'cells'").toPandas().items()
        if (v == 13).any() and v.dtype == "int64"
    ]
    shop.sql(f"UPDATE {shop.cube_table} SET {column} = 11 WHERE {column} = 10")

    found = shop.cube.verify(repair=True)

    assert (found.ok, found.repaired, found.differing_partitions) == (False, True, [("orders", "2026-01")])
    [difference] = found.differences
    assert difference.cell == {"channel": "web", "day.month": "2026-01-01"}
    assert (difference.stored["sum(amount)"], difference.expected["sum(amount)"]) == ("11", "10")
    sampled = shop.cube.verify("2026-01", sample=1)
    assert (sampled.ok, sampled.partitions) == (True, 1)
