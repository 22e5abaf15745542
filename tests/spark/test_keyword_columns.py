"""Columns, attributes and measures that are named like SQL keywords."""

import sparkcube
from tests.shop import rows


def test_keywords_as_names_in_every_part_of_a_cube(shop):
    columns = dict.fromkeys(["start", "end", "case", "interval", "order"], "int")
    shop.write("orders", [(1, 5, 1, 2, 1), (2, 9, 0, 2, 1), (1, 3, 1, 2, 2), (7, 0, 1, 2, 1)], columns)
    shop.write("stores", [(1, 10), (2, 20)], {"values": "int", "end": "int"})
    shop.model["dimensions"] = {
        "group": {"source": str(shop.folder / "stores"), "key": "values", "attributes": {"end": "end"}}
    }
    shop.model["calculations"] = {"div": "CASE WHEN end > 0 THEN end / all - 1 ELSE all END"}
    shop.model["measure_groups"]["orders"] = {
        "source": str(shop.folder / "orders"),
        "dimensions": {"group": "order"},
        "filter": "end > start",
        "attributes": {"case": "case"},
        "measures": {"end": "sum(end - start)", "all": "sum(CASE WHEN case = 1 THEN interval ELSE end END)"},
        "aggregations": [["case", "group.end"]],
    }
    shop.cube.process()
    question = ["end", "all", "div"], "group.end", "case BETWEEN 0 AND 1 AND group.end < 20"

    from_spark = rows(shop.cube.query(*question, having="end > 1"))
    from_reader = sparkcube.open(shop.folder / "cubes" / "sales").query(*question, having="end > 1")

    assert from_spark == [tuple(row.values()) for row in from_reader.to_pylist()] == [(10, 11, 11, 0)]
