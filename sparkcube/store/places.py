"""Where the tables of a store are."""

import re
from enum import StrEnum

from sparkcube.model.sources import Inbox, Location
from sparkcube.words import fingerprint, fold


class Kind(StrEnum):
    """Of a table in a store."""

    CUBE = ""
    STAGING = "staging"
    HELD = "held"
    HISTORY = "history"
    DIMENSION = "dimension"
    PUSH = "push"


SUPPORTING = [kind for kind in Kind if kind != Kind.CUBE]


def in_store(store: Location, name: str, kind: Kind = Kind.CUBE) -> Location:
    if store.is_path:
        return Location(f"{store.name}/{f'_{kind}/' if kind else ''}{name}", True)
    return Location(f"{store.name}.{f'sparkcube_{kind}_' if kind else ''}{name}".lower(), False)


def name_in(store: Location, table: Location, kind: Kind) -> str:
    """The name that `in_store` made this location from."""
    return table.name.removeprefix(in_store(store, "", kind).name)


def dimension_in(store: Location, table: str) -> Location:
    return in_store(store, f"d{table}", Kind.DIMENSION)


def is_reserved(store: Location, name: str) -> bool:
    """Whether a cube of this name would lie among the tables that support other cubes."""
    if store.is_path:
        return store.name.rpartition("/")[2] in (f"_{kind}" for kind in SUPPORTING)
    return name.lower().startswith(tuple(f"sparkcube_{kind}_" for kind in SUPPORTING))


def inbox_table(inbox: Inbox) -> str:
    """Words for people to read, then the cube and the name as fingerprints, which no two inboxes share."""
    words = re.sub(r"[^a-z0-9]+", "_", fold(f"{inbox.cube} {inbox.name}")).strip("_")[:60]
    return f"{words or 'rows'}_{fingerprint(fold(inbox.cube))}_{fingerprint(fold(inbox.name))}"


def is_inbox_of(cube: str, table: str) -> bool:
    return table.split("_")[-2:-1] == [fingerprint(fold(cube))]


def is_inbox_named(name: str, table: str) -> bool:
    """Whether the table is that of a measure group of this name, in whatever cube."""
    if re.search(r"_[0-9a-f]{12}_[0-9a-f]{12}$", table):
        return table.endswith(fingerprint(fold(name))) and not is_inbox_of("", table)
    return fold(table).endswith(f"_{fold(name)}")


def inbox_table_in_format_1(inbox: Inbox) -> str:
    """Two inboxes could have this name alike. A table that has it keeps it."""
    name = "_".join(filter(None, (inbox.cube, *inbox.name.split("."))))
    return name if name.isascii() and name.isidentifier() else fingerprint(name)
