"""From a file or a dict to a model, collecting every problem on the way."""

import re
import zoneinfo
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from sparkcube.errors import UsageError
from sparkcube.model.calculations import Formulas
from sparkcube.model.cube import Calculation, Model
from sparkcube.model.dimensions import Dimension
from sparkcube.model.fields import Field
from sparkcube.model.groups import MeasureGroup
from sparkcube.model.hidden import Purpose, serving
from sparkcube.model.names import require_name, visible
from sparkcube.model.sources import Location
from sparkcube.modelfile.dimensions import resolve_dimension
from sparkcube.modelfile.document import Document, Place
from sparkcube.modelfile.groups import GroupResolver
from sparkcube.modelfile.locations import locate, substitute
from sparkcube.modelfile.scope import Scope
from sparkcube.modelfile.shape import check_shape
from sparkcube.modelfile.spec import CubeSpec, ErrorsSpec
from sparkcube.sql.expressions import ExpressionError
from sparkcube.words import find, suggest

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
        if not re.fullmatch(
            r"[^\W_][\w-]*" if store.is_path else r"[A-Za-z]\w*", spec.name, 0 if store.is_path else re.A
        ):
            raise ExpressionError("the name becomes a table's: start with a letter, then use letters, digits and _.")
    scope = Scope(document, spec, store, variables, overrides)
    dimensions: dict[str, Dimension] = {}
    for name, dimension in spec.dimensions.items():
        with document.at("dimensions", name):
            require_name(name, dimensions)
            dimensions[name] = resolve_dimension(scope, name, dimension)
    groups: dict[str, MeasureGroup] = {}
    for name, group in _aligned(spec):
        with document.at("measure_groups", name):
            require_name(name, groups)
            taken = [measure for other in groups.values() for measure in other.measures]
            groups[name] = GroupResolver(scope, name, group, dimensions).resolve(taken)
            _require_aligned(groups[name], groups)
    if not spec.measure_groups and not document.problems:
        document.report((), "'measure_groups' is missing. A cube needs at least one fact table.")
    model = Model(spec.name, store, _time_zone(document, spec), dimensions, groups, description=spec.description)
    return Loaded(_with_calculations(document, spec, model), document, scope.dated, spec, variables)


def _aligned(spec: CubeSpec) -> list[tuple[str, Any]]:
    """The groups, with roles and attributes that differ only in case spelt one way, so that they align."""
    seen: dict[str, list[str]] = {"dimensions": list(spec.dimensions), "attributes": []}
    out = []
    for name, group in spec.measure_groups.items():
        update = {}
        for kind, known in seen.items():
            written = getattr(group, kind)
            respelt = {find(key, known) or key: value for key, value in written.items()}
            update[kind] = respelt if len(respelt) == len(written) else written
            known.extend(written)
        out.append((name, group.model_copy(update=update)))
    return out


def _require_aligned(group: MeasureGroup, groups: dict[str, MeasureGroup]) -> None:
    for other in groups.values():
        for name in group.roles.keys() & other.roles.keys():
            if group.roles[name].dimension != other.roles[name].dimension:
                raise ExpressionError(f"the role {name} is another dimension in {other.name}. Rename one of the two.")
        for name in set(visible(group.attributes)) & other.attributes.keys():
            ours, theirs = (set(serving(name, g.attributes, Purpose.KEY, Purpose.ORDER)) for g in (group, other))
            if ours != theirs:
                raise ExpressionError(f"{name} needs the same 'key' and 'order_by' here as in {other.name}.")


def _time_zone(document: Document, spec: CubeSpec) -> str:
    if spec.time_zone.upper() == "UTC":
        return "UTC"
    zones = sorted(zoneinfo.available_timezones())
    zone = find(spec.time_zone, zones)
    if not zone:
        document.report(("time_zone",), f"there is no time zone '{spec.time_zone}'.{suggest(spec.time_zone, zones)}")
    return zone or "UTC"


def _with_calculations(document: Document, spec: CubeSpec, model: Model) -> Model:
    written = {name: Calculation(c.expr, c.description, c.format) for name, c in spec.calculations.items()}
    sound: dict[str, Calculation] = {}
    for name, calculation in written.items():
        with document.at("calculations", name):
            require_name(name, [*model.measures, *sound])
            Formulas(replace(model, calculations=written)).named(name)
            sound[name] = calculation
    return replace(model, calculations=sound)
