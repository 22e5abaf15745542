"""Puts together all that happened to one measure group: to its definition, its members and its facts."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache

from pyspark.sql import DataFrame

from sparkcube.compute.frames import union
from sparkcube.compute.star import Star
from sparkcube.errors import ProcessError
from sparkcube.lake.cube_table import Draft
from sparkcube.planning.changes import Emptied, Finding, Rewritten, as_built
from sparkcube.planning.edits import redefinition
from sparkcube.planning.request import Request
from sparkcube.planning.schedule import Observed
from sparkcube.processing.context import Context
from sparkcube.processing.dimensions.checks import require_unique_link
from sparkcube.processing.dimensions.process import Processed
from sparkcube.processing.facts import Facts
from sparkcube.processing.observing import members as impact
from sparkcube.processing.observing.facts import Observer
from sparkcube.processing.observing.members import MemberChanges
from sparkcube.store.state import CubeState, GroupState, Reading, Tally


def observe_group(
    context: Context, request: Request, draft: Draft, facts: Facts, processed: Mapping[str, Processed]
) -> Observed:
    """Also leaves on `facts` what the run needs to read the changes."""
    star, old = facts.star, draft.state
    recorded = draft.group(star.name)
    _check_links(star, old, processed)
    if request.type == "structure":
        emptied = Emptied("ProcessStructure empties the cube")
        return Observed(None, {p.id: Finding(p.values, emptied, Tally()) for p in recorded.partitions.values()})
    rebuild = redefinition(old.layout, star.layout, star.name) if old else "never processed"
    members = impact.member_changes(context, old, star, processed) if old and not rebuild else MemberChanges()
    facts.earlier, facts.member_changes, rebuild = members.earlier, members.changes, rebuild or members.lost
    built = [p for p in recorded.partitions.values() if p.read and not p.blocks]
    late = impact.late_arrivals(facts, draft, members, built)
    misplaced = impact.misplacing(star, members, late, recorded)
    read: Reading | None
    if request.type != "index":
        read, findings = Observer(facts, recorded, request.through_batch).observe(rebuild, misplaced)
        _require_rows(star.name, recorded, findings, request)
    elif built and (rebuild or misplaced):
        raise ProcessError(f"ProcessIndex is not enough for {star.name}: {rebuild or misplaced}. Use the default type.")
    else:
        read = None if rebuild or misplaced else recorded.read
        findings = {p.id: as_built(p) for p in recorded.partitions.values()}
    standing = [p for p in built if not isinstance(findings[p.id].change, Rewritten | Emptied)]

    @cache
    def in_use() -> DataFrame:
        if read and request.type != "index" and not star.group.keeps_detail:
            return facts.of_changed_members(read, built)
        return union(star.narrow(star.rows(rows, only=cohort)) for rows, cohort in facts.counted(draft, standing))

    edited = impact.edits(star, in_use, members) if standing else {}
    movable = members.same_tables and read is not None and read.version is not None
    impacts = impact.combined([*late.values(), *edited.values()], movable)
    for id_, finding in findings.items():
        if id_ in impacts and isinstance(finding.change, Rewritten):
            findings[id_] = replace(finding, change=Rewritten(f"{finding.change.reason}; {impacts[id_].reason}"))
    members_edited = any(change.edited for change in members.changes)
    return Observed(read, findings, impacts, bool(rebuild), members_edited, bool(misplaced))


def _check_links(star: Star, old: CubeState | None, processed: Mapping[str, Processed]) -> None:
    """Those that are not to the key, whenever the link or its members are new."""
    before = old.layout.model.groups.get(star.name) if old else None
    for role in star.group.roles.values():
        now = processed[role.dimension]
        by_key = tuple(field.attribute for field in role.to) == now.members.dimension.key
        checked = (
            old and before and before.roles.get(role.name) == role and old.dimensions[role.dimension] == now.generation
        )
        if not by_key and not checked:
            require_unique_link(star.name, role, now.members)


def _require_rows(name: str, recorded: GroupState, findings: Mapping[int, Finding], request: Request) -> None:
    had = sum(partition.tally.rows for partition in recorded.partitions.values())
    if had and not request.allow_empty and all(isinstance(each.change, Emptied) for each in findings.values()):
        raise ProcessError(
            f"the source of {name} has no rows to count, where the cube has {had:,}. The cube is unchanged. "
            "If that is intended, pass --allow-empty, or allow_empty=True."
        )
