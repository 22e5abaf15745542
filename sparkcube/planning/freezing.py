"""Applies `freeze` and `keep_last` to what a run has found in the source of a measure group."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property

from sparkcube.model.groups import MeasureGroup
from sparkcube.planning.changes import Appended, Emptied, Expired, Finding, Rewritten, Unchanged, as_built
from sparkcube.planning.contents import has_cells
from sparkcube.planning.marks import frozen_as_it_is, rule_of
from sparkcube.planning.refusals import destroying
from sparkcube.planning.window import Window
from sparkcube.store.keys import KeyPart
from sparkcube.store.state import CubeState, Frozen, GroupState, Partition
from sparkcube.words import counted, fold


class NeedsPublished(Exception):
    """A partition must freeze as it is published, and held or staged work has already changed it."""


class NeedsOldValues(Exception):
    """A partition freezes with a layer of distinct values that the run had not planned to keep."""


@dataclass(frozen=True)
class Settled:
    """A measure group once the rules have been applied to what its source has."""

    recorded: GroupState
    """With the marks of all that is frozen in this run."""
    findings: Mapping[int, Finding]
    closing: frozenset[int] = frozenset()
    """Those that freeze once they are current."""
    disturbed: Collection[Partition] = field(default_factory=list)
    """The frozen partitions whose counted rows have changed or left the source, as the run before left them."""

    @property
    def closed(self) -> list[Partition]:
        """All that take no rows."""
        return [*self.recorded.frozen, *self.recorded.expired.values()]


def without_members(group: MeasureGroup, recorded: GroupState, dimension: str) -> GroupState:
    """Its frozen partitions give up the members of a dimension that they froze with."""
    roles, partitions = {fold(role.name) for role in group.roles.values() if role.dimension == dimension}, {}
    for p in recorded.frozen:
        assert p.frozen is not None
        members = tuple(kept for kept in p.frozen.contents.members if kept.role not in roles)
        partitions[p.id] = replace(p, frozen=replace(p.frozen, contents=replace(p.frozen.contents, members=members)))
    return replace(recorded, partitions=recorded.partitions | partitions)


def tracked(group: GroupState) -> GroupState:
    """As the source had it when it was last looked at, which is what changes are found against."""
    partitions = dict(group.expired)
    for p in group.partitions.values():
        as_seen = replace(p, tally=p.in_source, inserted=None, updated=None, rebuild="") if p.frozen else p
        partitions[p.id] = as_seen
    return GroupState(group.read, partitions)


@dataclass(frozen=True)
class Settling:
    group: MeasureGroup
    state: CubeState | None
    published: CubeState | None
    today: date

    def settle(self, recorded: GroupState, found: Mapping[int, Finding], parts: tuple[KeyPart, ...]) -> Settled:
        """`found` is what the source has, against `tracked`. `parts` are those of a partition's key by now."""
        group = self.group
        if not (group.freeze or group.keep_last or recorded.frozen or recorded.expired):
            return Settled(recorded, found)
        # Held or staged work may have dropped a partition for a load that has since been mended.
        dropped = {p.id: p for p in self._as_published if p.id not in recorded.partitions}
        keys = {id_: each.key for id_, each in (dropped | dict(found)).items() if each.key.parts == parts}
        live = {id_ for id_, each in found.items() if each.tally.rows}
        live |= {p.id for p in (*recorded.frozen, *dropped.values()) if p.frozen}
        window = Window(group, keys if group.freeze or group.keep_last else {}, self.today)
        covered = window.frozen_by(group.freeze, live)
        purged = {p.id for p in self._as_published if p.id in covered and not p.frozen and _has_fewer(p, found)}
        expired = window.all_but_newest(group.keep_last, live | purged) if group.keep_last else set()
        covered -= expired
        if any(id_ not in expired and (p.frozen or id_ in purged) for id_, p in dropped.items()):
            raise NeedsPublished
        self._require_still_frozen([p for p in recorded.frozen if p.id not in covered | expired])

        partitions, findings, tracking, disturbed = dict(recorded.partitions), {}, {}, []
        for id_, now in found.items():
            built = partitions.get(id_)
            if built is None:
                if now.tally.rows and id_ in expired:
                    tracking[id_] = Partition(id_, now.key, tally=now.tally)
                elif now.tally.rows:
                    findings[id_] = _returned(now) if id_ in recorded.expired else now
            elif id_ in expired:
                findings[id_] = replace(now, change=Expired(f"keep_last keeps the newest {group.keep_last:,}"))
            elif built.frozen or id_ in purged:
                built = built if built.frozen else self._as_it_is(built)
                partitions[id_], findings[id_] = _followed(built, now)
                if _is_disturbed(built, now):
                    disturbed.append(built)
            else:
                findings[id_] = now
        closing = frozenset(id_ for id_ in covered if id_ not in partitions or not partitions[id_].frozen)
        return Settled(GroupState(recorded.read, partitions, tracking), findings, closing, disturbed)

    def _require_still_frozen(self, uncovered: Collection[Partition]) -> None:
        """Under one rule a partition stays frozen, even if newer ones go."""
        name = self.group.name
        if uncovered and self.published and rule_of(self.published.layout.model, name) != self.group.freeze:
            cause = "changing 'freeze'" if self.group.freeze else "removing 'freeze'"
            raise destroying(self.published, name, uncovered, cause, "Undo the edit")

    @cached_property
    def _as_published(self) -> list[Partition]:
        """Those that have cells to lose, and are not thawed."""
        name, state = self.group.name, self.published
        if state is None or name not in state.groups:
            return []
        thawed = self.state.thawed.get(name, ()) if self.state else ()
        own = state.groups[name].partitions.values()
        return [p for p in own if has_cells(state.layout, name, p) and p.label not in thawed]

    def _as_it_is(self, built: Partition) -> Partition:
        """One that the rule has only now reached is processed a last time, unless that would cost it rows."""
        assert self.state is not None and self.published is not None
        name = self.group.name
        published = self.published.groups[name].partitions[built.id]
        if built.tally != published.tally or not has_cells(self.state.layout, name, built):
            raise NeedsPublished
        return frozen_as_it_is(self.state, name, built)


def _has_fewer(published: Partition, found: Mapping[int, Finding]) -> bool:
    return published.id not in found or found[published.id].tally.rows < published.tally.rows


def _followed(built: Partition, now: Finding) -> tuple[Partition, Finding]:
    """A frozen partition takes note of its source, and is found unchanged."""
    assert built.frozen is not None
    arrived = max(now.arrived, now.tally.rows - built.in_source.rows)
    frozen = Frozen(built.frozen.contents)
    if now.tally == built.tally:
        arrived = 0
    else:
        late = built.frozen.late.plus(now.change.tally) if isinstance(now.change, Appended) else built.frozen.late
        frozen = Frozen(frozen.contents, now.tally, late, built.frozen.left_out + arrived)
    reason = "frozen"
    if arrived:
        reason += f"; {counted(arrived, 'new or corrected row')} left out"
    elif now.tally.rows < built.in_source.rows:
        reason += (
            f"; it keeps the {counted(built.tally.rows, 'row')} that it counted, and the source has {now.tally.rows:,}"
        )
    return replace(built, frozen=frozen), replace(as_built(built), change=Unchanged(reason), arrived=arrived)


def _is_disturbed(built: Partition, now: Finding) -> bool:
    """Rows that were left out may go where they like."""
    assert built.frozen is not None
    only_late = built.in_source in (built.frozen.late, now.tally.plus(built.frozen.late))
    return isinstance(now.change, Rewritten | Emptied) and not only_late


def _returned(now: Finding) -> Finding:
    return replace(now, change=Rewritten("keep_last no longer leaves it out"), checksummed=False)
