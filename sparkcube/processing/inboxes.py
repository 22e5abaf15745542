"""Finds the tables that hold a model's pushed rows."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from sparkcube.errors import StoreError
from sparkcube.lake.cube_table import Stored
from sparkcube.lake.listing import tables_of_kind
from sparkcube.model.cube import Model
from sparkcube.model.sources import Inbox, Location, Source
from sparkcube.planning import inboxes
from sparkcube.processing.context import Context
from sparkcube.store.places import Kind, in_store
from sparkcube.words import fold


def with_inboxes(context: Context) -> Context:
    """With each pushed source at its table. Raises if the model would leave pushed rows behind."""
    locations = context.memory.inboxes
    if locations is None:
        with context.explained(StoreError, f"cannot read the store {context.model.store}"):
            locations = _locate(context)

    def located(source: Source) -> Source:
        return replace(source, location=locations[source.inbox]) if source.inbox else source

    return replace(context, loaded=replace(context.loaded, model=context.model.with_sources(located)))


def _locate(context: Context) -> dict[Inbox, Location]:
    model = context.model
    existing = tables_of_kind(context.spark, model.store, Kind.PUSH)
    own: list[Model] = []
    if existing:
        draft = context.draft()
        own = [state.layout.model for state in (draft.cube.state, *draft.unpublished) if state]
    claims = inboxes.claims_of([*own, *_rivals(context, existing, inboxes.claims_of(own))])
    tables = inboxes.tables_for(model, existing, claims)
    if not context.loaded.document.problems:
        _require_none_left_behind(context, tables.values(), existing, inboxes.claims_of(own))
    locations = {inbox: in_store(model.store, table, Kind.PUSH) for inbox, table in tables.items()}
    if existing.issuperset(tables.values()):
        context.memory.inboxes = locations
    return locations


def _require_none_left_behind(
    context: Context, used: Collection[str], existing: Collection[str], own: inboxes.Claims
) -> None:
    for table in inboxes.left_behind(context.model, used, existing, own):
        # A cube may stop reading what another still reads. But what goes as a new source comes was renamed.
        renamed = table in own and any(each not in existing for each in used)
        if renamed or table not in inboxes.claims_of(_models(context, _other_cubes(context))):
            raise inboxes.orphaning(context.model, table, own.get(table, ()))


def _rivals(context: Context, existing: Collection[str], own: inboxes.Claims) -> list[Model]:
    """The cubes that may have pushed to one of this model's tables, under the names of format 1."""
    doubtful = inboxes.named_as_in_format_1(context.model, existing)
    if not doubtful:
        return []
    cubes = _other_cubes(context)
    if doubtful <= own.keys():
        # This cube has read them before, so it is enough to open those whose groups could have such a name.
        cubes = [name for name in cubes if any(fold(table).startswith(f"{fold(name)}_") for table in doubtful)]
    return _models(context, cubes)


def _other_cubes(context: Context) -> list[str]:
    """Every cube that has been run has a history."""
    names = tables_of_kind(context.spark, context.model.store, Kind.HISTORY)
    return [name for name in names if fold(name) != fold(context.model.name)]


def _models(context: Context, cubes: Iterable[str]) -> list[Model]:
    states = (Stored.open(context.table(in_store(context.model.store, name))).state for name in cubes)
    return [state.layout.model for state in states if state]
