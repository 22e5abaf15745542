"""Checks a whole model against its real tables, and lays it out with their types."""

from collections.abc import Mapping
from dataclasses import replace

from pyspark.sql import DataFrame

from sparkcube.errors import ProcessError
from sparkcube.model.cube import Model
from sparkcube.model.laying_out import lay_out_dimension
from sparkcube.model.layout import DimensionLayout, Layout
from sparkcube.modelfile.load import Loaded
from sparkcube.processing.binding.across_groups import check_across_groups
from sparkcube.processing.binding.dimensions import MemberTypes, dimension_types
from sparkcube.processing.binding.groups import GroupBinder
from sparkcube.processing.context import Context
from sparkcube.processing.pinning import MemberPins, Sources

Tables = Mapping[str, DataFrame]


def bind_sources(context: Context, sources: Sources) -> Layout:
    """The layout is kept for as long as the model and the tables' schemas stay the same."""
    facts = {name: pinned.frame for name, pinned in sources.facts.items()} | dict(sources.stand_ins)
    members = {name: {join: pinned.frame for join, pinned in own.items()} for name, own in sources.members.items()}
    frames = [*facts.values(), *(frame for own in members.values() for frame in own.values())]
    key = (context.model, [frame.schema for frame in frames])
    if context.memory.layout is None or context.memory.layout[0] != key:
        with context.explained(ProcessError, "cannot check the model against its tables"):
            context.memory.layout = key, _bind(context.loaded, facts, members)
    return context.memory.layout[1]


def bind_dimensions(context: Context, pins: MemberPins) -> dict[str, DimensionLayout]:
    """Without the facts."""
    model, document, layouts = context.model, context.loaded.document.copy(), {}
    for name, own in pins.items():
        with context.explained(ProcessError, f"cannot check {name} against its tables"):
            found = dimension_types(document, model.dimensions[name], {join: p.frame for join, p in own.items()})
        document.raise_problems()
        layouts[name] = lay_out_dimension(model.dimensions[name], found.types, model.time_zone)
    return layouts


def check(loaded: Loaded, facts: Tables, members: Mapping[str, Tables]) -> None:
    """Raises a `ModelError` with every problem, those found at loading too. A table that is absent goes unchecked."""
    _checked(loaded, facts, members)


def _bind(loaded: Loaded, facts: Tables, members: Mapping[str, Tables]) -> Layout:
    model, binders, member_types = _checked(loaded, facts, members)
    dimensions = {
        name: lay_out_dimension(model.dimensions[name], found.types, model.time_zone)
        for name, found in member_types.items()
    }
    return Layout(model, dimensions, {name: binder.lay_out(model, dimensions) for name, binder in binders.items()})


def _checked(
    loaded: Loaded, facts: Tables, members: Mapping[str, Tables]
) -> tuple[Model, dict[str, GroupBinder], dict[str, MemberTypes]]:
    document, model = loaded.document.copy(), loaded.model
    member_types = {name: dimension_types(document, model.dimensions[name], own) for name, own in members.items()}
    binders = {
        name: GroupBinder(document, loaded, group, facts[name], member_types)
        for name, group in model.groups.items()
        if name in facts
    }
    model = replace(model, groups={name: binder.bind() for name, binder in binders.items()})
    check_across_groups(document, model, binders)
    document.raise_problems()
    return model, binders, member_types
