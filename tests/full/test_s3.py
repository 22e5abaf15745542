"""Cubes on an S3-compatible server: the refusal, one driver, and two that race."""

import multiprocessing
import os
import shutil
import subprocess
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pyspark
import pytest

import sparkcube
from tests.full import driver
from tests.full.s3 import Server, spark_settings
from tests.full.story import tell

LOG_STORE = "spark.delta.logStore.s3a.impl"
# They sound as if they made Delta's commits conditional.
S3A_CONDITIONAL = {
    "spark.hadoop.fs.s3a.create.conditional.enabled": "true",
    "spark.hadoop.fs.s3a.create.performance": "true",
    "spark.hadoop.fs.s3a.performance.flags": "create",
}


class Driver(ProcessPoolExecutor):
    def __init__(self, settings):
        super().__init__(1, multiprocessing.get_context("spawn"))
        self.jars = self.do(driver.start, settings)

    def do(self, function, *arguments, **options):
        return self.submit(function, *arguments, **options).result()


@pytest.fixture(scope="module")
def s3():
    with Server() as server:
        yield server


def test_the_story_of_a_cube_with_one_driver(run, s3):
    tell(run, "s3", "s3a://lake/shop", s3.address)


class TestWithDeltasOwnLogStore:
    @pytest.fixture(scope="class")
    @classmethod
    def plain(cls, s3):
        with Driver(spark_settings(s3.address) | S3A_CONDITIONAL) as started:
            yield started

    def test_nothing_is_written_until_the_model_says_that_there_is_one_driver(self, s3, plain):
        plain.do(driver.insert, "refused", 10)

        with pytest.raises(sparkcube.StoreError, match=r"S3DynamoDBLogStore.*one_driver: true"):
            plain.do(driver.process, "refused")

        assert plain.do(driver.plan, "refused") == ["full"]
        assert s3.keys("refused/cubes") == []
        plain.do(driver.process, "refused", one_driver=True)

    def test_a_log_store_set_after_the_start_does_not_count(self, plain):
        plain.do(driver.insert, "late", 10)
        plain.do(driver.sql, f"SET {LOG_STORE} = io.delta.storage.S3DynamoDBLogStore")

        with pytest.raises(sparkcube.StoreError, match="running session has no effect"):
            plain.do(driver.process, "late")


class TestWithAMultiClusterLogStore:
    @pytest.fixture(scope="class")
    @classmethod
    def drivers(cls, s3, tmp_path_factory):
        if not (shutil.which("javac") and shutil.which("jar")):
            pytest.skip("building the log store needs a JDK")
        settings, folder = spark_settings(s3.address), tmp_path_factory.mktemp("log_store")
        with Driver(settings) as fetching:
            classpath = os.pathsep.join([*fetching.jars, f"{pyspark.__path__[0]}/jars/*"])
        source, classes, jar = (
            Path(__file__).with_name("ConditionalLogStore.java"),
            folder / "out",
            folder / "store.jar",
        )
        subprocess.run(["javac", "-proc:none", "--release", "17", "-cp", classpath, "-d", classes, source], check=True)
        subprocess.run(["jar", "cf", jar, "-C", classes, "."], check=True)
        settings |= {"spark.jars": str(jar), LOG_STORE: "ConditionalLogStore"}
        with Driver(settings) as first, Driver(settings) as second:
            yield first, second

    def test_two_runs_that_race_count_each_row_once_and_are_both_recorded(self, s3, drivers):
        first, _ = drivers
        first.do(driver.insert, "runs", 10)
        earlier = first.do(driver.process, "runs")
        first.do(driver.insert, "runs", 5)
        race = s3.race_for_next_commit("runs/cubes/sales")

        runs = [each.submit(driver.process, "runs") for each in drivers]

        ids = {run.result() for run in runs}
        assert race.statuses == [200, 412]
        assert first.do(driver.history, "runs") == {earlier, *ids}

    def test_two_pushes_that_race_both_land(self, s3, drivers):
        first, second = drivers
        first.do(driver.push, "pushes", 1, 1)
        inbox = s3.keys("pushes/cubes/")[0].partition("/_delta_log")[0]
        race = s3.race_for_next_commit(inbox)

        pushes = [first.submit(driver.push, "pushes", 2, 10), second.submit(driver.push, "pushes", 3, 100)]

        assert [push.exception() for push in pushes] == [None, None]
        assert race.statuses == [200, 412]
        assert first.do(driver.pushed_revenue, "pushes") == 111
