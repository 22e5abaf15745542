"""Pins every source of a run to one version."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from pyspark.sql import DataFrame

from sparkcube.compute.detail import as_facts
from sparkcube.lake.draft import Draft
from sparkcube.lake.sources import Pinned, identified
from sparkcube.model.dimensions import Dimension
from sparkcube.model.groups import MeasureGroup
from sparkcube.planning.request import Request
from sparkcube.processing.context import Context
from sparkcube.results.runs import ProcessType
from sparkcube.store.names import DETAIL

MemberPins = Mapping[str, Mapping[str, Pinned]]
"""By dimension, then by join; the key table has the empty name."""


@dataclass(frozen=True)
class Sources:
    facts: Mapping[str, Pinned]
    stand_ins: Mapping[str, DataFrame]
    """The stored detail of the measure groups whose source this run can do without."""
    members: MemberPins


def pin_sources(context: Context, request: Request, draft: Draft) -> Sources:
    """Facts first, so that the members that they use are already there."""
    groups, stand_ins = context.model.groups, {}
    for name, group in groups.items():
        if request.type == ProcessType.INDEX and (detail := _detail_as_facts(draft, group)) is not None:
            stand_ins[name] = detail
    facts = pin_facts(context, draft, [group for name, group in groups.items() if name not in stand_ins])
    if request.rereads:
        facts = {name: context.afresh(pinned) for name, pinned in facts.items()}
    return Sources(facts, stand_ins, pin_dimensions(context, context.model.used_dimensions))


def pin_facts(context: Context, draft: Draft, groups: Collection[MeasureGroup]) -> dict[str, Pinned]:
    pins = context.pins([group.source for group in groups])
    return {g.name: identified(pinned, draft.group(g.name).read) for g, pinned in zip(groups, pins, strict=True)}


def pin_dimensions(context: Context, dimensions: Collection[Dimension]) -> MemberPins:
    pins = iter(context.pins([source for dimension in dimensions for source in dimension.sources.values()]))
    return {dimension.name: {join: next(pins) for join in dimension.sources} for dimension in dimensions}


def _detail_as_facts(draft: Draft, group: MeasureGroup) -> DataFrame | None:
    """The stored detail under the source's column names, if it has all that the group reads."""
    state = draft.base.state
    if not group.keeps_detail or not state or group.name not in state.layout.groups:
        return None
    stored, detail = state.layout.groups[group.name], draft.base.layer(DETAIL, group.name)
    if not all(name in stored.source_types and stored.detail_column(name) in detail.columns for name in group.columns):
        return None
    return as_facts(stored, group.columns, detail)
