"""The rows that one batch writes for one measure group."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cached_property

from pyspark.sql import DataFrame

from sparkcube.compute.frames import per_partition, union, with_columns
from sparkcube.compute.rollup import Rollup
from sparkcube.compute.sample import Sample
from sparkcube.compute.tally import awaited
from sparkcube.lake.cube_table import Draft, in_files
from sparkcube.model.fields import Field
from sparkcube.model.layout import Aggregation
from sparkcube.planning.parents import choose_parents, maximal
from sparkcube.planning.schedule import FOLDER_ROWS, Task, wanted_by
from sparkcube.processing.building.reads import Job, Jobs
from sparkcube.processing.facts import Facts
from sparkcube.sql.quoting import is_in, literal
from sparkcube.store.names import CELLS, COLUMNS, DETAIL, DISTINCT, ERRORS, STATE, TALLY, group_id
from sparkcube.store.state import CubeState

# Below this, the job that samples the facts costs more than a poor choice of parents.
SAMPLE_ABOVE_ROWS = 1_000_000
SAMPLE_ROWS = 100_000
# Below this, fixed costs outweigh those of the rows.
MANY_ROWS = 100_000
VALUES_PER_FILE = 2_000_000


class GroupBatch:
    def __init__(
        self, facts: Facts, draft: Draft, state: CubeState, tasks: Sequence[Task], whole_numbers: bool
    ) -> None:
        self.facts, self.star, self.draft, self.tasks = facts, facts.star, draft, tasks
        numbers, partitions = {task.built.folder for task in tasks}, state.groups[self.star.name].partitions
        self.sharing = [p for p in partitions.values() if p.folder in numbers]
        """The partitions in the folders that are replaced."""
        self.many = sum(task.work.rows for task in tasks) >= MANY_ROWS
        self.rollup = Rollup(self.star, whole_numbers=whole_numbers and self.many)
        self.jobs = Jobs(facts, draft, partitions, tasks).all()

    def parts(self) -> list[DataFrame]:
        """New rows and the rows that stay, for every folder that the tasks replace."""
        rollup, stored = self.rollup, self.rollup.stored
        cells, detail = self._kept_cells(), self._kept_detail()
        distinct = rollup.aggregations(stored.aggregations, DISTINCT)
        values = {each: self._kept([DISTINCT], [each.id], rollup.columns_of(each)) for each in distinct}
        for job in self.jobs:
            parents = self._parents(job)
            codes = rollup.codes(parents, job.count)
            rows = job.rows([*rollup.fields(job.targets), *codes])
            if (new := rollup.cells(rows, job.targets, parents, codes, job.sign)) is not None:
                cells.append(new)
            for aggregation in rollup.aggregations(job.targets, DISTINCT):
                values[aggregation].append(rollup.values(rows, aggregation))
            if DETAIL in job.targets:
                detail.append(rollup.detail(job.rows(())))
        rebuilt = [task.built.id for task in self.tasks if TALLY in task.work.build]
        if rebuilt and not self.facts.pinned().versioned:
            cells.append(awaited(cells[0].sparkSession, rebuilt))
        return [
            *([self._merged(union(cells))] if cells else []),
            *(in_files(self._placed(rows)) for rows in detail),
            *(self._without_repeats(each, union(own)) for each, own in values.items() if own),
        ]

    def _merged(self, cells: DataFrame) -> DataFrame:
        """One task writes a small folder, so with few new rows it may as well merge it, and spare a shuffle."""
        facts = {p.id: p.tally.rows for p in self.sharing} | {t.built.id: t.found.tally.rows for t in self.tasks}
        small = len({p.folder for p in self.sharing}) == 1 and sum(facts.values()) <= FOLDER_ROWS
        merged = self.rollup.merged(cells.coalesce(1) if small and not self.many else cells)
        return in_files(self._placed(merged), one_small_folder=small)

    def _placed(self, rows: DataFrame) -> DataFrame:
        rows = per_partition(rows, ["_number"], {p.id: [p.folder] for p in self.sharing})
        folder = f"CAST(IF(_layer = '{STATE}', NULL, _number) AS INT) AS _folder"
        return rows.selectExpr("*", f"'{group_id(self.star.name)}' AS _group", folder).drop("_number")

    def _without_repeats(self, aggregation: Aggregation, values: DataFrame) -> DataFrame:
        """One shuffle both removes repeats and gathers each file's rows."""
        files = max(task.found.tally.rows for task in self.tasks) // VALUES_PER_FILE + 1
        file = f"pmod(hash({self.rollup.stored.columns[aggregation.value]}), {files}) AS _file"
        constants = {"_layer": DISTINCT, "_group": group_id(self.star.name), "_aggregation": aggregation.id}
        rows = self._placed(values).drop(*constants).selectExpr("*", file).repartition("_folder", "_file")
        return with_columns(rows.distinct().drop("_file"), {name: literal(text) for name, text in constants.items()})

    def _parents(self, job: Job) -> list[frozenset[Field]]:
        sets = maximal(frozenset(each.fields) for each in self.rollup.aggregations(job.targets, CELLS))
        everything = frozenset[Field]().union(*sets)
        if len(sets) < 2 or job.count < SAMPLE_ABOVE_ROWS:
            return [everything]
        sample = Sample(job.rows(everything).limit(SAMPLE_ROWS), everything)
        return choose_parents(sets, sample.cells, sample.rows)

    def _kept_cells(self) -> list[DataFrame]:
        rollup, stored = self.rollup, self.rollup.stored
        cells = rollup.aggregations(stored.aggregations, CELLS)
        columns = {column for each in cells for column in rollup.columns_of(each)}
        columns |= {stored.columns[state] for state in rollup.group.states} | (COLUMNS.keys() - {"_group", "_folder"})
        return self._kept([CELLS, ERRORS], [ERRORS, *(each.id for each in cells)], columns)

    def _kept_detail(self) -> list[DataFrame]:
        own = map(self.rollup.stored.detail_column, self.star.group.columns)
        return self._kept([DETAIL], [DETAIL], {"_layer", "_aggregation", "_partition", *own})

    def _kept(self, layers: Collection[str], ids: Collection[str], columns: Collection[str]) -> list[DataFrame]:
        """The stored rows of some aggregations that stay in the replaced folders; at most one frame."""
        terms = [
            f"({is_in('_aggregation', kept)} AND {is_in('_partition', partitions)})"
            for keeps, partitions in self._keeping.items()
            if (kept := keeps.intersection(ids))
        ]
        folders = {folder for task in self.tasks for folder in task.folders if folder.layer in layers}
        if not terms or (rows := self.draft.rows(folders)) is None:
            return []
        return [rows.where(" OR ".join(terms)).select(*(column for column in rows.columns if column in columns))]

    @cached_property
    def _keeping(self) -> dict[frozenset[str], list[int]]:
        """Partitions, by what each keeps. A task's neighbour keeps all that the model still wants."""
        wanted = wanted_by(self.star.layout, self.star.name)
        of_tasks, keeping = {task.built.id: task.work.keep for task in self.tasks}, defaultdict(list)
        for p in (p for p in self.sharing if p.read):
            keeping[of_tasks.get(p.id, wanted.data.union(wanted.aggregations.keys() & p.aggregations))].append(p.id)
        return keeping
