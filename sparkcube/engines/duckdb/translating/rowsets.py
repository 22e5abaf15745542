"""The rows that an aggregate reads."""

from typing import NamedTuple

from sparkcube.engines.duckdb.translating.values import Typed


class SortKey(NamedTuple):
    value: Typed
    direction: str
    """Such as `DESC NULLS LAST`."""
    descending: bool

    @property
    def sql(self) -> str:
        return f"{self.value.sql} {self.direction}"


class Rowset(NamedTuple):
    distinct: bool = False
    over: str = ""
    within_group: tuple[SortKey, ...] = ()

    def of(self, function: str, arguments: str) -> str:
        """A call of one of DuckDB's aggregates."""
        return f"{function}({'DISTINCT ' if self.distinct else ''}{arguments}){self.over}"

    def listed(self, value: Typed) -> Typed:
        """The values that are not NULL, as a list."""
        return Typed(f"{self.of('list', value.sql)} FILTER (WHERE {value.sql} IS NOT NULL)", f"array<{value.type}>")
