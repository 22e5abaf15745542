"""jobs/process.py on a standalone cluster whose executor, worker and driver die, each at a known point of the run.

The S3 server holds one write at each of those points, and the test kills the process that is waiting for the answer.
"""

import json
import re
import shutil
import signal
from types import SimpleNamespace

import pyspark
import pytest
from deltalake import DeltaTable

from sparkcube.lake.local import delta_package
from tests.full.cluster import HOSTS, WAREHOUSE, Cluster
from tests.full.processes import ROOT, SMALL_AND_LOCAL, as_options, with_spark_defaults
from tests.full.s3 import BUCKET, Server
from tests.full.sales import assert_equals_plain_sql, read_table, write_sources

CUBE, STAGING = f"{WAREHOUSE}/sales", f"{WAREHOUSE}/sparkcube_staging_sales"
CELLS = rf"{STAGING}/_layer=cells/.*\.parquet"
JOB = [
    "process.py",
    "models/sales.yml",
    "--batch-size",
    1,
    "--var",
    f"LAKE=s3a://{BUCKET}/in",
    "--var",
    "STORE=default",
]


def commit(table, version):
    return f"{table}/_delta_log/{version:020}.json"


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    """Five months, one in each batch, take three runs. The cluster is gone before any test looks at what happened."""
    folder = tmp_path_factory.mktemp("cluster")
    seen = SimpleNamespace(lake=folder / "lake")
    write_sources(seen.lake, months=5)
    model = shutil.copytree(ROOT / "conf", folder / "models") / "sales.yml"
    model.write_text(model.read_text() + "one_driver: true\n")

    with Server() as s3, Cluster(folder, s3) as cluster:
        s3.upload(seen.lake, "in")
        master = cluster.start_master()
        for host in HOSTS:
            cluster.start_worker(host)
        first_run(s3, cluster, seen)
        seen.master = master.output
        second_run(s3, cluster)
        last = cluster.submit(*JOB)
        assert last.wait() == 0, last.output[-5000:]
        seen.store, seen.reads = s3.download(WAREHOUSE, folder / "store"), s3.reads

    seen.logs, seen.programs = cluster.event_logs(), cluster.programs
    return seen


def first_run(s3, cluster, seen):
    seen.writes = [s3.hold(CELLS, after=after) for after in (None, commit(STAGING, 0), commit(STAGING, 1))]
    fourth_commit = s3.hold(commit(STAGING, 3), stored=False)
    driver = cluster.submit(*JOB)

    def writer_of(hold):
        driver.runs_until(hold.reached.is_set)
        return cluster.executor_at(hold.client_port)

    seen.killed = writer_of(seen.writes[0])
    seen.addresses = cluster.listening_addresses()
    seen.killed.process.kill()

    seen.on_killed_worker = writer_of(seen.writes[1])
    seen.on_killed_worker.worker.kill()
    cluster.start_worker(seen.on_killed_worker.host)

    # This one gets no answer, so only a speculative copy of its task can finish the batch.
    seen.straggler = writer_of(seen.writes[2])
    driver.runs_until(lambda: s3.keys(commit(STAGING, 2)))
    seen.writes[2].released.set()

    driver.runs_until(fourth_commit.reached.is_set)
    assert driver.kill() == -signal.SIGKILL


def second_run(s3, cluster):
    """The commit that makes the cube's table lands, but its driver dies before it hears so, or tells the catalog."""
    publishing = s3.hold(commit(CUBE, 0))
    driver = cluster.submit(*JOB)
    driver.runs_until(publishing.reached.is_set)
    assert driver.kill() == -signal.SIGKILL


def lost_batches(night, executor):
    attempts = night.logs[0].attempts
    return {each.batch for each in attempts if each.executor == executor.id and each.outcome == "ExecutorLostFailure"}


def test_every_cell_equals_plain_sql(night):
    assert_equals_plain_sql(night.store / "sales", night.lake)


def test_an_executor_died_in_the_first_batch_and_a_worker_in_the_second(night):
    assert lost_batches(night, night.killed) == {"batch 1 of 5"}
    assert lost_batches(night, night.on_killed_worker) == {"batch 2 of 5"}
    assert re.findall(r"Removing worker \S+ on ([^:]+):", night.master) == [night.on_killed_worker.host]


def test_a_speculative_task_wrote_the_third_batch(night):
    attempts = [each for each in night.logs[0].attempts if each.batch == "batch 3 of 5"]
    slow = {each.task for each in attempts if each.executor == night.straggler.id and each.outcome == "TaskKilled"}
    copies = [each for each in attempts if each.task in slow and each.speculative and each.outcome == "Success"]

    assert any(copy.rows_written for copy in copies)


def test_files_of_dead_and_outrun_tasks_are_in_the_store_but_in_no_commit(night):
    log = "".join(file.read_text() for file in night.store.glob("*/_delta_log/*.json"))

    for write in night.writes:
        file = night.store / write.key.removeprefix(f"{WAREHOUSE}/")
        assert file.stat().st_size > 0 and file.name not in log


def test_each_run_goes_on_from_the_batches_that_the_dead_drivers_finished(night):
    assert [log.ended for log in night.logs] == [False, False, True]
    written = [{each.batch for each in log.attempts if each.batch and each.rows_written} for log in night.logs]
    assert list(map(sorted, written)) == [
        ["batch 1 of 5", "batch 2 of 5", "batch 3 of 5", "batch 4 of 5"],
        ["batch 1 of 2", "batch 2 of 2"],
        [],
    ]
    assert DeltaTable(night.store / "sparkcube_staging_sales").version() == 3
    assert DeltaTable(night.store / "sales").version() == 0


def test_no_later_batch_reads_the_facts_of_a_finished_one(night):
    def months_read(log):
        """From the run's first batch on. Its plan, before that, counts the facts."""
        start = min(log.batches.values(), default=log.last_task_end)
        keys = [key for time, key in night.reads if start < time < log.last_task_end]
        return {key.split("/")[2] for key in keys if key.startswith("in/orders/month=")}

    assert [months_read(log) for log in night.logs[1:]] == [{"month=4", "month=5"}, set()]


def test_the_history_shows_what_each_run_did(night):
    records = map(json.loads, read_table(night.store / "sparkcube_history_sales")["record"].to_pylist())
    by_id = {run["id"]: run for run in sorted(records, key=lambda run: (run["started"], run["seconds"]))}
    done = [(run["status"], run["skipped"], [step["partition"] for step in run["steps"]]) for run in by_id.values()]

    assert done == [
        ("interrupted", 0, ["2026-01", "2026-02", "2026-03"]),
        ("interrupted", 3, ["2026-04", "2026-05"]),
        ("succeeded", 5, []),
    ]


def test_the_recipe_keeps_the_clusters_defaults(night):
    for log in night.logs:
        assert log.settings["spark.speculation"] == "true"
        assert log.settings["spark.sql.catalogImplementation"] == "hive"


def test_the_cluster_kept_to_the_loopback_address_and_is_gone(night):
    assert night.addresses == {"127.0.0.1"}
    assert [process for program in night.programs for process in program.processes()] == []


def test_a_properties_file_leaves_out_the_defaults_unless_they_are_asked_for(run, tmp_path):
    environment = with_spark_defaults(tmp_path / "conf", {"spark.sql.session.timeZone": "Asia/Tokyo"})
    (tmp_path / "show.py").write_text("import pyspark; print(pyspark.SparkContext().getConf().toDebugString())")

    def settings(*options):
        file = ["--properties-file", ROOT / "conf/cluster.conf", "--master", "local", *as_options(SMALL_AND_LOCAL)]
        return run("spark-submit", *file, *options, "show.py", env=environment).stdout

    own = [] if pyspark.__version__.startswith("4.2.") else ["--packages", delta_package()]
    plain = settings(*own)
    assert set(re.findall(r"io\.delta_delta-spark[^,/]*-([\d.]+)\.jar", plain)) == {delta_package().split(":")[2]}
    assert "Asia/Tokyo" not in plain
    if not pyspark.__version__.startswith("3."):
        assert "Asia/Tokyo" in settings(*own, "--load-spark-defaults")
