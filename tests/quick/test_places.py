"""Which folders overlap, and which table holds whose pushed rows."""

from dataclasses import replace

import pytest

from sparkcube import UsageError
from sparkcube.lake.files import is_within, parents
from sparkcube.model.sources import Inbox, Location
from sparkcube.modelfile.load import load
from sparkcube.planning import inboxes
from sparkcube.store.places import inbox_table


@pytest.mark.parametrize(
    ("inner", "outer", "within"),
    [
        ("/lake/orders/cubes", "/lake/orders", True),
        ("/lake/orders", "/lake/orders/", True),
        ("/lake/orders_cubes", "/lake/orders", False),
        ("file:///lake//x/../orders/a", "/lake/orders", True),
        ("s3a://Lake/orders/a", "s3://lake/orders", True),
        ("s3a://lake/orders/a", "s3a://lake", True),
        ("s3a://lake/orders/a", "s3a://other/orders", False),
        ("s3a://lake/orders/a", "/orders", False),
    ],
)
def test_folders_overlap_however_they_are_spelt(inner, outer, within):
    assert is_within(inner, outer) == within


def test_the_folders_around_one_end_at_its_bucket():
    assert parents("s3a://lake/cubes/sales") == ["s3a://lake/cubes", "s3a://lake/"]


def model(name, *groups, **source):
    group = {"source": {"push": True, **source}}
    written = {g: group | {"measures": {f"rows {i}": "count(*)"}} for i, g in enumerate(groups)}
    return load({"name": name, "store": "/cubes", "measure_groups": written}).model


def tables(model_, existing, claims=None):
    return list(inboxes.tables_for(model_, existing, claims or {}).values())


def test_an_inbox_has_one_name_in_any_letter_case_and_no_other_has_it():
    assert inbox_table(Inbox("Sales", "ÉTÉ")) == inbox_table(Inbox("sales", "e\u0301te\u0301"))
    alike = [
        Inbox("sales", "eu_orders"),
        Inbox("sales_eu", "orders"),
        Inbox("", "sales_eu_orders"),
        Inbox("", "sales.eu_orders"),
    ]
    assert len(set(map(inbox_table, alike))) == 4


def test_a_table_from_format_1_is_kept_unless_it_is_anothers():
    theirs = {"sales_eu_orders": {Inbox("sales", "eu_orders")}}

    assert tables(model("sales", "EU_orders"), ["sales_eu_orders"], theirs) == ["sales_eu_orders"]
    assert tables(model("sales_eu", "orders"), ["sales_eu_orders"], theirs) == [
        inbox_table(Inbox("sales_eu", "orders"))
    ]
    assert tables(model("new", "lines", pushed_as="sales.eu_orders"), ["sales_eu_orders"], theirs) == [
        "sales_eu_orders"
    ]


def test_a_renamed_group_keeps_its_claim_and_its_old_name_is_not_free():
    [renamed] = model("sales", "web", pushed_as="orders").pushed.values()
    stored = model("sales", "web", pushed_as="orders").with_sources(
        lambda source: replace(source, location=Location("/cubes/_push/sales_orders", True))
    )
    claims = inboxes.claims_of([stored])

    assert claims == {"sales_orders": {renamed.inbox}}
    assert tables(model("sales", "third", pushed_as="orders"), ["sales_orders"], claims) == ["sales_orders"]
    with pytest.raises(UsageError, match="web and orders would both read"):
        tables(model("sales", "web", "orders", pushed_as="orders"), ["sales_orders"], claims)
    with pytest.raises(UsageError, match="no rows were pushed to oders of a cube sales"):
        tables(model("new", "lines", pushed_as="sales.oders"), ["sales_orders"], claims)


def test_rows_that_format_1_mixed_or_split_are_refused():
    both = {"sales_eu_orders": {Inbox("sales", "eu_orders"), Inbox("sales_eu", "orders")}}

    with pytest.raises(UsageError, match="both eu_orders of sales and orders of sales_eu"):
        tables(model("sales", "eu_orders"), ["sales_eu_orders"], both)
    with pytest.raises(UsageError, match="pushed to several tables"):
        tables(model("sales", "orders"), ["sales_Orders", "sales_orders"])


def test_rows_that_were_pushed_and_never_processed_are_not_left_behind():
    ours, anothers = inbox_table(Inbox("sales", "orders")), inbox_table(Inbox("other", "orders"))

    assert inboxes.left_behind(model("sales", "lines"), [], [ours, anothers], {}) == [ours]
