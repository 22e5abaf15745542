"""sparkcube writes only to what bears its mark, or to an empty place that overlaps nothing."""

import shutil

import pytest

import sparkcube
from sparkcube import StoreError
from tests.shop import JAN, ORDER_COLUMNS, order, rows


def files_in(folder):
    return {file.relative_to(folder) for file in folder.rglob("*") if file.is_file()}


def test_a_users_table_or_view_under_one_of_our_names_is_left_alone(shop):
    shop.insert(order(JAN, 10))
    shop.sql("CREATE DATABASE mine")
    shop.sql("CREATE TABLE mine.parquet_table USING parquet AS SELECT 1 AS n")
    shop.sql("CREATE VIEW mine.a_view AS SELECT 1 AS n")
    shop.sql("CREATE TABLE mine.sparkcube_history_sales USING delta AS SELECT 1 AS n")
    before = {row.tableName for row in shop.sql("SHOW TABLES IN mine").collect()}

    for name in ("parquet_table", "a_view"):
        with pytest.raises(StoreError, match="that sparkcube did not make"):
            shop.fresh_cube(store="mine", name=name).process()
    with pytest.raises(StoreError, match="that sparkcube did not make"):
        shop.fresh_cube(store="mine", name="parquet_table").validate()
    with pytest.raises(StoreError, match="keeps for the tables that support a cube"):
        shop.fresh_cube(store="mine", name="sparkcube_staging_sales").process()

    assert {row.tableName for row in shop.sql("SHOW TABLES IN mine").collect()} == before
    assert shop.fresh_cube(store="mine").process().status == "succeeded"
    for table in ("parquet_table", "a_view", "sparkcube_history_sales"):
        assert rows(shop.sql(f"SELECT * FROM mine.{table}")) == [(1,)]


def test_a_cube_is_neither_made_inside_another_nor_around_one(shop):
    shop.insert(order(JAN, 10))
    cubes = shop.folder / "cubes"
    shop.fresh_cube(store=str(cubes / "a"), name="eu").process()
    before = files_in(cubes)

    with pytest.raises(StoreError, match="already holds other files"):
        shop.fresh_cube(name="a").process()
    with pytest.raises(StoreError, match=r"lies inside .*cubes/a/eu, which is a table or a cube"):
        shop.fresh_cube(store=str(cubes / "a" / "eu" / "more")).process()

    assert files_in(cubes) == before


def test_a_vacuum_deletes_nothing_that_was_put_inside_a_cube(shop):
    shop.insert(order(JAN, 10))
    shop.cube.process()
    shutil.copytree(shop.folder / "cubes" / "sales", shop.folder / "copy")
    inner = (shop.folder / "copy").rename(shop.folder / "cubes" / "sales" / "eu")

    with pytest.raises(StoreError, match=r"holds files that are not its own.*eu/"):
        shop.cube.vacuum(retain_hours=0)

    assert sparkcube.open(inner).query("revenue")["revenue"].to_pylist() == [10]


def test_a_store_overlaps_no_source_however_that_is_named(shop):
    files, link = shop.folder / "files", shop.folder / "link"
    shop.frame(ORDER_COLUMNS, [order(JAN, 10)]).write.parquet(str(files))
    [part] = files.glob("*.parquet")
    part.rename(files / "orders.parquet")
    link.symlink_to(files)
    shop.sql(f"CREATE TABLE listed_files USING parquet LOCATION '{files}'")
    shop.insert(order(JAN, 1))
    before = files_in(shop.folder)
    parquet = {"path": str(files), "format": "parquet"}

    for source, store in ((parquet, files), (parquet, f"file://{link}"), ("listed_files", files / "cubes")):
        shop.group["source"] = source
        with pytest.raises(StoreError, match="overlaps the source"):
            shop.fresh_cube(store=str(store)).process()
    with pytest.raises(StoreError, match="which is a table"):
        shop.fresh_cube(store=str(shop.folder / "orders" / "cubes")).process()

    assert files_in(shop.folder) == before


def test_the_files_of_first_writes_that_died_do_not_stop_the_next_run(shop):
    shop.insert(order(JAN, 10))
    shop.cube.process()
    for table in ("sales", "_history/sales"):
        shutil.rmtree(shop.folder / "cubes" / table / "_delta_log")

    cube = shop.fresh_cube()
    cube.process()

    assert (rows(cube.query("revenue")), len(cube.history())) == ([(10,)], 1)
