"""One self-contained HTML page about a cube."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import jinja2

from sparkcube.errors import UsageError
from sparkcube.model.cube import Model
from sparkcube.model.groups import MeasureGroup
from sparkcube.model.names import visible
from sparkcube.results.findings import CheckResult
from sparkcube.results.runs import Run
from sparkcube.results.status import PartitionStatus, Status
from sparkcube.words import counted

WIDTH = 960


@dataclass(frozen=True)
class Box:
    x: float
    y: float
    title: str
    note: str
    hint: str = ""
    parent: "Box | None" = None


def render(
    model: Model,
    status: Status,
    runs: Sequence[Run],
    sizes: Mapping[str, Mapping[str, int]],
    errors: Sequence[Sequence[object]],
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("sparkcube.display", "."), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["n"] = "{:,}".format
    maps = {name: _rows_of([p for p in status.partitions if p.measure_group == name]) for name in model.groups}
    return environment.get_template("report.html").render(
        model=model,
        status=status,
        now=datetime.now(UTC),
        stars={name: _star(model, group, status) for name, group in model.groups.items()},
        maps=maps,
        look=_look,
        looks=Counter(map(_look, status.partitions)),
        runs=runs,
        longest=max((run.seconds for run in runs), default=0) or 1,
        sizes={name: sorted(own.items(), key=lambda item: -item[1]) for name, own in sizes.items()},
        errors=errors,
        checks=_checks(model, runs),
        width=WIDTH,
    )


def _checks(model: Model, runs: Sequence[Run]) -> list[tuple[str, str, CheckResult | None]]:
    """Each with what it expects, and its result in the last run that evaluated checks."""
    results = {check.check: check for check in next((run.checks for run in runs if run.checks), [])}
    expected = {name: check.expect for name, check in model.checks.items()}
    expected |= {name: result.expect for name, result in results.items()}
    return [(name, expect, results.get(name)) for name, expect in expected.items()]


def write(path: Path, page: str) -> None:
    try:
        path.write_text(page, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}.") from None


def _look(partition: PartitionStatus) -> str:
    return "stale" if partition.stale and partition.state != "unprocessed" else partition.state.replace(" ", "-")


def _rows_of(partitions: Sequence[PartitionStatus]) -> dict[str, list[PartitionStatus]]:
    """A row for each year where partitions are periods; otherwise one."""
    rows: dict[str, list[PartitionStatus]] = {}
    for each in partitions:
        dated = each.partition[:4].isdigit() and each.partition[4:5] in ("-", "/")
        rows.setdefault(each.partition[:4] if dated else "", []).append(each)
    return rows


def _star(model: Model, group: MeasureGroup, status: Status) -> tuple[list[Box], float]:
    """The fact in the middle and its roles on both sides, each with what lies behind it further out; and the height."""
    members = {each.dimension: counted(each.members, "member") for each in status.dimensions}
    direct = [role for role in group.roles.values() if not role.via]

    def behind(name: str) -> list[tuple[str, str]]:
        joins = [(join, "joined table") for join in model.dimensions[group.roles[name].dimension].joins]
        further = [role for role in group.roles.values() if role.via == name]
        return joins + [box for role in further for box in ((role.name, f"through {name}"), *behind(role.name))]

    sides = [direct[: math.ceil(len(direct) / 2)], direct[math.ceil(len(direct) / 2) :]]
    slots = [sum(max(len(behind(role.name)), 1) for role in side) for side in sides]
    height = 62 * max(*slots, 1) + 10
    rows = sum(p.rows for p in status.partitions if p.measure_group == group.name)
    fact = Box(WIDTH / 2, height / 2, group.name, counted(rows, "row"), ", ".join(group.measures))
    boxes = [fact]
    for sign, side, count in zip((-1, 1), sides, slots, strict=True):
        y = (height - 62 * count) / 2 + 31
        for role in side:
            outer, dimension = behind(role.name), model.dimensions[role.dimension]
            note = members.get(dimension.name, dimension.name)
            box = Box(
                WIDTH / 2 + sign * 205,
                y + 31 * max(len(outer) - 1, 0),
                role.name,
                note,
                ", ".join(visible(dimension.attributes)),
                fact,
            )
            boxes += [box, *(Box(WIDTH / 2 + sign * 395, y + 62 * i, *own, parent=box) for i, own in enumerate(outer))]
            y += 62 * max(len(outer), 1)
    return boxes, height
