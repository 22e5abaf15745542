"""Finds which partitions the changed members reach."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from pyspark.sql import DataFrame, Row

from sparkcube.compute import frames
from sparkcube.compute.impact import awaiting, touched, using_edited
from sparkcube.compute.star import Star
from sparkcube.lake.cube_table import Overlay
from sparkcube.model.fields import Field
from sparkcube.model.layout import is_plain, link_key, subtracts
from sparkcube.planning.changes import Impact
from sparkcube.processing.facts import Facts
from sparkcube.processing.observing.members import MemberChanges
from sparkcube.processing.retries import SourceMoved
from sparkcube.shortcuts import Shortcut
from sparkcube.sql.quoting import literal
from sparkcube.store.names import ERRORS
from sparkcube.store.state import GroupState, KeyErrorKind, Partition, Reading, Tally
from sparkcube.words import counted

ByRole = dict[str, dict[int, Impact]]
"""By role, and then by partition."""


def late_arrivals(facts: Facts, cube: Overlay, members: MemberChanges, partitions: Collection[Partition]) -> ByRole:
    """The stored key errors tell, so no fact is read."""
    types, out = facts.star.layout.groups[facts.star.name].types, {}
    for change in members.changes:
        role = change.role
        waiting = [p for p in partitions if p.errors.get(KeyErrorKind(role.name, "key_not_found"))]
        if change.added and waiting:
            errors = facts.layer(cube, ERRORS, waiting).where(f"_role = {literal(role.name)}")
            key_types = [types[link_key(role.name, i)] for i in range(len(role.key))]
            counts = awaiting(errors, change, key_types).collect()
            out[role.name] = _impacts(counts, role.name, "arrived", "had been Unknown")
    return out


def edits(star: Star, rows: DataFrame, members: MemberChanges, expected: Mapping[int, Tally] | None) -> ByRole:
    """Where no version pins the rows, each look at them must find the `expected` tallies, or it proves nothing."""
    out = {}
    for change in members.edited:
        counts = using_edited(star, rows, change, tallied=expected is not None).collect()
        if expected is not None:
            seen = {row[0]: Tally(*row[3:]) for row in counts}
            if any(seen.get(id_, Tally()) != tally for id_, tally in expected.items()):
                raise SourceMoved([star.name])
        out[change.role.name] = _impacts(counts, change.role.name, "changed or left", "with such a member")
    return out


def fetched_facts(
    facts: Facts, read: Reading, members: MemberChanges, built: Collection[Partition]
) -> DataFrame | None:
    """Those of the changed members, if they are few enough for the driver. One scan then serves plan and run."""
    star, stored = facts.star, facts.star.layout.groups[facts.star.name]
    share = sum((change.edited + change.added) / (change.new.count or 1) for change in members.changes)
    few = 2 * share * sum(p.tally.rows for p in built) <= frames.FEW_ROWS
    if not (few and subtracts(star.group, stored) and all(map(is_plain, stored.source_types.values()))):
        return None
    # No file is passed over, as nothing else would notice one that was needed.
    fetched = frames.if_few(touched(replace(star, careful=True), facts.at(read), members.changes, built))
    if fetched is not None:
        Shortcut.FETCHED_FACTS.take()
    return fetched


def why_misplaced(star: Star, members: MemberChanges, late: ByRole, recorded: GroupState) -> str:
    """Why facts may now belong to other partitions, or pass the filter differently, with no change of their own."""
    group = star.group
    deciding: set[Field] = {*group.placing, *star.layout.partition_fields(star.name)}
    for role in reversed(group.roles.values()):
        if any(each.role == role.name for each in deciding):
            deciding.update(each for expr in role.inputs for each in expr.fields)
    # A fact that the filter left out, or that no run has counted, has no key error to tell that its member has come.
    uncounted = any(not p.read or p.behind or p.rebuild for p in recorded.partitions.values())
    unsure = uncounted or bool(group.filter and group.filter.fields)
    for change in members.changes:
        name = change.role.name
        if any(each.role == name for each in deciding) and (change.edited or unsure or late.get(name)):
            return f"members of {name} changed, which decide where facts count"
    return ""


def combined(by_role: Iterable[Mapping[int, Impact]], *, movable: bool) -> dict[int, Impact]:
    out: dict[int, Impact] = {}
    for impacts in by_role:
        for id_, impact in impacts.items():
            if other := out.get(id_):
                reason, rows = f"{other.reason}; {impact.reason}", other.rows + impact.rows
                out[id_] = Impact(reason, rows, max(other.least, impact.least), movable)
            else:
                out[id_] = replace(impact, movable=movable)
    return out


def _impacts(counts: Iterable[Row], role: str, what: str, facts: str) -> dict[int, Impact]:
    return {
        partition: Impact(f"{role} {key} {what} ({counted(rows, 'row')} {facts})", rows, least=rows)
        for partition, rows, key, *_ in counts
        if rows
    }
