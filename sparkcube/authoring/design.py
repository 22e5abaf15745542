"""Proposes aggregations from a sample of the data and, if given, sample questions."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import pyarrow.compute
from pydantic import BaseModel, ConfigDict, PositiveFloat, TypeAdapter, ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from sparkcube.authoring.naming import yaml
from sparkcube.compute.sample import Sample
from sparkcube.cube import Cube
from sparkcube.display.view import View
from sparkcube.errors import ProcessError, UsageError
from sparkcube.model.calculations import names_behind
from sparkcube.model.fields import Field
from sparkcube.model.formulas import fields_needed, walk
from sparkcube.model.layout import DATE_TYPES, Layout
from sparkcube.model.names import reaches, visible
from sparkcube.modelfile.spec import Names
from sparkcube.planning import design as choosing
from sparkcube.planning.design import Fields
from sparkcube.planning.request import Request
from sparkcube.processing.facts import Facts
from sparkcube.processing.pipeline import inspect
from sparkcube.querying.question import as_query_error
from sparkcube.querying.resolve import Resolver
from sparkcube.results.shown import Shown

SAMPLE_ROWS = 200_000
BYTES_PER_VALUE = 4


class _SampleQuestion(BaseModel):
    model_config = ConfigDict(extra="forbid")

    measures: Names = []
    by: Names = []
    where: str = ""
    weight: PositiveFloat = 1


@dataclass(frozen=True)
class GroupDesign:
    measure_group: str
    fact_rows: int
    budget_cells: int
    aggregations: list[tuple[list[str], int]]
    """Attributes, and estimated cells."""
    rows_read_now: float
    rows_read_after: float
    """By an average question."""
    unused: list[str]
    """Aggregations of the model that are the smallest for no question."""


@dataclass(frozen=True)
class Design(Shown):
    groups: list[GroupDesign]

    def __str__(self) -> str:
        lines = ["measure_groups:"]
        for g in self.groups:
            cells, gain = sum(n for _, n in g.aggregations), g.rows_read_now / max(g.rows_read_after, 1)
            lines += [
                f"  {yaml(g.measure_group)}:",
                f"    # About {cells:,} cells, in a budget of {g.budget_cells:,}, for {g.fact_rows:,} facts.",
                f"    # An average question would read {g.rows_read_after:,.0f} rows, against {g.rows_read_now:,.0f} "
                f"now: a gain of {gain:,.1f}x.",
                *(f"    # Unused in the present model: [{name}]" for name in g.unused),
                "    aggregations:" if g.aggregations else "    aggregations: []",
                *(f"      - [{', '.join(map(yaml, names))}]  # about {n:,} cells" for names, n in g.aggregations),
            ]
        return "\n".join(lines)

    def _views(self) -> list[View]:
        return [View("proposed aggregations", notes=str(self).splitlines())]


def design(cube: Cube, budget: str = "10%", questions: Path | None = None) -> Design:
    """`budget` is for each measure group: a number of cells, a share of its facts, or a size such as 50MB."""
    _cells(budget, 1, 1)
    asked, context = _read_questions(questions) if questions else None, cube.context()
    prepared = inspect(context, Request(allow_empty=True))
    layout, groups = prepared.opening.layout, []
    for name, observation in prepared.observations.items():
        rows = sum(task.found.tally.rows for task in prepared.tasks if task.group == name)
        weights = _usual_questions(layout, name) if asked is None else _weights(layout, name, asked)
        if rows and weights:
            with context.explained(ProcessError, f"cannot sample {name}"), context.stage("sample the facts"):
                groups.append(_design_group(observation.facts, rows, weights, budget))
    if not groups:
        raise UsageError("there is nothing to design for: no measure group has both facts and a question.")
    return Design(groups)


def _design_group(facts: Facts, rows: int, questions: Mapping[Fields, float], budget: str) -> GroupDesign:
    star = facts.star
    stored, names, by = star.layout.groups[star.name], star.layout.names(star.name), frozenset(star.group.partition_by)
    present = {
        frozenset(f for f in a.fields if not f.hidden): a.name for a in stored.aggregations.values() if not a.value
    }
    fields = names.keyed(by.union(*questions, *present))
    sampled = star.narrow(facts.pinned().frame).sample(min(1.0, SAMPLE_ROWS / rows), seed=1)
    sample = Sample(star.rows(sampled, fields).limit(4 * SAMPLE_ROWS), fields)

    def size(each: Fields) -> int:
        counts = sample.group_sizes(names.keyed(each))
        singles = pyarrow.compute.sum(pyarrow.compute.equal(counts, 1)).as_py() or 0
        return max(choosing.estimate_cells(len(counts), singles, sample.rows, rows), 1)

    def answers(aggregation: Fields, question: Fields) -> bool:
        return all(
            field in aggregation or any(stored.holds(held, field) for held in aggregation | by) for field in question
        )

    cells = _cells(budget, rows, len(star.group.states) + 5)
    chosen, now = choosing.choose(questions, size, rows, cells, answers), {each: size(each) for each in present}
    used = choosing.in_use(questions, now, answers)
    proposed = [
        ([_written(star.layout, star.name, f, each) for f in sorted(each - by)], n) for each, n in chosen.items()
    ]
    before, after = (choosing.reading(questions, sizes, rows, answers) for sizes in (now, chosen))
    return GroupDesign(
        star.name, rows, cells, proposed, before, after, [n for each, n in present.items() if each not in used]
    )


def _written(layout: Layout, group: str, field: Field, beside: Iterable[Field]) -> str:
    """A level of several hierarchies is qualified by the one whose levels above it are there."""
    names, beside = layout.names(group), set(beside) | set(layout.model.groups[group].partition_by)
    holders = {
        h: levels
        for h in (names.roles[field.role].hierarchies if field.role else ())
        if field in (levels := names.hierarchy([field.role, h]) or ())
    }
    if len(holders) < 2:
        return field.name
    best = min(holders, key=lambda h: len(set(holders[h][: holders[h].index(field)]) - beside))
    return f"{field.role}.{best}.{field._replace(role='').name}"


def _usual_questions(layout: Layout, name: str) -> dict[Fields, float]:
    """With no sample: each attribute alone, and each pair at a lower weight."""
    group, names, types = layout.model.groups[name], layout.names(name), layout.groups[name].types
    singles: list[Fields] = []
    for role, dimension in names.roles.items():
        paths = [names.hierarchy([role, hierarchy]) or () for hierarchy in dimension.hierarchies]
        singles += [frozenset(levels[: n + 1]) for levels in paths for n in range(len(levels))]
        singles += [
            frozenset([f])
            for a in visible(dimension.attributes)
            if all((f := Field(role, a)) not in p for p in [(), *paths])
        ]
    singles += [frozenset([Field("", attribute)]) for attribute in visible(group.attributes)]
    singles = [
        frozenset(f._replace(level="month") if types[f.alias] in DATE_TYPES and not f.level else f for f in s)
        for s in singles
    ]
    singles = [single for single in singles if all(reaches(group, field) for field in single)]
    pairs = {a | b: 2 / len(singles) for a, b in itertools.combinations(singles[:40], 2)}
    return pairs | dict.fromkeys([frozenset(), *singles], 1.0)


def _weights(layout: Layout, name: str, asked: Iterable[_SampleQuestion]) -> dict[Fields, float]:
    model, resolver, weights = layout.model, Resolver(layout), Counter[Fields]()
    group = model.groups[name]
    for question in asked:
        with as_query_error():
            formulas = [resolver.value(text).formula for text in question.measures]
            used = names_behind(resolver.parser, formulas)
            parts = [*(key.expr for key in resolver.keys(question.by)), *resolver.where(question.where)]
        fields = {field for part in parts for field in part.fields}
        formulas += [resolver.parser.calculation(each) for each in used if each in model.calculations]
        fields.update(field for formula in formulas for part in walk(formula) for field in fields_needed(part))
        own = [group.measures[each] for each in used if each in group.measures]
        # A condition on a level does not bring those above it, but an aggregation does.
        for field in list(fields):
            fields.update(resolver.names.levels(_written(layout, name, field, fields)) if reaches(group, field) else ())
        if (own or not question.measures) and all(reaches(group, field) for field in fields):
            weights[frozenset({*fields, *(measure.time for measure in own if measure.time)})] += question.weight  # type: ignore[assignment]
    return dict(weights)


def _read_questions(file: Path) -> list[_SampleQuestion]:
    try:
        return TypeAdapter(list[_SampleQuestion]).validate_python(YAML(typ="safe").load(file.read_bytes()))
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}.") from None
    except (YAMLError, ValidationError) as error:
        first = error.errors()[0] if isinstance(error, ValidationError) else None
        detail = f"{'.'.join(map(str, first['loc']))} {first['msg']}".strip() if first else " ".join(str(error).split())
        raise UsageError(
            f"{file} must be a YAML list of questions, with measures, by, where and weight: {detail}."
        ) from None


def _cells(budget: str, rows: int, columns: int) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*(%|[kmg]b|)", re.sub(r"[_]|,(?=\d{3})", "", budget.strip().lower()))
    if not match:
        raise UsageError(
            f"the budget is a number of cells, a share such as 10%, or a size such as 50MB; not '{budget}'."
        )
    if match[2] in ("", "%"):
        return int(float(match[1]) * (rows / 100 if match[2] else 1))
    return int(float(match[1]) * 1000 ** ("kmg".index(match[2][0]) + 1) / (BYTES_PER_VALUE * columns))
