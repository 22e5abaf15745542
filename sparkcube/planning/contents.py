"""What a frozen partition stores, what more it can derive from that, and which edits of the model would destroy it."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from sparkcube.model.fields import Expr, Field
from sparkcube.model.layout import Aggregation, Layout, detail_needed, value_id
from sparkcube.planning.refusals import destroying
from sparkcube.store.state import Contents, CubeState, KeptMembers, Partition
from sparkcube.words import fold, some

_FIXED = {"filter": "the new filter", "partition_by": "the new partitioning", "time_zone": "the new time zone"}


def contents_of(state: CubeState, name: str) -> Contents:
    """Of a partition that is processed under a state's model and members."""
    layout = state.layout
    group, stored = layout.model.groups[name], layout.groups[name]
    states = frozenset(stored.columns[id_] for id_ in group.states)
    if group.keeps_detail:
        return Contents(states, frozenset(map(stored.detail_column, group.columns)))
    members = []
    for role in group.roles.values():
        columns = frozenset(layout.dimensions[role.dimension].columns.values())
        converts = layout.model.dimensions[role.dimension].duplicate_key.action == "convert"
        members.append(KeptMembers(fold(role.name), state.dimensions[role.dimension], columns, converts))
    return Contents(states, members=tuple(members))


def has_cells(layout: Layout, name: str, partition: Partition) -> bool:
    """Whether there is anything to freeze. One that has only its data must first get its aggregations."""
    if name not in layout.groups or not partition.read or partition.blocks:
        return False
    wanted = layout.groups[name].aggregations
    return layout.model.groups[name].keeps_detail or bool(partition.aggregations) or not wanted


def derived(layout: Layout, name: str, contents: Contents) -> Contents:
    """Once its cells are computed again from its detail. A state that reads a column which it lacks means nothing."""
    group, stored = layout.model.groups[name], layout.groups[name]
    calls = [call for call in group.calls.values() if _has(layout, name, contents, [], [call.expr])]
    return replace(contents, states=frozenset(stored.columns[state.id] for call in calls for state in call.states))


def derivable(layout: Layout, name: str, contents: Contents) -> set[str]:
    """The aggregations that its detail can give."""
    values = {value_id(c.value): c.value for c in layout.model.groups[name].calls.values() if c.value}
    return {
        each.id
        for each in layout.groups[name].aggregations.values()
        if _has(layout, name, contents, each.fields, [values[each.value]] if each.value else [])
    }


def has_every_link(layout: Layout, name: str, contents: Contents) -> bool:
    roles = layout.model.groups[name].roles.values()
    return _has(layout, name, contents, [], [expr for role in roles for expr in role.inputs])


def _has(layout: Layout, name: str, contents: Contents, fields: Iterable[Field], exprs: Iterable[Expr]) -> bool:
    return bool(contents.detail) and contents.detail >= detail_needed(layout, name, fields, exprs)


def with_kept_values(layout: Layout, old: CubeState | None, *, for_all: bool = False) -> Layout:
    """A new attribute in any aggregation makes a new layer of distinct values. The old one stays for the frozen.

    `for_all` takes every partition for one that may freeze as it is.
    """
    if old is None:
        return layout
    groups = dict(layout.groups)
    for name in layout.groups.keys() & old.layout.groups.keys():
        stored, before, kept = layout.groups[name], old.layout.groups[name], {}
        holders = [p for p in old.groups[name].partitions.values() if p.frozen or for_all]
        for ids, contents in {
            (p.aggregations, p.frozen.contents if p.frozen else Contents(frozenset())) for p in holders
        }:
            for layer in (before.aggregations[id_] for id_ in ids if id_ not in stored.aggregations):
                for successor in (each for each in stored.aggregations.values() if each.value and layer.value):
                    narrowed = _narrowed(successor, layer, stored.columns, before.columns)
                    if narrowed and successor.id not in {*ids, *derivable(layout, name, contents)}:
                        kept[layer.id] = narrowed
        if kept:
            groups[name] = replace(stored, aggregations=stored.aggregations | dict(sorted(kept.items())))
    return layout if groups == layout.groups else replace(layout, groups=groups)


def _narrowed(
    new: Aggregation, old: Aggregation, columns: dict[str, str], before: dict[str, str]
) -> Aggregation | None:
    """The old layer in the new model's terms, if the new one has all that it has."""
    by_column = {columns[field.alias]: field for field in new.fields}
    own = [before[field.alias] for field in old.fields]
    if columns[new.value] != before[old.value] or not by_column.keys() >= set(own):
        return None
    return replace(old, fields=tuple(by_column[column] for column in own), value=new.value)


def require_kept(old: CubeState, new: Layout, name: str, frozen: Collection[Partition]) -> None:
    """Refuse a model under which frozen partitions would lose something, or mean something else."""
    alike: dict[tuple[Contents, tuple[str, ...]], list[Partition]] = {}
    for partition in frozen:
        assert partition.frozen is not None
        alike.setdefault((partition.frozen.contents, partition.aggregations), []).append(partition)
    causes, harmed = list[str](), list[Partition]()
    for (contents, aggregations), partitions in alike.items():
        if found := _losses(old.layout, new, name, contents, aggregations):
            causes, harmed = [*causes, *found], [*harmed, *partitions]
    if harmed:
        raise destroying(old, name, harmed, some(dict.fromkeys(causes)), "Undo the edit")


def _losses(old: Layout, new: Layout, name: str, contents: Contents, aggregations: Iterable[str]) -> list[str]:
    if name not in new.groups:
        return [f"renaming or removing {name}"]
    before, after = old.groups[name], new.groups[name]
    if edits := [words for part, words in _FIXED.items() if before.definition[part] != after.definition[part]]:
        return edits
    losses = [
        f"changing or removing the {part}"
        for part, mark in before.definition.items()
        if part.startswith("link to ") and after.definition.get(part) != mark
    ]
    for role in new.model.groups[name].roles.values():
        is_new = f"link to {fold(role.name)}" not in before.definition
        if is_new and any(rule.action == "discard" for rule in role.rules.values()):
            losses.append(f"discarding facts that have no {role.name}")
    gone = contents.states - {after.columns[id_] for id_ in new.model.groups[name].states}
    for measure_name, measure in old.model.groups[name].measures.items():
        if any(before.columns[state.id] in gone for call in measure.calls for state in call.states):
            losses.append(f"changing or removing the measure {measure_name}")
    successors = [each for each in after.aggregations.values() if each.value]
    for each in (before.aggregations[id_] for id_ in aggregations if id_ not in after.aggregations):
        if not (each.value and any(_narrowed(other, each, after.columns, before.columns) for other in successors)):
            losses.append(f"changing or removing the aggregation [{each.name}]")
    if contents.detail and not new.model.groups[name].keeps_detail:
        return [*losses, "giving up 'storage: detail'"]
    unread = contents.detail - set(map(after.detail_column, after.source_types))
    columns = [column for column in before.source_types if before.detail_column(column) in unread]
    return losses or [f"retyping or no longer reading the column {column}" for column in columns]
