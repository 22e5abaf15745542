"""From findings to the tasks of a run, its batches, and the state after each batch."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from sparkcube.errors import ProcessError
from sparkcube.model.layout import Layout, subtracts
from sparkcube.planning import labels
from sparkcube.planning.changes import Emptied, Finding, Rewritten, Unchanged, as_built
from sparkcube.planning.decide import Impact, Wanted, Work, decide, decide_clear
from sparkcube.planning.request import Request
from sparkcube.store.names import CELLS, DETAIL, DISTINCT, ERRORS, TALLY, group_id
from sparkcube.store.state import CubeState, Folder, GroupState, Partition, Reading, Tally
from sparkcube.words import counted, some

MAX_PARTITIONS = 20_000
BATCH_ROWS = 100_000_000

# Partitions share files, as a query pays for each file; a change rewrites its whole folder, which these bound.
FOLDER_PARTITIONS = 64
FOLDER_ROWS = 4_000_000
FOLDER_ROWS_WITH_LARGE_LAYERS = 250_000


@dataclass(frozen=True)
class Observed:
    """One measure group as its sources have it now."""

    read: Reading | None
    findings: dict[int, Finding]
    impacts: dict[int, Impact] = field(default_factory=dict)
    redefined: bool = False
    """What is stored cannot stand beside what is built now."""
    members_edited: bool = False
    misplaced: bool = False
    """Rows may have changed partition because members did, which no later run could see."""


@dataclass(frozen=True)
class Task:
    group: str
    built: Partition
    found: Finding
    work: Work
    read: Reading | None
    """What the partition equals once the work is done."""
    binding: bool = False
    """It must be published together with the new model and members."""
    left_out: bool = False

    @property
    def due(self) -> bool:
        return self.work.action != "skip" and not self.left_out

    @property
    def folders(self) -> set[Folder]:
        untouched = set() if self.work.appended or self.work.moves else self.work.keep
        layers = {CELLS, DISTINCT, DETAIL, ERRORS} - untouched
        return {Folder(layer, group_id(self.group), self.built.folder) for layer in layers}


def require_few(group: str, partitions: int) -> None:
    if partitions > MAX_PARTITIONS:
        raise ProcessError(
            f"{group} would have over {MAX_PARTITIONS:,} partitions, which is the limit. "
            "Choose a coarser 'partition_by', such as a month."
        )


def wanted_by(layout: Layout, name: str) -> Wanted:
    group, stored = layout.model.groups[name], layout.groups[name]
    names = {id_: aggregation.name for id_, aggregation in stored.aggregations.items()}
    return Wanted(names, group.keeps_detail, subtracts(group, stored))


def opened(
    state: CubeState, old: CubeState | None, observed: Mapping[str, Observed], request: Request
) -> tuple[CubeState, list[Task]]:
    """The state before any batch, and a task for each partition. `state` has the new model and members."""
    resumed = old is not None and old.request == request.identity
    tasks = _tasks(state.layout, old, observed, request, resumed)
    groups = _opening_groups(state.layout, observed, tasks)
    return replace(
        state, groups=groups, request=request.identity, counted=old.counted if old and resumed else {}
    ), tasks


def _tasks(
    layout: Layout, old: CubeState | None, observed: Mapping[str, Observed], request: Request, resumed: bool
) -> list[Task]:
    """A `resumed` run finds what it had forced marked in the state."""
    groups = old.groups if old else {}
    known = {name: _partitions(layout, name, groups.get(name, GroupState()), seen) for name, seen in observed.items()}
    chosen = [name for name in observed if request.groups is None or name in request.groups]
    picked = labels.select(request.partitions or (), (p.label for name in chosen for p in known[name]))
    tasks = []
    for name, seen in observed.items():
        wanted = wanted_by(layout, name)
        for built in known[name]:
            selected = name in chosen and (request.partitions is None or built.label in picked)
            forced = request.type in ("full", "data")
            kind = request.type if selected and not (forced and resumed) else "default"
            tasks.append(_task(name, built, seen, wanted, request, kind, selected))
    for name in groups.keys() - layout.groups.keys():
        gone = Work("drop", "its measure group left the model")
        tasks += [Task(name, p, as_built(p), gone, None, binding=True) for p in groups[name].partitions.values()]
    if request.type == "add":
        _require_only_adds(tasks)
    return tasks


def _task(
    name: str, built: Partition, seen: Observed, wanted: Wanted, request: Request, kind: str, selected: bool
) -> Task:
    found = seen.findings[built.id]
    if kind in ("clear", "clear-index") or not request.reads_sources:
        work = decide_clear(built, wanted, kind)
        return Task(name, built, found, work, built.read if work.keep else None)
    impact = seen.impacts.get(built.id)
    if request.type == "index":
        if not built.read:
            return Task(name, built, found, Work("skip", "it has no data layer to build from"), None)
        impact = impact or (Impact(built.rebuild, built.tally.rows) if built.blocks else None)
        work = decide(built, found, impact, wanted, "index")
        return Task(name, built, found, work, built.read, bool(impact), not (selected or impact))
    work = decide(built, found, impact, wanted, "lazy" if request.lazy and kind == "default" else kind)
    if work.action == "full" and (request.lazy or request.type == "data"):
        work = replace(work, build=wanted.data)
    # Rows that left may have used a changed member, and the source can no longer show it.
    unsure = seen.members_edited and isinstance(found.change, Rewritten | Emptied)
    unsure |= seen.misplaced and not isinstance(found.change, Unchanged)
    binding = built.blocks or bool(built.read and (seen.redefined or impact or unsure))
    if binding and not selected:
        work = replace(work, reason=f"{work.reason}; taken in so that the cube does not mix old and new")
    return Task(name, built, found, work, seen.read, binding, not (selected or binding))


def _partitions(layout: Layout, name: str, group: GroupState, seen: Observed) -> list[Partition]:
    """The recorded partitions and the new ones, each new one given a folder."""
    require_few(name, sum(found.tally.rows > 0 for found in seen.findings.values()))
    fields = layout.partition_fields(name)
    large = layout.model.groups[name].keeps_detail or any(a.value for a in layout.groups[name].aggregations.values())
    most_rows = FOLDER_ROWS_WITH_LARGE_LAYERS if large else FOLDER_ROWS
    new = [
        Partition(i, labels.label(fields, f.values), f.values)
        for i, f in seen.findings.items()
        if i not in group.partitions
    ]
    out = list(group.partitions.values())
    folder = max((p.folder for p in out), default=0)
    sharing = [seen.findings[p.id].tally.rows for p in out if p.folder == folder]
    for partition in sorted(new, key=lambda p: labels.in_order(p.label)):
        rows = seen.findings[partition.id].tally.rows
        if sharing and (len(sharing) >= FOLDER_PARTITIONS or sum(sharing) + rows > most_rows):
            folder, sharing = folder + 1, []
        sharing.append(rows)
        out.append(replace(partition, folder=folder))
    return sorted(out, key=lambda p: labels.in_order(p.label))


def _require_only_adds(tasks: Iterable[Task]) -> None:
    wrong = [t for t in tasks if t.due and t.built.read and (t.work.action in ("full", "update", "drop") or t.binding)]
    if wrong:
        raise ProcessError(
            f"ProcessAdd would leave {counted(len(wrong), 'partition')} wrong: "
            f"{some(f'{t.built.label} ({t.work.reason})' for t in wrong)}. Use the default process type."
        )


def batches(tasks: Sequence[Task], size: int | str | None) -> list[list[Task]]:
    """The due tasks, cut into commits; those that bind come first, so that publishing can start early."""
    out: list[list[Task]] = [[]]
    rows = 0
    for task in sorted((task for task in tasks if task.due), key=lambda task: not task.binding):
        if out[-1] and (len(out[-1]) == size or (size is None and rows + task.work.rows > BATCH_ROWS)):
            out.append([])
            rows = 0
        out[-1].append(task)
        rows += task.work.rows
    return out


def _opening_groups(layout: Layout, observed: Mapping[str, Observed], tasks: Iterable[Task]) -> dict[str, GroupState]:
    """They remember all the work that is not done yet."""
    groups = {name: GroupState(seen.read) for name, seen in observed.items()}
    for task in tasks:
        # An aggregation that left the model goes whenever a neighbour's folder is rewritten.
        wanted = layout.groups[task.group].aggregations if task.group in layout.groups else {}
        built = replace(task.built, aggregations=tuple(id_ for id_ in task.built.aggregations if id_ in wanted))
        if task.work.action == "skip":
            built = replace(built, read=task.read, behind=built.behind and task.read == built.read)
        elif task.left_out:
            built = replace(built, behind=built.behind or task.work.action != "index")
        elif task.binding or task.work.action == "full":
            built = replace(built, behind=True, rebuild=task.work.reason, blocks=task.binding)
        else:
            built = replace(built, behind=built.behind or task.work.action in ("add", "drop"))
        groups.setdefault(task.group, GroupState()).partitions[built.id] = built
    return groups


def after(state: CubeState, batch: Iterable[Task]) -> CubeState:
    """The state that a batch commits. What its job counts is added when the state is read."""
    groups = {name: replace(group, partitions=dict(group.partitions)) for name, group in state.groups.items()}
    for task in batch:
        work, built = task.work, task.built
        if work.action == "drop":
            del groups[task.group].partitions[built.id]
            continue
        counted_anew = TALLY not in work.keep
        groups[task.group].partitions[built.id] = replace(
            built,
            read=task.read,
            tally=Tally() if counted_anew else built.tally,
            inserted=None if counted_anew else built.inserted,
            updated=None if counted_anew else built.updated,
            errors=built.errors if ERRORS in work.keep else {},
            aggregations=tuple(sorted((work.keep | work.build) - {TALLY, ERRORS, DETAIL})),
            behind=built.behind and not counted_anew and task.read == built.read,
            rebuild="" if counted_anew or task.binding else built.rebuild,
            blocks=False,
        )
    return replace(state, groups={n: g for n, g in groups.items() if n in state.layout.groups or g.partitions})
