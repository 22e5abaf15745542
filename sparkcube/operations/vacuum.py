"""Frees what no reader and no cube needs any more."""

from collections import defaultdict
from contextlib import suppress
from datetime import timedelta

from sparkcube.errors import StoreError, UsageError
from sparkcube.lake.fence import Outrun
from sparkcube.lake.history import history_table, keep
from sparkcube.lake.ownership import require_mark, require_only_our_files
from sparkcube.lake.retention import NotAllowed, compact, delete_replaced_files, own_retention
from sparkcube.operations.generations import prune
from sparkcube.processing.context import Context
from sparkcube.processing.safety import require_safe_store
from sparkcube.results.upkeep import Vacuumed
from sparkcube.store.names import HISTORY_COLUMNS
from sparkcube.store.protocol import require_writable

_MOST_HOURS = 100 * 365 * 24


def vacuum(context: Context, retain_hours: float | None) -> Vacuumed:
    """With no hours given, each table keeps the retention that it has."""
    if retain_hours is not None and retain_hours < 0:
        raise UsageError("the hours to retain cannot be negative.")
    if retain_hours is not None and not retain_hours <= _MOST_HOURS:
        raise UsageError(f"the hours to retain can be at most {_MOST_HOURS:,}, which is a hundred years.")
    spark, model = context.spark, context.model
    with context.explained(StoreError, f"cannot vacuum {model.name}"), context.stage("vacuum"):
        draft = context.draft()
        state, cleared, history = draft.cube.built, False, history_table(spark, model)
        require_safe_store(context, draft.cube)
        names = {table: f"an earlier definition ({table})" for table in state.retired}
        names |= {generation.table: name for name, generation in state.dimensions.items()}
        dimensions = context.dimensions(names)
        tables = [draft.cube.table, draft.staging.table, draft.held.table, history]
        tables += [stored.table for stored in dimensions.values()]
        tables = [table for table in tables if table.latest()]
        for stored in dimensions.values():
            require_writable(stored.state, stored.table)
        if history in tables:
            require_mark(history, history.read().columns, HISTORY_COLUMNS)
        for table in tables:
            require_only_our_files(table)

        for left in (draft.staging, draft.held):
            if left.state and not any(left.state is work for work in draft.unpublished):
                keep(history, draft.runs)
                # A run that commits meanwhile wins, and its work stays.
                with suppress(Outrun):
                    cleared = left.commit(None, [], []) is not None
        retentions = [own_retention(t) if retain_hours is None else timedelta(hours=retain_hours) for t in tables]
        pruned = {names[table]: prune(context, table, stored, retentions[0]) for table, stored in dimensions.items()}
        removed = {name: number for name, number in pruned.items() if number}
        vacuumed, postponed, refused = [], {}, defaultdict(list)
        if history in tables:
            try:
                compact(history)
            except NotAllowed as refusal:
                refused[refusal.command].append(str(history))
        for table, retention in zip(tables, retentions, strict=True):
            try:
                if until := delete_replaced_files(table, retention):
                    postponed[str(table)] = until
                else:
                    vacuumed.append(str(table))
            except NotAllowed as refusal:
                refused[refusal.command].append(str(table))
    hours = retentions[0] / timedelta(hours=1)
    return Vacuumed(model.name, cleared, removed, vacuumed, hours, postponed, dict(refused))
