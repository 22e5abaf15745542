"""Which frozen partitions a question's conditions could select facts from. In doubt, a partition is within reach."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sparkcube.model.fields import DATE_LEVELS, Field
from sparkcube.model.filters import Filter, Range
from sparkcube.model.layout import Aggregation
from sparkcube.model.names import at_level
from sparkcube.querying.relations import Way
from sparkcube.sql.quoting import is_in
from sparkcube.sql.select import Join, Select, distinct, extend, matching, union_all
from sparkcube.sql.values import value_sql
from sparkcube.store.state import Contents, Partition

if TYPE_CHECKING:
    from sparkcube.querying.rows import Rows

_PARTITION, _DAY = "_partition", "_day"
_MONTHS = {"year": 12, "quarter": 3, "month": 1}


def within_reach(
    rows: "Rows", group: str, partitions: Collection[Partition], filters: Sequence[Filter]
) -> list[Partition]:
    if not filters or not rows.source.runs_ahead:
        return list(partitions)
    stored, cohorts, reached = rows.layout.groups[group], defaultdict(list), []
    roles = {field.role for each in filters for field in each.fields if field.role}
    for p in partitions:
        assert p.frozen is not None
        contents = p.frozen.contents
        # Partitions that froze on different days are tried together, unless the conditions need their members.
        members = tuple(kept for role in sorted(roles) if (kept := contents.members_of(role)))
        cohorts[p.aggregations, Contents(frozenset(), contents.detail, members)].append(p)
    for (ids, contents), cohort in cohorts.items():
        left = {p.id for p in cohort}
        if ids:
            trials = [_Trial(rows, group, stored.aggregations[id_], contents, filters) for id_ in ids]
            left = max(trials, key=lambda trial: trial.promise).passing(left)
        reached += [p for p in cohort if p.id in left]
    return reached


@dataclass(frozen=True)
class _Trial:
    """Tries the conditions on the stored rows of one aggregation, each of which has the fields of its partition."""

    rows: "Rows"
    group: str
    aggregation: Aggregation
    contents: Contents
    filters: Sequence[Filter]

    @property
    def direct(self) -> list[Filter]:
        stored = self.rows.layout.groups[self.group]
        return [each for each in self.filters if all(stored.holder(self.aggregation, f) for f in each.fields)]

    @property
    def promise(self) -> tuple[int, int, int]:
        """How many conditions it can try as they stand, and how many in any way; and that it is small."""
        owners = {field.role or field.attribute for field in self.aggregation.fields}
        related = sum(all((field.role or field.attribute) in owners for field in each.fields) for each in self.filters)
        return len(self.direct), related, -len(self.aggregation.fields)

    def passing(self, ids: set[int]) -> set[int]:
        key = "passing", self.group, self.aggregation, self.contents, tuple(f.sql for f in self.filters), frozenset(ids)
        return self.rows.remembered(key, lambda: self._passing(ids))

    def _passing(self, ids: set[int]) -> set[int]:
        for trial in self._trials(ids):
            ids = ids & set(self.rows.fetch(distinct(trial, [_PARTITION]))[0].to_pylist())
            if not ids:
                break
        return ids

    def _trials(self, ids: Collection[int]) -> Iterator[Select]:
        others = [each for each in self.filters if each not in self.direct]
        yield self._cells(ids, [])
        for period in self._periods():
            if own := [each for each in others if all(field.base == period.base for field in each.fields)]:
                yield self._by_day(self._cells(ids, [period]), period, own)
        for role in sorted({field.role for field in self.aggregation.fields if field.role}):
            held = [field for field in self.aggregation.fields if field.role == role]
            own = [each for each in others if all(field.role == role for field in each.fields)]
            own = [each for each in own if self.rows.has_members(self.contents, [*held, *each.fields])]
            if own:
                fields = {*held, *(field for each in own for field in each.fields)}
                members = self.rows.with_unknown(fields, self.rows.earlier_members(self.contents, role))
                keys = [field.alias for field in held]
                passing = distinct(extend(members, where=[each.sql for each in own]), keys)
                yield extend(self._cells(ids, held), joins=[Join(passing, "members", matching(keys, "members"))])

    def _cells(self, ids: Collection[int], kept: Sequence[Field]) -> Select:
        fields = {*kept, *(field for each in self.direct for field in each.fields)}
        cells = self.rows.stored(self.group, Way(self.aggregation), fields, [_PARTITION], [is_in(_PARTITION, ids)])
        passing = extend(cells, where=[each.sql for each in self.direct])
        return distinct(passing, [_PARTITION, *(field.alias for field in kept)])

    def _periods(self) -> list[Field]:
        """The finest level that it has of each date."""
        levels = sorted((f for f in self.aggregation.fields if f.level), key=lambda f: DATE_LEVELS.index(f.level))
        return list({field.base: field for field in levels}.values())

    def _by_day(self, cells: Select, period: Field, filters: Sequence[Filter]) -> Select:
        """Each period stands for all its days, and NULL for itself."""
        first = f"make_date({period.sql}, 1, 1)" if period.level == "year" else period.sql
        if period.level in _MONTHS:
            last = f"unix_date(add_months({first}, {_MONTHS[period.level]})) - 1"
        else:
            last = f"unix_date({first}) + {6 if period.level == 'week' else 0}"
        days = extend(
            cells, {_DAY: f"explode(sequence(unix_date({first}), {last}))"}, where=[f"{period.sql} IS NOT NULL"]
        )
        days = union_all([days, extend(cells, {_DAY: "CAST(NULL AS INT)"}, where=[f"{period.sql} IS NULL"])])
        day, type_ = f"date_from_unix_date({_DAY})", self.rows.layout.types[period.base.alias]
        columns, where = dict[str, str](), list[str]()
        for each in filters:
            if type_ == "date" or all(field.level for field in each.fields):
                columns |= {field.alias: at_level(day, field.level) for field in each.fields if field != period}
                where.append(each.sql)
            elif isinstance(each, Range):
                if each.low:
                    where.append(f"CAST(date_add({day}, 1) AS {type_}) > {value_sql(each.low.value)}")
                if each.high:
                    where.append(
                        f"CAST({day} AS {type_}) {'<=' if each.high.included else '<'} {value_sql(each.high.value)}"
                    )
        return extend(extend(days, columns), where=where)
