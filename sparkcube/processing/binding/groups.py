"""Checks a model against its real tables, and gives it their types."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from pyspark.sql import DataFrame

from sparkcube.compute.frames import named
from sparkcube.model.calculations import Formulas
from sparkcube.model.cube import Model
from sparkcube.model.fields import Expr, Field
from sparkcube.model.groups import Measure, MeasureGroup
from sparkcube.model.hidden import VALID_FROM
from sparkcube.model.layout import (
    DATE_TYPES,
    INTEGER_TYPES,
    DimensionLayout,
    GroupLayout,
    Layout,
    is_numeric,
    is_plain,
    lay_out_dimension,
    lay_out_group,
    link_key,
    measure_key,
    value_id,
    with_levels,
)
from sparkcube.model.names import Names, visible
from sparkcube.modelfile.document import Document, Place
from sparkcube.modelfile.load import Loaded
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
from sparkcube.processing.binding.dimensions import dimension_types

Tables = Mapping[str, DataFrame]
_UNFIT = ("float", "double", "binary", "timestamp", "timestamp_ntz")


def bind(loaded: Loaded, facts: Tables, members: Mapping[str, Tables]) -> Layout:
    """Raises a `ModelError` with every problem, those found at loading too. A table that is absent goes unchecked."""
    document, model = loaded.document.copy(), loaded.model
    member_types = {name: dimension_types(document, model.dimensions[name], t) for name, t in members.items()}
    binders = {name: _GroupBinder(document, loaded, model.groups[name], f, member_types) for name, f in facts.items()}
    model = replace(model, groups={name: binder.bind() for name, binder in binders.items()})
    _check_across_groups(document, model, binders)
    document.raise_problems()
    dimensions = {n: lay_out_dimension(model.dimensions[n], t, model.time_zone) for n, t in member_types.items()}
    return Layout(model, dimensions, {name: binder.lay_out(model, dimensions) for name, binder in binders.items()})


class _GroupBinder:
    def __init__(
        self,
        document: Document,
        loaded: Loaded,
        group: MeasureGroup,
        facts: DataFrame,
        member_types: Mapping[str, Mapping[str, str]],
    ) -> None:
        self.document, self.loaded, self.group, self.facts = document, loaded, group, facts
        self.place = ("measure_groups", group.name)
        self.names = Names.of_group(loaded.model.dimensions, group)
        self.types: dict[str, str] = {}
        for role in group.roles.values():
            for attribute, type_ in member_types.get(role.dimension, {}).items():
                self.types |= with_levels(Field(role.name, attribute), type_)
        # Typed NULLs stand in for the joins.
        self.frame = facts.selectExpr("*", *named({alias: f"CAST(NULL AS {t})" for alias, t in self.types.items()}))

    def bind(self) -> MeasureGroup:
        self._rows()
        self._aggregates()
        for place, group, field in self.loaded.dated:
            if group == self.group.name:
                self._require(place, field.base.alias, DATE_TYPES.__contains__, NOT_A_DATE)
        for field in self.names.keyed(self.group.partition_by):
            message = "a {} makes a partition of nearly every value. Use a date level, text or a whole number."
            self._require((*self.place, "partition_by"), field.alias, lambda type_: type_ not in _UNFIT, message)
        return replace(self.group, measures={n: self._timed(n, m) for n, m in self.group.measures.items()})

    def lay_out(self, model: Model, dimensions: Mapping[str, DimensionLayout]) -> GroupLayout:
        columns = {field.name.lower(): field.dataType.simpleString() for field in self.facts.schema}
        source_types = {name: columns[name] for name in self.group.columns}
        return lay_out_group(model, model.groups[self.group.name], dimensions, source_types, self.types)

    def _sound(self, place: Place, expr: Expr) -> bool:
        known = all(field.alias in self.types for field in expr.fields)
        return has_columns(self.document, place, expr, {"": self.facts}, self.group.name) and known

    def _require(self, place: Place, key: str, test: Callable[[str], object], message: str) -> bool:
        return require(self.document, place, self.types.get(key), test, message)

    def _rows(self) -> None:
        group, place = self.group, self.place
        exprs = {"@" + name: (attribute_place(place, name), a.expr) for name, a in group.attributes.items()}
        for key, expr in (("filter", group.filter), ("inserted", group.inserted), ("updated", group.updated)):
            exprs |= {key: ((*place, "filter" if key == "filter" else "batch_ids"), expr)} if expr else {}
        for name, role in group.roles.items():
            exprs |= {link_key(name, i): ((*place, "dimensions", name), expr) for i, expr in enumerate(role.inputs)}
        items = {key: Item(here, expr.sql) for key, (here, expr) in exprs.items() if self._sound(here, expr)}
        self.types |= types_of(self.document, self.frame, items)
        for name in group.attributes:
            if self._require(exprs["@" + name][0], "@" + name, is_plain, NOT_PLAIN):
                self.types |= with_levels(Field("", name), self.types["@" + name])
        self._require((*place, "filter"), "filter", "boolean".__eq__, "a filter is a condition, and this gives {}.")
        for key in ("inserted", "updated"):
            message = (
                "a batch id is a whole number, and this is {}. Use CAST(... AS BIGINT), or unix_micros for a time."
            )
            self._require((*place, "batch_ids"), key, lambda t: t in INTEGER_TYPES or t.endswith(",0)"), message)
        for name, role in group.roles.items():
            for i, to in enumerate([*role.to, *([Field(name, VALID_FROM)] if role.at else [])]):
                ours, theirs = self.types.get(link_key(name, i)), self.types.get(to.alias)
                if not (to.attribute == VALID_FROM and {ours, theirs} <= set(DATE_TYPES)):
                    require_comparable(self.document, (*place, "dimensions", name), ours, theirs)
                if to.level:
                    self._require((*place, "dimensions", name), to.base.alias, DATE_TYPES.__contains__, NOT_A_DATE)

    def _aggregates(self) -> None:
        places = {name: (*self.place, "measures", name) for name in self.group.measures}
        calls = [
            (places[n], c) for n, m in self.group.measures.items() for c in m.calls if self._sound(places[n], c.expr)
        ]
        items = {call.id: Item(place, call.expr.sql) for place, call in calls}
        self.types |= types_of(self.document, self.frame, items, aggregate=True)
        calls = [(place, call) for place, call in calls if self._require(place, call.id, is_plain, NOT_PLAIN)]
        states = {state.id: Item(place, state.sql) for place, call in calls for state in call.states}
        self.types |= types_of(self.document, self.frame, states, aggregate=True)
        values = {value_id(call.value): Item(place, call.value.sql) for place, call in calls if call.value}
        self.types |= types_of(self.document, self.frame, values)
        for key, item in values.items():
            self._require(item.place, key, lambda type_: is_plain(type_) or type_.startswith("struct<v0"), NOT_PLAIN)
        typed = {call.id: f"CAST(NULL AS {self.types[call.id]})" for _, call in calls}
        formulas = {
            measure_key(name): Item(places[name], measure.formula)
            for name, measure in self.group.measures.items()
            if all(call.id in typed for call in measure.calls)
        }
        self.types |= types_of(self.document, self.facts.selectExpr("1", *named(typed)), formulas)
        for key, item in formulas.items():
            self._require(item.place, key, is_plain, NOT_PLAIN)

    def _timed(self, name: str, measure: Measure) -> Measure:
        """A balance with its time settled: a dimension stands for its date, and a timestamp for its day."""
        time, place = measure.time, (*self.place, "measures", name)
        if time is None:
            return measure
        if measure.over_time == "average":
            self._require(place, measure_key(name), is_numeric, "an average over time needs a number, not {}.")
        if not time.attribute:
            own = [Field(time.role, a) for a in visible(self.names.roles[time.role].attributes)]
            dates = [field for field in own if self.types.get(field.alias) in DATE_TYPES]
            if len(dates) != 1:
                self.document.report(place, f"{time.role} has {len(dates)} date attributes. Name one in 'time'.")
                return measure
            time = dates[0]
        message = "'time' must be a date, or a number that rises with time and is in no hierarchy; this is {}."
        nested = time.role and any(
            time._replace(role="") in h[1:] for h in self.names.roles[time.role].hierarchies.values()
        )
        self._require(
            place, time.alias, lambda type_: type_ in DATE_TYPES or (is_numeric(type_) and not nested), message
        )
        is_timestamp = self.types.get(time.alias, "").startswith("timestamp")
        return replace(measure, time=time._replace(level="day") if is_timestamp else time)


def _check_across_groups(document: Document, model: Model, binders: Mapping[str, _GroupBinder]) -> None:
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
    formulas = Formulas(model, lambda term: is_numeric(types[measure_key(term.measure)]))
    items = {name: Item(("calculations", name), formulas.named(name)) for name in model.calculations}
    terms = {id_: f"CAST(NULL AS {types[measure_key(term.measure)]})" for id_, term in formulas.terms.items()}
    types_of(document, next(iter(binders.values())).facts.selectExpr("1", *named(terms)), items)
    for name in model.calculations:
        own = Formulas(model)
        own.named(name)
        for window in {w for term in own.terms.values() for w in term.windows if len(w.time) == 1}:
            require(document, ("calculations", name), types.get(window.time[0].alias), DATE_TYPES.__contains__,
                    "a time function follows a hierarchy or a date, and this is {}.")  # fmt: skip
