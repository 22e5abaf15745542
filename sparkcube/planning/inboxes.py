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
            claims[name_in(model.store, source.location, Kind.PUSH)].add(place.folded)
    return dict(claims)


def tables_for(model: Model, existing: Collection[str], claims: Claims) -> dict[Inbox, str]:
    """A source with no table yet gets the name that its first push will make."""
    names: dict[Inbox, set[Inbox]] = defaultdict(set)
    for place, source in model.pushed.items():
        inbox = source.inbox or place
        names[inbox] |= {inbox.folded, place.folded}
    tables = {inbox: _table(model.store, inbox, own, existing, claims) for inbox, own in names.items()}
    takers: dict[str, Inbox] = {}
    for inbox, table in tables.items():
        if takers.setdefault(table, inbox).folded != inbox.folded:
            raise _shared(model.store, table, [takers[table], inbox])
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


def orphaning(store: Location, table: str, owners: Iterable[Inbox]) -> UsageError:
    name = min((owner.name for owner in owners), default="<its earlier name>")
    return UsageError(
        f"the model no longer reads the rows that were pushed to {in_store(store, table, Kind.PUSH)}, and they "
        f"cannot be rebuilt. If their measure group or dimension has a new name, give it `source: {{push: true, "
        f"pushed_as: {name}}}`. If they are not wanted, move or delete that table. The cube is unchanged."
    )


def _table(store: Location, inbox: Inbox, names: set[Inbox], existing: Collection[str], claims: Claims) -> str:
    usual, earlier, found = inbox_table(inbox), fold(inbox_table_in_format_1(inbox)), []
    for table in sorted(existing):
        owners = claims.get(table, set())
        if fold(table) == earlier and owners - names:
            if owners & names:
                raise _shared(store, table, owners)
        elif table == usual or fold(table) == earlier or owners & names:
            found.append(table)
    if len(found) > 1:
        raise UsageError(
            f"rows for {inbox.name} were pushed to several tables: "
            f"{some(in_store(store, table, Kind.PUSH).name for table in found)}. Move all but one out of the store, "
            "and push their rows again under new batch ids. The cube is unchanged."
        )
    return found[0] if found else usual


def _shared(store: Location, table: str, inboxes: Iterable[Inbox]) -> UsageError:
    names = sorted(
        f"{inbox.name} of {inbox.cube}" if inbox.cube else f"the dimension {inbox.name}" for inbox in inboxes
    )
    return UsageError(
        f"{in_store(store, table, Kind.PUSH)} holds the pushed rows of both {' and '.join(names)}, so each would "
        "count the other's. Move that table out of the store, and push to each its own rows again."
    )
