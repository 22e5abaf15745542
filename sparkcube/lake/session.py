"""A child of the user's session, with the settings that results depend on forced to ours."""

import contextvars
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from pyspark.sql import DataFrame, SparkSession

from sparkcube.compat import all_settings, created, is_connect
from sparkcube.errors import SetupError
from sparkcube.lake import settings
from sparkcube.lake.clones import clone
from sparkcube.lake.failures import SPARK_ERRORS
from sparkcube.sql.quoting import quote

T = TypeVar("T")
R = TypeVar("R")


_doing = contextvars.ContextVar[str | None]("sparkcube_doing", default=None)


def setting(spark: SparkSession, key: str) -> str | None:
    """None where the session hides it."""
    try:
        return spark.conf.get(key)
    except SPARK_ERRORS:
        return None


def derives_partition_filters(spark: SparkSession) -> bool:
    return (setting(spark, settings.DERIVES_FILTERS) or "true").lower() != "false"


def _listed(spark: SparkSession) -> dict[str, str]:
    """None at all where the session hides them."""
    try:
        return all_settings(spark)
    except SPARK_ERRORS:
        return {}


def child_session(spark: SparkSession, time_zone: str, preferred: Mapping[str, str] | None = None) -> SparkSession:
    """A new one for each operation, so that it has the user's present settings and no cached file listings."""
    listed = _listed(spark)
    forced = {key: value for key, value in settings.FORCED.items() if key in listed or key not in settings.DEPRECATED}
    forced["spark.sql.session.timeZone"] = time_zone
    child = clone(spark) if is_connect(spark) else _new_session(spark, listed)
    if child is None:
        _require(spark, forced | _switches(listed))
        return spark
    stuck = [key for key in listed if settings.REMOVED.match(key) and not _try_unset(child, key)]
    for key, value in {**settings.PREFERRED, **(preferred or {})}.items():
        _try_set(child, key, value)
    refused = {key: value for key, value in forced.items() if not _try_set(child, key, value)}
    _require(child, refused | _switches(stuck))
    return child


def _new_session(spark: SparkSession, listed: Mapping[str, str]) -> SparkSession:
    child = spark.newSession()
    for key, value in listed.items():
        if not settings.INHERITED.match(key) and child.conf.get(key, None) != value:
            _try_set(child, key, value)
    catalog, database = spark.catalog.currentCatalog(), spark.catalog.currentDatabase()
    if (catalog, database) != ("spark_catalog", "default"):
        child.sql(f"USE {quote(catalog)}" + (f".{quote(database.strip('`'))}" if database else ""))
    return child


def _switches(staying: Collection[str]) -> dict[str, str]:
    """What the settings that we would remove must be if they stay. Empty stands for unset."""
    wanted = settings.LEGACY | dict.fromkeys(settings.TRANSACTION, "")
    return {key: value for key, value in wanted.items() if key in staying}


def adopted(spark: SparkSession, frame: DataFrame) -> DataFrame:
    """Another session's DataFrame, to run under this one's settings. A union runs in the session of its left side."""
    return created(spark, [], frame.schema).where("false").union(frame)


def _try_set(spark: SparkSession, key: str, value: str) -> bool:
    try:
        spark.conf.set(key, value)
    except SPARK_ERRORS:
        return False
    return True


def _try_unset(spark: SparkSession, key: str) -> bool:
    try:
        spark.conf.unset(key)
    except SPARK_ERRORS:
        return False
    return True


def _require(spark: SparkSession, wanted: Mapping[str, str]) -> None:
    def plain(value: str) -> str:
        return value.strip().lower().removeprefix("etc/")

    found, cures = [], []
    for key, value in wanted.items():
        actual = setting(spark, key) or value
        if plain(actual) not in (plain(value), settings.TOLERATED.get(key)):
            found.append(f"{key} = {actual}")
            cures.append(f"spark.conf.set({key!r}, {value!r})" if value else f"spark.conf.unset({key!r})")
    if found:
        raise SetupError(
            f"this session has {' and '.join(found)}, which would change the cube's numbers, and it does not let "
            f"sparkcube override that for its own work. Call {'; '.join(cures)} and try again."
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
