"""What `verify` and `vacuum` return."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from sparkcube.results.shown import Shown


@dataclass(frozen=True)
class Difference:
    measure_group: str
    partition: str
    aggregation: str
    cell: dict[str, str | None]
    stored: dict[str, Any] | None
    expected: dict[str, Any] | None
    """None where the cell is absent."""


@dataclass(frozen=True)
class Verification(Shown):
    cube: str
    ok: bool
    partitions: int
    differing_cells: int = 0
    differing_partitions: list[tuple[str, str]] = field(default_factory=list)
    differences: list[Difference] = field(default_factory=list)
    """The first hundred."""
    repaired: bool = False
    """The partitions were rebuilt, and then found equal to their sources."""
    still_differing: list[tuple[str, str]] = field(default_factory=list)
    """Those that a repair did not mend."""
    unchecked: list[tuple[str, str]] = field(default_factory=list)
    """Frozen partitions that nothing is left to compare with."""


@dataclass(frozen=True)
class Vacuumed(Shown):
    cube: str
    staging_cleared: bool
    generations_removed: dict[str, int]
    """By stored dimension."""
    tables: list[str]
    """Those whose replaced files were deleted."""
    retain_hours: float
    postponed: dict[str, datetime] = field(default_factory=dict)
    """Tables that had a shorter retention and so kept all their files, with the time from which `vacuum` frees them."""
    refused: dict[str, list[str]] = field(default_factory=dict)
    """By command (OPTIMIZE, VACUUM or ALTER TABLE), the tables whose catalog does not allow it. Their files stay."""
