"""A full disk, a read-only store, and files that are cut short or missing. Each is an error that loses nothing."""

import shutil
import subprocess
from contextlib import contextmanager

import pytest

import sparkcube
from sparkcube import SparkCubeError
from tests.shop import FEB, JAN, actions, order


@pytest.fixture
def disk(shop):
    """The store is on a small disk of its own."""
    folder = shop.folder / "cubes"
    folder.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", folder], capture_output=True).returncode:
        pytest.skip("mounting a disk needs root")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.fixture
def built(shop):
    shop.with_stores((1, "North", ""))
    shop.insert(order(JAN, 10), order(FEB, 5, id=1))
    return shop


@contextmanager
def damaged(file, how):
    whole = file.read_bytes()
    if how == "missing":
        file.unlink()
    else:
        file.write_bytes(whole[: len(whole) // 2])
    yield
    file.write_bytes(whole)


def live_file(shop, table, layer):
    files = shop.sql(f"SELECT _metadata.file_name FROM delta.`{table}` WHERE _layer LIKE '{layer}%'").collect()
    return next(table.rglob(files[0][0]))


def read_only(folder, yes):
    subprocess.run(["mount", "-o", f"remount,{'ro' if yes else 'rw'}", folder], check=True)


def test_a_first_run_and_a_first_push_on_a_full_disk_leave_nothing_in_the_way(disk, built):
    built.group["source"] = {"push": True}
    batch = built.sql(f"FROM {built.orders}")
    (disk / "ballast").write_bytes(bytes(shutil.disk_usage(disk).free))

    for operation in (built.cube.process, lambda: built.cube.push("orders", batch, 1)):
        with pytest.raises(SparkCubeError):
            operation()
    (disk / "ballast").unlink()
    built.cube.push("orders", batch, 1)

    assert (built.total(), len(built.cube.history())) == (15, 1)


def test_a_full_disk_and_a_read_only_store_fail_the_run_and_leave_the_cube(disk, built):
    built.cube.process()
    built.insert(order(JAN, 1))

    read_only(disk, True)
    with pytest.raises(SparkCubeError, match="Read-only file system"):
        built.cube.process()
    assert (built.total(), actions(built.cube.plan())["2026-01"]) == (15, "add")
    read_only(disk, False)
    for room in (0, 8192, 20480):
        (disk / "ballast").write_bytes(bytes(shutil.disk_usage(disk).free - room))
        with pytest.raises(SparkCubeError, match="No space left on device"):
            built.cube.process()
        (disk / "ballast").unlink()
        assert built.total() == 15

    assert actions(built.process()) == {"2026-01": "add", "2026-02": "skip"}


@pytest.mark.parametrize("how", ["cut short", "missing"])
def test_a_damaged_file_of_a_source_is_named_and_nothing_is_counted_without_it(built, how):
    built.cube.process()
    built.insert(order(JAN, 1), order(JAN, 2))
    built.insert(order(FEB, 4))
    built.write("stores", [(2, "East", "")])

    for file in (built.data_files("stores")[1], built.data_files()[1]):
        with damaged(file, how), pytest.raises(SparkCubeError, match=file.name):
            built.cube.process()
    with damaged(built.folder / "orders" / "_delta_log" / f"{1:020}.json", how), pytest.raises(SparkCubeError):
        built.spark._jvm.org.apache.spark.sql.delta.DeltaLog.clearCache()  # as in a new JVM
        built.fresh_cube().process()
    assert built.total() == 15

    assert actions(built.process()) == {"2026-01": "add", "2026-02": "add"}


@pytest.mark.parametrize("how", ["cut short", "missing"])
def test_a_damaged_file_of_the_cube_is_named_and_the_advice_mends_it(built, how):
    built.cube.process()
    built.insert(order(JAN, 1))
    cube, [dimension] = built.folder / "cubes" / "sales", (built.folder / "cubes" / "_dimension").glob("d*")

    for table, layer in ((cube, "state"), (cube, "cells"), (dimension, "state"), (dimension, "members")):
        file = live_file(built, table, layer)
        with damaged(file, how):
            with pytest.raises(SparkCubeError, match=f"{file.name}.*'full'"):
                built.fresh_cube().process()
            with pytest.raises(SparkCubeError):
                sparkcube.open(cube).query("revenue", "store.region", empty=True)

    for table, layer in ((cube, "cells"), (dimension, "members")):
        live_file(built, table, layer).unlink()
    shutil.rmtree(dimension)
    built.process(type="full")
