"""Folders and files, as far as Spark's readers show them."""

import os
import posixpath
import re
from pathlib import Path
from urllib.parse import unquote

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession

from sparkcube.lake.failures import is_absent

_URI = re.compile(r"(?:([\w+.-]+):)?(?://([^/]*))?(.*)", re.S)
_SAME_SCHEME = {"s3a": "s3", "s3n": "s3", "abfss": "abfs", "wasbs": "wasb", "file": "", "dbfs": ""}


def uri_parts(uri: str) -> tuple[str, str, str]:
    """The scheme, the host and the path."""
    scheme, host, path = _URI.findall(uri)[0]
    return scheme, host, path


def local_path(folder: str) -> Path | None:
    scheme, _, path = uri_parts(folder)
    return Path(path) if scheme in ("", "file") and Path(path).is_absolute() else None


def resolved(folder: str) -> str:
    """Without links, `..` or doubled slashes."""
    if path := local_path(folder):
        return folder.removesuffix(uri_parts(folder)[2]) + os.path.realpath(path)
    scheme, host, rest = uri_parts(folder)
    return f"{scheme}:{'//' + host if host else ''}{posixpath.normpath(rest or '/')}"


def is_within(inner: str, outer: str) -> bool:
    """Whether a folder is another, or lies inside it, however each is spelt."""
    ours, theirs = _steps(inner), _steps(outer)
    return ours[: len(theirs)] == theirs


def parents(folder: str) -> list[str]:
    """The folders around one, the nearest first."""
    folder = resolved(folder)
    path = uri_parts(folder)[2]
    steps = path.strip("/").split("/")
    return [folder.removesuffix(path) + "/" + "/".join(steps[:n]) for n in reversed(range(len(steps)))]


def files_under(spark: SparkSession, folder: str) -> list[str]:
    """Relative to the folder, at any depth. Spark, like VACUUM, passes over names that start with `_` or `.`."""
    return _relative(_listing(spark, unglobbed(folder), recursive=True), folder)


def files_matching(spark: SparkSession, folder: str, patterns: list[str]) -> list[str]:
    """Relative to the folder. A pattern can reach into hidden folders."""
    pattern = f"{unglobbed(folder.rstrip('/'))}/{{{','.join(patterns)}}}"
    return _relative(_listing(spark, pattern, recursive=False), folder)


def modified_ms(spark: SparkSession, pattern: str) -> int | None:
    """Of one file; None if it is not there."""
    listing = _listing(spark, pattern, recursive=False)
    rows = [] if listing is None else listing.selectExpr("unix_millis(modificationTime)").collect()
    return rows[0][0] if rows else None


def unglobbed(path: str) -> str:
    """Spark's file readers take paths as patterns."""
    return re.sub(r"([\\*?\[\]{}])", r"\\\1", path)


def _listing(spark: SparkSession, pattern: str, *, recursive: bool) -> DataFrame | None:
    try:
        # Given only one path, Spark looks for a stream's log there too, and logs a stack trace if the path is absent.
        listing = spark.read.format("binaryFile").option("recursiveFileLookup", recursive).load([pattern, pattern])
        listing.schema  # noqa: B018 - Spark Connect analyses lazily
    except AnalysisException as error:
        if is_absent(error):
            return None
        raise
    return listing


def _relative(listing: DataFrame | None, folder: str) -> list[str]:
    start = posixpath.normpath(uri_parts(folder)[2] or "/").rstrip("/") + "/"
    uris = set() if listing is None else set(listing.inputFiles())
    return sorted(unquote(uri_parts(uri)[2]).removeprefix(start) for uri in uris)


def _steps(folder: str) -> list[str]:
    scheme, host, path = uri_parts(resolved(folder))
    return [_SAME_SCHEME.get(scheme.lower(), scheme.lower()), host.lower(), *filter(None, path.split("/"))]
