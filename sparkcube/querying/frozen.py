"""How frozen partitions are read. One may lack an aggregation or a measure, or go by the members that it froze with."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sparkcube.errors import QueryError
from sparkcube.model.fields import Expr, Field
from sparkcube.model.filters import Filter
from sparkcube.model.groups import Call
from sparkcube.model.layout import Aggregation, detail_needed
from sparkcube.querying.leaving_out import within_reach
from sparkcube.querying.relations import Way
from sparkcube.store.state import Contents, KeptMembers, Partition
from sparkcube.words import counted, some

if TYPE_CHECKING:
    from sparkcube.querying.rows import Rows


class NotKeptError(QueryError):
    """A question needs what a frozen partition lacks."""


@dataclass(frozen=True)
class Need:
    """What one read of a measure group is for."""

    calls: Collection[Call] = ()
    filters: Sequence[Filter] = ()
    """They hold for every row that it uses."""
    may_leave_out: bool = False
    """The frozen partitions that cannot be read so are passed over, as the caller reads them in another way."""


@dataclass(frozen=True)
class FrozenReads:
    rows: "Rows"
    group: str
    fields: Collection[Field]
    need: Need

    def ways(self, usual: Way) -> dict[Way | None, list[Partition]]:
        """The partitions that cannot be read in the usual way. Those under None are left out by the conditions."""
        cohorts, ways = defaultdict(list), defaultdict[Way | None, list[Partition]](list)
        for p in self.rows.state.groups[self.group].partitions.values():
            if p.frozen and p.tally.rows:
                cohorts[p.aggregations, p.frozen.contents].append(p)
        for (aggregations, contents), partitions in cohorts.items():
            if (way := self._way(usual.aggregation, aggregations, contents)) != usual:
                ways[way] += partitions
        if ways and not self.rows.source.runs_ahead:
            labels = some(p.label for partitions in ways.values() for p in partitions)
            raise QueryError(f"a view reads one aggregation, and the frozen partitions {labels} lack it. Use query.")
        if None in ways:
            self._require_left_out(ways[None], self._lack(ways[None]))
        return dict(ways)

    def require_facts(self, inputs: Iterable[Expr], reason: str, *, whole: bool) -> None:
        """The source may have been purged, so only a frozen partition's own detail can give its facts."""
        layout = self.rows.layout
        needed = detail_needed(layout, self.group, self.fields, inputs)
        if whole:
            needed |= set(map(layout.groups[self.group].detail_column, layout.model.groups[self.group].columns))
        frozen = [p for p in self.rows.state.groups[self.group].frozen if p.tally.rows]
        if lacking := [p for p in frozen if p.is_sealed or (p.frozen and not p.frozen.contents.detail >= needed)]:
            what = "the facts" if any(p.is_sealed for p in lacking) else "a column of the facts"
            self._require_left_out(lacking, f"{what} ({reason})")

    def _way(self, usual: Aggregation, ids: Collection[str], contents: Contents) -> Way | None:
        stored = self.rows.layout.groups[self.group]
        missing = [s for call in self.need.calls for s in call.states if stored.columns[s.id] not in contents.states]
        if not all(state.counts_rows for state in missing):
            return None
        counts = frozenset(stored.columns[state.id] for state in missing)
        able = [stored.aggregations[id_] for id_ in ids]
        able = [each for each in able if each.value == usual.value or not self.need.calls]
        able.sort(key=lambda each: (bool(self._to_join(each)), each != usual, bool(each.value), len(each.fields)))
        for aggregation in able:
            members = self._members(aggregation, contents)
            if members is not None:
                return Way(aggregation, members, counts)
        return None

    def _to_join(self, aggregation: Aggregation) -> list[Field]:
        stored = self.rows.layout.groups[self.group]
        return [field for field in self.fields if stored.holder(aggregation, field) is None]

    def _members(self, aggregation: Aggregation, contents: Contents) -> tuple[KeptMembers, ...] | None:
        """The earlier members that give what an aggregation lacks; None if they do not determine it."""
        to_join, earlier = self._to_join(aggregation), []
        for role in sorted({field.role for field in to_join}):
            held = [field for field in aggregation.fields if field.role == role]
            wanted = [field for field in to_join if field.role == role]
            if not role or not held or not self.rows.has_members(contents, [*held, *wanted]):
                return None
            kept = self.rows.earlier_members(contents, role)
            if not self.rows.determines(held, wanted, kept):
                return None
            earlier += [kept] if kept else []
        return tuple(earlier)

    def _lack(self, partitions: Collection[Partition]) -> str:
        """What they lack, in words."""
        state, what = self.rows.state, "an aggregation"
        stored, ids = state.layout.groups[self.group], {p.id for p in partitions}
        for name, measure in state.layout.model.groups[self.group].measures.items():
            for call in (call for call in measure.calls if call in self.need.calls):
                columns = [stored.columns[each.id] for each in call.states if not each.counts_rows]
                if any(p.id in ids for p in state.lacking_states(self.group, columns)):
                    return f"the measure {name}"
                what = f"the values of {name}" if call.value else what
        by = some(sorted({field.owner.name for field in self.fields if not field.owner.hidden}), 9)
        return f"{what} by {by}" if by else what

    def _require_left_out(self, partitions: Collection[Partition], what: str) -> None:
        if self.need.may_leave_out:
            return
        reached = sorted(within_reach(self.rows, self.group, partitions, self.need.filters), key=lambda p: p.key.order)
        if reached:
            labels = [p.label for p in reached]
            named = some(labels, 6) if len(labels) <= 6 else f"{some(labels)}, up to {labels[-1]}"
            raise NotKeptError(
                f"this needs {what}, which {counted(len(labels), 'frozen partition')} of {self.group} did not keep: "
                f"{named}. Leave them out with `where`; or, if the source still has their rows, process with `thaw`."
            )
