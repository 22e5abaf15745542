"""The totals of a cube's key errors."""

from collections import Counter
from collections.abc import Mapping

from sparkcube.results.runs import KeyErrorCount
from sparkcube.store.state import CubeState, KeyErrorKind


def key_error_totals(state: CubeState, duplicates: Mapping[str, int]) -> list[KeyErrorCount]:
    """Of the whole cube. `duplicates` has the number of duplicate keys of each dimension."""
    model, out = state.layout.model, []
    for name, group in model.groups.items():
        rows = sum((Counter(p.errors) for p in state.groups[name].partitions.values()), Counter[KeyErrorKind]())
        for role in group.roles.values():
            found = {kind: rows[KeyErrorKind(role.name, kind)] for kind in role.rules}
            out += [KeyErrorCount(name, role.name, kind, n, role.rules[kind].action) for kind, n in found.items() if n]
    repeated = {name: n for name, n in duplicates.items() if n and name in model.dimensions}
    return out + [
        KeyErrorCount("", d, "duplicate_key", n, model.dimensions[d].duplicate_key.action) for d, n in repeated.items()
    ]
