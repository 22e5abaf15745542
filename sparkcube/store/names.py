"""The fixed names in a stored cube. docs/storage.md describes them."""

from sparkcube.words import fingerprint

FORMAT_VERSION = 1

STATE, CELLS, DISTINCT, DETAIL, ERRORS = "state", "cells", "distinct", "detail", "errors"
TALLY = "tally"
"""With DETAIL and ERRORS, what `_aggregation` holds in rows that belong to no aggregation."""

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
