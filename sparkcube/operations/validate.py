"""Checks a model against its real tables, reporting every problem at once."""

from dataclasses import replace

from pyspark.sql import DataFrame

from sparkcube.errors import SourceError
from sparkcube.lake.session import side_by_side
from sparkcube.model.sources import Source
from sparkcube.modelfile.document import Place
from sparkcube.processing.binding.groups import bind
from sparkcube.processing.context import Context


def validate(context: Context) -> None:
    model, document = context.model, context.loaded.document.copy()
    places: dict[tuple[str, str | None], tuple[Place, Source]] = {}
    for name, group in model.groups.items():
        places[name, None] = ("measure_groups", name, "source"), group.source
    for name, dimension in model.dimensions.items():
        for join, source in dimension.sources.items():
            places[name, join] = ("dimensions", name, *(("joins", join) if join else ()), "source"), source

    def read(key: tuple[str, str | None]) -> DataFrame | None:
        place, source = places[key]
        try:
            # A location with no name has had its problem reported.
            return context.pin(source).frame if source.location.name else None
        except SourceError as error:
            document.report(place, str(error))
            return None

    frames = {key: f for key, f in zip(places, side_by_side(context.spark, read, places), strict=True) if f is not None}
    facts = {name: frame for (name, join), frame in frames.items() if join is None}
    members = {
        d: {join: f for (name, join), f in frames.items() if name == d and join is not None} for d in model.dimensions
    }
    with context.explained(SourceError, "cannot check the model against its tables"):
        bind(replace(context.loaded, document=document), facts, members)
