"""A Delta table, by path or by catalog name."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, DataFrameWriter, SparkSession

from sparkcube.lake.session import SPARK_ERRORS, condition
from sparkcube.model.sources import Location
from sparkcube.sql.quoting import name_parts, quote

_ABSENT = re.compile(r"NOT_FOUND|DOES_NOT_EXIST|MISSING_DELTA_TABLE|ONLY_OPERATION|EXPECT_TABLE|NOT_A_DELTA")
_URI = re.compile(r"(?:([\w+.-]+):)?(?://([^/]*))?(.+)")

# So that any Delta reader opens our tables, and a commit can replace files, whatever the session's defaults.
PLAIN_TABLE = {
    "delta.enableDeletionVectors": "false",
    "delta.columnMapping.mode": "none",
    "delta.appendOnly": "false",
    # Statistics for every column cost time on each row, and Parquet has its own.
    "delta.dataSkippingNumIndexedCols": "2",
}


@dataclass(frozen=True)
class Commit:
    version: int
    committed_ms: int
    operation: str = field(default="", compare=False)


BEFORE_FIRST = Commit(-1, 0)
"""Stands for the last commit of a table that is about to be made."""


@dataclass(frozen=True)
class Detail:
    id: str
    location: str
    size: int
    properties: Mapping[str, str]
    partition_columns: Sequence[str]


@dataclass(frozen=True)
class Table:
    spark: SparkSession
    location: Location
    seen: dict[Location, Commit] = field(default_factory=dict, compare=False)
    """The last commit seen of each table, which may be shared between operations."""

    def __str__(self) -> str:
        return str(self.location)

    @property
    def sql(self) -> str:
        name = self.location.name
        return f"delta.{quote(name)}" if self.location.is_path else ".".join(map(quote, name_parts(name)))

    def commits(self, most: int) -> list[Commit]:
        """The newest first; none if no Delta table is here."""
        try:
            history = self.spark.sql(f"DESCRIBE HISTORY {self.sql} LIMIT {most}")
        except AnalysisException as error:
            if _ABSENT.search(condition(error)):
                return []
            raise
        return [Commit(*row) for row in history.selectExpr("version", "unix_millis(timestamp)", "operation").collect()]

    def latest(self, probed: Mapping[Location, Commit] | None = None) -> Commit | None:
        """`probed` is what a `probe` of this table among others has just found."""
        probed = probe([self]) if probed is None else probed
        commit = probed.get(self.location) or next(iter(self.commits(1)), None)
        if commit:
            self.seen[self.location] = commit
        return commit

    def detail(self, version: int) -> Detail:
        """From the version's checksum file where there is one, as DESCRIBE DETAIL replays the log."""
        if self.location.is_path:
            with suppress(*SPARK_ERRORS, KeyError, IndexError, ValueError):
                checksum = self.checksum(log_file(self.location.name, version, "crc"))
                meta, size = checksum["metadata"], checksum["tableSizeBytes"]
                return Detail(meta["id"], self.location.name, size, meta["configuration"], meta["partitionColumns"])
        row = self.spark.sql(f"DESCRIBE DETAIL {self.sql}").collect()[0]
        return Detail(row["id"], row["location"], row["sizeInBytes"], row["properties"], row["partitionColumns"])

    def checksum(self, file: str) -> dict[str, Any]:
        content: dict[str, Any] = json.loads(self.spark.read.text(file).collect()[0][0])
        return content

    def read(self, version: int | None = None, **options: str) -> DataFrame:
        reader = self.spark.read.format("delta").options(**options)
        if version is not None:
            reader = reader.option("versionAsOf", version)
        return reader.load(self.location.name) if self.location.is_path else reader.table(self.sql)

    def write(self, writer: DataFrameWriter, options: Mapping[str, str]) -> None:
        writer = writer.format("delta").options(**options)
        if self.location.is_path:
            writer.save(self.location.name)
        else:
            writer.saveAsTable(self.sql)

    def files(self) -> list[str]:
        """The data files under a path, whether or not it is a table."""
        try:
            reader = self.spark.read.format("binaryFile").option("recursiveFileLookup", "true")
            return reader.load(unglobbed(self.location.name)).inputFiles()
        except AnalysisException:
            return []


def probe(tables: Sequence[Table]) -> dict[Location, Commit]:
    """The latest commit of each table that has made at most one since it was last seen.

    One job looks up three file names for each, which costs less than a single DESCRIBE HISTORY.
    """
    known = {t.location: t for t in tables if t.location.is_path and t.location in t.seen}
    if not known:
        return {}
    patterns = []
    for location, table in known.items():
        # With a slash inside the braces, Hadoop looks up these names and does not list the folder.
        names = ",".join(f"_delta_log/{table.seen[location].version + n:020}.json" for n in range(3))
        patterns.append(f"{unglobbed(location.name)}/{{{names}}}")
    try:
        files = tables[0].spark.read.format("binaryFile").load(patterns)
        rows = files.selectExpr("path", "unix_millis(modificationTime)").coalesce(1).collect()
    except SPARK_ERRORS:
        return {}
    logs = defaultdict(list)
    for path, modified_ms in sorted(rows):
        root, _, name = path.rpartition("/_delta_log/")
        logs[root].append(Commit(int(name[:20]), modified_ms))
    latest = {}
    for location, table in known.items():
        last, own = table.seen[location], [found for root, found in logs.items() if _may_name(location.name, root)]
        if len(own) == 1 and own[0][-1].version < last.version + 2:
            first = own[0][0]
            if first == last or (last == BEFORE_FIRST and first.version == 0):
                latest[location] = table.seen[location] = own[0][-1]
    return latest


def _may_name(written: str, listed: str) -> bool:
    """Hadoop fills in the scheme and the host that a path leaves out."""
    return all(ours in ("", its) for ours, its in zip(_URI.findall(written)[0], _URI.findall(listed)[0], strict=True))


def log_file(root: str, version: int, extension: str) -> str:
    return unglobbed(f"{root}/_delta_log/{version:020}.{extension}")


def unglobbed(path: str) -> str:
    """Spark's file readers take paths as patterns."""
    return re.sub(r"([\\*?\[\]{}])", r"\\\1", path)
