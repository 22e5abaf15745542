"""From what was observed to tasks, batches and states, without Spark."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sparkcube import Action, ProcessError, ProcessType
from sparkcube.planning import folders, progress, schedule
from sparkcube.planning.changes import Appended, Emptied, Finding, FoundBy, Impact, Observed, Rewritten, Unchanged
from sparkcube.planning.request import Request
from sparkcube.planning.tasks import Scope
from sparkcube.store.names import DETAIL, ERRORS, TALLY
from sparkcube.store.state import GroupState, Reading, Tally
from tests.layouts import READ, built_state, layout_of, month

PLAIN = layout_of()
LAYOUTS = {
    "plain": PLAIN,
    "more": layout_of(aggregations=[["channel"], ["store.region"]]),
    "other": layout_of(aggregations=[["store.region"]]),
    "max": layout_of(measures={"top": "max(amount)"}),
    "detail": layout_of(storage="detail"),
}
STORED = built_state(PLAIN)
NOW = Reading("table", 9, 2000)
SAME, NEW_ROWS = Unchanged(), Appended(Tally(2), FoundBy.LOG, "two rows")
EDITED, GONE = Rewritten("edited"), Emptied()
MOVED = Impact("a member moved", 3, 3)


def observed(*changes, rows=None, impacts=None, **flags):
    """One change for each month, from January on."""
    findings = {}
    for n, change in enumerate(changes, 1):
        count = (rows or {}).get(n, {GONE: 0, NEW_ROWS: 12}.get(change, 10))
        findings[n] = Finding(month(PLAIN, n), change, Tally(count))
    return {"orders": Observed(NOW, findings, impacts or {}, **flags)}


def tasks(seen, layout=PLAIN, old=STORED, **request):
    return schedule.tasks_of(layout, old, seen, Request(**request))


def opening(seen, planned, old=STORED, **request):
    return progress.opening(PLAIN, old.dimensions, old, seen, planned, Request(**request))


@pytest.mark.parametrize(
    ("change", "impact", "model", "type_", "action", "rows"),
    [
        (GONE, MOVED, "plain", "full", "drop", 0),
        (EDITED, None, "plain", "default", "full", 10),
        (SAME, None, "plain", "default", "skip", 0),
        (SAME, None, "plain", "full", "full", 10),
        (SAME, None, "plain", "data", "full", 10),
        (NEW_ROWS, None, "plain", "default", "add", 2),
        (NEW_ROWS, None, "more", "default", "add", 12),
        (NEW_ROWS, None, "more", "add", "add", 2),
        (SAME, None, "more", "default", "index", 10),
        (SAME, None, "more", "add", "skip", 0),
        (SAME, None, "other", "add", "index", 0),
        (SAME, MOVED, "max", "default", "full", 10),
        (SAME, MOVED, "plain", "default", "update", 3),
        (NEW_ROWS, MOVED, "plain", "default", "update", 5),
        (SAME, replace(MOVED, movable=False), "plain", "default", "full", 10),
        (SAME, MOVED, "detail", "default", "index", 10),
        (NEW_ROWS, replace(MOVED, movable=False), "detail", "default", "full", 12),
        (SAME, MOVED, "plain", "index", "index", 10),
        (SAME, None, "plain", "index", "skip", 0),
        (SAME, None, "plain", "clear", "clear", 0),
        (SAME, None, "plain", "clear-index", "clear", 0),
    ],
)
def test_the_decision_table(change, impact, model, type_, action, rows):
    seen = observed(change, impacts={1: impact} if impact else {})

    [task] = tasks(seen, LAYOUTS[model], built_state(PLAIN, 1), type=ProcessType(type_))

    assert (task.action, task.rows) == (action, rows)


def test_moving_most_of_a_large_partition_rebuilds_it():
    seen = observed(SAME, SAME, SAME, rows={1: 10**6, 2: 10**6}, impacts={1: Impact("", 1000), 2: Impact("", 500_000)})

    assert [task.action for task in tasks(seen)] == ["update", "full", "skip"]


@pytest.mark.parametrize("asked", [{"lazy": True}, {"type": ProcessType.DATA}], ids=["lazy", "data"])
def test_a_run_for_the_data_builds_no_aggregation(asked):
    planned = tasks(observed(EDITED, NEW_ROWS, SAME), LAYOUTS["detail"], **asked)

    assert planned[0].build == {TALLY, ERRORS, DETAIL}
    assert all(task.build <= planned[0].build for task in planned)


def test_a_limited_run_takes_in_what_a_member_reaches_and_remembers_the_rest():
    seen = observed(NEW_ROWS, SAME, NEW_ROWS, EDITED, impacts={2: MOVED})

    planned = tasks(seen, partitions=("2026-01",))
    state = progress.after(opening(seen, planned), [task for task in planned if task.due])

    assert [task.scope for task in planned] == [Scope.ASKED, Scope.TAKEN_IN, Scope.LEFT_OUT, Scope.LEFT_OUT]
    assert "taken in" in planned[1].reason
    assert [(p.read, p.behind) for p in state.groups["orders"].partitions.values()] == [
        (NOW, False),
        (NOW, False),
        (READ, True),
        (None, True),
    ]


@pytest.mark.parametrize(
    ("seen", "message"),
    [
        (observed(GONE, GONE, SAME, members_edited=True), "drop 2 partitions outside its range"),
        (observed(GONE, EDITED, SAME, misplaced=True), "drop 1 partition outside"),
        (observed(GONE, EDITED, EDITED, redefined=True), "drop 1 partition outside"),
        (observed(EDITED, SAME, SAME, rows={1: 4}, members_edited=True), "take rows from 1 partition outside"),
        (observed(EDITED, SAME, SAME, rows={1: 4}, misplaced=True), "take rows from 1 partition outside"),
    ],
    ids=["purged", "moved away", "another model", "half purged", "half purged, under a filter on members"],
)
def test_a_limited_run_never_loses_rows_outside_its_range(seen, message):
    with pytest.raises(ProcessError, match=message):
        tasks(seen, partitions=("2026-03",))
    assert tasks(seen, partitions=("2026-01..",))[0].due


def test_what_only_a_careful_scan_could_find_is_remembered_when_it_is_left_out():
    seen, asked = observed(EDITED, EDITED, GONE), {"partitions": ("2026-01",), "careful": True}

    state = opening(seen, tasks(seen, **asked), **asked)

    assert all(p.rebuild for p in state.groups["orders"].partitions.values())


def test_a_purge_alone_is_left_out_of_a_limited_run():
    assert [task.due for task in tasks(observed(GONE, EDITED, NEW_ROWS), partitions=("2026-03",))] == [
        False,
        False,
        True,
    ]


def test_a_measure_group_that_left_the_model_is_dropped_only_by_a_whole_run():
    old = replace(STORED, groups=STORED.groups | {"returns": STORED.groups["orders"]})
    seen = observed(SAME, SAME, SAME)

    with pytest.raises(ProcessError, match=r"returns 2026-01 \(its measure group left the model\)"):
        tasks(seen, old=old, groups=("orders",))
    planned = tasks(seen, old=old)
    assert list(progress.after(opening(seen, planned, old), planned[3:]).groups) == ["orders"]


@pytest.mark.parametrize("seen", [observed(EDITED, SAME, SAME), observed(SAME, SAME, SAME, impacts={1: MOVED})])
def test_process_add_refuses_more_than_adding(seen):
    with pytest.raises(ProcessError, match="would leave 1 partition wrong: 2026-01"):
        tasks(seen, type=ProcessType.ADD)


def test_a_repeated_full_run_rebuilds_only_what_the_first_did_not_reach():
    seen = observed(SAME, SAME, SAME)
    planned = tasks(seen, type=ProcessType.FULL)
    staged = progress.after(opening(seen, planned, type=ProcessType.FULL), planned[:1])
    marked = [Rewritten(p.rebuild) if p.rebuild else SAME for p in staged.groups["orders"].partitions.values()]

    assert [t.action for t in tasks(observed(*marked), old=staged, type=ProcessType.FULL)] == ["skip", "full", "full"]


@pytest.mark.parametrize(("size", "expected"), [(None, [2, 1, 1]), (3, [3, 1]), (1, [1, 1, 1, 1]), ("all", [4])])
def test_batches_follow_the_amount_of_data_unless_told(size, expected):
    planned = tasks(observed(*[EDITED] * 4, rows={n: rows * 10**6 for n, rows in enumerate((40, 50, 300, 1), 1)}))

    assert [len(batch) for batch in schedule.batches(planned, size)] == expected


def test_new_partitions_fill_the_last_folder_and_then_start_others():
    seen = observed(*[EDITED] * 6, rows={4: 1_000_000, 5: 3_500_000})

    placed = folders.placed(PLAIN, "orders", STORED.groups["orders"], seen["orders"].findings)

    assert [p.folder for p in placed] == [0, 0, 0, 0, 1, 1]


def test_a_partition_whose_id_outlives_new_partitioning_takes_its_new_name():
    by_day = layout_of(partition_by="day.day")
    stored = GroupState(READ, {1: STORED.groups["orders"].partitions[1]})

    [partition] = folders.placed(by_day, "orders", stored, {1: Finding(month(by_day, 1), EDITED, Tally(1))})

    assert partition.label == "2026-01-01"


@settings(derandomize=True, database=None, deadline=None)
@given(
    changes=st.lists(st.sampled_from([SAME, NEW_ROWS, EDITED, GONE]), min_size=3, max_size=3),
    reached=st.sets(st.integers(1, 3)),
    limit=st.sampled_from([None, ("2026-01",), ("2026-02..",)]),
    size=st.integers(1, 3),
)
def test_no_state_that_may_be_published_mixes_old_and_new_members(changes, reached, limit, size):
    seen = observed(*changes, impacts=dict.fromkeys(reached, MOVED), members_edited=bool(reached))
    try:
        planned = tasks(seen, partitions=limit)
    except ProcessError:
        assert limit and GONE in changes
        return
    state, done = opening(seen, planned), set()

    for batch in schedule.batches(planned, size):
        state, done = progress.after(state, batch), done | {task.built.id for task in batch}
        assert state.blocked or reached <= done
        for p in state.groups["orders"].partitions.values():
            assert p.read == NOW or p.behind or p.blocks

    assert not state.blocked
    assert all(task.action != Action.DROP or task.scope != Scope.TAKEN_IN for task in planned)
