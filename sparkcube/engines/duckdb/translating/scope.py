"""The columns that an expression can see."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from sparkcube.engines.duckdb.translating.values import Typed, refuse
from sparkcube.errors import NeedsSparkError


class Column(NamedTuple):
    name: str
    value: Typed
    table: str = ""


class Scope:
    """Names are resolved here by Spark's rules, and DuckDB gets only names that cannot be mistaken."""

    def __init__(self, columns: Iterable[Column] = (), aliases: Mapping[str, Typed | None] | None = None) -> None:
        self.columns = list(columns)
        # Names from the select list, which hide columns. None stands for a name that is given twice.
        self._aliases = aliases or {}
        self._by_name: dict[str, list[Column]] = {}
        for column in self.columns:
            self._by_name.setdefault(column.name.lower(), []).append(column)

    def has(self, name: str) -> bool:
        return name.lower() in self._by_name

    def with_aliases(self, selected: Iterable[Column]) -> "Scope":
        aliases: dict[str, Typed | None] = {}
        for name, value, _ in selected:
            aliases[name.lower()] = value if aliases.get(name.lower(), value) == value else None
        return Scope(self.columns, aliases)

    def without_aliases(self) -> "Scope":
        return Scope(self.columns) if self._aliases else self

    def star(self, table: str) -> list[Column]:
        found = [column for column in self.columns if not table or column.table == table.lower()]
        if not found:
            refuse("* where there are no columns")
        return found

    def find(self, name: str, table: str) -> Typed:
        key = name.lower()
        if not table and key in self._aliases:
            found = [self._aliases[key]]
        else:
            found = [each.value for each in self._by_name.get(key, ()) if not table or each.table == table.lower()]
        if len(found) != 1 or found[0] is None:
            shown = f"{table}.{name}" if table else name
            raise NeedsSparkError(f"it has {'more than one' if found else 'no'} column {shown.removeprefix('@')}")
        return found[0]
