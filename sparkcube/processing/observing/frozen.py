"""What a run must find out about frozen partitions that have their detail."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from sparkcube.compute.frames import union
from sparkcube.compute.tally import tallies
from sparkcube.errors import UsageError
from sparkcube.lake.cube_table import Overlay
from sparkcube.model.layout import detail_needed
from sparkcube.planning import labels
from sparkcube.planning.changes import Finding, Rewritten, as_built
from sparkcube.planning.freezing import without_members
from sparkcube.planning.refusals import destroying, labels_of, thaw_option
from sparkcube.planning.request import Erasure
from sparkcube.processing.facts import Facts
from sparkcube.store.state import GroupState, Partition, Tally
from sparkcube.words import counted, some


def require_same_places(facts: Facts, stored: Overlay, frozen: Collection[Partition]) -> None:
    """They follow the members, but not so far as to lose a fact to another partition or to the filter."""
    star = facts.star
    if not frozen or not any(field.role for field in (*star.group.placing, *star.layout.partition_fields(star.name))):
        return
    now = _tallies(facts, stored, frozen)
    if moved := [p for p in frozen if now.get(p.id, Tally()).rows != p.tally.rows]:
        cause = "an edit of the members that decide where facts count"
        raise destroying(stored.built, star.name, moved, cause, "Undo the edit")


def erasing(
    erasure: Erasure, facts: Facts, stored: Overlay, recorded: GroupState
) -> tuple[Facts, GroupState, Mapping[int, Finding]]:
    """A measure group's facts and partitions in a run that erases, and the findings of those that lose facts."""
    if erasure.condition is None:
        return facts, without_members(facts.star.group, recorded, erasure.name), {}
    if erasure.name != facts.star.name:
        return facts, recorded, {}
    frozen, facts = recorded.frozen, replace(facts, erased=erasure.condition)
    if erasure.partitions:
        picked = labels.select(erasure.partitions, (p.key for p in recorded.partitions.values()))
        frozen = [p for p in frozen if p.label in picked]
    findings = _erasures(replace(facts, erasing=frozenset(p.id for p in frozen)), stored, frozen)
    return replace(facts, erasing=frozenset(findings)), recorded, findings


def _erasures(facts: Facts, stored: Overlay, frozen: Collection[Partition]) -> Mapping[int, Finding]:
    """The partitions that have facts to erase, as they are without them."""
    star = facts.star
    assert facts.erased is not None
    needed = detail_needed(star.layout, star.name, [], [facts.erased])
    if blind := [
        p for p in frozen if p.frozen and not (p.frozen.contents.detail and p.frozen.contents.detail >= needed)
    ]:
        raise UsageError(
            f"nothing was erased, as {some(labels_of(blind))} of {star.name} froze with no detail that the condition "
            f"could be tried on. Leave them out with partitions=, or rebuild them with "
            f"{thaw_option(stored.built, star.name, blind)}."
        )
    left, findings = _tallies(facts, stored, frozen) if frozen else {}, {}
    for p in frozen:
        tally = left.get(p.id, Tally())
        if tally.rows < p.tally.rows:
            change = Rewritten(f"it is frozen, and {counted(p.tally.rows - tally.rows, 'fact')} erased from its detail")
            findings[p.id] = replace(as_built(p), change=change, tally=tally)
    return findings


def _tallies(facts: Facts, stored: Overlay, partitions: Collection[Partition]) -> dict[int, Tally]:
    star = replace(facts.star, careful=True)
    return tallies(star, union(star.rows(rows) for rows, _ in facts.counted(stored, partitions)))
