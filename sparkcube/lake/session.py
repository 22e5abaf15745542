"""A child of the user's session, with the settings that results depend on forced to ours."""

import contextvars
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import TypeVar

from pyspark.sql import DataFrame, SparkSession

from sparkcube.errors import SetupError
from sparkcube.lake.failures import SPARK_ERRORS
from sparkcube.sql.quoting import quote

T = TypeVar("T")
R = TypeVar("R")


# Each is Spark's own default, which is what a session that hides the setting is taken to have.
_FORCED = {
    "spark.sql.ansi.enabled": "true",
    "spark.sql.ansi.doubleQuotedIdentifiers": "false",
    "spark.sql.caseSensitive": "false",
    "spark.sql.decimalOperations.allowPrecisionLoss": "true",
    "spark.sql.files.ignoreCorruptFiles": "false",
    "spark.sql.files.ignoreMissingFiles": "false",
    "spark.sql.function.concatBinaryAsString": "false",
    "spark.sql.legacy.timeParserPolicy": "corrected",
    "spark.sql.parser.escapedStringLiterals": "false",
    "spark.sql.preserveCharVarcharTypeInfo": "false",
    "spark.sql.readSideCharPadding": "true",
    "spark.sql.sources.partitionOverwriteMode": "static",
    "spark.sql.timestampType": "timestamp_ltz",
    "spark.databricks.delta.replaceWhere.constraintCheck.enabled": "true",
    "spark.databricks.delta.replaceWhere.dataColumns.enabled": "true",
}
# Setting it warns, so that is done only where the user has.
_DEPRECATED = {"spark.sql.parser.escapedStringLiterals"}
# From a filter on a timestamp, Delta derives one on a partition column generated from it. It does so in the reader's
# time zone, though the column holds what the writer's gave, and so passes over files that have matching rows.
_DERIVES_FILTERS = "spark.databricks.delta.generatedColumn.partitionFilterOptimization.enabled"
_PREFERRED = {
    _DERIVES_FILTERS: "false",
    "spark.sql.variable.substitute": "false",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.parquet.datetimeRebaseModeInWrite": "CORRECTED",
    # Spares a sort of every member and distinct value that is written.
    "spark.sql.maxConcurrentOutputFileWriters": "12",
}
_REMOVED = re.compile(
    r"spark\.sql\.legacy\.(?!parquet|avro|timeParser)|spark\.databricks\.delta\.(write\.txn|properties\.defaults\.)"
)
_INHERITED = re.compile(r"spark\.(app|driver|executor|files|jars|master|repl|submit|ui)\b")

_doing = contextvars.ContextVar[str | None]("sparkcube_doing", default=None)


def is_connect(spark: SparkSession) -> bool:
    return ".connect." in type(spark).__module__


def setting(spark: SparkSession, key: str) -> str | None:
    """None where the session hides it."""
    try:
        return spark.conf.get(key)
    except SPARK_ERRORS:
        return None


def derives_partition_filters(spark: SparkSession) -> bool:
    return (setting(spark, _DERIVES_FILTERS) or "true").lower() != "false"


def _settings(spark: SparkSession) -> dict[str, str]:
    """None at all where the session hides them."""
    try:
        return spark.conf.getAll
    except SPARK_ERRORS:
        return {}


def child_session(spark: SparkSession, time_zone: str) -> SparkSession:
    """A new one for each operation, so that it has the user's present settings and no cached file listings."""
    settings = _settings(spark)
    forced = _FORCED | {"spark.sql.session.timeZone": time_zone}
    child = _spawn(spark, settings)
    if child is not None:
        for key in filter(_REMOVED.match, settings):
            with suppress(*SPARK_ERRORS):
                child.conf.unset(key)
        for key, value in _PREFERRED.items():
            _try_set(child, key, value)
    for key, value in forced.items():
        if key not in settings and key in _DEPRECATED:
            continue
        if child is None or not _try_set(child, key, value):
            _require(spark, key, value)
    return child or spark


def _spawn(spark: SparkSession, settings: dict[str, str]) -> SparkSession | None:
    if is_connect(spark):
        try:
            child: SparkSession = spark.cloneSession()  # type: ignore[attr-defined]
        except (*SPARK_ERRORS, AttributeError):
            return None
        return child
    child = spark.newSession()
    for key, value in settings.items():
        if not _INHERITED.match(key) and child.conf.get(key, None) != value:
            _try_set(child, key, value)
    catalog, database = spark.catalog.currentCatalog(), spark.catalog.currentDatabase()
    if (catalog, database) != ("spark_catalog", "default"):
        child.sql(f"USE {quote(catalog)}" + (f".{quote(database.strip('`'))}" if database else ""))
    return child


def adopted(spark: SparkSession, frame: DataFrame) -> DataFrame:
    """Another session's DataFrame, to run under this one's settings. A union runs in the session of its left side."""
    return spark.createDataFrame([], frame.schema).where("false").union(frame)


def _try_set(spark: SparkSession, key: str, value: str) -> bool:
    try:
        spark.conf.set(key, value)
    except SPARK_ERRORS:
        return False
    return True


def _require(spark: SparkSession, key: str, value: str) -> None:
    actual = setting(spark, key) or value
    if actual.lower().removeprefix("etc/") != value.lower().removeprefix("etc/"):
        raise SetupError(
            f"this session has {key} = {actual}, which would change the cube's numbers, and it does not let "
            f"sparkcube override that. Set it to {value} and try again."
        )


@contextmanager
def doing(spark: SparkSession, description: str | None) -> Iterator[None]:
    """Name the jobs started inside, for the Spark UI."""
    token = _doing.set(description)
    context = None if is_connect(spark) else spark.sparkContext
    before = context.getLocalProperty("spark.job.description") if context else None
    if context and description:
        context.setJobDescription(f"sparkcube: {description}")
    try:
        yield
    finally:
        _doing.reset(token)
        if context:
            context.setLocalProperty("spark.job.description", before)  # type: ignore[arg-type]


def side_by_side(spark: SparkSession, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Small Spark jobs are mostly waiting, so independent ones run at once."""

    def run(item: T) -> R:
        with doing(spark, _doing.get()):
            return function(item)

    items = list(items)
    if len(items) < 2:
        return [function(item) for item in items]
    with ThreadPoolExecutor(min(len(items), 8)) as pool:
        return [f.result() for f in [pool.submit(contextvars.copy_context().run, run, item) for item in items]]
