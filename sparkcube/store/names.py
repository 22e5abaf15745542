"""The fixed names in a stored cube. docs/storage.md describes them."""

from sparkcube.words import fingerprint

STATE, CELLS, DISTINCT, DETAIL, ERRORS = "state", "cells", "distinct", "detail", "errors"
LAYERS = (CELLS, DISTINCT, DETAIL, ERRORS)
"""Those that a folder of partitions can have."""
TALLY = "tally"
"""With DETAIL and ERRORS, what `_aggregation` holds in rows that belong to no aggregation."""

STATE_COLUMNS = frozenset({"_layer", "_generation", "_token", "_state"})
"""They mark a table as a cube, a staging table or a stored dimension."""
HISTORY_COLUMNS = frozenset({"id", "started", "status", "record"})
PUSH_BATCH, PUSH_WRITER, PUSH_ORDER = "_push_batch", "_push_writer", "_push_order"
PUSH_COLUMNS = frozenset({PUSH_BATCH, PUSH_WRITER, PUSH_ORDER})

FOLDER_COLUMNS = ("_layer", "_group", "_folder")

COLUMNS = {
    "_layer": "string",
    "_group": "string",
    "_folder": "int",
    "_aggregation": "string",
    "_partition": "bigint",
    "_rows": "bigint",
    "_high": "bigint",
    "_low": "bigint",
    "_inserted": "bigint",
    "_updated": "bigint",
    "_role": "string",
    "_kind": "string",
    "_key": "string",
}


def group_id(name: str) -> str:
    """A measure group as a folder name."""
    return "g" + fingerprint(name)
