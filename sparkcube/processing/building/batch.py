"""The rows that one batch writes for one measure group."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cached_property

from pyspark.sql import DataFrame

from sparkcube.compute.detail import as_detail
from sparkcube.compute.frames import per_partition, union, with_columns
from sparkcube.compute.guard import expectations
from sparkcube.compute.rollup import Rollup
from sparkcube.compute.sample import Sample
from sparkcube.lake.cube_table import Overlay, in_files
from sparkcube.model.fields import Field
from sparkcube.model.layout import Aggregation
from sparkcube.planning.decide import Wanted
from sparkcube.planning.folders import FOLDER_ROWS
from sparkcube.planning.parents import choose_parents, maximal
from sparkcube.planning.tasks import Task
from sparkcube.processing.building.reads import Read, reads_of
from sparkcube.processing.observing.group import Observation
from sparkcube.shortcuts import Shortcut
from sparkcube.sql.quoting import is_in, literal
from sparkcube.store.names import CELLS, COLUMNS, DETAIL, DISTINCT, ERRORS, STATE, group_id
from sparkcube.store.state import CubeState

# Below this, the job that samples the facts costs more than a poor choice of parents.
SAMPLE_ABOVE_ROWS = 1_000_000
SAMPLE_ROWS = 100_000
# Below this, fixed costs outweigh those of the rows.
MANY_ROWS = 100_000
VALUES_PER_FILE = 2_000_000


class GroupBatch:
    def __init__(self, observation: Observation, cube: Overlay, state: CubeState, tasks: Sequence[Task]) -> None:
        self.star, self.cube, self.tasks = observation.facts.star, cube, tasks
        numbers, partitions = {task.built.folder for task in tasks}, state.groups[self.star.name].partitions
        self.sharing = [p for p in partitions.values() if p.folder in numbers]
        """The partitions in the folders that are replaced."""
        self.is_large = sum(task.rows for task in tasks) >= MANY_ROWS
        self.rollup = Rollup(self.star)
        self.reads = reads_of(observation, cube, tasks)

    def parts(self, *, whole_numbers: bool) -> list[DataFrame]:
        """New rows and the rows that stay, for every folder that the tasks replace."""
        rollup, stored = Rollup(self.star, whole_numbers=whole_numbers and self.is_large), self.rollup.stored
        cells, detail = self._kept_cells(), self._kept_detail()
        distinct = rollup.aggregations(stored.aggregations, DISTINCT)
        values = {each: self._kept([DISTINCT], [each.id], rollup.columns_of(each)) for each in distinct}
        reads = {str(number): read for number, read in enumerate(self.reads)}
        for name, read in reads.items():
            parents = self._parents(read)
            codes = rollup.codes(parents, read.count)
            rows = read.rows([*rollup.fields(read.targets), *codes])
            cells.append(rollup.cells(rows, read.targets, parents, codes, read.sign, check=name))
            for aggregation in rollup.aggregations(read.targets, DISTINCT):
                values[aggregation].append(rollup.values(rows, aggregation))
            if DETAIL in read.targets:
                detail.append(as_detail(self.star.group, stored, read.rows))
        if reads:
            cells.append(expectations(cells[0].sparkSession, {name: read.expected for name, read in reads.items()}))
        return [
            *([self._merged(union(cells))] if cells else []),
            *(in_files(self._placed(rows)) for rows in detail),
            *(self._without_repeats(each, union(own)) for each, own in values.items() if own),
        ]

    def _merged(self, cells: DataFrame) -> DataFrame:
        """One task writes a small folder, so with few new rows it may as well merge it, and spare a shuffle."""
        facts = {p.id: p.tally.rows for p in self.sharing} | {t.built.id: t.found.tally.rows for t in self.tasks}
        small = len({p.folder for p in self.sharing}) == 1 and sum(facts.values()) <= FOLDER_ROWS
        if small and not self.is_large:
            Shortcut.ONE_TASK_MERGE.take()
            cells = cells.coalesce(1)
        return in_files(self._placed(self.rollup.merged(cells)), one_small_folder=small)

    def _placed(self, rows: DataFrame) -> DataFrame:
        rows = per_partition(rows, "_partition", ["_number"], {p.id: [p.folder] for p in self.sharing})
        folder = f"CAST(IF(_layer = '{STATE}', NULL, _number) AS INT) AS _folder"
        return rows.selectExpr("*", f"'{group_id(self.star.name)}' AS _group", folder).drop("_number")

    def _without_repeats(self, aggregation: Aggregation, values: DataFrame) -> DataFrame:
        """One shuffle both removes repeats and gathers each file's rows."""
        files = max(task.found.tally.rows for task in self.tasks) // VALUES_PER_FILE + 1
        file = f"pmod(hash({self.rollup.stored.columns[aggregation.value]}), {files}) AS _file"
        constants = {"_layer": DISTINCT, "_group": group_id(self.star.name), "_aggregation": aggregation.id}
        rows = self._placed(values).drop(*constants).selectExpr("*", file).repartition("_folder", "_file")
        return with_columns(rows.distinct().drop("_file"), {name: literal(text) for name, text in constants.items()})

    def _parents(self, read: Read) -> list[frozenset[Field]]:
        sets = maximal(frozenset(each.fields) for each in self.rollup.aggregations(read.targets, CELLS))
        everything = frozenset[Field]().union(*sets)
        if len(sets) < 2 or read.count < SAMPLE_ABOVE_ROWS:
            return [everything]
        sample = Sample(read.rows(everything).limit(SAMPLE_ROWS), everything)
        parents = choose_parents(sets, sample.cells, sample.rows)
        if len(parents) > 1:
            Shortcut.SEVERAL_PARENTS.take()
        return parents

    def _kept_cells(self) -> list[DataFrame]:
        rollup, stored = self.rollup, self.rollup.stored
        cells = rollup.aggregations(stored.aggregations, CELLS)
        columns = {column for each in cells for column in rollup.columns_of(each)}
        columns |= {stored.columns[state] for state in rollup.group.states} | (COLUMNS.keys() - {"_group", "_folder"})
        return self._kept([CELLS, ERRORS], [ERRORS, *(each.id for each in cells)], columns)

    def _kept_detail(self) -> list[DataFrame]:
        stored = self.rollup.stored
        own = [*map(stored.detail_column, self.star.group.columns), *stored.inputs.values()]
        return self._kept([DETAIL], [DETAIL], {"_layer", "_aggregation", "_partition", *own})

    def _kept(self, layers: Collection[str], ids: Collection[str], columns: Collection[str]) -> list[DataFrame]:
        """The stored rows of some aggregations that stay in the replaced folders; at most one frame."""
        terms = [
            f"({is_in('_aggregation', kept)} AND {is_in('_partition', partitions)})"
            for keeps, partitions in self._keeping.items()
            if (kept := keeps.intersection(ids))
        ]
        folders = {folder for task in self.tasks for folder in task.folders if folder.layer in layers}
        if not terms or (rows := self.cube.rows(folders)) is None:
            return []
        return [rows.where(" OR ".join(terms)).select(*(column for column in rows.columns if column in columns))]

    @cached_property
    def _keeping(self) -> dict[frozenset[str], list[int]]:
        """Partitions, by what each keeps. A task's neighbour keeps all that the model still wants."""
        wanted = Wanted.of(self.star.layout, self.star.name)
        of_tasks, keeping = {task.built.id: task.keep for task in self.tasks}, defaultdict(list)
        for p in (p for p in self.sharing if p.read):
            keeping[of_tasks.get(p.id, wanted.data.union(wanted.aggregations.keys() & p.aggregations))].append(p.id)
        return keeping
