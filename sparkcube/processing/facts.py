"""The facts of one measure group: as the source has them, as they were counted, and what is new."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from pyspark.sql import DataFrame

from sparkcube.compute.frames import FEW_ROWS, if_few, per_partition, union
from sparkcube.compute.impact import MemberChange, touched
from sparkcube.compute.rollup import Rollup
from sparkcube.compute.star import Members, Star
from sparkcube.compute.tally import checked, gained
from sparkcube.lake.cube_table import Draft
from sparkcube.lake.evidence import Evidence
from sparkcube.lake.sources import Pinned, as_read
from sparkcube.model.fields import Field
from sparkcube.model.layout import is_plain, subtracts
from sparkcube.planning.changes import Appended
from sparkcube.sql.quoting import is_in
from sparkcube.store.names import DETAIL, group_id
from sparkcube.store.state import Folder, Partition, Reading


def newer_than(reading: Reading) -> str:
    """True for rows in files written since a reading. A guess, which counts only where a checksum bears it out."""
    return f"unix_millis(_metadata.file_modification_time) > {reading.committed_ms}L"


def by_reading(partitions: Iterable[Partition]) -> dict[Reading, list[Partition]]:
    cohorts = defaultdict(list)
    for partition in partitions:
        if partition.read:
            cohorts[partition.read].append(partition)
    return cohorts


@dataclass
class Facts:
    star: Star
    pinned: Callable[[], Pinned]
    """Called only when the source is needed, which stored detail can spare."""
    evidence: dict[Reading, Evidence] = field(default_factory=dict)
    """Of what changed since each reading."""
    gained: dict[Reading, int] = field(default_factory=dict)
    """How many rows that evidence has, where they are all new and in a few files."""
    earlier: Mapping[str, Members] = field(default_factory=dict)
    """The members that the stored cells were built from."""
    member_changes: Sequence[MemberChange] = ()
    moving: dict[Reading, DataFrame] = field(default_factory=dict)
    """The facts of the changed members, where they are few enough for the driver to hold."""
    whole_rows: bool = False
    """Keep the columns that the model does not read, for drilling through."""

    def at(self, reading: Reading) -> DataFrame:
        source = as_read(self.pinned(), reading)
        return (
            self.star.up_to(source, reading.ceiling) if self.whole_rows else self.star.narrow(source, reading.ceiling)
        )

    def layer(self, draft: Draft, layer: str, partitions: Collection[Partition]) -> DataFrame:
        rows = draft.rows(Folder(layer, group_id(self.star.name), p.folder) for p in partitions)
        assert rows is not None
        return rows.where(is_in("_partition", (p.id for p in partitions)))

    def counted(self, draft: Draft, partitions: Collection[Partition]) -> Iterator[tuple[DataFrame, list[Partition]]]:
        """Frames that hold the rows that the partitions have counted, and perhaps those of others."""
        if self.star.group.keeps_detail:
            yield Rollup(self.star).facts_from(self.layer(draft, DETAIL, partitions)), list(partitions)
        else:
            yield from ((self.at(reading), cohort) for reading, cohort in by_reading(partitions).items())

    def counted_rows(self, draft: Draft, partitions: Collection[Partition], fields: Collection[Field]) -> DataFrame:
        """Exactly those rows, joined. Where no version pins them, reading them checks their tally."""
        parts = []
        for facts, cohort in self.counted(draft, partitions):
            rows = self.star.rows(facts, fields, cohort)
            loose = not self.star.group.keeps_detail and any(p.read and p.read.version is None for p in cohort)
            parts.append(checked(self.star, rows, {p.id: p.tally for p in cohort}) if loose else rows)
        return union(parts)

    def of_changed_members(self, reading: Reading, partitions: Collection[Partition]) -> DataFrame:
        """At least those facts. If a few are expected they are fetched, so that one scan serves plan and run."""
        rows, changes, stored = self.at(reading), self.member_changes, self.star.layout.groups[self.star.name]
        share = sum((change.edited + change.added) / (change.new.count or 1) for change in changes)
        few = 2 * share * sum(p.tally.rows for p in partitions) <= FEW_ROWS
        movable = subtracts(self.star.group, stored) and reading.version is not None
        if few and movable and all(map(is_plain, stored.source_types.values())):
            fetched = if_few(touched(self.star, rows, changes, partitions))
            self.moving |= {reading: fetched} if fetched else {}
        return self.moving.get(reading, rows)

    def few(self, before: Reading | None, appended: Appended | None) -> int | None:
        """The number of new rows, if they are a few files that cost little to read again."""
        return self.gained.get(before) if before and appended and appended.found_by == "log" else None

    def appended(self, found_by: str, partitions: Collection[Partition], now: Reading) -> DataFrame:
        """The new rows of partitions that share a reading, and perhaps those of others."""
        star, before = self.star, next(iter(partitions)).read
        assert before is not None
        if found_by == "file times":
            return star.narrow(self.pinned().frame.where(newer_than(before)), now.ceiling)
        if found_by == "log":
            evidence = self.evidence[before]
            assert evidence.rows is not None
            signed = star.narrow(evidence.rows, now.ceiling, ["_sign"])
            return gained(star, signed) if evidence.has_losses else signed.drop("_sign")
        assert star.group.inserted is not None
        inserted = f"({star.group.inserted.sql})"
        # The lowest watermark, as a constant, lets Delta and JDBC pass over old rows.
        rows = star.rows(self.at(now).where(f"{inserted} > {min(p.watermark or 0 for p in partitions)}L"))
        rows = per_partition(rows, ["_watermark"], {p.id: [p.watermark] for p in partitions})
        return star.narrow(rows.where(f"{inserted} > _watermark"))
