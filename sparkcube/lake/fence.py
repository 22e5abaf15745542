"""A table whose every commit replaces one state document, and lands only on the state that it was planned from."""

import uuid
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from filelock import FileLock
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcube.errors import StoreError
from sparkcube.lake.session import SPARK_ERRORS, condition
from sparkcube.lake.tables import BEFORE_FIRST, PLAIN_TABLE, Commit, Table
from sparkcube.sql.quoting import literal
from sparkcube.store.names import STATE

# One constant: with an id of its own, each of two first runs would pass.
_APP_ID = "sparkcube"
_IS_STATE = f"_layer = '{STATE}'"


class Outrun(Exception):
    """Another commit came first. Nothing of ours landed, so plan again."""


@dataclass(frozen=True)
class Head:
    """The state layer at one version. With no token, there is no state yet."""

    version: int = -1
    committed_ms: int = 0
    generation: int = 0
    token: str | None = None
    document: str = ""
    rows: Sequence[dict[str, Any]] = ()
    """The other rows of the state layer."""


def read_head(table: Table, commit: Commit | None, known: Head | None = None) -> Head:
    """At the table's latest commit. `known` is returned unread if the table has not moved since."""
    if commit is None:
        return Head()
    if known and (known.version, known.committed_ms) == (commit.version, commit.committed_ms):
        return known
    frame = table.read(commit.version)
    if not {"_layer", "_token", "_state"} <= set(frame.columns):
        raise StoreError(f"{table} is a table that sparkcube did not make. Choose another 'name' or 'store'.")
    rows = [row.asDict() for row in frame.where(_IS_STATE).select(*(c for c in frame.columns if c[0] == "_")).collect()]
    head = next((row for row in rows if row["_token"]), None)
    if head is None:
        return Head(commit.version, commit.committed_ms)
    rows.remove(head)
    return Head(commit.version, commit.committed_ms, head["_generation"], head["_token"], head["_state"], rows)


def commit(
    table: Table,
    planned: Head,
    document: str,
    rows: DataFrame,
    replaced: str,
    folders: Sequence[str],
    rows_per_file: int = 0,
) -> Head:
    """Replace the state, and what `replaced` matches, in one commit; return the state as read back.

    Raises `Outrun` if the commit is not ours.
    """
    token = uuid.uuid4().hex
    # Delta's record of the number survives a RESTORE, which rewinds the generation but not the version.
    generation = max(planned.generation + 1, planned.version + 2)
    with locked(table):
        _prepare(table, planned, rows)
        for _ in range(20):
            whole = rows.unionByName(_head_row(table, planned, generation, token, document), True)
            options = {"replaceWhere": f"{_IS_STATE} OR ({replaced})", "mergeSchema": "true"}
            options |= {"maxRecordsPerFile": str(rows_per_file)} if rows_per_file else {}
            options |= {"txnAppId": _APP_ID, "txnVersion": str(generation), "userMetadata": f"sparkcube {token}"}
            failure = None
            try:
                writer = whole.write.mode("overwrite").partitionBy(*folders)
                table.write(writer, options | (PLAIN_TABLE if planned.version < 0 else {}))
            except SPARK_ERRORS as error:
                failure = error
            # Neither an error nor its absence says whether the commit landed.
            head = read_head(table, table.latest())
            if head.token == token:
                return head
            if head.token != planned.token or (failure and "DELTA_CONCURRENT" in condition(failure)):
                raise Outrun
            if failure:
                raise failure
            generation *= 2  # a silent no-op with the state unchanged: the number was used before
    raise StoreError(f"Delta skipped every write to {table}. Check that no other writer uses txnAppId '{_APP_ID}'.")


def _head_row(table: Table, planned: Head, generation: int, token: str, document: str) -> DataFrame:
    """Fails unless the live state is the planned one, as a RESTORE since the plan would pass the number's fence."""
    if planned.version < 0:
        live = table.spark.sql("SELECT CAST(NULL AS STRING) AS live")
    else:
        live = table.read().where(_IS_STATE).coalesce(1).selectExpr("max(_token) AS live")
    checked = f"IF(live <=> {literal(planned.token)}, '{token}', raise_error('the state changed since the plan'))"
    return live.select(
        F.lit(STATE).alias("_layer"),
        F.lit(generation).cast("bigint").alias("_generation"),
        F.expr(checked).alias("_token"),
        F.lit(document).alias("_state"),
    )


def _prepare(table: Table, planned: Head, rows: DataFrame) -> None:
    if planned.version < 0:
        # A later VACUUM would delete them.
        foreign = table.location.is_path and [file for file in table.files() if "/_layer=" not in unquote(file)]
        if foreign:
            raise StoreError(
                f"{table} already holds other files, such as {foreign[0]}. Choose another 'name' or 'store'."
            )
        table.seen[table.location] = BEFORE_FIRST
    elif "timestamp_ntz" in rows.schema.simpleString() and "timestamp_ntz" not in table.read().schema.simpleString():
        table.spark.sql(f"ALTER TABLE {table.sql} SET TBLPROPERTIES ('delta.feature.timestampNtz' = 'supported')")


def locked(table: Table) -> AbstractContextManager[object]:
    """A local disk gives Delta no atomic commit between processes. The system frees this lock when its holder dies."""
    folder = table.location.name
    if not table.location.is_path:
        schema, _, name = table.sql.rpartition(".")
        folder = f"{table.spark.catalog.getDatabase(schema).locationUri}/{name.strip('`')}"
    if folder.startswith("file:"):
        folder = "/" + folder.removeprefix("file:").lstrip("/")
    if not (path := Path(folder)).is_absolute():
        return nullcontext()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        return FileLock(path.with_name(f".{path.name}.lock")).acquire()
    except OSError:
        # Then the path is a cluster's, as on HDFS; or it cannot be written, which the write itself will say.
        return nullcontext()
