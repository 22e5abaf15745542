"""Refuses a run in which facts have moved from a frozen partition to an open one, as they would count in both."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from pyspark.sql import DataFrame

from sparkcube.compute.checksum import row_hash
from sparkcube.compute.frames import aggregate, union
from sparkcube.compute.star import Members, Star
from sparkcube.errors import ProcessError
from sparkcube.lake.failures import SPARK_ERRORS
from sparkcube.lake.rewrites import Rewrite, rewrites_after
from sparkcube.lake.sources import Pinned
from sparkcube.model.layout import detail_needed
from sparkcube.planning.freezing import Settled
from sparkcube.planning.refusals import labels_of, thaw_option
from sparkcube.processing.facts import Facts
from sparkcube.sql.quoting import is_in
from sparkcube.sql.working import PARTITION
from sparkcube.store.state import CubeState, Partition
from sparkcube.words import counted, some


def require_none_redated(facts: Facts, state: CubeState, settled: Settled) -> None:
    disturbed, closed = settled.disturbed, settled.closed
    pinned = facts.pinned()
    versions = [p.read.version or 0 for p in disturbed if p.read and pinned.descends_from(p.read)]
    if not versions or min(versions) == pinned.reading.version:
        return
    search, unexplained, blamed = _Search(facts.star, pinned, disturbed, closed), 0, list[Rewrite]()
    for rewrite in rewrites_after(pinned, min(versions)):
        with suppress(*SPARK_ERRORS):  # its versions can no longer be read, so the log does not show it
            still_open, unmatched = search.moved_by(rewrite)
            if still_open:
                raise _redated(state, facts.star, _in_words(rewrite), still_open, disturbed)
            # A later commit may have put them back.
            unexplained += unmatched
            blamed += [rewrite] if unmatched > 0 else []
    if unexplained > 0:
        raise _redated(state, facts.star, _in_words(blamed[-1]), unexplained, disturbed)


def require_none_misplaced(facts: Facts, state: CubeState, members: Mapping[str, Members], settled: Settled) -> None:
    """Where members decide the partition, an edit of the earlier ones redates facts with no change to the facts."""
    star = facts.star
    if not any(field.role for field in star.layout.partition_fields(star.name)):
        return
    before = replace(star, members={**star.members, **members})
    earlier = before.rows(star.narrow(facts.pinned().frame), only=settled.disturbed)
    if moved := star.rows(star.narrow(earlier)).where(_outside(settled.closed)).count():
        raise _redated(state, star, "an edit of the members", moved, settled.disturbed)


class _Search:
    """A fact has no key that the model knows. So it is known by its other columns, and failing that by the counts."""

    def __init__(
        self, star: Star, pinned: Pinned, disturbed: Collection[Partition], closed: Collection[Partition]
    ) -> None:
        self.pinned, self.disturbed, self.closed, self.filter = pinned, disturbed, closed, star.group.filter
        # A fact that only stops passing the filter has not moved.
        groups = star.layout.model.groups | {star.name: replace(star.group, filter=None)}
        self.star = replace(star, layout=replace(star.layout, model=replace(star.layout.model, groups=groups)))

    def moved_by(self, rewrite: Rewrite) -> tuple[int, int]:
        """The moved facts that are recognised and still count; and how many more the counts show to have moved."""
        before, after = (self.pinned.at_version(version) for version in (rewrite.first - 1, rewrite.last))
        sides = [self._rows(frame, sign, self.closed) for frame, sign in ((before, -1), (after, 1))]
        sums = {
            "had": "count_if(_sign < 0)",
            "net": "sum(_sign)",
            "counted": "sum(IF(_passes, _sign, 0))",
            "watched": f"count_if(_sign < 0 AND {is_in(PARTITION, (p.id for p in self.disturbed))})",
        }
        by_fact = aggregate(union(sides), ["_fact"], sums)
        gone = "counted < 0 AND watched > 0"
        totals = by_fact.selectExpr("max(had)", f"count_if({gone})", "-sum(net)", "-sum(counted)").collect()[0]
        most_alike, lost, *falls = (number or 0 for number in totals)
        matched = still_open = 0
        if lost and most_alike == 1 and self._other_columns:
            matched, still_open = self._reappeared(by_fact.where(gone).select("_fact"), before, after)
        if rewrite.deleted is None:
            return still_open, 0
        fall, deleted = min(falls), rewrite.deleted
        if lost and (by_feed := self._fall_by_updates(rewrite)) is not None:
            fall, deleted = by_feed, 0
        return still_open, max(fall - deleted - matched, 0) if fall > 0 else fall

    def _fall_by_updates(self, rewrite: Rewrite) -> int | None:
        """A change feed tells a MERGE's updates from its deletes and inserts. None if there is none to read."""
        if not self.pinned.detail.is_on("delta.enableChangeDataFeed"):
            return None
        with suppress(*SPARK_ERRORS):
            versions = {"startingVersion": str(rewrite.first), "endingVersion": str(rewrite.last)}
            feed = self.pinned.table.read(None, readChangeFeed="true", **versions)
            images = (("update_preimage", 1), ("update_postimage", -1))
            sides = [self._rows(feed.where(f"_change_type = '{kind}'"), sign, self.closed) for kind, sign in images]
            falls = union(sides).selectExpr("sum(_sign)", "sum(IF(_passes, _sign, 0))").collect()[0]
            return min(int(number or 0) for number in falls)
        return None

    def _reappeared(self, lost: DataFrame, before: DataFrame, after: DataFrame) -> tuple[int, int]:
        """Of the lost facts: how many came to an open partition, and how many of those are in one now."""
        sides = [self._rows(frame, sign) for frame, sign in ((before, -1), (after, 1), (self.pinned.frame, 0))]
        rows = union(sides).where(f"_passes AND {_outside(self.closed)}").join(lost, "_fact", "left_semi")
        times = {name: f"count_if(_sign = {sign})" for name, sign in (("was", -1), ("came", 1), ("stays", 0))}
        moved = aggregate(rows, ["_fact"], times).where("was = 0 AND came > 0")
        matched, still_open = moved.selectExpr("count(*)", "count_if(stays > 0)").collect()[0]
        return matched, still_open

    def _rows(self, facts: DataFrame, sign: int, only: Collection[Partition] | None = None) -> DataFrame:
        rows = self.star.rows(facts, self.filter.fields if self.filter else (), only)
        present = set(map(str.lower, facts.columns))
        others = {name: type_ for name, type_ in self._other_columns.items() if name in present}
        passes = f"({self.filter.sql}) IS TRUE" if self.filter else "true"
        fact = row_hash(others) if others else "0L"
        return rows.selectExpr(PARTITION, f"{fact} AS _fact", f"{passes} AS _passes", f"{sign} AS _sign")

    @cached_property
    def _other_columns(self) -> dict[str, str]:
        """All of the source's, but for those that decide the partition and the batch ids."""
        star, stored = self.star, self.star.layout.groups[self.star.name]
        ids = filter(None, (star.group.inserted, star.group.updated))
        changing = detail_needed(star.layout, star.name, star.layout.partition_fields(star.name), ids)
        names = {name for name in stored.source_types if stored.detail_column(name) in changing}
        types = {field.name.lower(): field.dataType.simpleString() for field in self.pinned.frame.schema}
        return {name: type_ for name, type_ in types.items() if name not in names}


def _outside(partitions: Collection[Partition]) -> str:
    return f"NOT ({is_in(PARTITION, (p.id for p in partitions))})"


def _in_words(rewrite: Rewrite) -> str:
    later = f", or a later commit up to {rewrite.last}," if rewrite.last > rewrite.first else ""
    return f"{rewrite.operation} at version {rewrite.first}{later}"


def _redated(state: CubeState, star: Star, cause: str, rows: int, disturbed: Collection[Partition]) -> ProcessError:
    return ProcessError(
        f"{cause} moved {counted(rows, 'row')} of {star.name} from a frozen partition ({some(labels_of(disturbed))}) "
        "to an open one, which would count them in both. The cube is unchanged. Put them back, and post any "
        f"correction as new rows. Or, if the source still has all their other rows, pass "
        f"{thaw_option(state, star.name, disturbed)}."
    )
