"""Which partitions are frozen before a run looks at its sources.

Only the published cube freezes a partition. A mark in held or staged work says what publishing that would freeze.
"""

from collections.abc import Mapping
from dataclasses import replace
from datetime import date

from sparkcube.model.cube import Model
from sparkcube.model.groups import Freeze
from sparkcube.planning import labels
from sparkcube.planning.contents import contents_of, has_cells
from sparkcube.planning.request import Request
from sparkcube.planning.window import Window
from sparkcube.store.keys import PartitionKey, key_parts
from sparkcube.store.state import CubeState, Frozen, GroupState, Partition
from sparkcube.words import find

Names = Mapping[str, frozenset[str]]
"""Of partitions, by measure group."""


def can_go_on_from(work: CubeState, published: CubeState | None, model: Model, today: date) -> bool:
    """Whether held or staged work has left alone all that this run must freeze as it is published."""
    if any(rule_of(work.layout.model, name) != rule_of(model, name) for name in {*work.groups, *model.groups}):
        return False
    for name in work.layout.groups:
        firm, as_built = _firm(published, model, name, today), Frozen(contents_of(work, name))
        # Such a partition froze with fewer source rows or an earlier model, so it cannot simply be opened again.
        if any(p.id not in firm and p.frozen != as_built for p in work.groups[name].frozen):
            return False
    return True


def keeps_frozen(work: CubeState, base: CubeState | None) -> bool:
    """If not, the work thaws or erases, and only a repeat of its request may finish it."""
    for name, group in base.groups.items() if base else ():
        own = work.groups.get(name, GroupState()).partitions
        if any(p.id not in own or not own[p.id].frozen or own[p.id].tally != p.tally for p in group.frozen):
            return False
    return work.thawed == (base.thawed if base else {})


def marked(state: CubeState, published: CubeState | None, model: Model, request: Request, today: date) -> CubeState:
    """With exactly those partitions marked that are frozen. One that is thawed stays open until it is published."""
    groups, asked = {}, _to_thaw(state, published, request)
    thawed = {
        name: asked.get(name, frozenset()) | state.thawed.get(name, frozenset()) for name in {*asked, *state.thawed}
    }
    for name, group in state.groups.items():
        firm, partitions = _firm(published, model, name, today), dict(group.partitions)
        for p in group.partitions.values():
            if p.label in asked.get(name, ()) and state.request != request.identity:
                partitions[p.id] = replace(p, frozen=None, rebuild="it is thawed")
            elif p.id not in firm or p.label in thawed.get(name, ()):
                partitions[p.id] = replace(p, frozen=None) if p.frozen else p
            elif not p.frozen and state is published:
                partitions[p.id] = frozen_as_it_is(state, name, p)
        groups[name] = replace(group, partitions=partitions)
    return replace(state, groups=groups, thawed=thawed)


def frozen_as_it_is(state: CubeState, name: str, built: Partition) -> Partition:
    return replace(built, frozen=Frozen(contents_of(state, name)), behind=False, rebuild="")


def rule_of(model: Model, name: str) -> Freeze | None:
    return model.groups[name].freeze if name in model.groups else None


def named_to_thaw(texts: tuple[str, ...], keys: Mapping[str, list[PartitionKey]]) -> Names:
    """A name or a range holds for every measure group, unless one stands before it, as in `orders:2024-01`."""
    picked = {name: set[str]() for name in keys}
    for text in texts:
        owner, colon, rest = text.partition(":")
        group = find(owner.strip(), keys) if colon else None
        groups = [group] if group else list(keys)
        found = labels.select([rest.strip() if group else text], (key for name in groups for key in keys[name]))
        for name in groups:
            picked[name] |= found.intersection(key.label for key in keys[name])
    return {name: frozenset(own) for name, own in picked.items() if own}


def _to_thaw(state: CubeState, published: CubeState | None, request: Request) -> Names:
    """One that a repeated run has already dropped is still published."""
    if not request.thaw:
        return {}
    keys: dict[str, list[PartitionKey]] = {}
    for own in filter(None, (state, published)):
        for name, group in own.groups.items():
            if request.groups is None or name in request.groups:
                keys.setdefault(name, []).extend(p.key for p in group.partitions.values())
    return named_to_thaw(request.thaw, keys)


def _firm(published: CubeState | None, model: Model, name: str, today: date) -> set[int]:
    """Those that are published as frozen, and those that a new rule finds published."""
    if published is None or name not in published.groups:
        return set()
    group, rule = published.groups[name], rule_of(model, name)
    firm = {p.id for p in group.frozen}
    if rule and rule != rule_of(published.layout.model, name) and key_parts(published.layout, name):
        built = {p.id: p.key for p in group.partitions.values() if has_cells(published.layout, name, p)}
        firm |= Window(published.layout.model.groups[name], built, today).frozen_by(rule, built)
    return firm
