"""Takes a pushed batch out of its table again."""

from sparkcube.compute.frames import aggregate
from sparkcube.engines.spark.answers import Answers
from sparkcube.errors import ProcessError, UsageError
from sparkcube.lake.failures import despite_conflicts
from sparkcube.lake.locks import locked
from sparkcube.lake.ownership import require_mark
from sparkcube.lake.tables import Table
from sparkcube.operations.push import of_batch, place_of, require_whole, retractions_key, retractions_of
from sparkcube.planning.marks import named_to_thaw
from sparkcube.planning.refusals import labels_of, thaw_option
from sparkcube.planning.request import Retracted
from sparkcube.processing.context import Context
from sparkcube.processing.inboxes import with_inboxes
from sparkcube.processing.safety import require_safe_store
from sparkcube.sql.quoting import literal
from sparkcube.sql.working import PARTITION
from sparkcube.store.names import PUSH_COLUMNS, PUSH_ORDER
from sparkcube.words import some


def retract(context: Context, name: str, batch_id: int, writer: str, thaw: tuple[str, ...]) -> Retracted:
    """To repeat it does no harm."""
    place = place_of(context.model, name)
    require_whole(batch_id)
    require_safe_store(context, context.stored())
    context = with_inboxes(context)
    table, what = context.table(context.model.pushed[place].location), f"batch {batch_id} of {place.name}"

    def take_out() -> None:
        require_mark(table, table.read().columns, PUSH_COLUMNS)
        retractions, rows = retractions_of(table, batch_id, writer), table.read().where(of_batch(batch_id, writer))
        if not rows.isEmpty():
            # First, so that a kill in between cannot leave the id spent and its rows gone.
            mark = f"{literal(retractions_key(batch_id, writer))} = '{retractions + 1}'"
            table.spark.sql(f"ALTER TABLE {table.sql} SET TBLPROPERTIES ({mark})")
            table.spark.sql(f"DELETE FROM {table.sql} WHERE {of_batch(batch_id, writer)}").collect()
        elif not retractions:
            raise _never_pushed(what, writer)

    with context.explained(ProcessError, f"cannot retract {what}"):
        if not table.latest():
            raise _never_pushed(what, writer)
        _require_not_frozen(context, place.name, table, of_batch(batch_id, writer), thaw)
        with locked(table):
            despite_conflicts(take_out)
    return Retracted(place.name if place.cube else place.name.partition(".")[0], batch_id)


def _require_not_frozen(context: Context, name: str, table: Table, batch: str, thaw: tuple[str, ...]) -> None:
    """A frozen partition would go on counting the batch, whose rows would then be gone."""
    state = context.stored().state
    if state is None:
        return
    keys = {group: [p.key for p in own.partitions.values()] for group, own in state.groups.items()}
    thawed = named_to_thaw(thaw, keys).get(name, ())
    frozen = [p for p in state.groups[name].frozen if p.label not in thawed] if name in state.groups else []
    if not frozen:
        return
    answers = Answers(context)
    rows = answers.facts(name).star.rows(answers.context.table(table.location).read(), only=frozen)
    # A partition has counted its earliest rows, and left out the rest.
    first = f"min(IF({batch}, {PUSH_ORDER}, NULL)) OVER (PARTITION BY {PARTITION}) AS _first"
    earlier = {"rows": f"count_if({PUSH_ORDER} < _first)"}
    found = aggregate(rows.selectExpr("*", first).where("_first IS NOT NULL"), [PARTITION], earlier).collect()
    counts = {row[0]: row[1] for row in found}
    if counting := [p for p in frozen if p.id in counts and counts[p.id] < p.tally.rows]:
        raise UsageError(
            f"{some(labels_of(counting))} of {name} counted this batch and then froze, so retracting it would change "
            f"no number. Nothing was changed. Pass {thaw_option(state, name, counting)}, here and to the run that "
            "takes in the mended batch."
        )


def _never_pushed(what: str, writer: str) -> UsageError:
    by = f"by the writer '{writer}'" if writer else "with no writer's name"
    return UsageError(f"there are no rows of {what} that were pushed {by}. Check the id and `writer`.")
