"""Finds which members differ from those that a measure group was built from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from sparkcube.compute.frames import if_few
from sparkcube.compute.impact import MemberChange, differing_keys
from sparkcube.compute.star import Members, Star
from sparkcube.lake.dimension_table import holds_in
from sparkcube.model.dimensions import Role
from sparkcube.model.fields import Field
from sparkcube.planning.edits import stored_fields
from sparkcube.processing.context import Context
from sparkcube.processing.dimensions.checks import require_unique_link
from sparkcube.processing.dimensions.process import Processed
from sparkcube.store.state import CubeState, Generation


@dataclass(frozen=True)
class MemberChanges:
    """Between the generations that a measure group was built from and the present ones."""

    earlier: Mapping[str, Members] = field(default_factory=dict)
    changes: Sequence[MemberChange] = ()
    lost: str = ""
    """Set if an earlier generation is gone, so that nothing can be compared."""
    same_tables: bool = True

    @property
    def edited(self) -> list[MemberChange]:
        return [change for change in self.changes if change.edited]


def member_changes(context: Context, old: CubeState, star: Star, processed: Mapping[str, Processed]) -> MemberChanges:
    earlier, changes, same_tables = dict(star.members), [], True
    fields = stored_fields(old.layout, star.layout, star.name)
    before = old.layout.model.groups[star.name].roles
    for role in star.group.roles.values():
        name, now = before[role.name].dimension if role.name in before else "", processed[role.dimension]
        if old.dimensions.get(name) == now.generation:
            continue
        members = context.recorded_members(old, name) if name else None
        if members is None:
            return MemberChanges(lost=f"the stored members of {role.dimension} that it was built from are gone")
        members = replace(members, layout=members.layout.respelt(now.members.layout.columns))
        earlier[role.dimension] = members
        same_tables &= members.layout.table == now.generation.table
        change = _change(role, sorted(f for f in fields if f.role == role.name), members, old.dimensions[name], now)
        if change.edited or change.added:
            changes.append(change)
    return MemberChanges(earlier, changes, same_tables=same_tables)


def earlier_members(context: Context, old: CubeState, star: Star) -> dict[str, Members]:
    """Those that the measure group was built from, where they are still stored."""
    earlier, before = {}, old.layout.model.groups[star.name].roles
    for role in star.group.roles.values():
        if role.name in before and (members := context.recorded_members(old, before[role.name].dimension)):
            earlier[role.dimension] = replace(
                members, layout=members.layout.respelt(star.members[role.dimension].layout.columns)
            )
    return earlier


def require_unique_links(star: Star, old: CubeState | None, processed: Mapping[str, Processed]) -> None:
    """Those that are not to the key, whenever the link or its members are new."""
    before = old.layout.model.groups.get(star.name) if old else None
    for role in star.group.roles.values():
        now = processed[role.dimension]
        by_key = tuple(each.attribute for each in role.to) == now.members.dimension.key
        same_link = before is not None and before.roles.get(role.name) == role
        if not by_key and not (old and same_link and old.dimensions[role.dimension] == now.generation):
            require_unique_link(star.name, role, now.members)


def _change(role: Role, fields: list[Field], old: Members, generation: Generation, now: Processed) -> MemberChange:
    sides = old, now.members
    if generation.table == now.generation.table and role.reach is None and now.stored.state.holds(now.generation):
        # The generation marks show which members differ, so the rest are not compared.
        versions, was, is_ = now.stored.versions(), holds_in(generation.number), holds_in(now.generation.number)
        gone, come = versions.where(f"{was} AND NOT {is_}"), versions.where(f"{is_} AND NOT {was}")
        sides = replace(old, frame=gone), replace(now.members, frame=come)
    keys = differing_keys(role, fields, *sides)
    if (few := if_few(keys)) is not None:
        keys = few
    edited, added = keys.selectExpr("count_if(_edited)", "count_if(NOT _edited)").collect()[0]
    return MemberChange(role, fields, old, now.members, keys, edited, added)
