"""Takes rows that the caller hands over, once for each batch id, into a table of the store."""

from pyspark.sql import DataFrame

from sparkcube.compute.frames import named
from sparkcube.compute.members import PUSH_ORDER
from sparkcube.errors import ProcessError, UsageError
from sparkcube.lake.fence import locked
from sparkcube.lake.session import adopted, child_session, is_connect
from sparkcube.lake.tables import Table
from sparkcube.model.cube import Model
from sparkcube.model.sources import Location
from sparkcube.processing.context import Context
from sparkcube.sql.quoting import literal, quote
from sparkcube.words import find, some

BATCH, WRITER = "_push_batch", "_push_writer"


def push(context: Context, name: str, rows: DataFrame, batch_id: int, writer: str) -> None:
    name, location = _inbox(context.model, name)
    if not isinstance(batch_id, int) or isinstance(batch_id, bool):
        raise UsageError(f"a batch id is a whole number, not {batch_id!r}.")
    with context.explained(ProcessError, f"cannot push batch {batch_id} to {name}"):
        # A DataFrame belongs to its session, which under foreachBatch is not the cube's.
        if not is_connect(rows.sparkSession):
            rows = adopted(child_session(rows.sparkSession, context.model.time_zone), rows)
        table = Table(rows.sparkSession, location)
        with locked(table):
            if not _store_once(table, rows, batch_id, writer):
                raise ProcessError(
                    f"batch {batch_id} of {name} was pushed before, with other rows. Nothing was stored. Use a "
                    "new batch id or, for a stream that started over, a new `writer` name."
                )


def _inbox(model: Model, name: str) -> tuple[str, Location]:
    """The name as the model spells it, and the table that takes its rows."""
    sources = {group.name: group.source for group in model.groups.values()}
    for dimension in model.dimensions.values():
        sources |= {f"{dimension.name}.{join}".rstrip("."): s for join, s in dimension.sources.items() if s.pushed}
    pushed = {key: source for key, source in sources.items() if source.pushed}
    if not (found := find(name, pushed)):
        raise UsageError(
            f"'{name}' takes no pushed rows. Give it `source: {{push: true}}` in the model"
            + (f", or push to {some(pushed)}." if pushed else ".")
        )
    return found, pushed[found].location


def _store_once(table: Table, rows: DataFrame, batch_id: int, writer: str) -> bool:
    """Whether the table has these rows under the id afterwards, be it from now or from an earlier push."""
    latest, mine = table.latest(), f"{BATCH} = {batch_id}L AND {WRITER} = {literal(writer)}"
    before = _tally(table.read().where(mine), rows) if latest else (0, 0)
    if before[0]:
        return before == _tally(rows, rows)
    marks = {BATCH: f"{batch_id}L", WRITER: literal(writer), PUSH_ORDER: f"{latest.version + 1 if latest else 0}L"}
    # An id of its own for each batch: under one id, Delta would silently drop a batch that comes late.
    options = {"txnAppId": f"sparkcube push {batch_id} {writer}", "txnVersion": "1", "mergeSchema": "true"}
    options |= {"delta.columnMapping.mode": "name"} if not latest and _needs_mapping(rows) else {}
    table.write(rows.selectExpr("*", *named(marks)).write.mode("append"), options)
    # Delta also skips an id whose earlier batch was empty, or was undone by a RESTORE.
    return not table.read().where(mine).isEmpty() or rows.isEmpty()


def _tally(rows: DataFrame, like: DataFrame) -> tuple[int, int]:
    present = {column.lower() for column in rows.columns}
    columns = ", ".join(f"CAST({quote(c)} AS STRING)" for c in sorted(like.columns) if c.lower() in present)
    count, checksum = rows.selectExpr(
        "count(*)", f"sum(shiftright(xxhash64(to_json(array({columns}))), 32))"
    ).collect()[0]
    return count, checksum


def _needs_mapping(rows: DataFrame) -> bool:
    """Delta refuses such characters in column names otherwise."""
    return any(set(column) & set(" ,;{}()\n\t=") for column in rows.columns)
