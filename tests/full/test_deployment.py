"""The ways in which users run sparkcube, each in processes of its own."""

import json
import os
from datetime import date

import pyarrow
import pytest
from deltalake import write_deltalake

import sparkcube
from sparkcube.lake.local import delta_package
from tests.full import processes
from tests.full.processes import ROOT

QUICK = ["--conf", "spark.driver.extraJavaOptions=-XX:TieredStopAtLevel=1", "--conf", "spark.ui.enabled=false"]
LOCAL = ["--conf", "spark.driver.host=127.0.0.1", "--conf", "spark.driver.bindAddress=127.0.0.1"]
ENVIRONMENT = os.environ | processes.ENVIRONMENT


def test_spark_submit_on_separate_executors_with_catalog_tables_and_paths(run, tmp_path):
    write_deltalake(
        tmp_path / "orders",
        pyarrow.table({"day": [date(2026, 1, 5), date(2026, 2, 5)], "shop": [1, 2], "amount": [10, 5]}),
    )
    write_deltalake(tmp_path / "shops", pyarrow.table({"id": [1, 2], "region": ["North", "South"]}))
    group = {
        "dimensions": {"shop": "shop"},
        "attributes": {"day": "day"},
        "partition_by": "day.month",
        "measures": {"revenue": "sum(amount)"},
    }
    for name, store, source in (("by_path", "./cubes", "./orders"), ("by_name", "gold", "gold.orders")):
        dimensions = {"shop": {"source": "./shops", "key": "id", "attributes": {"region": "region"}}}
        model = {
            "name": name,
            "store": store,
            "dimensions": dimensions,
            "measure_groups": {"orders": group | {"source": source}},
        }
        (tmp_path / f"{name}.yml").write_text(json.dumps(model))
    hive = ["--conf", "spark.sql.catalogImplementation=hive", "--packages", delta_package(), *QUICK, *LOCAL]
    laptop = ["--properties-file", ROOT / "conf/laptop.conf", *hive]
    cluster = [
        "--properties-file",
        ROOT / "conf/cluster.conf",
        "--master",
        "local-cluster[2,1,1024]",
        *hive,
    ]
    cluster += ["--conf", "spark.executor.cores=1", "--conf", "spark.executor.extraJavaOptions=-XX:TieredStopAtLevel=1"]
    cluster += ["--conf", "spark.sql.shuffle.partitions=2", "--conf", "spark.executor.memory=1g"]
    environment = ENVIRONMENT | {"SPARK_SCALA_VERSION": "2.13"}
    run(
        "spark-sql",
        *laptop,
        "-e",
        f"CREATE DATABASE gold; CREATE TABLE gold.orders USING delta LOCATION '{tmp_path}/orders'",
        env=environment,
    )

    first = run("spark-submit", *cluster, ROOT / "jobs/process.py", "by_path.yml", "by_name.yml", env=environment)

    assert first.stdout.count("2 full") == 2
    assert "Registered executor" in first.stderr
    for cube in ("cubes/by_path", "spark-warehouse/gold.db/by_name"):
        assert sparkcube.open(tmp_path / cube).query("revenue", "shop.region")["revenue"].to_pylist() == [10, 5]
    assert (
        "equals its sources"
        in run("spark-submit", *laptop, ROOT / "jobs/verify.py", "by_name.yml", env=environment).stdout
    )


@pytest.fixture
def view_of_a_cube(run, tmp_path):
    """Runs `sparkcube view` under some settings."""
    write_deltalake(tmp_path / "orders", pyarrow.table({"amount": [10, 5]}))
    group = {"source": "./orders", "measures": {"revenue": "sum(amount)"}}
    (tmp_path / "m.yml").write_text(json.dumps({"name": "sales", "store": "./cubes", "measure_groups": {"o": group}}))
    run("sparkcube", "process", "m.yml", env=ENVIRONMENT)

    def view(name, *settings, code=0):
        conf = [part for setting in settings for part in ("--conf", setting)]
        arguments = ["view", "m.yml", name, "revenue", *conf]
        return run("sparkcube", *arguments, code=code, env=ENVIRONMENT, timeout=180)

    return view


def test_a_view_is_created_only_where_it_outlives_the_command(run, view_of_a_cube):
    hive = "spark.sql.catalogImplementation=hive"
    view_of_a_cube("total", hive)
    read = f"import sparkcube; print(sparkcube.local_spark(dict([{hive.split('=')}])).table('total').head()[0])"
    assert run("python", "-c", read, env=ENVIRONMENT).stdout.split()[-1] == "15"

    other = [
        "spark.sql.catalog.other=org.apache.spark.sql.execution.datasources.v2.jdbc.JDBCTableCatalog",
        "spark.sql.catalog.other.url=jdbc:derby:memory:other;create=true",
        "spark.sql.defaultCatalog=other",
    ]
    assert "cannot create the view" in view_of_a_cube("app.total", *other, code=1).stderr
    assert "would end with this command" in view_of_a_cube("spark_catalog.default.total", *other, code=2).stderr


def test_jars_that_cannot_be_fetched_get_a_short_message(run, tmp_path):
    (tmp_path / "ivy.xml").write_text(
        '<ivysettings><settings defaultResolver="none"/><resolvers><filesystem name="none"><artifact '
        f'pattern="{tmp_path}/[artifact].[ext]"/>'
        "</filesystem></resolvers></ivysettings>"
    )

    failed = run(
        "sparkcube",
        "demo",
        "--conf",
        f"spark.jars.ivySettings={tmp_path}/ivy.xml",
        "--conf",
        f"spark.jars.ivy={tmp_path}/ivy",
        code=1,
    )

    assert failed.stderr.count("\n") == 1
    assert "could not fetch the JARs of io.delta#delta-spark" in failed.stderr
