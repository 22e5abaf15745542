"""Whatever makes a read of the facts go wrong, its batch is not committed, and `verify` does not share the fault."""

import pytest

from sparkcube.compute import star
from sparkcube.compute.rollup import Rollup
from sparkcube.processing.building import reads
from tests.shop import FEB, JAN, actions, order


@pytest.fixture
def lose_rows(monkeypatch):
    """From when it is called, passing over the files of other partitions also passes over the amounts of 100."""
    return lambda: monkeypatch.setattr(star, "file_skipping", lambda *_: "amount <> 100")


def process_with_one_retry(shop, **options):
    events = []
    run = shop.process(progress=events.append, **options)
    assert [event.message for event in events if event.kind == "retry"] == [
        "the counts of orders differ from the plan; scanning the facts"
    ]
    return actions(run)


def test_a_build_an_add_an_index_and_a_move_that_lose_rows_are_done_again(shop, lose_rows, monkeypatch):
    monkeypatch.setattr("sparkcube.compute.frames.FEW_ROWS", 0)
    shop.with_stores((1, "North", ""), (2, "East", ""))
    shop.insert(order(JAN, 100), order(JAN, 10, id=1), order(FEB, 5, store=2))
    shop.cube.process()
    lose_rows()

    shop.sql(f"UPDATE {shop.orders} SET amount = 12 WHERE id = 1")
    assert process_with_one_retry(shop) == {"2026-01": "full", "2026-02": "skip"}
    shop.insert(order(FEB, 100, store=2))
    assert process_with_one_retry(shop) == {"2026-01": "skip", "2026-02": "full"}
    shop.sql(f"UPDATE {shop.stores} SET region = 'South' WHERE id = 1")
    assert process_with_one_retry(shop) == {"2026-01": "full", "2026-02": "skip"}
    shop.group["aggregations"].append(["day.day"])
    assert process_with_one_retry(shop) == {"2026-01": "index", "2026-02": "index"}
    assert shop.ask(using="day.day, day.month") == {"2026-01": 112, "2026-02": 105}


def test_a_plan_that_loses_the_same_rows_as_the_build_would_is_made_again(shop, lose_rows):
    shop.insert(order(JAN, 100), order(JAN, 10, id=1), order(FEB, 5), **{"delta.enableDeletionVectors": "true"})
    shop.cube.process()
    shop.sql(f"DELETE FROM {shop.orders} WHERE id = 1")
    lose_rows()

    assert process_with_one_retry(shop) == {"2026-01": "full", "2026-02": "skip"}


def test_verify_finds_what_a_faulty_build_stored_and_a_repair_checks_itself(shop, lose_rows, monkeypatch):
    shop.with_stores((1, "North", ""))
    shop.insert(order(JAN, 100), order(JAN, 10, id=1), order(FEB, 5, store=9))
    shop.cube.process()
    shop.sql(f"UPDATE {shop.orders} SET amount = 12 WHERE id = 1")
    lose_rows()
    with monkeypatch.context() as unguarded:
        unguarded.setattr(reads, "_as_found", lambda task: reads.Expected(least=0))
        shop.cube.process()
    shop.sql(f"""UPDATE {shop.cube_table} SET _key = '["8"]' WHERE _layer = 'errors'""")

    with monkeypatch.context() as faulty:
        states = Rollup._states
        faulty.setattr(Rollup, "_states", lambda r: {n: s.replace("`amount`", "1") for n, s in states(r).items()})
        found = shop.cube.verify(repair=True)

    both = [("orders", "2026-01"), ("orders", "2026-02")]
    assert (found.differing_partitions, found.repaired, found.still_differing) == (both, False, both)
    assert {(d.partition, d.aggregation) for d in found.differences} == {
        ("2026-01", "channel, day.month"),
        ("2026-01", "store.region, day.month"),
        ("2026-01", "the facts"),
        ("2026-02", "the key errors"),
    }
    assert shop.cube.verify(repair=True).repaired
    assert shop.ask() == {"2026-01": 112, "2026-02": 5}


def test_verify_finds_a_partition_that_the_cube_lacks(shop, monkeypatch):
    shop.insert(order(JAN, 10))
    shop.cube.process()
    shop.insert(order(FEB, 5))
    with monkeypatch.context() as blind:
        blind.setattr("sparkcube.processing.observing.facts.slices", lambda *_, **__: [])
        shop.cube.process()

    found = shop.cube.verify(repair=True)

    assert (found.differing_partitions, found.repaired) == ([("orders", "2026-02")], True)
    shop.assert_equals_plain_sql()
