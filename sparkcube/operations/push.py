"""Takes rows that the caller hands over, once for each batch id, into a table of the store."""

from collections.abc import Callable
from functools import partial

from pyspark.sql import DataFrame

from sparkcube.compat import is_connect
from sparkcube.compute.checksum import tally_of
from sparkcube.compute.frames import named
from sparkcube.errors import ModelError, ProcessError, UsageError
from sparkcube.lake.failures import despite_conflicts
from sparkcube.lake.lengths import lift_lengths, without_lengths
from sparkcube.lake.listing import tables_of_kind
from sparkcube.lake.locks import locked
from sparkcube.lake.ownership import finish_first_write, require_ours_or_free
from sparkcube.lake.session import adopted, child_session
from sparkcube.lake.tables import Table
from sparkcube.model.cube import Model
from sparkcube.model.sources import Inbox, Source
from sparkcube.operations.validate import problems_of_pushed
from sparkcube.processing.context import Context, log
from sparkcube.processing.inboxes import with_inboxes
from sparkcube.processing.safety import require_safe_store
from sparkcube.sql.lengths import is_padded
from sparkcube.sql.quoting import literal
from sparkcube.store.names import PUSH_BATCH, PUSH_COLUMNS, PUSH_ORDER, PUSH_WRITER
from sparkcube.store.places import Kind, in_store, is_inbox_named
from sparkcube.words import find, fingerprint, some


def push(context: Context, name: str, rows: DataFrame, batch_id: int, writer: str) -> None:
    place = place_of(context.model, name)
    require_whole(batch_id)
    require_safe_store(context, context.stored())
    context = with_inboxes(context)
    source, what = context.model.pushed[place], f"batch {batch_id} of {place.name}"
    with context.explained(ProcessError, f"cannot push {what}"):
        # A DataFrame belongs to its session, which under foreachBatch is not the cube's.
        if not is_connect(rows.sparkSession):
            rows = adopted(child_session(rows.sparkSession, context.model.time_zone), rows)
        rows = without_lengths(rows.drop(*PUSH_COLUMNS), _is_varchar)
        table = Table(rows.sparkSession, source.location)
        require_fit = partial(_require_fit, context, source, rows, what)
        with locked(table):
            is_first = not table.latest()
            stored = despite_conflicts(lambda: _store_once(table, rows, batch_id, writer, require_fit))
        if not stored:
            raise ProcessError(
                f"{what} was pushed before, with other rows. Nothing was stored. Use a new batch id or, for a "
                "stream that started over, a new `writer` name. To replace the batch, `retract` it first."
            )
        if is_first:
            _tell_of_namesakes(context, place, table)


def require_whole(batch_id: int) -> None:
    if not isinstance(batch_id, int) or isinstance(batch_id, bool):
        raise UsageError(f"a batch id is a whole number, not {batch_id!r}.")


def of_batch(batch_id: int, writer: str) -> str:
    return f"{PUSH_BATCH} = {batch_id}L AND {PUSH_WRITER} = {literal(writer)}"


def retractions_key(batch_id: int, writer: str) -> str:
    return f"sparkcube.retractions.{fingerprint(batch_id, writer)}"


def retractions_of(table: Table, batch_id: int, writer: str) -> int:
    return int(table.detail().properties.get(retractions_key(batch_id, writer), 0))


def place_of(model: Model, name: str) -> Inbox:
    places = {place.name: place for place in model.pushed}
    if not (found := find(name, places)):
        raise UsageError(
            f"'{name}' takes no pushed rows. Give it `source: {{push: true}}` in the model"
            + (f", or push to {some(places)}." if places else ".")
        )
    return places[found]


def _require_fit(context: Context, source: Source, rows: DataFrame, what: str) -> None:
    """A batch that the model could not read would fail every run, so it is refused before it is stored."""
    shape = source.location, rows.schema
    if shape not in context.memory.checked_pushes:
        if problems := problems_of_pushed(context, source, _marked(rows, 0, "", 0)):
            raise ModelError(f"{what}, which was not stored,", problems)
        context.memory.checked_pushes.append(shape)


def _tell_of_namesakes(context: Context, place: Inbox, table: Table) -> None:
    """A renamed cube is a new cube, and only its owner knows whether it should have the old one's rows."""
    store = context.model.store
    for name in sorted(tables_of_kind(context.spark, store, Kind.PUSH)) if place.cube else []:
        other = in_store(store, name, Kind.PUSH)
        if other != table.location and is_inbox_named(place.name, name):
            log.warning(
                "%s starts %s with no rows, while %s has those of another cube's %s. If that cube was renamed to "
                "this one, write `source: {push: true, pushed_as: <its old name>.%s}`.",
                *(place.cube, place.name, other, place.name, place.name),
            )


def _store_once(table: Table, rows: DataFrame, batch_id: int, writer: str, require_fit: Callable[[], None]) -> bool:
    """Whether the table has these rows under the id afterwards, be it from now or from an earlier push."""
    finish_first_write(table, PUSH_COLUMNS)
    require_ours_or_free(table, PUSH_COLUMNS)
    latest, mine = table.latest(), of_batch(batch_id, writer)
    if latest and not (earlier := table.read().where(mine)).isEmpty():
        return _are_alike(earlier.drop(*PUSH_COLUMNS), rows)
    require_fit()
    # An id of its own for each batch: under one id, Delta would silently drop a batch that comes late.
    options = {"txnAppId": f"sparkcube push {batch_id} {writer}", "mergeSchema": "true"}
    if latest:
        lift_lengths(table, table.read().schema, _is_varchar)
    elif any(set(column) & set(" ,;{}()\n\t=") for column in rows.columns):
        options["delta.columnMapping.mode"] = "name"  # Delta refuses such characters in column names otherwise
    marked = _marked(rows, batch_id, writer, latest.version + 1 if latest else 0)

    def is_written(number: int) -> bool:
        table.write(marked.write.mode("append"), options | {"txnVersion": str(number)})
        # Delta also skips an id whose earlier batch was empty, or was undone by a RESTORE.
        return not table.read().where(mine).isEmpty() or rows.isEmpty()

    return is_written(1) or is_written(1 + retractions_of(table, batch_id, writer))


def _marked(rows: DataFrame, batch_id: int, writer: str, order: int) -> DataFrame:
    return rows.selectExpr(
        "*", *named({PUSH_BATCH: f"{batch_id}L", PUSH_WRITER: literal(writer), PUSH_ORDER: f"{order}L"})
    )


def _are_alike(stored: DataFrame, rows: DataFrame) -> bool:
    # The unions give both sides the same columns and types, as the write did.
    sides = stored.unionByName(rows.limit(0), True), stored.limit(0).unionByName(rows, True)
    return tally_of(sides[0]) == tally_of(sides[1])


def _is_varchar(type_: str) -> bool:
    return not is_padded(type_)
