"""Small cubes in each stored format, which every later sparkcube must open.

Store the present format once, when it is new, with: python -m tests.formats FORMAT [KIND...]
"""

import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import sparkcube
from tests.shop import BATCH_IDS, FEB, JAN, ORDER_COLUMNS, Died, Shop, at, die, order

STORED = Path(__file__).parent / "stored"
KINDS = ("detail", "aggregates", "staged", "generations", "pushed", "inputs", "frozen")
SINCE = {"frozen": 2}
"""The first format of each kind that format 1 lacks."""
MEASURES = {"buyers": "count(distinct buyer)", "mean": "avg(amount)"}
STORE_COLUMNS = {"id": "int", "region": "string", "note": "string"}
ORDERS = [
    order(JAN, 10, id=1000, batch=1),
    order(JAN, 2, id=1001, buyer="q", batch=1),
    order(FEB, 5, id=1002, store=9, batch=2),
]


def archives(kind="*"):
    return sorted(STORED.glob(f"format-*-{kind}.zip"))


def kind_of(archive):
    return archive.stem.rpartition("-")[2]


def shop_in(spark, folder, kind):
    """The shop whose cube an archive of that kind holds."""
    shop = Shop(spark, folder)
    shop.columns |= {"orders": ORDER_COLUMNS, "stores": STORE_COLUMNS}
    store = {"source": str(folder / "stores"), "key": "id", "attributes": {"region": "region"}}
    shop.model |= {"dimensions": {"store": store}, "calculations": {"so_far": "ytd(revenue, day)"}}
    shop.group.update(BATCH_IDS, dimensions={"store": "store_id"}, aggregations=[["store.region"]])
    shop.group["measures"] |= MEASURES
    if kind == "detail":
        shop.group["storage"] = "detail"
    elif kind == "inputs":
        shop.group["storage"], shop.group["attributes"]["way"] = "detail", "reverse(channel)"
    elif kind == "pushed":
        shop.group["source"] = store["source"] = {"push": True}
    elif kind == "frozen":
        shop.group["freeze"], shop.model["checks"] = {"before": "2026-02"}, {"small": "revenue < 100"}
    if kind in ("staged", "generations", "frozen"):
        # A stored dimension is named after its source. A catalog name stays the same wherever the archive is unpacked.
        store["source"] = "archived_stores"
    return shop


def register_stores(shop):
    shop.sql("DROP TABLE IF EXISTS archived_stores")
    shop.sql(f"CREATE TABLE archived_stores USING delta LOCATION '{shop.folder / 'stores'}'")


def build(shop, kind):
    """Whatever its kind, the published cube has ORDERS, with store 1 in the North."""
    if kind == "pushed":
        shop.cube.push("store", shop.frame(STORE_COLUMNS, [(1, "North", "")]), 1, process=False)
        shop.cube.push("orders", shop.frame(ORDER_COLUMNS, ORDERS[:2]), 1)
        shop.cube.push("orders", shop.frame(ORDER_COLUMNS, ORDERS[2:]), 2)
        return
    shop.write("stores", [(1, "West" if kind == "generations" else "North", "")])
    register_stores(shop)
    shop.insert(*ORDERS)
    shop.cube.process()
    if kind == "staged":
        shop.insert(order(JAN, 100, batch=3), order(FEB, 200, batch=3))
        with suppress(Died):
            shop.cube.process(batch_size=1, progress=at("committed", die))
    if kind == "frozen":
        shop.sql(f"DELETE FROM {shop.orders} WHERE day = '{JAN}'")
        shop.cube.process()
        shop.sql(f"UPDATE {shop.stores} SET region = 'South'")
        shop.insert(order(FEB, 200, batch=3))
        with suppress(sparkcube.CheckError):
            shop.cube.process()
    if kind == "generations":
        shop.sql(f"UPDATE {shop.stores} SET region = 'North'")
        shop.cube.process()
        shop.write("stores", [(2, "South", "")])
        shop.cube.process_dimension("store")


def main(format_version, *kinds):
    from tests.conftest import SMALL_DATA

    for kind in kinds or KINDS:
        with tempfile.TemporaryDirectory(prefix="shop") as folder:
            build(shop_in(sparkcube.local_spark(SMALL_DATA), Path(folder), kind), kind)
            for own in [*Path(folder).rglob(".*")]:
                own.unlink()
            shutil.make_archive(str(STORED / f"format-{format_version}-{kind}"), "zip", folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
