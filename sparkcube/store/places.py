"""Where the tables of a store are."""

from sparkcube.model.sources import Location


def dimension_in(store: Location, table: str) -> Location:
    return in_store(store, f"d{table}", "dimension")


def in_store(store: Location, name: str, kind: str = "") -> Location:
    """A cube's table or, with a kind, one of the tables that support it."""
    if store.is_path:
        return Location(f"{store.name}/{f'_{kind}/' if kind else ''}{name}", True)
    return Location(f"{store.name}.{f'sparkcube_{kind}_' if kind else ''}{name}".lower(), False)
