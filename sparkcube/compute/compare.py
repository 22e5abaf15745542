"""Compares stored rows with recomputed ones."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from pyspark.sql import DataFrame

from sparkcube.compute.frames import aggregate, union
from sparkcube.sql.quoting import literal, quote


@dataclass(frozen=True)
class Comparison:
    """Both sides have `_partition`, `_aggregation` (a name), the keys and the values."""

    values: Mapping[str, float]
    """How far each may differ, as a share of the expected value."""
    keys: Mapping[str, str] = field(default_factory=dict)
    """Columns, by the name to show."""
    unshown: Collection[str] = ()
    """The names of keys that tell cells apart, and mean nothing to a user."""
    shown_if: Mapping[str, str] = field(default_factory=dict)
    """A condition for each key that only some of the aggregations have."""

    def differences(self, stored: DataFrame, expected: DataFrame) -> DataFrame:
        """Columns: _partition, _aggregation, and maps of the cell, the stored values and the expected ones."""
        values = f"struct({', '.join(map(quote, self.values))})"
        by = ["_partition", "_aggregation", *dict.fromkeys(self.keys.values())]
        both = union(side.selectExpr(*by, f"{values} AS {name}") for side, name in ((stored, "a"), (expected, "e")))
        pairs = aggregate(both, by, {"a": "any_value(a, true)", "e": "any_value(e, true)", "copies": "count(a)"})
        same = " AND ".join(["copies = 1", "e IS NOT NULL", *map(self._same, self.values)])
        cell = _as_text({name: column for name, column in self.keys.items() if name not in self.unshown})
        if self.shown_if:
            cases = " ".join(f"WHEN {literal(name)} THEN {condition}" for name, condition in self.shown_if.items())
            cell = f"map_filter({cell}, (k, v) -> CASE k {cases} END)"
        sides = [f"IF({s} IS NULL, NULL, {_as_text({n: f'{s}.{quote(n)}' for n in self.values})}) AS {s}" for s in "ae"]
        return pairs.where(f"NOT ({same})").selectExpr("_partition", "_aggregation", f"{cell} AS cell", *sides)

    def _same(self, name: str) -> str:
        a, e, tolerance = f"a.{quote(name)}", f"e.{quote(name)}", self.values[name]
        close = f"(abs({a} - {e}) <= {tolerance} * greatest(abs({e}), 1) AND NOT isnan({e})) IS TRUE"
        return f"({a} <=> {e} OR {close})" if tolerance else f"{a} <=> {e}"


def _as_text(entries: Mapping[str, str]) -> str:
    pairs = ", ".join(f"{literal(name)}, CAST({sql} AS STRING)" for name, sql in entries.items())
    return f"CAST(map({pairs}) AS map<string, string>)"
