"""From a file or a dict to a model, collecting every problem on the way."""

import re
import zoneinfo
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from sparkcube.errors import UsageError
from sparkcube.model.calculations import check_calculations
from sparkcube.model.cube import Calculation, Model
from sparkcube.model.dimensions import Dimension
from sparkcube.model.fields import Field
from sparkcube.model.formula_parser import FormulaParser
from sparkcube.model.formulas import Formula
from sparkcube.model.groups import MeasureGroup
from sparkcube.model.hidden import Hidden, Purpose
from sparkcube.model.names import require_name, visible
from sparkcube.model.sources import Location
from sparkcube.modelfile.checks import resolve_checks
from sparkcube.modelfile.dimensions import resolve_dimension
from sparkcube.modelfile.document import Document, Place
from sparkcube.modelfile.groups import GroupResolver
from sparkcube.modelfile.locations import locate, substitute
from sparkcube.modelfile.scope import Scope, check_format
from sparkcube.modelfile.shape import check_shape
from sparkcube.modelfile.spec import CubeSpec, ErrorsSpec
from sparkcube.sql.expressions import ExpressionError
from sparkcube.words import Spellings, find, suggest

Written = str | Path | Mapping[str, Any]


@dataclass(frozen=True)
class Loaded:
    """A model without its faulty parts, which `document.problems` lists."""

    model: Model
    document: Document
    dated: list[tuple[Place, str, Field]]
    spec: CubeSpec
    variables: Mapping[str, str]

    def with_errors(self, errors: Mapping[str, Any]) -> "Loaded":
        """The same model under other error rules."""
        try:
            overrides = ErrorsSpec.model_validate(errors)
        except ValidationError:
            raise UsageError(
                f"cannot use the error rules {dict(errors)}. The kinds are key_not_found, null_key and duplicate_key; "
                "each takes convert, discard or fail, or a mapping with 'action' and 'limit' (100, or 1%)."
            ) from None
        return _resolve(self.document, self.spec, self.variables, overrides)


def load(written: Written, variables: Mapping[str, str] | None = None) -> Loaded:
    document = Document(written)
    return _resolve(document, check_shape(document), variables or {}, ErrorsSpec())


def _resolve(document: Document, spec: CubeSpec, variables: Mapping[str, str], overrides: ErrorsSpec) -> Loaded:
    store = Location("", True)
    with document.at("store"):
        store = locate(substitute(spec.store, variables), document.folder)
    with document.at("name"):
        pattern = r"[^\W_][\w-]*" if store.is_path else r"[A-Za-z][A-Za-z0-9_]*"
        if not re.fullmatch(pattern, spec.name):
            raise ExpressionError("the name becomes a table's: start with a letter, then use letters, digits and _.")
    scope = Scope(document, spec, store, variables, overrides)
    dimensions: dict[str, Dimension] = {}
    dimension_names = Spellings()
    for name, dimension in spec.dimensions.items():
        with document.at("dimensions", name):
            require_name(name, dimension_names)
            dimensions[name] = resolve_dimension(scope, name, dimension)
            dimension_names.add(name)
    groups: dict[str, MeasureGroup] = {}
    group_names, measure_names, alignment = Spellings(), Spellings(), _Alignment()
    for name, group in _aligned(spec):
        with document.at("measure_groups", name):
            require_name(name, group_names)
            groups[name] = GroupResolver(scope, name, group, dimensions).resolve(measure_names)
            group_names.add(name)
            alignment.require(groups[name])
    if not spec.measure_groups and not document.problems:
        document.report((), "'measure_groups' is missing. A cube needs at least one fact table.")
    model = Model(spec.name, store, _time_zone(document, spec), dimensions, groups, description=spec.description)
    model = _with_calculations(document, spec, model)
    model = replace(model, checks=resolve_checks(document, spec, model))
    return Loaded(model, document, scope.dated, spec, variables)


def _aligned(spec: CubeSpec) -> list[tuple[str, Any]]:
    """The groups, with roles and attributes that differ only in case spelt one way, so that they align."""
    seen = {"dimensions": Spellings(spec.dimensions), "attributes": Spellings()}
    out = []
    for name, group in spec.measure_groups.items():
        update = {}
        for kind, known in seen.items():
            written = getattr(group, kind)
            respelt = {find(key, known) or key: value for key, value in written.items()}
            update[kind] = respelt if len(respelt) == len(written) else written
            known.update(written)
        out.append((name, group.model_copy(update=update)))
    return out


class _Alignment:
    """Holds each role and fact attribute to the meaning that it has in the first group with it."""

    def __init__(self) -> None:
        self._roles: dict[str, tuple[str, str]] = {}
        self._attributes: dict[str, tuple[str, set[str]]] = {}

    def require(self, group: MeasureGroup) -> None:
        for name, role in group.roles.items():
            other, dimension = self._roles.setdefault(name, (group.name, role.dimension))
            if role.dimension != dimension:
                raise ExpressionError(f"the role {name} is another dimension in {other}. Rename one of the two.")
        companions: dict[str, set[str]] = {name: set() for name in visible(group.attributes)}
        for name in group.attributes:
            if isinstance(name, Hidden) and name.purpose in (Purpose.KEY, Purpose.ORDER):
                companions[name.owner].add(name)
        for name, ours in companions.items():
            other, theirs = self._attributes.setdefault(name, (group.name, ours))
            if ours != theirs:
                raise ExpressionError(f"{name} needs the same 'key' and 'order_by' here as in {other}.")


def _time_zone(document: Document, spec: CubeSpec) -> str:
    if spec.time_zone.upper() == "UTC":
        return "UTC"
    zones = sorted(zoneinfo.available_timezones())
    zone = find(spec.time_zone, zones)
    if not zone:
        document.report(("time_zone",), f"there is no time zone '{spec.time_zone}'.{suggest(spec.time_zone, zones)}")
    return zone or "UTC"


def _with_calculations(document: Document, spec: CubeSpec, model: Model) -> Model:
    written: dict[str, Calculation] = {}
    taken = Spellings(model.measures)
    for name, each in spec.calculations.items():
        check_format(document, ("calculations", name), each.format)
        with document.at("calculations", name):
            require_name(name, taken)
            taken.add(name)
            written[name] = Calculation(each.expr, each.description, each.format)
    parser = FormulaParser(replace(model, calculations=written))
    formulas: dict[str, Formula] = {}
    for name, calculation in written.items():
        with document.at("calculations", name):
            formulas[name] = parser.parse(calculation.sql)
    checked = check_calculations(model, formulas)
    for name, fault in checked.faults.items():
        document.report(("calculations", name), str(fault))
    return replace(model, calculations={name: each for name, each in written.items() if name in checked.sound})
