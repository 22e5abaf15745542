"""What `explain` returns."""

from dataclasses import dataclass

from sparkcube.results.shown import Shown


@dataclass(frozen=True)
class Route:
    measure_group: str
    measures: tuple[str, ...]
    aggregation: str | None
    source: str
    reason: str


@dataclass(frozen=True)
class Explanation(Shown):
    aggregation: str | None
    """The name of the one that answers (of each, joined by " + "), or None when the facts must."""
    reason: str
    routes: list[Route]
    notes: list[str]
    sql: str
