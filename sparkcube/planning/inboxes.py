"""Which of a store's tables holds the pushed rows of each source, and whether an edit would leave any behind."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from sparkcube.errors import UsageError
from sparkcube.model.cube import Model
from sparkcube.model.sources import Inbox, Location
from sparkcube.store.places import Kind, in_store, inbox_table, inbox_table_in_format_1, is_inbox_of, name_in
from sparkcube.words import fold, some

Claims = Mapping[str, set[Inbox]]
"""By table: whose rows the stored cubes take it to hold."""


def claims_of(models: Iterable[Model]) -> dict[str, set[Inbox]]:
    claims = defaultdict(set)
    for model in models:
        for place, source in model.pushed.items():
            claims[name_in(model.store, source.location, Kind.PUSH)].add((source.inbox or place).folded)
    return dict(claims)


def named_as_in_format_1(model: Model, existing: Collection[str]) -> set[str]:
    """Tables that may hold this model's rows, or another's whose names ran together in the same way."""
    names = {fold(inbox_table_in_format_1(source.inbox or place)) for place, source in model.pushed.items()}
    return {table for table in existing if fold(table) in names}


def tables_for(model: Model, existing: Collection[str], claims: Claims) -> dict[Inbox, str]:
    """A source with no table yet gets the name that its first push will make."""
    tables: dict[Inbox, str] = {}
    takers: dict[str, Inbox] = {}
    for place, source in model.pushed.items():
        inbox = source.inbox or place
        table = tables[inbox] = _table(model.store, inbox, existing, claims)
        if takers.setdefault(table, place) != place:
            raise UsageError(
                f"{takers[table].name} and {place.name} would both read the rows that were pushed as {inbox.name}. "
                "Give the one that should start empty a `pushed_as` name of its own."
            )
        if inbox.cube and fold(inbox.cube) != fold(model.name) and table not in existing:
            raise UsageError(
                f"no rows were pushed to {inbox.name} of a cube {inbox.cube} in {model.store}. "
                f"Check the `pushed_as` of {place.name}."
            )
    return tables


def left_behind(model: Model, used: Collection[str], existing: Collection[str], own: Claims) -> list[str]:
    """The tables of rows that were pushed for this cube, and that its model no longer reads in any way."""
    read = {source.location for source in model.sources}
    return sorted(
        table
        for table in existing
        if (table in own or is_inbox_of(model.name, table))
        and table not in used
        and in_store(model.store, table, Kind.PUSH) not in read
    )


def orphaning(model: Model, table: str, owners: Iterable[Inbox]) -> UsageError:
    names = [f"{o.cube}.{o.name}" if o.cube not in ("", fold(model.name)) else o.name for o in owners]
    return UsageError(
        f"the model no longer reads the rows that were pushed to {in_store(model.store, table, Kind.PUSH)}, and they "
        "cannot be rebuilt. If their measure group or dimension has a new name, give it `source: {push: true, "
        f"pushed_as: {min(names, default='<its first name>')}}}`. If no cube needs them, move that table out of the "
        "store. The cube is unchanged."
    )


def _table(store: Location, inbox: Inbox, existing: Collection[str], claims: Claims) -> str:
    usual, earlier, found = inbox_table(inbox), fold(inbox_table_in_format_1(inbox)), []
    for table in sorted(existing):
        owners = claims.get(table, set())
        if inbox.folded in owners and len(owners) > 1:
            raise _shared(store, table, owners)
        if table == usual or inbox.folded in owners or (fold(table) == earlier and not owners):
            found.append(table)
    if len(found) > 1:
        raise UsageError(
            f"rows for {inbox.name} were pushed to several tables: "
            f"{some(in_store(store, table, Kind.PUSH).name for table in found)}. Move all but one out of the store, "
            "and push their rows again under new batch ids. The cube is unchanged."
        )
    return found[0] if found else usual


def _shared(store: Location, table: str, inboxes: Iterable[Inbox]) -> UsageError:
    names = sorted(f"{each.name} of {each.cube}" if each.cube else f"the dimension {each.name}" for each in inboxes)
    return UsageError(
        f"{in_store(store, table, Kind.PUSH)} holds the pushed rows of both {' and '.join(names)}, so each would "
        "count the other's. Move that table out of the store, and push to each its own rows again."
    )
