"""Which grouping sets to compute from the facts, so that the others can be rolled up from them."""

import itertools
from collections.abc import Callable, Iterable
from functools import cache

from sparkcube.model.fields import Field

Fields = frozenset[Field]

MOST_PARENTS = 24


def maximal(sets: Iterable[Fields]) -> list[Fields]:
    out: list[Fields] = []
    for fields in sorted(set(sets), key=lambda fields: (-len(fields), sorted(fields))):
        if not any(fields <= other for other in out):
            out.append(fields)
    return out


def choose_parents(sets: Iterable[Fields], cells: Callable[[Fields], int], rows: int) -> list[Fields]:
    """Merge sets while their union stays far smaller than the facts. `cells` counts in a sample of `rows` rows.

    Each parent costs one more copy of every fact row, and each cell of a parent one more row to shuffle.
    """
    size, parents = cache(cells), maximal(sets)
    while len(parents) > 1:
        pairs = itertools.combinations(parents, 2) if len(parents) <= MOST_PARENTS else [(parents[-2], parents[-1])]
        a, b = min(pairs, key=lambda pair: size(pair[0] | pair[1]) - size(pair[0]) - size(pair[1]))
        if len(parents) <= MOST_PARENTS and size(a | b) - size(a) - size(b) > rows / 5:
            break
        parents = maximal([*parents, a | b])
    return parents
