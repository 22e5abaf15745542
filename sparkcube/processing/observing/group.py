"""Puts together all that happened to one measure group: to its definition, its members and its facts."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from pyspark.sql import DataFrame

from sparkcube.compute.frames import union
from sparkcube.errors import ProcessError
from sparkcube.lake.cube_table import Overlay
from sparkcube.lake.draft import group_in
from sparkcube.planning.changes import Emptied, Finding, Impact, Observed, Rewritten, as_built
from sparkcube.planning.contents import with_kept_values
from sparkcube.planning.edits import redefinition
from sparkcube.planning.freezing import NeedsOldValues, Settled, Settling, tracked
from sparkcube.planning.request import Request
from sparkcube.processing.context import Context
from sparkcube.processing.dimensions.process import Processed
from sparkcube.processing.facts import Facts
from sparkcube.processing.observing import impact
from sparkcube.processing.observing.facts import FactChanges, observe_facts
from sparkcube.processing.observing.frozen import erasing, require_same_places
from sparkcube.processing.observing.members import MemberChanges, earlier_members, member_changes, require_unique_links
from sparkcube.processing.observing.redating import require_none_misplaced, require_none_redated
from sparkcube.processing.starting import Start
from sparkcube.results.runs import ProcessType
from sparkcube.store.keys import key_parts
from sparkcube.store.state import CubeState, Frozen, GroupState, Partition, Tally


@dataclass(frozen=True)
class Observation:
    """`observed` is all that planning needs. The rest is for building, to read the rows that changed."""

    facts: Facts
    observed: Observed
    source: FactChanges | None = None
    """None if the run does not look for new facts."""
    members: MemberChanges = field(default_factory=MemberChanges)
    fetched: DataFrame | None = None
    """The facts of the changed members, where they are few enough for the driver to hold."""
    shrunken: frozenset[int] = frozenset()
    """The partitions with fewer rows than are published, though no batch id was set to stop at."""


def as_stored(facts: Facts, state: CubeState) -> Observation:
    group = state.groups[facts.star.name]
    findings, thawed = {p.id: as_built(p) for p in group.partitions.values()}, state.thawed.get(facts.star.name, ())
    return Observation(
        facts, Observed(group.read, findings, frozen=_marks(group), expired=group.expired, thawed=thawed)
    )


def observe_group(
    context: Context, request: Request, start: Start, facts: Facts, processed: Mapping[str, Processed]
) -> Observation:
    star, old, cube = facts.star, start.state, start.draft.top
    recorded, thawed = group_in(old, star.name), old.thawed.get(star.name, ()) if old else ()
    require_unique_links(star, old, processed)
    if request.type == ProcessType.STRUCTURE:
        emptied = Emptied("ProcessStructure empties the cube")
        gone = {p.id: Finding(p.key, emptied, Tally()) for p in recorded.partitions.values()}
        return Observation(facts, Observed(None, gone, frozen=_marks(recorded)))

    rebuild = redefinition(old.layout, star.layout, star.name) if old else "never processed"
    members = member_changes(context, old, star, processed) if old and not rebuild else MemberChanges()
    rebuild = rebuild or members.lost
    late = impact.late_arrivals(facts, cube, members, _following(recorded))
    misplaced = impact.why_misplaced(star, members, late, recorded)

    if request.type == ProcessType.INDEX:
        source, now = None, _as_counted(star.name, recorded, rebuild or misplaced)
        settled = Settled(recorded, now.findings)
    else:
        source = now = observe_facts(facts, tracked(recorded), request.through_batch, rebuild, misplaced)
        _require_rows(request, star.name, recorded, now)
        settled = _settled(start, facts, now)
        if old and settled.disturbed and (rebuild or misplaced):
            require_none_misplaced(facts, old, earlier_members(context, old, star), settled)
    recorded, findings = settled.recorded, dict(settled.findings)
    if rebuild or misplaced:
        require_same_places(facts, cube, [p for p in recorded.frozen if not p.is_sealed])
    if request.erase:
        facts, recorded, erased = erasing(request.erase, facts, cube, recorded)
        findings |= erased

    built = _following(recorded)
    standing = [p for p in built if not isinstance(findings[p.id].change, Rewritten | Emptied)]
    edited, fetched = _edits(facts, cube, source, members, standing, built)
    movable = members.same_tables and not request.careful and now.read is not None and now.read.version is not None
    impacts = impact.combined([*late.values(), *edited.values()], movable=movable)
    observed = Observed(
        now.read,
        {id_: _with_impact(finding, impacts.get(id_)) for id_, finding in findings.items()},
        impacts,
        redefined=bool(rebuild),
        members_edited=bool(members.edited),
        misplaced=bool(misplaced),
        frozen=_marks(recorded),
        closing=settled.closing - now.waiting,
        expired=recorded.expired,
        thawed=thawed,
    )
    shrunken = _shrunken(start, star.name, now.findings) if request.through_batch is None else frozenset()
    return Observation(facts, observed, source, members, fetched, shrunken)


def _following(recorded: GroupState) -> list[Partition]:
    """The partitions whose stored cells must follow the members."""
    return [p for p in recorded.partitions.values() if p.read and not p.blocks and not p.is_sealed]


def _marks(recorded: GroupState) -> dict[int, Frozen]:
    return {p.id: p.frozen for p in recorded.partitions.values() if p.frozen}


def _require_rows(request: Request, name: str, recorded: GroupState, now: FactChanges) -> None:
    had = sum(p.tally.rows for p in recorded.partitions.values() if not p.frozen)
    if had and not any(finding.tally.rows for finding in now.findings.values()) and not request.allows_empty(name):
        raise ProcessError(
            f"the source of {name} has no rows to count, where the cube has {had:,}. The cube is unchanged. "
            "If that is intended, pass --allow-empty, or allow_empty=True."
        )


def _settled(start: Start, facts: Facts, now: FactChanges) -> Settled:
    """Apply `freeze` and `keep_last`, and refuse what would harm a frozen partition or count a row twice."""
    star, old = facts.star, start.state
    settling = Settling(star.group, old, start.draft.cube.state, start.today)
    settled = settling.settle(group_in(old, star.name), now.findings, key_parts(star.layout, star.name))
    if old and settled.recorded.frozen:
        start.require_kept(star.layout, star.name, settled.recorded.frozen)
        with_new_marks = replace(old, groups=old.groups | {star.name: settled.recorded})
        if with_kept_values(star.layout, with_new_marks) is not star.layout:
            raise NeedsOldValues
    if old and settled.disturbed:
        require_none_redated(facts, old, settled)
    return settled


def _shrunken(start: Start, name: str, findings: Mapping[int, Finding]) -> frozenset[int]:
    published = group_in(start.draft.cube.state, name).partitions
    return frozenset(i for i, p in published.items() if i not in findings or findings[i].tally.rows < p.in_source.rows)


def _as_counted(name: str, recorded: GroupState, outdated: str) -> FactChanges:
    if outdated and any(p.read and not p.blocks for p in recorded.partitions.values()):
        raise ProcessError(f"ProcessIndex is not enough for {name}: {outdated}. Use the default type.")
    return FactChanges(None if outdated else recorded.read, {p.id: as_built(p) for p in recorded.partitions.values()})


def _edits(
    facts: Facts,
    cube: Overlay,
    source: FactChanges | None,
    members: MemberChanges,
    standing: Collection[Partition],
    built: Collection[Partition],
) -> tuple[impact.ByRole, DataFrame | None]:
    """The partitions whose facts use an edited member, of those that are not rebuilt anyway; and any facts fetched."""
    star = facts.star
    if not standing or not members.edited:
        return {}, None
    if source is None or source.read is None or star.group.keeps_detail:
        careful = replace(star, careful=True)
        rows = union(star.narrow(careful.rows(own, only=cohort)) for own, cohort in facts.counted(cube, standing))
        pinned = all(map(facts.keeps_counted, standing))
        return impact.edits(star, rows, members, None if pinned else {p.id: p.tally for p in standing}), None
    if source.read.version is None:
        expected = {p.id: source.findings[p.id].tally for p in standing}
        return impact.edits(star, facts.at(source.read), members, expected), None
    fetched = impact.fetched_facts(facts, source.read, members, built)
    return impact.edits(star, facts.at(source.read) if fetched is None else fetched, members, None), fetched


def _with_impact(finding: Finding, reached: Impact | None) -> Finding:
    if reached and isinstance(finding.change, Rewritten):
        return replace(finding, change=Rewritten(f"{finding.change.reason}; {reached.reason}"))
    return finding
