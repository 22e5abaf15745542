"""Expands `cube` and `rollup` into grouping sets."""

import itertools
import math
from collections.abc import Callable, Iterable

from sparkcube.model.fields import Field
from sparkcube.modelfile.spec import AggregationSpec
from sparkcube.sql.expressions import ExpressionError

MAX_AGGREGATIONS = 1024
MAX_WITH_REPEATS = 32 * MAX_AGGREGATIONS

Fields = tuple[Field, ...]
Choices = tuple[tuple[Fields, ...], ...]
"""An entry before it is expanded. Each of its sets takes one alternative from every choice."""


def choices_of(spec: AggregationSpec, levels: Callable[[str], Fields], steps: Callable[[str], list[Fields]]) -> Choices:
    """`levels` resolves a name to itself and the levels above it, and `steps` to the depths that it can be taken to."""
    fixed = tuple(field for name in spec.attributes for field in levels(name))
    subsets = [((), *steps(name)) for name in spec.cube]
    rollup = [step for name in spec.rollup for step in steps(name)]
    count = math.prod(map(len, subsets)) * (len(rollup) + 1)
    if count > MAX_AGGREGATIONS:
        raise _too_many(f"{count:,}" if count < 10**15 else f"over {10**15:,}")
    return ((fixed,), *subsets, ((), *itertools.accumulate(rollup)))


def expand(entries: Iterable[Choices]) -> tuple[Fields, ...]:
    """The distinct sets of all entries. It stops at the first entry that passes a limit."""
    sets: dict[frozenset[Field], Fields] = {}
    made = 0
    for choices in entries:
        for chosen in itertools.product(*choices):
            fields = tuple(dict.fromkeys(itertools.chain(*chosen)))
            sets[frozenset(fields)] = fields
            made += 1
        if len(sets) > MAX_AGGREGATIONS:
            raise _too_many(f"at least {len(sets):,}")
        if made > MAX_WITH_REPEATS:
            raise ExpressionError(
                f"these entries make over {MAX_WITH_REPEATS:,} aggregations, most of them repeats. "
                "Remove the entries that others cover."
            )
    return tuple(sets.values())


def _too_many(count: str) -> ExpressionError:
    return ExpressionError(
        f"this makes {count} aggregations; the limit is {MAX_AGGREGATIONS:,} for a measure group. "
        "One list of attributes also answers for all its subsets, and `sparkcube design` proposes a few."
    )
