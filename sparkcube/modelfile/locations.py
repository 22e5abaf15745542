"""Resolves where sources and the store are."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from sparkcube.model.sources import Inbox, Location, Source
from sparkcube.modelfile.spec import SourceSpec
from sparkcube.sql.expressions import ExpressionError
from sparkcube.sql.quoting import NAME_PART
from sparkcube.store.places import Kind, in_store, inbox_table
from sparkcube.words import fingerprint

_ONE_PLACE = "give exactly one of 'path', 'table' and 'push: true'."
_URI = re.compile(r"[A-Za-z][\w+.-]+:/")
_CREDENTIALS = re.compile(r"://[^/@]*:[^/@]*@|\?\w+=")
_JDBC_SECRETS = re.compile(r"(?i)(password|pwd|secret|token|key)=[^;&]*|[^/:@]+[:/][^/@]*@")


def substitute(text: str, variables: Mapping[str, str]) -> str:
    def value(match: re.Match[str]) -> str:
        found = variables.get(match[1], os.environ.get(match[1]))
        if not found:
            raise ExpressionError(f"{match[0]} is not set. Set it in the environment, or pass --var {match[1]}=...")
        return found

    return re.sub(r"\$\{(\w+)\}", value, text)


def locate(text: str, folder: Path, *, is_path: bool = False) -> Location:
    if _URI.match(text):
        if _CREDENTIALS.search(text):
            raise ExpressionError("a location must not hold credentials. Put them in Spark's Hadoop settings.")
        return Location(text.rstrip("/"), True)
    if "\\" in text and os.sep != "\\":
        raise ExpressionError(f"'{text}' has backslashes. Write paths with /.")
    if is_path or "/" in text or "\\" in text or text in (".", ".."):
        return Location(os.path.normpath(folder / Path(text).expanduser()), True)
    if not re.fullmatch(rf"{NAME_PART}(\.{NAME_PART})*", text):
        raise ExpressionError(f"'{text}' is neither a path, which has a slash (./{text}), nor a catalog name.")
    return Location(text, False)


def pushed_source(spec: SourceSpec, store: Location, inbox: Inbox) -> Source:
    """At the table that a first push would make. A run looks for one that exists already."""
    if spec.location or spec.path or spec.table:
        raise ExpressionError(_ONE_PLACE)
    if spec.pushed_as and inbox.cube:
        cube, _, group = spec.pushed_as.rpartition(".")
        inbox = Inbox(cube or inbox.cube, group)
    elif spec.pushed_as:
        inbox = Inbox("", spec.pushed_as)
    return Source(in_store(store, inbox_table(inbox), Kind.PUSH), pushed=True, inbox=inbox)


def resolve_source(spec: SourceSpec, folder: Path, variables: Mapping[str, str]) -> Source:
    if spec.pushed_as:
        raise ExpressionError("'pushed_as' goes with 'push: true'.")
    written = [text for text in (spec.location, spec.path, spec.table) if text]
    options = {key: substitute(v, variables) if isinstance(v, str) else str(v) for key, v in spec.options.items()}
    if not written and options and spec.format != "delta":
        server = _JDBC_SECRETS.sub("", options.get("url", ""))
        identity = fingerprint(server, options.get("dbtable"), options.get("query"))
        return Source(Location(f"the {spec.format} source", False), spec.format, identity, options=options)
    if len(written) != 1:
        raise ExpressionError(_ONE_PLACE)
    if options and spec.format == "delta":
        raise ExpressionError("'options' are for other formats than Delta, whose versions sparkcube chooses itself.")
    location = locate(substitute(written[0], variables), folder, is_path=bool(spec.path))
    return Source(location, spec.format, options=options)
