"""Which S3 settings are safe, and what a table's properties say about its tombstones."""

from datetime import UTC, datetime, timedelta

import pytest

from sparkcube.lake.retention import Retention
from sparkcube.lake.s3 import danger_on_databricks, danger_on_spark, s3_scheme

DYNAMO = "io.delta.storage.S3DynamoDBLogStore"
FILES, LOG = "delta.deletedFileRetentionDuration", "delta.logRetentionDuration"
NOW, DAY = datetime(2026, 6, 1, tzinfo=UTC), timedelta(days=1)


@pytest.mark.parametrize(
    ("folder", "scheme"),
    [
        ("s3://lake/cubes", "s3"),
        ("S3A://lake/cubes", "s3a"),
        ("s3n://lake", "s3n"),
        ("s3", None),
        ("/s3a/cubes", None),
        ("gs://s3/cubes", None),
        ("file:/cubes", None),
    ],
)
def test_only_s3_is_in_question(folder, scheme):
    assert s3_scheme(folder) == scheme


@pytest.mark.parametrize(
    "settings",
    [
        {"spark.delta.logStore.s3a.impl": DYNAMO},
        {"delta.logStore.s3a.impl": DYNAMO},
        {"spark.delta.logStore.class": DYNAMO},
        {"spark.delta.logStore.s3a.impl": "com.example.OwnLogStore"},
    ],
)
def test_a_multi_cluster_log_store_is_safe(settings):
    assert danger_on_spark("s3a", settings) is None


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"spark.delta.logStore.s3.impl": DYNAMO},
        {"spark.delta.logStore.s3a.impl": "io.delta.storage.HDFSLogStore"},
        {"spark.delta.logStore.s3a.impl": "org.apache.spark.sql.delta.storage.S3SingleDriverLogStore"},
        {"spark.hadoop.fs.s3a.create.conditional.enabled": "true", "spark.hadoop.fs.s3a.create.performance": "true"},
    ],
)
def test_any_other_settings_get_the_one_to_change(settings):
    assert f"spark.delta.logStore.s3a.impl={DYNAMO}" in danger_on_spark("s3a", settings)


def test_a_log_store_for_all_schemes_is_the_one_to_change_as_delta_refuses_both_kinds_at_once():
    settings = {"spark.delta.logStore.class": "io.delta.storage.LocalLogStore"}

    assert f"spark.delta.logStore.class={DYNAMO}" in danger_on_spark("s3a", settings)


def test_databricks_is_safe_unless_its_commit_service_is_off():
    assert danger_on_databricks(None) is None
    assert danger_on_databricks("true") is None
    assert "multiClusterWrites.enabled to true" in danger_on_databricks("FALSE")


@pytest.mark.parametrize(
    ("interval", "hours"), [("interval 1 week", 168), ("2 DAYS 3 hours", 51), ("interval 0 days 5400 seconds", 1.5)]
)
def test_intervals_are_read_as_delta_reads_them(interval, hours):
    assert Retention.of({FILES: interval}).files == timedelta(hours=hours)


def test_a_retention_is_set_only_when_it_differs():
    raised = Retention.of({}).changes_for(30 * DAY, NOW)

    assert Retention.of({}).changes_for(7 * DAY, NOW) == {}
    assert Retention.of(raised).changes_for(30 * DAY, NOW + DAY) == {}


def test_the_log_is_kept_as_long_as_the_files():
    assert LOG not in Retention.of({}).changes_for(30 * DAY, NOW)
    assert Retention.of({}).changes_for(60 * DAY, NOW)[LOG] == "interval 60 days"


def test_a_raised_retention_knows_only_what_the_old_one_kept():
    raised = Retention.of(Retention.of({}).changes_for(30 * DAY, NOW))

    assert raised.known_since(NOW + 10 * DAY) == NOW - 7 * DAY
    assert raised.known_since(NOW + 40 * DAY) == NOW + 10 * DAY


def test_a_retention_raised_by_hand_counts_from_when_it_is_first_seen():
    by_hand = {FILES: "30 days"}
    seen = by_hand | Retention.of(by_hand).changes_for(30 * DAY, NOW)

    assert Retention.of(by_hand).known_since(NOW) == NOW - 7 * DAY
    assert Retention.of(seen).known_since(NOW + 23 * DAY) == NOW - 7 * DAY
