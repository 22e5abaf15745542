"""Checks what spans measure groups: attributes that they share, and calculations."""

from collections.abc import Mapping

from sparkcube.compute.frames import named
from sparkcube.model.calculations import check_calculations
from sparkcube.model.cube import Model
from sparkcube.model.formula_parser import FormulaParser
from sparkcube.model.layout import (
    DATE_TYPES,
    is_numeric,
    measure_key,
)
from sparkcube.model.terms import Term
from sparkcube.modelfile.document import Document
from sparkcube.processing.binding.analysis import (
    Item,
    attribute_place,
    require,
    types_of,
)
from sparkcube.processing.binding.groups import GroupBinder


def check_across_groups(document: Document, model: Model, binders: Mapping[str, GroupBinder]) -> None:
    first: dict[str, tuple[str, str]] = {}
    for name, binder in binders.items():
        for attribute in binder.group.attributes:
            if type_ := binder.types.get("@" + attribute):
                other, expected = first.setdefault(attribute, (name, type_))
                message = f"this is {{}} here but {expected} in {other}, so the groups cannot align on it. Cast one."
                require(document, attribute_place(binder.place, attribute), type_, expected.__eq__, message)
    if document.problems or not model.calculations:
        return
    types = {key: type_ for binder in binders.values() for key, type_ in binder.types.items()}
    parser = FormulaParser(model)
    formulas = {name: parser.parse(calculation.sql) for name, calculation in model.calculations.items()}
    checked = check_calculations(model, formulas, lambda term: is_numeric(types[measure_key(term.measure)]))
    layers: dict[int, dict[str, Item]] = {}
    for name, sql in checked.sound.items():
        layers.setdefault(sql.layer, {})[name] = Item(("calculations", name), sql.text)
        for time in sql.times:
            if len(time) == 1:
                message = "a time function follows a hierarchy or a date, and this is {}."
                require(document, ("calculations", name), types.get(time[0].alias), DATE_TYPES.__contains__, message)
    # A typed NULL stands in for each name that a calculation uses, so none is analysed twice.
    facts = next(iter(binders.values())).facts
    known = {name: types[measure_key(name)] for name in model.measures}
    for _, layer in sorted(layers.items()):
        items = {name: item for name, item in layer.items() if all(used in known for used in checked.uses[name])}
        nulls = {Term(used).id: f"CAST(NULL AS {known[used]})" for name in items for used in checked.uses[name]}
        known |= types_of(document, facts.selectExpr("1", *named(nulls)), items)
