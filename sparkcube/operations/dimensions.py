"""Processes a dimension on its own, ahead of the cubes that share it."""

from sparkcube.operations.generations import require_not_frozen_with
from sparkcube.planning.request import DIMENSION_TYPES_ALONE, DimensionType, Request, one_of, spelt
from sparkcube.processing.binding.cube import bind_dimensions
from sparkcube.processing.context import Context
from sparkcube.processing.dimensions.process import process_dimensions
from sparkcube.processing.inboxes import with_inboxes
from sparkcube.processing.pinning import pin_dimensions
from sparkcube.processing.safety import require_safe_store
from sparkcube.results.runs import DimensionStep


def process_dimension(context: Context, name: str, type_: str, *, allow_empty: bool) -> DimensionStep:
    request = Request(dimensions=one_of(type_, DIMENSION_TYPES_ALONE, "a dimension"), allow_empty=allow_empty)
    name = spelt(name, context.model.dimensions, "dimension")
    with context.stage("process the dimensions"):
        cube = context.stored()
        require_safe_store(context, cube)
        context = with_inboxes(context)
        pins = pin_dimensions(context, [context.model.dimensions[name]])
        layouts = bind_dimensions(context, pins)
        if request.dimensions == DimensionType.CLEAR:
            require_not_frozen_with(context, name, context.dimension(layouts[name].table))
        return process_dimensions(context, request, cube.state, layouts, pins, write=True)[name].step
