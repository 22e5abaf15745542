"""The facts that a batch reads for one measure group: whole partitions, new rows, and rows that move."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pyspark.sql import DataFrame

from sparkcube.compute.frames import union
from sparkcube.compute.impact import touched
from sparkcube.compute.rollup import Rollup
from sparkcube.compute.star import Star
from sparkcube.compute.tally import checked, gained
from sparkcube.lake.cube_table import Draft
from sparkcube.model.fields import Field
from sparkcube.planning.schedule import Task
from sparkcube.processing.facts import Facts
from sparkcube.store.names import DETAIL, DISTINCT, TALLY
from sparkcube.store.state import Partition, Reading, Tally


@dataclass(frozen=True)
class Job:
    """Some facts, and what is computed from them."""

    rows: Callable[[Collection[Field]], DataFrame]
    """The placed facts, with these fields joined."""
    targets: frozenset[str]
    count: int
    sign: int = 1


class Jobs:
    def __init__(self, facts: Facts, draft: Draft, partitions: Mapping[int, Partition], tasks: Sequence[Task]) -> None:
        self.facts, self.star, self.draft, self.partitions, self.tasks = facts, facts.star, draft, partitions, tasks

    def all(self) -> list[Job]:
        return [*self._builds(), *self._adds(), *self._moves()]

    def _builds(self) -> Iterator[Job]:
        for (targets, read, from_source), tasks in self._grouped(
            lambda t: t.work.build and (t.work.build, t.read, TALLY in t.work.build or bool(t.work.appended))
        ):
            counted = partial(self.facts.counted_rows, self.draft, [replace(task.built, read=read) for task in tasks])
            count = sum(task.found.tally.rows for task in tasks)
            yield Job(partial(self._all_rows, read, tasks) if from_source else counted, targets, count)

    def _all_rows(self, read: Reading, tasks: list[Task], fields: Collection[Field]) -> DataFrame:
        everything = len(tasks) == len(self.partitions) and self.facts.pinned().versioned
        rows = self.star.rows(self.facts.at(read), fields, None if everything else [task.built for task in tasks])
        return self._guarded(rows, tasks[0].work.build, {task.built.id: task.found.tally for task in tasks})

    def _adds(self) -> Iterator[Job]:
        for (targets, _, _), tasks in self._grouped(
            lambda t: t.work.appended and (t.work.keep, t.built.read, t.work.appended.found_by)
        ):
            expected = {task.built.id: task.work.appended.tally for task in tasks if task.work.appended}
            yield Job(partial(self._new_rows, tasks, expected), targets, sum(t.rows for t in expected.values()))

    def _new_rows(self, tasks: list[Task], expected: dict[int, Tally], fields: Collection[Field]) -> DataFrame:
        few = self.facts.few(tasks[0].built.read, tasks[0].work.appended)
        rows = self.star.rows(self._appended(tasks), fields, [task.built for task in tasks], few)
        return self._guarded(rows, tasks[0].work.keep, expected)

    def _moves(self) -> Iterator[Job]:
        """Take the facts of changed members out under the earlier members, and put them back under the present ones."""
        earlier = Star(self.star.layout, self.star.name, self.facts.earlier)
        for (targets, read, _, _), tasks in self._grouped(
            lambda t: t.work.moves and (t.work.keep, t.read, t.built.read, t.work.appended and t.work.appended.found_by)
        ):
            partitions, count = [task.built for task in tasks], sum(task.work.rows for task in tasks)
            fetched = self.facts.moving.get(read)
            moved = touched(self.star, fetched or self.facts.at(read), self.facts.member_changes, partitions)
            if tasks[0].work.appended:
                # Appended rows are added under the present members, and were never under the earlier ones.
                new = touched(self.star, self._appended(tasks), self.facts.member_changes, partitions)
                moved = gained(
                    self.star, union([moved.selectExpr("*", "1 AS _sign"), new.selectExpr("*", "-1 AS _sign")])
                )
            # One shuffle, which Spark reuses, so that the facts are scanned once for both signs.
            few = count if fetched and not tasks[0].work.appended else None
            moved = moved.hint("rebalance") if few is None else moved
            for star, sign in ((earlier, -1), (self.star, 1)):
                yield Job(partial(star.rows, moved, few=few), targets - {TALLY, DETAIL}, count, sign)

    def _appended(self, tasks: list[Task]) -> DataFrame:
        appended, read = tasks[0].work.appended, tasks[0].read
        assert appended is not None and read is not None
        return self.facts.appended(appended.found_by, [task.built for task in tasks], read)

    def _guarded(self, rows: DataFrame, targets: frozenset[str], expected: dict[int, Tally]) -> DataFrame:
        """A source with no versions can change between two reads, which one pass that also tallies does not mind."""
        one_pass = TALLY in targets and DETAIL not in targets and not Rollup(self.star).aggregations(targets, DISTINCT)
        alone = not any(task.work.appended and task.work.build for task in self.tasks)
        return rows if self.facts.pinned().versioned or (one_pass and alone) else checked(self.star, rows, expected)

    def _grouped(self, key: Callable[[Task], Any]) -> list[tuple[Any, list[Task]]]:
        """Tasks that one job can serve; a false key leaves a task out."""
        groups = defaultdict(list)
        for task in self.tasks:
            if found := key(task):
                groups[found].append(task)
        return list(groups.items())
