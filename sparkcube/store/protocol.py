"""Whether this sparkcube may read or replace a state document, and the document in the present format."""

import json
from collections.abc import Mapping
from typing import Any

from pydantic import TypeAdapter, ValidationError

from sparkcube.errors import RefusedStoreError
from sparkcube.store.migrations import Document, Migrations
from sparkcube.store.schema import FORMAT_VERSION, READER_FEATURES, WRITER_FEATURES
from sparkcube.store.state import CubeState, DimensionState
from sparkcube.words import some

_UPGRADE = "Upgrade sparkcube; the table is untouched."


def current(text: str, migrations: Migrations, schema: TypeAdapter[Any], where: object) -> Document:
    """Migrated, and checked against the schema."""
    try:
        document: Document = json.loads(text)
        if document["format_version"] > FORMAT_VERSION:
            raise RefusedStoreError(
                f"{where} is stored in format {document['format_version']}, and this sparkcube reads formats up to "
                f"{FORMAT_VERSION}. {_UPGRADE}"
            )
        for version in range(document["format_version"], FORMAT_VERSION):
            migrations[version](document)
        needed, read_only = sorted(set(document["reader_features"]) - READER_FEATURES), bool(lacking(document))
    except (ValueError, LookupError, TypeError, AttributeError):
        raise _damaged(where, "it is not such a document as sparkcube writes there") from None
    if needed:
        raise RefusedStoreError(f"{where} uses {some(needed)}, which this sparkcube cannot read. {_UPGRADE}")
    _require_schema(document, schema, where, read_only=read_only)
    return document


def lacking(document: Mapping[str, Any]) -> tuple[str, ...]:
    return tuple(sorted(set(document["writer_features"]) - WRITER_FEATURES))


def require_writable(state: CubeState | DimensionState | None, where: object) -> None:
    if state and state.lacking:
        raise RefusedStoreError(
            f"{where} uses {some(state.lacking)}, which this sparkcube can read but not keep up. {_UPGRADE}"
        )


def _require_schema(document: Document, schema: TypeAdapter[Any], where: object, *, read_only: bool) -> None:
    """An unknown key is passed over only in a document that cannot be replaced, so that it is never lost."""
    try:
        schema.validate_python(document)
    except ValidationError as failure:
        places = {".".join(map(str, error["loc"])): error["type"] for error in failure.errors()}
        if wrong := [place for place, kind in places.items() if kind != "extra_forbidden"]:
            raise _damaged(where, f"{some(wrong)} cannot be read") from None
        if not read_only:
            raise RefusedStoreError(
                f"the state of {where} has keys that this sparkcube does not know: {some(places)}. {_UPGRADE}"
            ) from None


def _damaged(where: object, how: str) -> RefusedStoreError:
    return RefusedStoreError(
        f"the state of {where} is damaged: {how}. RESTORE that table to an earlier version, or delete it and "
        "process the cube."
    )
