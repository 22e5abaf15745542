"""Checks stop a bad load, and its work is held until someone decides."""

import pytest

import sparkcube
from sparkcube import CheckError, ModelError, UsageError
from tests.shop import APR, FEB, JAN, MAR, Died, actions, arrow_rows, at, die, order, rows

NO_JUMP = {"by": "day.month", "expect": "revenue <= 3 * before(revenue)"}


def by_month(found):
    return {f"{row[0]:%Y-%m}": row[1] if len(row) == 2 else row[1:] for row in found}


def failure(shop, **options):
    with pytest.raises(CheckError) as caught:
        shop.cube.process(**options)
    return caught.value


def test_a_bad_load_is_held_and_mending_the_source_is_enough(shop):
    shop.model["checks"] = {"no_jump": NO_JUMP}
    shop.insert(order(JAN, 10), order(FEB, 5))
    assert [check.passed for check in shop.cube.process().checks] == [True]
    shop.sql(f"UPDATE {shop.orders} SET amount = 100 * amount WHERE month(day) = 1")
    shop.insert(order(MAR, 7))

    error = failure(shop)

    assert "no_jump failed in 1 row" in str(error)
    assert "day_month = 2026-01-01, revenue = 1000, before(revenue) = 10" in str(error)
    assert (error.run.status, error.run.held) == ("failed", True)
    assert [(t.measure, t.before, t.after) for t in error.run.totals] == [("revenue", 15, 1012), ("orders", 2, 3)]
    reader, held = sparkcube.open(shop.folder / "cubes" / "sales"), {"2026-01": 1000, "2026-02": 5, "2026-03": 7}
    assert by_month(arrow_rows(reader.query("revenue", "day.month"))) == {"2026-01": 10, "2026-02": 5}
    assert by_month(arrow_rows(reader.held().query("revenue", "day.month"))) == held
    assert by_month(rows(shop.cube.held().query("revenue", "day.month"))) == held
    changed = shop.cube.diff("revenue", by="day.month", changed=True)
    assert changed.columns == ["day_month", "revenue_before", "revenue_after"]
    assert by_month(rows(changed)) == {"2026-01": (10, 1000), "2026-03": (None, 7)}
    status = shop.cube.status()
    assert (status.last_run, status.held.run, status.stale) == ("failed", error.run.id, True)
    assert "a check failed (no_jump)" in str(status)

    shop.sql(f"UPDATE {shop.orders} SET amount = 11 WHERE month(day) = 1")
    run = shop.process()

    assert actions(run) == {"2026-01": "full", "2026-02": "skip", "2026-03": "skip"}
    assert (run.status, run.held) == ("succeeded", False)
    history = str(shop.cube.history())
    assert error.run.id in history and "no_jump failed" in history and "1 passed" in history
    with pytest.raises(UsageError, match="no held work"):
        shop.cube.held()
    with pytest.raises(UsageError, match="no held work"):
        reader.held()


def test_what_passes_and_what_fails(shop):
    """One run, in which January and the shop's channel vanish, March is new, and a store is unknown."""
    shop.with_stores((1, "North", ""))
    shop.group["measures"] |= {
        "mean": "avg(amount)",
        "buyers": "count(distinct buyer)",
        "net": "sum(amount) - count(*)",
    }
    shop.write("ledger", [(30,)], {"total": "int"})
    ledger = {"source": str(shop.folder / "ledger"), "measures": {"ledger_total": "sum(total)"}}
    shop.model["measure_groups"]["ledger"] = ledger
    shop.model["calculations"] = {"doubled": "2 * revenue", "per_order": "revenue / orders"}
    shop.insert(order(JAN, 10), order(FEB, 5), order(FEB, 2, "shop"))
    shop.cube.process()
    shop.sql(f"DELETE FROM {shop.orders} WHERE month(day) = 1 OR channel = 'shop'")
    shop.insert(order(MAR, 25, store=9))
    shop.group["measures"]["top"] = "max(amount)"
    in_shop = "revenue FILTER (WHERE channel = 'shop')"
    expected = {
        "revenue >= 0.5 * before(revenue)": ["2026-01"],
        "orders > 0 AND buyers > 0": ["2026-01"],
        "doubled <> 0 AND net <> 0": ["2026-01"],
        "mean > 100 OR per_order > 100": ["2026-02", "2026-03"],
        "before(revenue) IS NOT NULL": ["2026-03"],
        "abs(revenue - before(revenue)) < 2": ["2026-01", "2026-02"],
        f"{in_shop} >= before({in_shop})": ["2026-02"],
        "ytd(revenue, day) >= before(ytd(revenue, day))": ["2026-01", "2026-02"],
        "top < before(top)": [],
    }
    shop.model["checks"] = {f"c{i}": {"by": "day.month", "expect": text} for i, text in enumerate(expected)}
    unknown = {"by": "store.region", "where": "store.region = 'Unknown'", "expect": "orders < 1", "on_failure": "warn"}
    shop.model["checks"] |= {"reconciles": "revenue = ledger_total", "known_stores": unknown}

    error = failure(shop)

    *monthly, reconciles, known = error.run.checks
    assert {c.expect: [row["day_month"][:7] for row in c.rows] for c in monthly} == expected, monthly
    assert monthly[-1].note == "the earlier cube has no top"
    assert reconciles.passed
    assert (known.passed, known.blocks, known.rows) == (False, False, [{"store_region": "Unknown", "orders": "1"}])
    assert "known_stores" not in str(error)
    assert [(s.partition, s.rows_lost) for s in error.run.steps if s.action == "drop"] == [("2026-01", 1)]
    assert "known_stores" in shop.cube.report() and "work is held" in shop.cube.report()

    run = shop.cube.publish()

    assert actions(run, "orders") == {"2026-01": "drop", "2026-02": "copy", "2026-03": "copy"}
    shop.assert_equals_plain_sql()


def test_work_that_is_held_on_purpose_outlives_a_limited_run_and_a_kill(shop):
    shop.insert(order(JAN, 10), order(FEB, 5))
    shop.cube.process()
    shop.insert(order(JAN, 1), order(FEB, 2))
    assert shop.cube.process(hold=True).status == "held"
    shop.insert(order(FEB, 100), order(MAR, 200), order(APR, 300))

    shop.cube.process(partitions="2026-02..2026-04", hold=True)
    shop.insert(order(JAN, 1000), order(FEB, 1000))
    with pytest.raises(Died):
        shop.cube.process(batch_size=1, progress=at("committed", die))

    held = {"2026-01": 11, "2026-02": 107, "2026-03": 200, "2026-04": 300}
    assert by_month(rows(shop.cube.held().query("revenue", "day.month"))) == held
    assert shop.ask() == {"2026-01": 10, "2026-02": 5}
    shop.cube.discard()
    with pytest.raises(UsageError, match="no held work"):
        shop.cube.publish()
    assert actions(shop.process()) == {"2026-01": "add", "2026-02": "add", "2026-03": "full", "2026-04": "full"}
    assert [run.status for run in shop.cube.history()][1:4] == ["failed", "succeeded", "interrupted"]


@pytest.mark.variant
def test_a_first_run_can_be_held_and_vacuum_keeps_its_members(shop):
    shop.with_stores((1, "North", ""))
    shop.model["checks"] = {"small": "revenue < 5", "steady": "abs(revenue - before(revenue)) < 1"}
    shop.insert(order(JAN, 10))
    error = failure(shop, publish_each_batch=True, batch_size=1, lazy=True)
    assert [check.passed for check in error.run.checks] == [False, True]
    with pytest.raises(sparkcube.StoreError, match="no cube"):
        shop.total()
    assert rows(shop.cube.diff("revenue")) == [(None, 10)]
    assert shop.cube.status().held
    shop.cube.publish()

    shop.sql(f"UPDATE {shop.stores} SET region = 'South'")
    failure(shop)
    shop.sql(f"UPDATE {shop.stores} SET region = 'East'")
    shop.cube.process_dimension("store")
    shop.cube.vacuum(0)
    shop.cube.publish()

    assert shop.ask(by="store.region") == {"South": 10}
    assert rows(shop.cube.members("store.region")) == [("South",)]


@pytest.mark.variant
def test_a_rival_that_publishes_during_the_checks_makes_the_run_plan_again(shop):
    shop.insert(order(JAN, 10))
    shop.cube.process()
    shop.insert(order(JAN, 1))
    rival = shop.fresh_cube()
    shop.model["checks"] = {"no_jump": NO_JUMP}

    def interfere():
        shop.insert(order(JAN, 2))
        rival.process()

    run = shop.cube.process(hold=True, progress=at("checking", interfere))

    assert (run.status, actions(run)) == ("held", {"2026-01": "skip"})
    assert rows(shop.cube.diff("revenue")) == [(13, 13)]


@pytest.mark.variant
def test_a_check_that_cannot_be_evaluated_holds_the_work(shop):
    shop.model["checks"] = {"odd": {"by": "channel", "where": "CAST(channel AS INT) > 0", "expect": "revenue > 0"}}
    shop.insert(order(JAN, 10))

    assert "odd could not be evaluated" in str(failure(shop))


@pytest.mark.variant
def test_two_kills_in_a_row_both_leave_a_trace(shop):
    shop.insert(order(JAN, 1), order(FEB, 2), order(MAR, 3))
    for _ in range(2):
        with pytest.raises(Died):
            shop.fresh_cube().process(batch_size=1, progress=at("committed", die))

    assert "was killed" in str(shop.cube.status())
    shop.process()

    assert [run.status for run in shop.cube.history()] == ["succeeded", "interrupted", "interrupted"]


def test_validate_finds_what_only_the_types_show(shop):
    shop.insert(order(JAN, 10))
    shop.model["checks"] = {
        "number": "revenue + before(revenue)",
        "level": {"by": "channel.month", "expect": "revenue > 0"},
        "where": {"where": "channel", "expect": "revenue > 0"},
    }

    with pytest.raises(ModelError) as caught:
        shop.cube.validate()

    assert {problem.where for problem in caught.value.problems} == {"checks.number", "checks.level", "checks.where"}
