"""Resolves the checks of a model."""

from collections.abc import Sequence

from sparkcube.model.checks import parse_expectation
from sparkcube.model.cube import Check, Model
from sparkcube.model.fields import Field
from sparkcube.model.filters import over_attributes
from sparkcube.model.formula_parser import FormulaParser
from sparkcube.model.formulas import Formula, names_in, uses
from sparkcube.model.names import Names, reaches, require_name
from sparkcube.model.terms import Term
from sparkcube.modelfile.document import Document
from sparkcube.modelfile.spec import CubeSpec
from sparkcube.sql.expressions import ExpressionError
from sparkcube.words import Spellings


def resolve_checks(document: Document, spec: CubeSpec, model: Model) -> dict[str, Check]:
    checks, taken = {}, Spellings()
    parser, names = FormulaParser(model), Names.of_cube(model)
    for name, written in spec.checks.items():
        with document.at("checks", name):
            require_name(name, taken)
            taken.add(name)
            check = Check(written.expect, tuple(written.by), written.where, written.on_failure, written.description)
            condition = parse_expectation(parser, check.expect, parser.parse).condition
            _require_able_to_fail(model, condition, fields_of(names, check))
            checks[name] = check
    return checks


def fields_of(names: Names, check: Check) -> list[Field]:
    """Those of its `by` and its `where`."""
    fields = [field for text in check.by for field in names.levels(text)]
    return [*fields, *(over_attributes(check.where, names.field).fields if check.where else ())]


def _require_able_to_fail(model: Model, condition: Formula, fields: Sequence[Field]) -> None:
    """NULL passes, so a measure that is NULL in every row would make a check that guards nothing."""
    if not names_in(condition):
        raise ExpressionError("'expect' is a condition on measures, such as `revenue >= 0`, and this names none.")
    groups = model.measures
    for term in uses(condition, Term("")):
        if isinstance(term.subject, str) and term.subject in groups and not term.scopes:
            group = groups[term.subject]
            if unreached := [field.name for field in fields if not reaches(group, field)]:
                raise ExpressionError(
                    f"{term.subject} would be NULL in every row, as {group.name} does not reach {unreached[0]}. "
                    f"Leave that out, or write ignoring({term.subject}, {unreached[0]})."
                )
