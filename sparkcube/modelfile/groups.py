"""Resolves a measure group."""

from dataclasses import replace
from functools import cache

from sparkcube.model.dimensions import Dimension
from sparkcube.model.fields import Expr, Field
from sparkcube.model.groups import Freeze, Measure, MeasureGroup
from sparkcube.model.measures import split_measure
from sparkcube.model.names import Names, reaches, require_name, split
from sparkcube.model.sources import Inbox
from sparkcube.modelfile.aggregations import Choices, Fields, choices_of, expand
from sparkcube.modelfile.document import Place
from sparkcube.modelfile.roles import resolve_roles
from sparkcube.modelfile.scope import Scope, check_format, fact_expression
from sparkcube.modelfile.spec import GroupSpec, MeasureSpec
from sparkcube.sql.expressions import ExpressionError, require_stable, rewrite
from sparkcube.words import Spellings, find


class GroupResolver:
    def __init__(self, scope: Scope, name: str, spec: GroupSpec, dimensions: dict[str, Dimension]) -> None:
        self.scope, self.spec, self.at = scope, spec, scope.document.at
        self.place = ("measure_groups", name)
        self.group = MeasureGroup(
            name=name,
            source=scope.source(spec.source, self.place, Inbox(scope.spec.name, name)),
            roles=resolve_roles(scope, name, spec, dimensions),
            attributes=scope.attributes(spec.attributes, self.place, fact_expression),
            keeps_detail=spec.storage == "detail",
            description=spec.description,
        )
        self.names = Names.of_group(dimensions, self.group)
        # Aggregations name the same few attributes over and over.
        self._named_levels = cache(self.names.levels)
        self._steps = cache(self._find_steps)

    def resolve(self, taken: Spellings) -> MeasureGroup:
        """`taken` has the measure names of the groups before this one, and gains those of this one."""
        spec, group = self.spec, self.group
        with self.at(*self.place, "filter"):
            group = replace(group, filter=self._row(spec.filter, (*self.place, "filter")) if spec.filter else None)
        with self.at(*self.place, "batch_ids"):
            if spec.batch_ids:
                updated = fact_expression(spec.batch_ids.updated) if spec.batch_ids.updated else None
                group = replace(group, inserted=fact_expression(spec.batch_ids.inserted), updated=updated)
        with self.at(*self.place, "partition_by"):
            fields = (f for name in spec.partition_by for f in self._levels(name, (*self.place, "partition_by")))
            group = replace(group, partition_by=tuple(dict.fromkeys(fields)))
        with self.at(*self.place, "freeze"):
            group = replace(group, freeze=self._freeze())
        with self.at(*self.place, "keep_last"):
            group = replace(group, keep_last=self._keep_last())
        measures: dict[str, Measure] = {}
        for name, measure in spec.measures.items():
            check_format(self.scope.document, (*self.place, "measures", name), measure.format)
            with self.at(*self.place, "measures", name):
                require_name(name, taken)
                measures[name] = self._measure(measure, (*self.place, "measures", name))
                taken.add(name)
        if not spec.measures and not self.scope.document.problems:
            self.scope.document.report(self.place, "a measure group needs 'measures', such as `rows: count(*)`.")
        return replace(group, measures=measures, aggregations=self._aggregations())

    def _freeze(self) -> Freeze | None:
        written = self.spec.freeze
        if written is None:
            return None
        if not self.spec.partition_by:
            raise ExpressionError("only partitions can be frozen. Add 'partition_by', such as a month.")
        if not (written.before or written.keep_open) and self.scope.document.problems:
            return None  # a faulty key has been reported and set aside
        if bool(written.before) == bool(written.keep_open):
            raise ExpressionError("write either `freeze: {before: 2024-01}` or `freeze: {keep_open: 24}`.")
        return Freeze(written.before, written.keep_open or 0)

    def _keep_last(self) -> int | None:
        if self.spec.keep_last and not self.spec.partition_by:
            raise ExpressionError("this counts partitions. Add 'partition_by', such as a month.")
        return self.spec.keep_last

    def _measure(self, spec: MeasureSpec, place: Place) -> Measure:
        formula, calls = split_measure(spec.expr, lambda text: self._row(text, place, aggregate=True))
        require_stable(formula)
        if bool(spec.over_time) != bool(spec.time):
            raise ExpressionError("a balance needs both 'over_time' and 'time', its date attribute or dimension.")
        time = self._time(spec.time, place) if spec.time else None
        return Measure(rewrite(formula, "".join), calls, spec.over_time, time, spec.description, spec.format)

    def _time(self, name: str, place: Place) -> Field:
        role = find(name, self.names.roles)
        if role and not find(name, self.names.attributes):
            return Field(role, "")  # its date attribute, which is known once types are
        return self._use(self.names.field(split(name)), place)

    def _aggregations(self) -> tuple[Fields, ...] | None:
        if self.spec.aggregations is None:
            return None
        entries: list[Choices] = []
        for i, entry in enumerate(self.spec.aggregations):
            place = (*self.place, "aggregations", i)
            for name in (*entry.attributes, *entry.cube, *entry.rollup):
                with self.at(*place):
                    self._levels(name, place)
            with self.at(*place):
                entries.append(choices_of(entry, self._named_levels, self._steps))
        with self.at(*self.place, "aggregations"):
            return expand(entries)
        return ()

    def _find_steps(self, name: str) -> list[Fields]:
        """A hierarchy is entered a level at a time."""
        fields = self._named_levels(name)
        return [fields[: n + 1] for n in range(len(fields))] if self.names.hierarchy(name) else [fields]

    def _row(self, text: str, place: Place, *, aggregate: bool = False) -> Expr:
        expr = fact_expression(text, self.names, aggregate=aggregate)
        for field in expr.fields:
            self._use(field, place)
        return expr

    def _levels(self, name: str, place: Place) -> Fields:
        return tuple(self._use(field, place) for field in self._named_levels(name))

    def _use(self, field: Field, place: Place) -> Field:
        if not reaches(self.group, field):
            raise ExpressionError(
                f"{field.name} is finer than the grain at which {self.group.name} links {field.role}."
            )
        if field.level:
            self.scope.dated.append((place, self.group.name, field))
        return field
