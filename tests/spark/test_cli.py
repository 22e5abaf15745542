"""The command line, in this process so that one Spark serves it."""

import json

import pyarrow.parquet
import pytest

from sparkcube.cli.main import main
from tests.shop import FEB, JAN, order


@pytest.fixture
def cli(capfd, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def call(*arguments, code=0):
        with pytest.raises(SystemExit) as ended:
            main(list(arguments))
        out, err = capfd.readouterr()
        assert ended.value.code == code, out + err
        return json.loads(out) if "--json" in arguments else out + err

    return call


def test_from_init_to_report(shop, cli):
    shop.with_stores((1, "North", "<b>"), (2, "South", "x"))
    shop.insert(order(JAN, 10), order(FEB, 5, store=2), order(FEB, 1, store=9))
    assert "wrote orders.yml" in cli("init", "./orders", "./stores")
    assert "exists" in cli("init", "./orders", code=2)
    assert "orders.yml is valid" in cli("validate", "orders.yml")
    assert "Process" in cli("query", "orders.yml", "amount", code=1).title()
    assert [step["action"] for step in cli("plan", "orders.yml", "--json")["steps"]] == ["full", "full"]

    failed = cli("process", "orders.yml", "--errors", "key_not_found=fail", "--on-failure", "cat > alert.json", code=1)
    assert "such as 9" in failed
    assert json.loads((shop.folder / "alert.json").read_text())["status"] == "failed"
    assert "no partition '2027'" in cli("process", "orders.yml", "--partition", "2027", code=2)
    assert cli("process", "orders.yml", "--json")["key_errors"][0]["rows"] == 1

    assert cli(
        "query", "orders.yml", "amount,row_count", "--by", "store.region", "--order", "-amount", "--subtotals"
    ).splitlines() == [
        "store_region  amount  row_count  subtotal",
        "(all)             16          3         1",
        "North             10          1         0",
        "South              5          1         0",
        "Unknown            1          1         0",
    ]
    assert cli("query", "cubes/orders", "amount", "--where", "day.year = :y", "--param", "y=2026", "--json") == [
        {"amount": 16}
    ]
    assert "starting Spark, as only the facts" in cli(
        "query", "orders.yml", "amount", "--by", "day", "-o", "days.parquet"
    )
    assert pyarrow.parquet.read_table("days.parquet").to_pydict() == {"day": [JAN, FEB], "amount": [10, 6]}
    assert "Did you mean 'amount'?" in cli("query", "orders.yml", "amout", code=2)
    assert (
        cli("explain", "orders.yml", "amount", "--by", "store.region", "--json")["aggregation"]
        == "store.region, day.month"
    )
    assert cli("members", "orders.yml", "store.region", "--format", "csv") == '"store_region"\n"North"\n"South"\n'
    assert [row["amount"] for row in cli("drill", "orders.yml", "--where", "store.region = 'South'", "--json")] == [5]
    assert [row["key"] for row in cli("key-errors", "orders.yml", "--json")] == ["9"]

    assert cli("verify", "orders.yml", "--json")["ok"]
    shop.insert(order(JAN, 1))
    assert "stale since" in cli("status", "orders.yml", "--max-age", "0s", code=1)
    assert [run["status"] for run in cli("history", "orders.yml", "--json")["runs"]] == [
        "succeeded",
        "failed",
        "failed",
    ]
    assert "wrote orders.html" in cli("report", "orders.yml")
    assert "1 row appended" in (shop.folder / "orders.html").read_text()


@pytest.mark.parametrize("name", ["by_channel", "default.by_channel", "Spark_Catalog.default.by_channel"])
def test_a_view_that_would_end_with_the_command_is_refused(shop, cli, name):
    (shop.folder / "sales.yml").write_text(json.dumps(shop.model))

    refusal = cli("view", "sales.yml", name, "revenue", code=2)

    assert "would end with this command" in refusal
    assert "--conf spark.sql.catalogImplementation=hive" in refusal
    assert not shop.spark.catalog.tableExists("by_channel")


@pytest.mark.variant
def test_an_operator_holds_undoes_freezes_and_erases(shop, cli):
    shop.model["checks"] = {"no_jump": {"by": "day.month", "expect": "revenue <= 3 * before(revenue)"}}
    shop.group.update(freeze={"before": "2026-02"}, storage="detail")
    (shop.folder / "sales.yml").write_text(json.dumps(shop.model))
    shop.insert(order(JAN, 10), order(JAN, 1, "shop"), order(FEB, 5))
    first = cli("process", "sales.yml", "--json")
    shop.insert(order(FEB, 500), order(JAN, 7))

    failed = cli("process", "sales.yml", code=1)

    assert (
        "the check no_jump failed in 1 row" in failed and "+3,125.0%" in failed and "1 new or corrected row" in failed
    )
    assert "as a check failed (no_jump)" in cli("held", "sales.yml")
    assert cli("held", "sales.yml", "revenue", "--json") == [{"revenue": 516}]
    assert cli("diff", "sales.yml", "revenue", "--json") == [{"revenue_before": 16, "revenue_after": 516}]
    assert "dropped the work" in cli("discard", "sales.yml")
    assert "no held work" in cli("publish", "sales.yml", code=2)
    assert "would destroy 1 frozen" in cli("process", "sales.yml", "--type", "full", code=2)
    shop.sql(f"DELETE FROM {shop.orders} WHERE amount = 500")
    assert "is held" in cli("process", "sales.yml", "--thaw", "2026-01", "--hold")
    assert cli("publish", "sales.yml", "--json")["totals"][0] == {"measure": "revenue", "before": 16, "after": 23}
    erased = cli("erase", "sales.yml", "orders", "--where", "channel = 'shop'")
    assert "1 fact erased" in erased
    back = cli("rollback", "sales.yml", "--run", first["id"])
    assert "runs hold their work" in back
    assert cli("query", "cubes/sales", "revenue", "--json") == [{"revenue": 16}]
    assert "takes no pushed rows" in cli("retract", "sales.yml", "orders", "1", code=2)
