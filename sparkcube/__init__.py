"""OLAP cubes on Apache Spark and Delta Lake. Importing this package imports neither Spark nor DuckDB."""

from collections.abc import Mapping
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sparkcube.errors import (
    CheckError,
    ModelError,
    NeedsSparkError,
    PartialCubeWarning,
    ProcessError,
    QueryError,
    SetupError,
    SourceError,
    SparkCubeError,
    StoreError,
    UsageError,
)

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from sparkcube.asking import HeldCube
    from sparkcube.cube import Cube
    from sparkcube.cubes import process_all
    from sparkcube.engines.duckdb.reader import Reader, Snapshot
    from sparkcube.results.runs import Action, Plan, ProcessType, Run, Step

# Imported when they are first used.
_MODULES = {
    "Action": "results.runs",
    "Cube": "cube",
    "HeldCube": "asking",
    "Plan": "results.runs",
    "ProcessType": "results.runs",
    "Reader": "engines.duckdb.reader",
    "Run": "results.runs",
    "Snapshot": "engines.duckdb.reader",
    "Step": "results.runs",
    "process_all": "cubes",
}

__all__ = [
    "Action",
    "CheckError",
    "Cube",
    "HeldCube",
    "ModelError",
    "NeedsSparkError",
    "PartialCubeWarning",
    "Plan",
    "ProcessError",
    "ProcessType",
    "QueryError",
    "Reader",
    "Run",
    "SetupError",
    "Snapshot",
    "SourceError",
    "SparkCubeError",
    "Step",
    "StoreError",
    "UsageError",
    "local_spark",
    "open",
    "process_all",
]


def local_spark(settings: Mapping[str, str] | None = None) -> "SparkSession":
    """A local session with Delta, tuned for small machines; or the session that is already active."""
    _require_spark()
    spark: SparkSession = import_module("sparkcube.lake.local").start(settings or {})
    return spark


def open(path: str | Path, storage_options: Mapping[str, str] | None = None) -> "Reader":
    """A stored cube, by its path or URI, to query with no JVM. `storage_options` are those of `deltalake`."""
    if not (find_spec("duckdb") and find_spec("deltalake")):
        raise SetupError("the reader needs duckdb and deltalake. Install them, or ask with Spark, through a Cube.")
    reader: Reader = import_module("sparkcube.engines.duckdb.reader").Reader(path, storage_options)
    return reader


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'sparkcube' has no attribute '{name}'")
    if name in ("Cube", "HeldCube", "process_all"):
        _require_spark()
    return getattr(import_module(f"sparkcube.{_MODULES[name]}"), name)


def _require_spark() -> None:
    if not find_spec("pyspark"):
        raise SetupError(
            "this needs Spark. Install sparkcube with an extra: pip install '.[spark]' for a Spark of its own, or "
            "'.[connect]' for a Spark Connect server."
        )
