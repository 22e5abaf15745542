"""Pins a source to one version, and reads it."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from pyspark.sql import DataFrame, SparkSession

from sparkcube.errors import SourceError
from sparkcube.lake.session import adopted, explained, is_connect
from sparkcube.lake.tables import Commit, Detail, Table, unglobbed
from sparkcube.model.cube import Model
from sparkcube.model.sources import Location, Source
from sparkcube.store.state import Reading

_PLAIN_OPTIONS = {"dbtable", "driver", "header", "inferschema", "sep", "delimiter", "query", "fetchsize", "multiline"}


@dataclass(frozen=True)
class Pinned:
    source: Source
    table: Table
    reading: Reading
    frame: DataFrame
    known_detail: Detail | None = None

    @cached_property
    def detail(self) -> Detail:
        return self.known_detail or self.table.detail(self.reading.version or 0)

    @property
    def versioned(self) -> bool:
        return self.reading.version is not None


def pin(user: SparkSession, table: Table, source: Source, probed: Mapping[Location, Commit] | None = None) -> Pinned:
    """The source as it is now, still without its table id."""
    with explained(SourceError, f"cannot read {source.location}", secrets([source])):
        commit = table.latest(probed) if source.format == "delta" else None
        if commit is None:
            return Pinned(source, table, Reading(), _unversioned(user, table, source))
        return Pinned(source, table, Reading("", commit.version, commit.committed_ms), table.read(commit.version))


def identified(pinned: Pinned, known: Reading | None) -> Pinned:
    """With its table id, which is not asked for again if the last commit is the very one that is `known`."""
    now = pinned.reading
    if not pinned.versioned or now.table_id:
        return pinned
    if known and (known.version, known.committed_ms) == (now.version, now.committed_ms):
        return replace(pinned, reading=replace(now, table_id=known.table_id))
    with explained(SourceError, f"cannot read {pinned.table}"):
        return replace(pinned, reading=replace(now, table_id=pinned.detail.id), known_detail=pinned.detail)


def as_read(now: Pinned, reading: Reading) -> DataFrame:
    """The source at an earlier reading, before its ceiling."""
    if reading.version is None or replace(reading, ceiling=None) == now.reading:
        return now.frame
    advice = "Process the cube, which brings it to the source's present version."
    if reading.table_id != now.reading.table_id:
        raise SourceError(f"{now.table} is not the table that the cube was built from. {advice}")
    gone = f"this needs the facts at version {reading.version} of {now.table}, which can no longer be read"
    with explained(SourceError, gone, advice=advice):
        frame = now.table.read(reading.version)
        frame.schema  # noqa: B018 - Spark Connect analyses lazily
        return frame


def _unversioned(user: SparkSession, table: Table, source: Source) -> DataFrame:
    spark, location = table.spark, source.location
    if source.pushed:
        raise SourceError(f"nothing has been pushed to {location} yet. Call cube.push(...) first.")
    if source.identity or (location.is_path and source.format != "delta"):
        reader = spark.read.format(source.format).options(**source.options)
        frame = reader.load(None if source.identity else unglobbed(location.name))
    elif location.is_path:
        raise SourceError(
            f"there is no Delta table at {location}. Check the path; "
            "for other formats write {path: ..., format: parquet}."
        )
    elif not is_connect(user) and user.catalog.tableExists(table.sql) and user.catalog.getTable(table.sql).isTemporary:
        frame = adopted(spark, user.table(table.sql))  # only the user's session knows a temporary view
    else:
        frame = spark.table(table.sql)
    frame.schema  # noqa: B018
    return frame


def secrets(sources: Iterable[Source]) -> list[str]:
    """Text that must not appear in a message, the longest first."""
    values = {v for source in sources for key, v in source.options.items() if key.lower() not in _PLAIN_OPTIONS}
    values |= {part for v in values for part in re.findall(r"(?i)(?:password|pwd|secret|token)=([^;&]+)", v)}
    return sorted((value for value in values if len(value) > 3), key=len, reverse=True)


def secrets_of(model: Model) -> list[str]:
    dimensions = (source for dimension in model.dimensions.values() for source in dimension.sources.values())
    return secrets([*dimensions, *(group.source for group in model.groups.values())])
