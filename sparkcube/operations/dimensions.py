"""Processes dimensions on their own, ahead of the cubes that share them."""

from collections.abc import Collection

from sparkcube.errors import ProcessError
from sparkcube.model.layout import lay_out_dimension
from sparkcube.planning.request import DIMENSION_TYPES, one_of, spelt
from sparkcube.processing.binding.dimensions import dimension_types
from sparkcube.processing.context import Context
from sparkcube.processing.dimensions.process import DimensionRun
from sparkcube.processing.pipeline import pin_dimensions
from sparkcube.results.runs import DimensionStep


def process_dimensions(context: Context, names: Collection[str], kind: str, allow_empty: bool) -> list[DimensionStep]:
    model, kind = context.model, one_of(kind, DIMENSION_TYPES, "a dimension")
    dimensions = [model.dimensions[spelt(name, model.dimensions, "dimension")] for name in names]
    steps = []
    with context.stage("process the dimensions"):
        for name, pins in pin_dimensions(context, dimensions).items():
            dimension, document = model.dimensions[name], context.loaded.document.copy()
            with context.explained(ProcessError, f"cannot check {name} against its tables"):
                types = dimension_types(document, dimension, {join: pinned.frame for join, pinned in pins.items()})
            document.raise_problems()
            layout = lay_out_dimension(dimension, types, model.time_zone)
            with context.explained(ProcessError, f"cannot read the stored dimension {name}"):
                stored = context.dimension(layout.table)
            steps.append(DimensionRun(context, dimension, layout, pins, True, allow_empty).process(stored, kind).step)
    return steps
