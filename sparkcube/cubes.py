"""Processes several cubes as one job."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from sparkcube.cube import Cube
from sparkcube.errors import SparkCubeError
from sparkcube.model.dimensions import Dimension
from sparkcube.model.sources import Location
from sparkcube.results.runs import Run


def process_all(cubes: Iterable[Cube], **options: Any) -> list[Run]:
    """Process the dimensions, each shared one once, and then each cube. A failure is a failed `Run`, not an error."""
    cubes, runs, kind = list(cubes), [], options.get("dimensions", "default")
    if (
        len(cubes) > 1
        and kind != "skip"
        and not options.get("errors")
        and "clear" not in options.get("type", "").lower()
    ):
        seen: list[tuple[Location, Dimension]] = []
        for cube in cubes:
            for dimension in cube.model.used_dimensions:
                if (cube.model.store, dimension) not in seen:
                    seen.append((cube.model.store, dimension))
                    # The cubes that need it will meet the same failure, and record it.
                    with suppress(SparkCubeError):
                        cube.process_dimension(dimension.name, kind, allow_empty=options.get("allow_empty", False))
        options = options | {"dimensions": "default" if kind == "full" else kind}
    for cube in cubes:
        try:
            runs.append(cube.process(**options))
        except SparkCubeError as error:
            if error.run is None:
                raise
            runs.append(error.run)
    return runs
