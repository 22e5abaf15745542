"""Expands `cube` and `rollup` into grouping sets."""

import itertools
import math
from collections.abc import Callable

from sparkcube.model.fields import Field
from sparkcube.model.names import Names
from sparkcube.modelfile.spec import AggregationSpec
from sparkcube.sql.expressions import ExpressionError

MAX_AGGREGATIONS = 1024

Fields = tuple[Field, ...]


def expand(spec: AggregationSpec, names: Names, levels: Callable[[str], Fields]) -> list[Fields]:
    """The sets of one entry. `levels` resolves a name to itself and the levels above it."""

    def steps(name: str) -> list[Fields]:
        """A hierarchy is entered a level at a time."""
        fields = levels(name)
        return [fields[: n + 1] for n in range(len(fields))] if names.hierarchy(name) else [fields]

    choices: list[list[Fields]] = [[levels(name)] for name in spec.attributes]
    choices += [[(), *steps(name)] for name in spec.cube]
    choices.append([(), *itertools.accumulate(step for name in spec.rollup for step in steps(name))])
    require_few(math.prod(map(len, choices)))
    return [tuple(dict.fromkeys(itertools.chain(*chosen))) for chosen in itertools.product(*choices)]


def require_few(count: int) -> None:
    if count > MAX_AGGREGATIONS:
        raise ExpressionError(
            f"this makes {count:,} aggregations; the limit is {MAX_AGGREGATIONS:,} for a measure group. "
            "One list of attributes also answers for all its subsets, and `sparkcube design` proposes a few."
        )
