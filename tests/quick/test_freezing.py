"""Which partitions `freeze` and `keep_last` reach, and what a model with them may say, without Spark."""

from dataclasses import replace
from datetime import date

import pytest

from sparkcube import UsageError
from sparkcube.model.fields import Field
from sparkcube.model.groups import Freeze
from sparkcube.modelfile.load import load
from sparkcube.planning.contents import contents_of, require_kept, with_kept_values
from sparkcube.planning.marks import named_to_thaw
from sparkcube.planning.refusals import thaw_option
from sparkcube.planning.window import Window
from sparkcube.store.documents import StateLayer, read_cube, write_cube
from sparkcube.store.keys import KeyPart, PartitionKey
from sparkcube.store.state import Frozen, GroupState, Tally
from tests.layouts import built_state, layout_of

TODAY = date(2026, 3, 15)
MONTH, DAY, WEEK, YEAR = (KeyPart("a", "int" if n == "year" else "date", n) for n in ("month", "day", "week", "year"))
NUMBER, TEXT, TIME = KeyPart("n", "int"), KeyPart("t", "string"), KeyPart("h", "timestamp")
KEY = NUMBER._replace(hidden=True)
PERIOD = KeyPart("month_number", "int")
GROUP = layout_of().model.groups["orders"]
MONTHS = ["2025-11-01", "2025-12-01", "2026-01-01", "2026-03-01"]


def frozen(parts, values, **rule):
    keys = {i: PartitionKey(tuple(parts), own if isinstance(own, tuple) else (own,)) for i, own in enumerate(values)}
    group = replace(GROUP, partition_by=tuple(Field("", part.column) for part in parts if not part.hidden))
    return [keys[i].label for i in sorted(Window(group, keys, TODAY).frozen_by(Freeze(**rule), keys))]


@pytest.mark.parametrize(
    ("parts", "values", "rule", "expected"),
    [
        ([MONTH], MONTHS, {"before": "2026-01"}, ["2025-11", "2025-12"]),
        ([MONTH], MONTHS, {"before": "2026"}, ["2025-11", "2025-12"]),
        ([MONTH], MONTHS, {"before": "2026-q1"}, ["2025-11", "2025-12"]),
        ([MONTH], MONTHS, {"before": "2026-01-01"}, ["2025-11", "2025-12"]),
        ([MONTH], MONTHS, {"before": "2026-01-20"}, ["2025-11", "2025-12"]),
        ([MONTH], MONTHS, {"before": "2026-2"}, ["2025-11", "2025-12", "2026-01"]),
        ([MONTH], MONTHS, {"keep_open": 3}, ["2025-11"]),
        ([MONTH], MONTHS, {"keep_open": 9}, []),
        (
            [MONTH],
            [*MONTHS, "2026-04-01", "2099-01-01", "+12345-01-01", None],
            {"keep_open": 2},
            ["2025-11", "2025-12"],
        ),
        ([DAY], ["2025-12-31", "2026-01-01"], {"before": "2026-01"}, ["2025-12-31"]),
        ([WEEK], ["2025-12-22", "2025-12-29", "2026-01-05"], {"before": "2026"}, ["2025-W52"]),
        ([WEEK], ["2025-12-22", "2025-12-29", "2026-01-05"], {"before": "2026-W02"}, ["2025-W52", "2026-W01"]),
        ([YEAR], ["2024", "2025", "2026", "2062"], {"keep_open": 2}, ["2024"]),
        ([TIME], ["2026-01-01 09:00:00", "2026-01-01 10:00:00"], {"keep_open": 1}, ["2026-01-01 09:00:00"]),
        ([TEXT, MONTH], [("a", MONTHS[3]), ("b", MONTHS[0]), ("b", MONTHS[3])], {"keep_open": 1}, ["b/2025-11"]),
        ([NUMBER], ["9", "10", "11"], {"before": "10"}, ["9"]),
        ([NUMBER], ["2027", "2028", "2029", "2030"], {"keep_open": 2}, ["2027", "2028"]),
        ([NUMBER], ["202602", "202603", "999912"], {"keep_open": 1}, ["202602"]),
        ([NUMBER], ["202602", "202603", "202612", "2026031", "9999999"], {"keep_open": 1}, ["202602"]),
        ([NUMBER, PERIOD], [("2025", "12"), ("2026", "2"), ("2026", "3")], {"before": "2026-02"}, ["2025/12"]),
        ([NUMBER, PERIOD], [("2026", "2"), ("2026", "3"), ("2027", "3")], {"keep_open": 1}, ["2026/2"]),
        ([TEXT], ["FY2025 P9", "FY2025 P10", "Unknown"], {"keep_open": 1}, ["FY2025 P9"]),
        ([TEXT, KEY], [("April", "4"), ("January", "1")], {"before": "march (3)"}, ["January (1)"]),
    ],
)
def test_the_rule_goes_by_time(parts, values, rule, expected):
    assert frozen(parts, values, **rule) == expected


@pytest.mark.parametrize(
    ("parts", "values", "rule", "message"),
    [
        ([MONTH], MONTHS, {"before": "Jan 2026"}, "Write it like 2026-03"),
        ([MONTH], MONTHS, {"before": "2026/06"}, "Write it like 2026-03"),
        ([NUMBER], ["202512", "202601"], {"before": "2026-01"}, "Write it like 202601"),
        ([TEXT], ["Jan 2026", "Feb 2026"], {"keep_open": 1}, "which partitions of orders are the newest"),
        ([TEXT], ["Q4 2025", "Q1 2026"], {"keep_open": 1}, "which partitions of orders are the newest"),
        ([TEXT], ["web", "shop"], {"keep_open": 1}, "which partitions of orders are the newest"),
        ([NUMBER, TEXT], [("2026", "April"), ("2026", "March")], {"keep_open": 1}, "are the newest"),
        ([NUMBER, NUMBER], [("2025", "1"), ("2025", "2"), ("2026", "1")], {"keep_open": 1}, "are the newest"),
        ([NUMBER, PERIOD], [("1", "2026"), ("2", "2025")], {"keep_open": 1}, "are the newest"),
    ],
)
def test_names_that_do_not_tell_the_time_are_refused(parts, values, rule, message):
    with pytest.raises(UsageError, match=message):
        frozen(parts, values, **rule)


def frozen_state(layout):
    state = built_state(layout)
    group, mark = state.groups["orders"], Frozen(contents_of(state, "orders"), Tally(1, 2, 3), Tally(1, 2, 3), 1)
    partitions = {1: replace(group.partitions[1], frozen=mark), 2: group.partitions[2]}
    return replace(state, groups={"orders": GroupState(group.read, partitions, {3: group.partitions[3]})})


def test_a_refusal_suggests_a_thaw_of_just_what_it_names():
    state = built_state(layout_of())
    group = state.groups["orders"]
    january, february, march = group.partitions.values()
    two = replace(state, groups={"orders": group, "returns": group})
    keys = {name: [january.key, february.key] for name in two.groups}

    assert thaw_option(state, "orders", [january, february]).startswith('thaw="2026-01..2026-02"')
    assert thaw_option(two, "orders", [january, march]).startswith('thaw=["orders:2026-01", "orders:2026-03"]')
    assert named_to_thaw(("Orders:2026-01", "2026-02"), keys) == {
        "orders": {"2026-01", "2026-02"},
        "returns": {"2026-02"},
    }


def test_a_frozen_state_is_read_back_and_names_its_features():
    state = frozen_state(layout_of(freeze={"before": date(2026, 2, 1)}, keep_last=2))

    text = write_cube(state)

    assert read_cube(StateLayer(1, "token", text), "here") == state
    assert '"reader_features":["frozen"],"writer_features":["freeze","keep_last","frozen"]' in text


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        ({"measures": {"sales": "sum(amount)", "buyers": "count(distinct buyer)", "top": "max(amount)"}}, None),
        ({"aggregations": [["channel"], ["store.region"]]}, None),
        ({"batch_ids": "batch", "storage": "detail"}, None),
        ({"dimensions": {"store": "store_id", "other": {"dimension": "store", "key": "other_id"}}}, None),
        ({"measures": {"revenue": "sum(amount + 1)", "buyers": "count(distinct buyer)"}}, "the measure revenue"),
        ({"measures": {"revenue": "sum(amount)"}}, r"the aggregation \[values of buyers"),
        ({"attributes": {"day": "day", "channel": "channel + 1"}}, r"the aggregation \[channel"),
        ({"dimensions": {"store": "other_id"}}, "the link to store"),
        ({"errors": {"null_key": "discard"}}, "the link to store"),
    ],
)
def test_an_edit_may_add_but_not_take_away(edit, cause):
    measures = {"measures": {"revenue": "sum(amount)", "buyers": "count(distinct buyer)"}}
    state = frozen_state(layout_of(**measures))
    new, [partition] = with_kept_values(layout_of(**measures | edit), state), state.groups["orders"].frozen

    if cause:
        with pytest.raises(UsageError, match=f"{cause}.* would destroy 1 frozen partition of orders"):
            require_kept(state, new, "orders", [partition])
    else:
        require_kept(state, new, "orders", [partition])
        assert new.groups["orders"].aggregations.keys() >= set(partition.aggregations)


@pytest.mark.parametrize(
    ("group", "checks", "message"),
    [
        ({"freeze": {"before": "2026-01", "keep_open": 2}}, {}, "write either"),
        ({"freeze": {"keep_open": 0}}, {}, "1"),
        ({"freeze": {"keep_open": 2}, "partition_by": []}, {}, "only partitions can be frozen"),
        ({"keep_last": 2, "partition_by": []}, {}, "Add 'partition_by'"),
        ({}, {"c": "revenu > 0"}, "Did you mean 'revenue'"),
        ({}, {"c": "revenue > before(revenu)"}, "Did you mean 'revenue'"),
        ({}, {"c": "1 = 1"}, "names none"),
        ({}, {"c": "revenue > before(before(revenue))"}, "inside before"),
        ({}, {"c": "revenue > ytd(before(revenue), day)"}, "before goes outside"),
        ({}, {"c": {"expect": "revenue > 0", "by": "dya"}}, "Did you mean 'day'"),
        ({}, {"c": {"expect": "revenue > 0", "on_failure": "ignore"}}, "warn"),
        ({}, {"c": {"expect": "revenue = ledger", "by": "day.month"}}, "ledger would be NULL in every row"),
    ],
)
def test_a_faulty_rule_or_check_is_a_problem_of_the_model(group, checks, message):
    orders = {
        "source": "/o",
        "attributes": {"day": "day"},
        "partition_by": "day.month",
        "measures": {"revenue": "sum(a)"},
    }
    groups = {"orders": orders | group, "books": {"source": "/b", "measures": {"ledger": "sum(b)"}}}

    [problem] = load({"name": "sales", "store": "/cubes", "measure_groups": groups, "checks": checks}).document.problems

    assert message in problem.message
