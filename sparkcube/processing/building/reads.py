"""The facts that a batch reads for one measure group: whole partitions, new rows, and rows that move."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from pyspark.sql import DataFrame

from sparkcube.compute.frames import per_partition, union
from sparkcube.compute.guard import Expected, checked
from sparkcube.compute.impact import touched
from sparkcube.compute.tally import gained
from sparkcube.lake.cube_table import Overlay
from sparkcube.model.fields import Field
from sparkcube.planning.changes import Appended, FoundBy
from sparkcube.planning.tasks import Task
from sparkcube.processing.observing.facts import in_newer_file
from sparkcube.processing.observing.group import Observation
from sparkcube.sql.working import OURS, PARTITION, SIGN
from sparkcube.store.names import DETAIL, DISTINCT, TALLY
from sparkcube.store.state import Tally


@dataclass(frozen=True)
class Read:
    """One read of the facts, which serves all the tasks that need the same of it."""

    rows: Callable[[Collection[Field]], DataFrame]
    """The placed facts, with these fields joined."""
    targets: frozenset[str]
    """What is computed from them."""
    expected: Mapping[int, Expected]
    """What the plan observed in each partition. The batch fails if the read finds anything else."""
    count: int
    sign: int = 1


def reads_of(observation: Observation, cube: Overlay, tasks: Sequence[Task]) -> list[Read]:
    reader = _Reader(observation, cube)
    return [*reader.builds(tasks), *reader.adds(tasks), *reader.moves(tasks)]


class _Reader:
    def __init__(self, observation: Observation, cube: Overlay) -> None:
        self.observation, self.cube = observation, cube
        self.facts, self.star = observation.facts, observation.facts.star

    def builds(self, tasks: Sequence[Task]) -> Iterator[Read]:
        building = [task for task in tasks if task.build]
        for alike in _grouped(building, lambda task: (task.build, task.read, _needs_source(task))):
            if _needs_source(alike[0]):
                rows = partial(self._all_rows, alike)
            else:
                rows = partial(self.facts.counted_rows, self.cube, [replace(t.built, read=t.read) for t in alike])
            expected = {task.built.id: _as_found(task) for task in alike}
            yield Read(rows, alike[0].build, expected, sum(task.found.tally.rows for task in alike))

    def adds(self, tasks: Sequence[Task]) -> Iterator[Read]:
        adding = [task for task in tasks if task.appended]
        for alike in _grouped(adding, lambda task: (task.keep, task.built.read, _new(task).found_by)):
            expected = {task.built.id: Expected.exactly(_new(task).tally) for task in alike}
            count = sum(_new(task).tally.rows for task in alike)
            yield Read(partial(self._new_rows, alike), alike[0].keep, expected, count)

    def moves(self, tasks: Sequence[Task]) -> Iterator[Read]:
        """Take the facts of changed members out under the earlier members, and put them back under the present ones."""
        members, fetched, star = self.observation.members, self.observation.fetched, self.star
        moving = [task for task in tasks if task.moved]
        for alike in _grouped(moving, lambda t: (t.keep, t.built.read, t.appended.found_by if t.appended else None)):
            first, partitions, count = alike[0], [task.built for task in alike], sum(task.rows for task in alike)
            assert first.read is not None
            moved = touched(
                star, self.facts.at(first.read) if fetched is None else fetched, members.changes, partitions
            )
            if first.appended:
                # Appended rows are added under the present members, and were never under the earlier ones.
                new = touched(star, self._appended(alike), members.changes, partitions)
                signed = [moved.selectExpr("*", f"1 AS {SIGN}"), new.selectExpr("*", f"-1 AS {SIGN}")]
                moved = gained(star, union(signed))
            few = None if fetched is None or first.appended else count
            if few is None:
                # One shuffle, which Spark reuses, so that the facts are scanned once for both signs.
                moved = moved.hint("rebalance")
            expected = {task.built.id: _as_moved(task) for task in alike}
            for own, sign in ((replace(star, members=members.earlier), -1), (star, 1)):
                yield Read(partial(own.rows, moved, few=few), first.keep - {TALLY, DETAIL}, expected, count, sign)

    def _all_rows(self, tasks: list[Task], fields: Collection[Field]) -> DataFrame:
        read, partitions = tasks[0].read, [task.built for task in tasks]
        assert read is not None
        source = self.observation.source
        everything = source is not None and source.findings.keys() == {p.id for p in partitions}
        rows = self.star.rows(self.facts.at(read), fields, None if everything else partitions)
        return self._if_unpinned_checked(rows, tasks[0].build, {task.built.id: task.found.tally for task in tasks})

    def _new_rows(self, tasks: list[Task], fields: Collection[Field]) -> DataFrame:
        source, before = self.observation.source, tasks[0].built.read
        assert source is not None and before is not None
        few = source.few.get(before) if _new(tasks[0]).found_by == FoundBy.LOG else None
        rows = self.star.rows(self._appended(tasks), fields, [task.built for task in tasks], few)
        return self._if_unpinned_checked(rows, tasks[0].keep, {task.built.id: _new(task).tally for task in tasks})

    def _appended(self, tasks: list[Task]) -> DataFrame:
        """The new rows of partitions that share a reading, and perhaps those of others."""
        star, source, before, now = self.star, self.observation.source, tasks[0].built.read, tasks[0].read
        assert source is not None and before is not None and now is not None
        match _new(tasks[0]).found_by:
            case FoundBy.FILE_TIMES:
                pinned = self.facts.pinned()
                return star.narrow(pinned.frame.where(in_newer_file(pinned, before)), now.ceiling)
            case FoundBy.LOG:
                evidence = source.evidence[before]
                assert evidence.rows is not None
                signed = star.narrow(evidence.rows, now.ceiling, [SIGN])
                return gained(star, signed) if evidence.has_losses else signed.drop(SIGN)
            case FoundBy.BATCH_IDS:
                assert star.group.inserted is not None
                inserted, watermark = f"({star.group.inserted.sql})", f"{OURS}watermark"
                # The lowest watermark, as a constant, lets Delta and JDBC pass over old rows.
                lowest = min(task.built.watermark or 0 for task in tasks)
                rows = star.rows(self.facts.at(now).where(f"{inserted} > {lowest}L"))
                rows = per_partition(rows, PARTITION, [watermark], {t.built.id: [t.built.watermark] for t in tasks})
                return star.narrow(rows.where(f"{inserted} > {watermark}"))

    def _if_unpinned_checked(self, rows: DataFrame, targets: frozenset[str], expected: dict[int, Tally]) -> DataFrame:
        """The guard counts the pass that makes the cells. Other layers read again, and could see other rows."""
        aggregations = self.star.layout.groups[self.star.name].aggregations
        distinct = any(each.id in targets and each.layer == DISTINCT for each in aggregations.values())
        if self.facts.pinned().versioned or not (distinct or DETAIL in targets):
            return rows
        return checked(self.star, rows, expected)


def _needs_source(task: Task) -> bool:
    """If not, it builds from the rows that the partition has counted."""
    return not task.built.frozen and (TALLY in task.build or task.appended is not None)


def _new(task: Task) -> Appended:
    assert task.appended is not None
    return task.appended


def _as_found(task: Task) -> Expected:
    tally = task.found.tally
    return Expected.exactly(tally) if task.found.checksummed else Expected(tally.rows, tally.rows)


def _as_moved(task: Task) -> Expected:
    """The plan counted each role's facts apart, and new rows among them."""
    assert task.moved is not None
    return Expected(least=task.moved.least - (task.appended.tally.rows if task.appended else 0))


def _grouped(tasks: Iterable[Task], key: Callable[[Task], Hashable]) -> list[list[Task]]:
    groups = defaultdict(list)
    for task in tasks:
        groups[key(task)].append(task)
    return list(groups.values())
