"""Puts together all that happened to one measure group: to its definition, its members and its facts."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from pyspark.sql import DataFrame

from sparkcube.compute.frames import union
from sparkcube.errors import ProcessError
from sparkcube.lake.cube_table import Draft
from sparkcube.planning.changes import Emptied, Finding, Impact, Observed, Rewritten, as_built
from sparkcube.planning.edits import redefinition
from sparkcube.planning.request import Request
from sparkcube.processing.context import Context
from sparkcube.processing.dimensions.process import Processed
from sparkcube.processing.facts import Facts
from sparkcube.processing.observing import impact
from sparkcube.processing.observing.facts import FactChanges, observe_facts
from sparkcube.processing.observing.members import MemberChanges, member_changes, require_unique_links
from sparkcube.results.runs import ProcessType
from sparkcube.store.state import CubeState, GroupState, Partition, Tally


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
    return Observation(facts, Observed(group.read, {p.id: as_built(p) for p in group.partitions.values()}))


def observe_group(
    context: Context, request: Request, draft: Draft, facts: Facts, processed: Mapping[str, Processed]
) -> Observation:
    star, old, recorded = facts.star, draft.state, draft.group(facts.star.name)
    require_unique_links(star, old, processed)
    if request.type == ProcessType.STRUCTURE:
        emptied = Emptied("ProcessStructure empties the cube")
        gone = {p.id: Finding(p.key, emptied, Tally()) for p in recorded.partitions.values()}
        return Observation(facts, Observed(None, gone))

    rebuild = redefinition(old.layout, star.layout, star.name) if old else "never processed"
    members = member_changes(context, old, star, processed) if old and not rebuild else MemberChanges()
    rebuild = rebuild or members.lost
    built = [p for p in recorded.partitions.values() if p.read and not p.blocks]
    late = impact.late_arrivals(facts, draft, members, built)
    misplaced = impact.why_misplaced(star, members, late, recorded)

    if request.type == ProcessType.INDEX:
        source, now = None, _as_counted(star.name, recorded, built, rebuild or misplaced)
    else:
        source = now = observe_facts(facts, recorded, request.through_batch, rebuild, misplaced)
    had, has = (sum(each.tally.rows for each in own.values()) for own in (recorded.partitions, now.findings))
    if had and not has and not request.allow_empty:
        raise ProcessError(
            f"the source of {star.name} has no rows to count, where the cube has {had:,}. The cube is unchanged. "
            "If that is intended, pass --allow-empty, or allow_empty=True."
        )

    standing = [p for p in built if not isinstance(now.findings[p.id].change, Rewritten | Emptied)]
    edited, fetched = _edits(facts, draft, source, members, standing, built)
    movable = members.same_tables and not request.careful and now.read is not None and now.read.version is not None
    impacts = impact.combined([*late.values(), *edited.values()], movable=movable)
    findings = {id_: _with_impact(finding, impacts.get(id_)) for id_, finding in now.findings.items()}
    observed = Observed(now.read, findings, impacts, bool(rebuild), bool(members.edited), bool(misplaced))
    shrunken = _shrunken(draft, star.name, findings) if request.through_batch is None else frozenset()
    return Observation(facts, observed, source, members, fetched, shrunken)


def _shrunken(draft: Draft, name: str, findings: Mapping[int, Finding]) -> frozenset[int]:
    published = replace(draft, continues=False).group(name).partitions
    return frozenset(i for i, p in published.items() if i not in findings or findings[i].tally.rows < p.tally.rows)


def _as_counted(name: str, recorded: GroupState, built: Collection[Partition], outdated: str) -> FactChanges:
    if built and outdated:
        raise ProcessError(f"ProcessIndex is not enough for {name}: {outdated}. Use the default type.")
    return FactChanges(None if outdated else recorded.read, {p.id: as_built(p) for p in recorded.partitions.values()})


def _edits(
    facts: Facts,
    draft: Draft,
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
        rows = union(star.narrow(careful.rows(own, only=cohort)) for own, cohort in facts.counted(draft, standing))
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
