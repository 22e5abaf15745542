"""Checks a dimension against its real tables, and finds the types of its attributes."""

from collections.abc import Mapping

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
    require,
    require_comparable,
    types_of,
)
from sparkcube.sql.quoting import quote
from sparkcube.words import fold


def dimension_types(document: Document, dimension: Dimension, tables: Mapping[str, DataFrame]) -> dict[str, str]:
    place = ("dimensions", dimension.name)
    links: dict[str, Item] = {}
    joinable = len(tables) == len(dimension.sources)
    for name, join in dimension.joins.items():
        for i, (ours, its) in enumerate(join.on):
            here: Place = (*place, "joins", name, "keys")
            theirs = Expr(f"{quote(fold(name))}.{quote(its)}", ((name, its),))
            joinable &= all([has_columns(document, here, e, tables, dimension.name) for e in (ours, theirs)])  # noqa: C419
            links |= {f"{name} {i} ours": Item(here, ours.sql), f"{name} {i} its": Item(here, theirs.sql)}
    items = {
        name: Item(here, attribute.expr.sql)
        for name, attribute in dimension.attributes.items()
        if has_columns(document, here := attribute_place(place, name), attribute.expr, tables, dimension.name)
    }
    if not joinable or not set(dimension.identity) <= items.keys():
        return {}
    types = types_of(document, joined(dimension, tables, on_anything=True), items | links)
    for key in (key for key in links if key.endswith(" ours")):
        require_comparable(document, links[key].place, types.get(key), types.get(key.removesuffix("ours") + "its"))
    for name, levels in dimension.hierarchies.items():
        for level in filter(lambda level: level.level, levels):
            require(
                document,
                (*place, "hierarchies", name),
                types.get(level.attribute),
                DATE_TYPES.__contains__,
                NOT_A_DATE,
            )
    return {
        n: types[n] for n, item in items.items() if require(document, item.place, types.get(n), is_plain, NOT_PLAIN)
    }
