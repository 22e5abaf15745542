"""Checks what spans measure groups: attributes that they share, and calculations."""

from collections.abc import Mapping

from pyspark.sql import DataFrame

from sparkcube.compute.frames import named
from sparkcube.model.calculations import check_calculations
from sparkcube.model.checks import parse_expectation
from sparkcube.model.cube import Model
from sparkcube.model.filters import parse_filters
from sparkcube.model.formula_parser import FormulaParser
from sparkcube.model.formula_sql import Sql, typed_like, write
from sparkcube.model.formulas import Formula, Within, fields_named, filters_of, walk
from sparkcube.model.layout import (
    DATE_TYPES,
    is_numeric,
    measure_key,
)
from sparkcube.model.names import Names
from sparkcube.model.terms import Ignoring, Narrowed, Term, Window
from sparkcube.modelfile.document import Document, Place
from sparkcube.planning.window import is_period_name
from sparkcube.processing.binding.analysis import (
    NOT_A_DATE,
    Item,
    attribute_place,
    require,
    types_of,
)
from sparkcube.processing.binding.formats import require_suited
from sparkcube.processing.binding.groups import GroupBinder


def check_across_groups(document: Document, model: Model, binders: Mapping[str, GroupBinder]) -> None:
    first: dict[str, tuple[str, str]] = {}
    for name, binder in binders.items():
        for attribute in binder.group.attributes:
            if type_ := binder.types.get("@" + attribute):
                other, expected = first.setdefault(attribute, (name, type_))
                message = f"this is {{}} here but {expected} in {other}, so the groups cannot align on it. Cast one."
                require(document, attribute_place(binder.place, attribute), type_, expected.__eq__, message)
    for name, group in model.groups.items():
        before = group.freeze.before if group.freeze else ""
        if before and any(field.level for field in group.partition_by) and not is_period_name(before):
            message = f"'{before}' is no period. Write it as 2024, 2024-Q1, 2024-01 or 2024-01-15."
            document.report(("measure_groups", name, "freeze"), message)
    if document.problems or not (model.calculations or model.checks):
        return
    types = {key: type_ for binder in binders.values() for key, type_ in binder.types.items()}
    parser = FormulaParser(model)
    formulas = {name: parser.parse(calculation.sql) for name, calculation in model.calculations.items()}
    checked = check_calculations(model, formulas, lambda term: is_numeric(types[measure_key(str(term.subject))]))
    facts = next(iter(binders.values())).facts
    _check_scopes(document, {("calculations", name): formula for name, formula in formulas.items()}, types, facts)
    layers: dict[int, dict[str, Item]] = {}
    for name, sql in checked.sound.items():
        layers.setdefault(sql.layer, {})[name] = Item(("calculations", name), sql.text)
    # A typed NULL stands in for each name that a calculation uses, so none is analysed twice.
    known = {name: types[measure_key(name)] for name in model.measures}
    for _, layer in sorted(layers.items()):
        items = {name: item for name, item in layer.items() if all(used in known for used in checked.uses[name])}
        nulls = {Term(used).id: f"CAST(NULL AS {known[used]})" for name in items for used in checked.uses[name]}
        known |= types_of(document, facts.selectExpr("1", *named(nulls)), items)
    for name, calculation in model.calculations.items():
        require_suited(document, ("calculations", name), calculation.format, known.get(name))
    if not document.problems:
        _check_checks(document, parser, known, types, facts)


def _check_checks(
    document: Document, parser: FormulaParser, known: Mapping[str, str], types: Mapping[str, str], facts: DataFrame
) -> None:
    """`known` has the type of each measure and calculation."""
    names, formulas, items = Names.of_cube(parser.model), dict[Place, Formula](), {}

    def null(term: Term) -> Sql:
        if isinstance(term.subject, str):
            return Sql(f"CAST(NULL AS {known[term.subject]})", 1)
        return typed_like(term.subject, write(term.subject.formula, Term(""), null))

    for name, check in parser.model.checks.items():
        place, condition = ("checks", name), parse_expectation(parser, check.expect, parser.parse).condition
        by = tuple(field for text in check.by for field in names.levels(text))
        where = parse_filters(check.where, names.field) if check.where else ()
        formulas[place] = Within(Narrowed(where), Within(Ignoring(by), condition))
        with document.at(*place):
            items[name] = Item(place, write(condition, Term(""), null).text)
    _check_scopes(document, formulas, types, facts)
    for name, type_ in types_of(document, facts, items).items():
        require(document, items[name].place, type_, "boolean".__eq__, "'expect' takes a condition, not {}.")


def _check_scopes(
    document: Document, formulas: Mapping[Place, Formula], types: Mapping[str, str], facts: DataFrame
) -> None:
    """The dates that calculations follow, the levels that they name, and their conditions."""
    conditions: dict[str, Item] = {}
    nulls: dict[str, str] = {}
    for place, formula in formulas.items():
        for part in walk(formula):
            fields, filters = fields_named(part), filters_of(part)
            for level in (field for field in fields if field.level):
                require(document, place, types.get(level.base.alias), _is_date, NOT_A_DATE)
            if all(field.alias in types for each in filters for field in each.fields):
                conditions |= {f"{place} {each.sql}": Item(place, f"({each.sql})") for each in filters}
                nulls |= {f.alias: f"CAST(NULL AS {types[f.alias]})" for each in filters for f in each.fields}
            if isinstance(part, Within) and isinstance(part.scope, Window) and part.scope.time.date:
                message = "a time function follows a hierarchy or a date, and this is {}."
                require(document, place, types.get(part.scope.time.date.alias), _is_date, message)
    for key, type_ in types_of(document, facts.selectExpr("1", *named(nulls)), conditions).items():
        place = conditions[key].place
        what = "FILTER" if place[0] == "calculations" else "a check's 'where', like FILTER,"
        require(document, place, type_, "boolean".__eq__, what + " takes a condition, not {}.")


def _is_date(type_: str) -> bool:
    return type_ in DATE_TYPES
