"""A cube that any released sparkcube stored goes on without a rebuild."""

import shutil

import pytest

import sparkcube
from sparkcube.store.schema import FORMAT_VERSION
from tests.formats import ORDERS, archives, kind_of, register_stores, shop_in
from tests.shop import JAN, ORDER_COLUMNS, actions, arrow_rows, order, reasons, variant


def of_kinds(*kinds):
    found = [archive for kind in kinds for archive in archives(kind)]
    cases = [variant(each) if each.name.startswith(f"format-{FORMAT_VERSION}-") else each for each in found]
    return pytest.mark.parametrize("archive", cases, ids=lambda archive: archive.stem)


@pytest.fixture
def shop(spark, tmp_path, archive):
    shutil.unpack_archive(archive, tmp_path)
    shop = shop_in(spark, tmp_path, kind_of(archive))
    if kind_of(archive) != "pushed":
        register_stores(shop)
    return shop


@of_kinds("detail", "aggregates")
def test_new_rows_are_added(shop):
    shop.insert(order(JAN, 1, batch=3))

    assert actions(shop.process()) == {"2026-01": "add", "2026-02": "skip"}
    assert [run.status for run in shop.cube.history()] == ["succeeded"] * 2
    assert [row.key for row in shop.cube.key_errors().collect()] == ["9"]


@of_kinds("inputs")
def test_the_detail_gains_its_inputs_with_no_source(shop, archive):
    with shop.without_files(shop.data_files()):
        run = shop.cube.process("index")

    assert set(actions(run).values()) == {"index" if archive.name.startswith("format-1-") else "skip"}
    assert arrow_rows(sparkcube.open(shop.folder / "cubes" / "sales").query("revenue", "way")) == [("bew", 17)]
    assert set(actions(shop.process()).values()) == {"skip"}


@of_kinds("staged")
def test_staged_work_is_taken_up(shop):
    run = shop.process()

    assert actions(run) == {"2026-01": "skip", "2026-02": "add"}
    assert "staged" in reasons(run)["2026-01"]
    assert shop.ask() == {"2026-01": 112, "2026-02": 205}


@of_kinds("generations")
def test_a_dimension_keeps_its_generations(shop):
    run = shop.process()

    assert (set(actions(run).values()), run.dimensions[0].action) == ({"skip"}, "skip")
    assert shop.cube.vacuum().generations_removed == {"store": 1}, "a rollback of that run needs the second"


@of_kinds("pushed")
def test_pushed_rows_are_found_and_their_batch_ids_remembered(shop):
    shop.cube.push("orders", shop.frame(ORDER_COLUMNS, ORDERS[2:]), 2, process=False)

    run = shop.cube.push("orders", shop.frame(ORDER_COLUMNS, [order(JAN, 1, batch=3)]), 3)

    assert actions(run) == {"2026-01": "add", "2026-02": "skip"}
    assert shop.ask(by="store.region") == {"North": 13, "Unknown": 5}


@of_kinds("frozen")
def test_held_work_is_published_and_rolled_back(shop):
    shop.cube.publish()
    assert shop.ask(by="store.region") == {"North": 12, "South": 200, "Unknown": 5}

    shop.cube.rollback()

    assert shop.ask() == {"2026-01": 12, "2026-02": 5}
