"""What must hold of the store before anything is written to it."""

from contextlib import suppress

from sparkcube.errors import RefusedStoreError
from sparkcube.lake.cube_table import Stored
from sparkcube.lake.failures import SPARK_ERRORS
from sparkcube.lake.ownership import require_apart, require_ours_or_free, require_outside_tables
from sparkcube.lake.s3 import require_atomic_commits
from sparkcube.processing.context import Context
from sparkcube.store.names import STATE_COLUMNS
from sparkcube.store.places import Kind, in_store, is_reserved
from sparkcube.store.protocol import require_writable


def require_safe_store(context: Context, cube: Stored) -> None:
    """Each table is checked again as it is made. This comes first, so that a refused run leaves nothing behind."""
    require_writable(cube.state, cube.table)
    require_own_place(context, cube)
    with context.explained(RefusedStoreError, f"cannot use the store {context.model.store}"):
        require_atomic_commits(context.spark, cube.table.folder(), one_driver=context.loaded.spec.one_driver)


def require_own_place(context: Context, cube: Stored) -> None:
    model, is_new = context.model, cube.head.version < 0
    if is_new and is_reserved(model.store, model.name):
        raise RefusedStoreError(
            f"{cube.table} is among the places that sparkcube keeps for the tables that support a cube. "
            "Nothing was written. Choose another 'name' or 'store'."
        )
    with context.explained(RefusedStoreError, f"cannot use the store {model.store}"):
        folder = cube.table.folder()
        ours = [folder] if folder else []
        if model.store.is_path:
            ours += [in_store(model.store, model.name, kind).name for kind in (Kind.STAGING, Kind.HELD, Kind.HISTORY)]
        require_apart(ours, (s.location.name for s in model.sources if s.location.is_path and not s.pushed))
        if is_new:
            require_ours_or_free(cube.table, STATE_COLUMNS)
            require_apart(ours, _folders_of_catalog_sources(context))
        if is_new and folder:
            require_outside_tables(context.spark, folder)


def _folders_of_catalog_sources(context: Context) -> list[str]:
    folders = []
    for source in context.model.sources:
        if not (source.location.is_path or source.identity or source.pushed):
            with suppress(*SPARK_ERRORS):  # a view has none, and a missing table is reported when it is read
                folders.append(context.table(source.location).detail().location)
    return [folder for folder in folders if folder]
