"""Checks a dimension against its real tables, and finds the types of its attributes."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from pyspark.sql import DataFrame

from sparkcube.compute.members import joined
from sparkcube.model.dimensions import Dimension
from sparkcube.model.fields import Expr
from sparkcube.model.layout import DATE_TYPES, is_plain
from sparkcube.modelfile.document import Document, Place
from sparkcube.processing.binding.analysis import (
    NOT_A_DATE,
    NOT_PLAIN,
    Item,
    attribute_place,
    has_columns,
    padded_items,
    require,
    require_comparable,
    types_of,
)
from sparkcube.processing.binding.formats import require_suited
from sparkcube.sql.quoting import quote
from sparkcube.words import fold


@dataclass(frozen=True)
class MemberTypes:
    types: dict[str, str] = field(default_factory=dict)
    """By attribute; one with a problem has none."""
    padded: set[str] = field(default_factory=set)
    """The attributes that are a CHAR."""


def dimension_types(document: Document, dimension: Dimension, tables: Mapping[str, DataFrame]) -> MemberTypes:
    place = ("dimensions", dimension.name)
    links: list[tuple[Item, Item]] = []
    joinable = len(tables) == len(dimension.sources)
    for name, join in dimension.joins.items():
        for ours, its in join.on:
            here: Place = (*place, "joins", name, "keys")
            theirs = Expr(f"{quote(fold(name))}.{quote(its)}", ((name, its),))
            for expr in (ours, theirs):
                joinable &= has_columns(document, here, expr, tables, dimension.name)
            links.append((Item(here, ours.sql), Item(here, theirs.sql)))
    items = {
        name: Item(here, attribute.expr.sql)
        for name, attribute in dimension.attributes.items()
        if has_columns(document, here := attribute_place(place, name), attribute.expr, tables, dimension.name)
    }
    if not joinable or not set(dimension.identity) <= items.keys():
        return MemberTypes()
    frame = joined(dimension, tables, on_anything=True)
    for ours_item, its_item in links:
        sides = types_of(document, frame, {"ours": ours_item, "its": its_item})
        require_comparable(document, ours_item.place, sides.get("ours"), sides.get("its"))
    types = types_of(document, frame, items)
    for name, levels in dimension.hierarchies.items():
        for level in filter(lambda level: level.level, levels):
            here = (*place, "hierarchies", name)
            require(document, here, types.get(level.attribute), DATE_TYPES.__contains__, NOT_A_DATE)
    for name, item in items.items():
        require_suited(document, item.place, dimension.attributes[name].format, types.get(name))
    sound = {n: item for n, item in items.items() if require(document, item.place, types.get(n), is_plain, NOT_PLAIN)}
    return MemberTypes({name: types[name] for name in sound}, padded_items(frame, sound))
