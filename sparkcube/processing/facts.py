"""The facts of one measure group: as the source has them, and as they were counted."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass

from pyspark.sql import DataFrame

from sparkcube.compute.detail import as_facts
from sparkcube.compute.frames import union
from sparkcube.compute.guard import checked
from sparkcube.compute.star import Star
from sparkcube.lake.cube_table import Overlay
from sparkcube.lake.earlier import as_read
from sparkcube.lake.sources import Pinned
from sparkcube.model.fields import Expr, Field
from sparkcube.sql.quoting import is_in
from sparkcube.store.names import DETAIL, group_id
from sparkcube.store.state import Folder, Partition, Reading


def by_reading(partitions: Iterable[Partition]) -> dict[Reading, list[Partition]]:
    cohorts = defaultdict(list)
    for partition in partitions:
        if partition.read:
            cohorts[partition.read].append(partition)
    return cohorts


@dataclass(frozen=True)
class Facts:
    star: Star
    pinned: Callable[[], Pinned]
    """Called only when the source is needed, which stored detail can spare."""
    whole_rows: bool = False
    """Keep the columns that the model does not read, for drilling through."""
    erased: Expr | None = None
    erasing: frozenset[int] = frozenset()
    """The frozen partitions that give up, in this run, the facts for which `erased` is true."""

    def at(self, reading: Reading) -> DataFrame:
        source = as_read(self.pinned(), reading)
        if self.whole_rows:
            return self.star.up_to(source, reading.ceiling)
        return self.star.narrow(source, reading.ceiling)

    def is_pinned(self, reading: Reading | None) -> bool:
        """Whether `at` gives the very rows of that reading. If not, only their checksum can tell."""
        return reading is not None and reading.version is not None and self.pinned().descends_from(reading)

    def keeps_counted(self, partition: Partition) -> bool:
        """Whether `counted` gives the very rows that a partition has counted."""
        return self.star.group.keeps_detail or self.is_pinned(partition.read)

    def layer(self, stored: Overlay, layer: str, partitions: Collection[Partition]) -> DataFrame:
        rows = stored.rows(Folder(layer, group_id(self.star.name), p.folder) for p in partitions)
        assert rows is not None
        return rows.where(is_in("_partition", (p.id for p in partitions)))

    def detail(self, stored: Overlay, partitions: Collection[Partition]) -> DataFrame:
        """Under the source's names."""
        star = self.star
        return as_facts(star.layout.groups[star.name], star.group.columns, self.layer(stored, DETAIL, partitions))

    def counted(
        self, stored: Overlay, partitions: Collection[Partition]
    ) -> Iterator[tuple[DataFrame, list[Partition]]]:
        """Frames that hold the rows that the partitions have counted, and perhaps those of others."""
        star = self.star
        if star.group.keeps_detail:
            erasing = [p for p in partitions if p.id in self.erasing]
            if others := [p for p in partitions if p.id not in self.erasing]:
                yield self.detail(stored, others), others
            if erasing and self.erased:
                yield self.detail(stored, erasing).where(f"({self.erased.sql}) IS NOT TRUE"), erasing
        else:
            yield from ((self.at(reading), cohort) for reading, cohort in by_reading(partitions).items())

    def counted_rows(self, stored: Overlay, partitions: Collection[Partition], fields: Collection[Field]) -> DataFrame:
        """Exactly those rows, joined. Where no version pins them, reading them checks their tally."""
        parts = []
        for facts, cohort in self.counted(stored, partitions):
            rows = self.star.rows(facts, fields, cohort)
            if not self.keeps_counted(cohort[0]):
                rows = checked(self.star, rows, {p.id: p.tally for p in cohort})
            parts.append(rows)
        return union(parts)
