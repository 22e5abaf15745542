"""The ways in which users run sparkcube, each in processes of its own."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from datetime import date
from pathlib import Path

import pyarrow
import pyspark
import pytest
from deltalake import write_deltalake

import sparkcube
from sparkcube.lake.local import delta_package
from tests.full.story import tell

ROOT = Path(__file__).parents[2]
DYNAMO = "io.delta.storage.S3DynamoDBLogStore"
QUICK = ["--conf", "spark.driver.extraJavaOptions=-XX:TieredStopAtLevel=1", "--conf", "spark.ui.enabled=false"]
LOCAL = ["--conf", "spark.driver.host=127.0.0.1", "--conf", "spark.driver.bindAddress=127.0.0.1"]
ENVIRONMENT = os.environ | {
    "SPARK_HOME": pyspark.__path__[0],
    "PYSPARK_PYTHON": sys.executable,
    "SPARK_LOCAL_IP": "127.0.0.1",
}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


@contextmanager
def server(command, port, folder):
    with (folder / "server.log").open("w") as log:
        process = subprocess.Popen(command, cwd=folder, env=ENVIRONMENT, stdout=log, stderr=log)
    try:
        for _ in range(240):
            assert process.poll() is None, (folder / "server.log").read_text()[-3000:]
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.5)
        yield
    finally:
        process.kill()
        process.wait()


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


@pytest.fixture(scope="module")
def connect(tmp_path_factory):
    port, folder = free_port(), tmp_path_factory.mktemp("connect")
    command = [
        Path(sys.executable).with_name("spark-submit"),
        "--class",
        "org.apache.spark.sql.connect.service.SparkConnectServer",
    ]
    command += ["--properties-file", ROOT / "conf/laptop.conf", "--packages", delta_package(), *QUICK, *LOCAL]
    command += [
        "--conf",
        f"spark.connect.grpc.binding.port={port}",
        "--conf",
        "spark.connect.grpc.binding.address=127.0.0.1",
    ]
    # Never loaded, as no table here has that scheme.
    command += ["--conf", f"spark.delta.logStore.s3n.impl={DYNAMO}"]
    with server([*command, "--conf", "spark.sql.shuffle.partitions=1", "spark-internal"], port, folder):
        yield f"sc://127.0.0.1:{port}"


def test_over_spark_connect(run, connect, tmp_path):
    tell(run, "connect", tmp_path, connect, env=ENVIRONMENT)


def test_where_sessions_settings_cache_and_checkpoints_are_refused(run, connect, tmp_path):
    tell(run, "serverless", tmp_path, connect, env=ENVIRONMENT)


def test_over_spark_connect_a_log_store_set_after_the_start_does_not_count(run, connect):
    script = f"""
from pyspark.sql import SparkSession
from sparkcube.lake.s3 import require_atomic_commits
spark = SparkSession.builder.remote("{connect}").getOrCreate()
spark.conf.set("spark.delta.logStore.s3a.impl", "{DYNAMO}")
require_atomic_commits(spark, "s3n://lake/cubes", one_driver=False)
require_atomic_commits(spark, "s3a://lake/cubes", one_driver=False)
"""
    assert "cannot write to s3a://lake/cubes" in run("python", "-c", script, code=1).stderr


@pytest.fixture
def view_of_a_cube(run, tmp_path):
    """Runs `sparkcube view` under some settings."""
    write_deltalake(tmp_path / "orders", pyarrow.table({"amount": [10, 5]}))
    group = {"source": "./orders", "measures": {"revenue": "sum(amount)"}}
    (tmp_path / "m.yml").write_text(json.dumps({"name": "sales", "store": "./cubes", "measure_groups": {"o": group}}))
    run("sparkcube", "process", "m.yml", env=ENVIRONMENT)

    def view(name, *settings, code=0, **environment):
        conf = [part for setting in settings for part in ("--conf", setting)]
        arguments = ["view", "m.yml", name, "revenue", *conf]
        return run("sparkcube", *arguments, code=code, env=ENVIRONMENT | environment, timeout=180)

    return view


def test_a_view_is_created_only_where_it_outlives_the_command(run, connect, view_of_a_cube):
    hive = "spark.sql.catalogImplementation=hive"
    view_of_a_cube("total", hive)
    read = f"import sparkcube; print(sparkcube.local_spark(dict([{hive.split('=')}])).table('total').head()[0])"
    assert run("python", "-c", read, env=ENVIRONMENT).stdout.split()[-1] == "15"

    assert "until the server stops" in view_of_a_cube("total", SPARK_REMOTE=connect).stderr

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
