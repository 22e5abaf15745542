"""Finds which partitions the changes to dimensions reach."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace

from pyspark.sql import DataFrame

from sparkcube.compute.frames import if_few
from sparkcube.compute.impact import MemberChange, awaiting, differing_keys, using_edited
from sparkcube.compute.star import Members, Star
from sparkcube.lake.cube_table import Draft
from sparkcube.lake.dimension_table import holds_in
from sparkcube.model.dimensions import Role
from sparkcube.model.fields import Field
from sparkcube.model.layout import link_key
from sparkcube.planning.decide import Impact
from sparkcube.planning.edits import stored_fields
from sparkcube.processing.context import Context
from sparkcube.processing.dimensions.process import Processed
from sparkcube.processing.facts import Facts
from sparkcube.sql.quoting import literal
from sparkcube.store.names import ERRORS
from sparkcube.store.state import CubeState, GroupState, Partition
from sparkcube.words import counted


@dataclass
class MemberChanges:
    """Between the generations that a measure group was built from and the present ones."""

    earlier: dict[str, Members] = field(default_factory=dict)
    changes: list[MemberChange] = field(default_factory=list)
    lost: str = ""
    """Set if an earlier generation is gone, so that nothing can be compared."""
    same_tables: bool = True


def recorded_members(context: Context, state: CubeState, name: str) -> Members | None:
    """The generation of a dimension that a cube was built from, if it is still stored."""
    generation = state.dimensions[name]
    stored = context.dimension(generation.table)
    if not stored.state.holds(generation):
        return None
    frame = stored.members(generation.number)
    return context.members(
        state.layout.model.dimensions[name], state.layout.dimensions[name], frame, stored.state.members
    )


def member_changes(context: Context, old: CubeState, star: Star, processed: Mapping[str, Processed]) -> MemberChanges:
    out = MemberChanges(dict(star.members))
    fields = stored_fields(old.layout, star.layout, star.name)
    before = old.layout.model.groups[star.name].roles
    for role in star.group.roles.values():
        name, now = before[role.name].dimension if role.name in before else "", processed[role.dimension]
        if old.dimensions.get(name) == now.generation:
            continue
        members = recorded_members(context, old, name) if name else None
        if members is None:
            return MemberChanges(lost=f"the stored members of {role.dimension} that it was built from are gone")
        out.earlier[role.dimension] = members
        same_table = old.dimensions[name].table == now.generation.table
        out.same_tables &= same_table
        sides = members, now.members
        if same_table and role.reach is None and now.stored.state.holds(now.generation):
            # The generation marks show which members differ, so the rest are not compared.
            was, is_ = holds_in(old.dimensions[name].number), holds_in(now.generation.number)
            only = [now.stored.versions().where(f"{a} AND NOT {b}") for a, b in ((was, is_), (is_, was))]
            sides = replace(members, frame=only[0]), replace(now.members, frame=only[1])
        own = sorted(f for f in fields if f.role == role.name)
        keys = differing_keys(role, own, *sides)
        keys = if_few(keys) or keys
        edited, added = keys.selectExpr("count_if(_edited)", "count_if(NOT _edited)").collect()[0]
        if edited or added:
            out.changes.append(MemberChange(role, own, members, now.members, keys, edited, added))
    return out


def late_arrivals(
    facts: Facts, draft: Draft, found: MemberChanges, partitions: Collection[Partition]
) -> dict[str, dict[int, Impact]]:
    """By role and partition. The stored key errors tell, so no fact is read."""
    types, out = facts.star.layout.groups[facts.star.name].types, {}
    for change in found.changes:
        role = change.role
        waiting = [p for p in partitions if p.errors.get(f"key_not_found {role.name}")]
        if change.added and waiting:
            errors = facts.layer(draft, ERRORS, waiting).where(f"_role = {literal(role.name)}")
            key_types = [types[link_key(role.name, i)] for i in range(len(role.key))]
            out[role.name] = _impacts(awaiting(errors, change, key_types), role, "arrived", "had been Unknown")
    return out


def edits(star: Star, rows: Callable[[], DataFrame], found: MemberChanges) -> dict[str, dict[int, Impact]]:
    return {
        change.role.name: _impacts(
            using_edited(star, rows(), change), change.role, "changed or left", "with such a member"
        )
        for change in found.changes
        if change.edited
    }


def misplacing(star: Star, found: MemberChanges, late: Mapping[str, Mapping[int, Impact]], recorded: GroupState) -> str:
    """Why facts may now belong to other partitions, or pass the filter differently, with no change of their own."""
    group = star.group
    deciding: set[Field] = {*group.placing, *star.layout.partition_fields(star.name)}
    for role in reversed(group.roles.values()):
        if any(each.role == role.name for each in deciding):
            deciding.update(each for expr in role.inputs for each in expr.fields)
    # A fact that the filter left out, or that no run has counted, has no key error to tell that its member has come.
    uncounted = any(not p.read or p.behind or p.rebuild for p in recorded.partitions.values())
    unsure = uncounted or bool(group.filter and group.filter.fields)
    for change in found.changes:
        name = change.role.name
        if any(each.role == name for each in deciding) and (change.edited or unsure or late.get(name)):
            return f"members of {name} changed, which decide where facts count"
    return ""


def combined(by_role: Collection[Mapping[int, Impact]], movable: bool) -> dict[int, Impact]:
    out: dict[int, Impact] = {}
    for impacts in by_role:
        for id_, impact in impacts.items():
            other = out.get(id_)
            reason = f"{other.reason}; {impact.reason}" if other else impact.reason
            out[id_] = Impact(reason, impact.rows + (other.rows if other else 0), movable)
    return out


def _impacts(counts: DataFrame, role: Role, what: str, facts: str) -> dict[int, Impact]:
    return {
        row["_partition"]: Impact(
            f"{role.name} {row['key']} {what} ({counted(row['rows'], 'row')} {facts})", row["rows"]
        )
        for row in counts.collect()
    }
