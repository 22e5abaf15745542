"""The tables of a store, read with `deltalake`."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import unquote, urlparse

import pyarrow
import pyarrow.compute
import pyarrow.dataset
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError, TableNotFoundError
from pyarrow.fs import FileSystem, LocalFileSystem, SubTreeFileSystem

from sparkcube.errors import StoreError, UsageError
from sparkcube.model.sources import Location
from sparkcube.store.documents import StateLayer, read_cube
from sparkcube.store.names import STATE, STATE_COLUMNS, group_id
from sparkcube.store.places import Kind, in_store
from sparkcube.store.state import Folder


class NoCubeError(StoreError):
    pass


@dataclass(frozen=True)
class Version:
    """One version of a cube's or a dimension's table."""

    mark: tuple[object, ...]
    """Tells it from every other version, even one of the same number that grew from a backup."""
    files: pyarrow.dataset.Dataset
    state: StateLayer
    base: "Version | None" = None
    """For held work: the published cube, which has every folder but those in `folders`."""
    folders: tuple[Folder, ...] = ()

    def layer(self, layer: str, group: str) -> pyarrow.dataset.Dataset:
        # Its files are picked here, as a filter on the dataset would be tried again on every row.
        own = (pyarrow.compute.field("_layer") == layer) & (pyarrow.compute.field("_group") == group_id(group))
        if self.base is None:
            return _picked(self.files, own, self.files.schema)
        numbers = [folder.number for folder in self.folders if folder[:2] == (layer, group_id(group))]
        is_held = pyarrow.compute.field("_folder").isin(pyarrow.array(numbers, pyarrow.int32()))
        schema = pyarrow.unify_schemas([self.files.schema, self.base.files.schema])
        parts = [_picked(self.files, own & is_held, schema), _picked(self.base.files, own & ~is_held, schema)]
        return pyarrow.dataset.UnionDataset(schema, parts)


def _picked(files: Any, condition: Any, schema: pyarrow.Schema) -> pyarrow.dataset.Dataset:
    return pyarrow.dataset.FileSystemDataset(
        list(files.get_fragments(condition)), schema, files.format, files.filesystem
    )


def held(path: str, options: Mapping[str, str] | None, published: Version) -> Version:
    """The work that is held for a cube, over that version of it."""
    store, _, name = path.rpartition("/")
    place = in_store(Location(store, True), name, Kind.HELD).name
    try:
        own = latest(place, options)
    except NoCubeError:
        own = None
    staged = read_cube(own.state, place).staged if own else None
    if own is None or staged is None or staged.base_token != published.state.token:
        raise UsageError(f"{name} has no held work to ask. A run holds its work if a check fails, or with hold=True.")
    return replace(own, base=published, folders=staged.folders)


def latest(path: str, options: Mapping[str, str] | None, known: Version | None = None) -> Version:
    """`known` is returned if the table has not moved since."""
    try:
        # Opened anew, as an open table would not notice being deleted and made again.
        with _opened(path, options) as (table, filesystem):
            mark = str(table.metadata().id), table.version(), list(table.history(1))
            if known and known.mark == mark:
                return known
            files = table.to_pyarrow_dataset(filesystem=filesystem)
        if not set(files.schema.names) >= STATE_COLUMNS:
            raise StoreError(f"{path} is a Delta table, but not a cube.")
        columns = [name for name in files.schema.names if name.startswith("_")]
        rows = files.to_table(columns, filter=pyarrow.compute.field("_layer") == STATE).to_pylist()
    except TableNotFoundError:
        raise NoCubeError(
            f"there is no cube at {path}. Give the cube's folder, <store>/<name>, once it is processed."
        ) from None
    except (DeltaError, OSError, pyarrow.ArrowInvalid) as error:
        raise StoreError(f"cannot read {path}: {str(error).splitlines()[0]}") from None
    state = StateLayer.of(rows)
    if not state.document:
        raise NoCubeError(f"the cube at {path} has no state. Process it.")
    return Version(mark, files, state)


@contextmanager
def _opened(path: str, options: Mapping[str, str] | None) -> Iterator[tuple[DeltaTable, FileSystem | None]]:
    """The table, and what reads its files if that is not `deltalake`, which does so through Python."""
    folder = os.path.realpath(unquote(urlparse(path).path) if path.startswith("file:") else path)
    if not Path(folder).is_dir():
        yield DeltaTable(path, storage_options=dict(options or {})), None
        return
    files = SubTreeFileSystem(folder, LocalFileSystem())
    if unquote(folder) == folder:
        yield DeltaTable(path), files
        return
    # deltalake takes a %20 in a folder's real name for a space, however it is written. So it gets just the log.
    with TemporaryDirectory() as stand_in:
        Path(stand_in, "_delta_log").symlink_to(Path(folder, "_delta_log"), target_is_directory=True)
        yield DeltaTable(stand_in), files
