"""Processes several cubes as one job."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from sparkcube.cube import Cube
from sparkcube.errors import SparkCubeError
from sparkcube.model.dimensions import Dimension
from sparkcube.model.sources import Location
from sparkcube.planning.request import DIMENSION_TYPES_IN_A_RUN, DimensionType, Request, one_of
from sparkcube.results.runs import ProcessType, Run


def process_all(cubes: Iterable[Cube], **options: Any) -> list[Run]:
    """Process the dimensions, each shared one once, and then each cube. A failure is a failed `Run`, not an error."""
    cubes, runs = list(cubes), []
    request = Request(
        one_of(options.get("type", "default"), ProcessType, "a cube"),
        dimensions=one_of(options.get("dimensions", "default"), DIMENSION_TYPES_IN_A_RUN, "dimensions"),
        allow_empty=options.get("allow_empty", False),
    )
    shares = len(cubes) > 1 and request.reads_sources and request.dimensions != DimensionType.SKIP
    if shares and not options.get("errors"):
        _process_dimensions(cubes, request)
        if request.dimensions == DimensionType.FULL:
            options = options | {"dimensions": DimensionType.DEFAULT}
    for cube in cubes:
        try:
            runs.append(cube.process(**options))
        except SparkCubeError as error:
            if error.run is None:
                raise
            runs.append(error.run)
    return runs


def _process_dimensions(cubes: Sequence[Cube], request: Request) -> None:
    seen: list[tuple[Location, Dimension]] = []
    for cube in cubes:
        for dimension in cube.model.used_dimensions:
            # Each cube accepts a change to a rigid attribute for itself.
            accepts = dimension.rigid and request.dimensions == DimensionType.FULL
            if accepts or (cube.model.store, dimension) not in seen:
                seen.append((cube.model.store, dimension))
                # The cubes that need it will meet the same failure, and record it.
                with suppress(SparkCubeError):
                    cube.process_dimension(dimension.name, request.dimensions, allow_empty=request.allow_empty)
