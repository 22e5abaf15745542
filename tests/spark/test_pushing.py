"""Pushed rows cannot be rebuilt, so no edit and no bad batch may cost them."""

import shutil

import pytest

from sparkcube import ModelError, UsageError
from tests.formats import archives, shop_in
from tests.shop import JAN, ORDER_COLUMNS, order, rows, variant


def orders(shop, *amounts):
    return shop.frame(ORDER_COLUMNS, [order(JAN, amount, id=1) for amount in amounts])


def pushed_cube(shop, name, group, **source):
    return shop.fresh_cube(name=name, measure_groups={group: shop.group | {"source": {"push": True, **source}}})


def revenue(cube):
    return rows(cube.query("revenue"))[0][0]


@pytest.mark.parametrize("in_catalog", [False, variant(True)], ids=["folder", "catalog"])
def test_rows_follow_a_respelt_group_and_a_renamed_one_must_claim_them(shop, in_catalog):
    if in_catalog:
        shop.sql("CREATE DATABASE pushed")
        shop.model["store"] = "pushed"
    pushed_cube(shop, "sales", "Orders").push("orders", orders(shop, 10), 1)
    pushed_cube(shop, "sales", "orders").push("orders", orders(shop, 5), 2, process=False)

    renamed = pushed_cube(shop, "sales", "lines")
    for operation in (renamed.process, renamed.validate, lambda: renamed.push("lines", orders(shop, 1), 3)):
        with pytest.raises(UsageError, match=r"cannot be rebuilt.*pushed_as: orders"):
            operation()
    with pytest.raises(UsageError, match="cannot be rebuilt"):
        shop.cube.process()  # its source is a table
    claiming = pushed_cube(shop, "sales", "lines", pushed_as="orders")
    claiming.push("lines", orders(shop, 1), 3)

    assert revenue(claiming) == 16


def test_cubes_whose_names_run_together_keep_their_own_rows(shop, caplog):
    first, second = pushed_cube(shop, "sales", "eu_orders"), pushed_cube(shop, "sales_eu", "orders")

    first.push("eu_orders", orders(shop, 10), 1)
    second.push("orders", orders(shop, 5), 1)

    assert (revenue(first), revenue(second)) == (10, 5)
    assert "pushed_as" not in caplog.text
    pushed_cube(shop, "renamed", "orders").push("orders", orders(shop, 1), 1, process=False)
    assert "pushed_as: <its old name>.orders" in caplog.text


def test_a_batch_that_the_model_cannot_read_is_refused_and_the_mended_one_taken(shop):
    cube = pushed_cube(shop, "sales", "orders")

    with pytest.raises(ModelError, match="date levels need a date"):
        cube.push("orders", orders(shop, 10).selectExpr("amount", "channel", "string(day) AS day"), 1)
    narrow = orders(shop, 10).withMetadata("channel", {"__CHAR_VARCHAR_TYPE_STRING": "varchar(3)"})
    cube.push("orders", narrow, 1, process=False)
    with pytest.raises(ModelError, match=r"(?s)batch 2 of orders, which was not stored.*Did you mean 'amt'"):
        cube.push("orders", orders(shop, 5).withColumnRenamed("amount", "amt"), 2)
    cube.push("orders", shop.frame(ORDER_COLUMNS, [order(JAN, 5, "a longer name")]), 2)
    assert revenue(cube) == 15

    shop.group["measures"]["given"] = "sum(discount)"
    edited = pushed_cube(shop, "sales", "orders")
    edited.push("orders", narrow, 1, process=False)  # a repeat
    with pytest.raises(ModelError, match="has no column 'discount'"):
        edited.push("orders", orders(shop, 1), 3, process=False)


def test_tables_pushed_to_in_format_1_stay_with_their_group_and_dimension(spark, tmp_path):
    shutil.unpack_archive(archives("pushed")[0], tmp_path)
    shop = shop_in(spark, tmp_path, "pushed")
    renamed = shop.fresh_cube(
        dimensions={"shop": shop.model["dimensions"]["store"]},
        measure_groups={"orders": shop.group | {"dimensions": {"store": {"dimension": "shop", "key": "store_id"}}}},
    )
    with pytest.raises(UsageError, match="pushed_as: store"):
        renamed.process()

    respelt = shop.fresh_cube(measure_groups={"Orders": shop.group})
    respelt.push("Orders", orders(shop, 1), 3)

    assert rows(respelt.query("revenue", "store.region")) == [("North", 13), ("Unknown", 5)]
