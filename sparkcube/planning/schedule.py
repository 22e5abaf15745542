"""The tasks of a run, what it refuses, and its batches."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial

from sparkcube.errors import ProcessError
from sparkcube.model.layout import Layout
from sparkcube.planning import labels
from sparkcube.planning.changes import Expired, Observed, as_built
from sparkcube.planning.decide import Case, Wanted, decide
from sparkcube.planning.folders import placed
from sparkcube.planning.refusals import destroying
from sparkcube.planning.request import Request
from sparkcube.planning.tasks import Scope, Task
from sparkcube.results.runs import Action, ProcessType
from sparkcube.store.state import CubeState, GroupState
from sparkcube.words import counted, some

BATCH_ROWS = 100_000_000


def tasks_of(layout: Layout, old: CubeState | None, observed: Mapping[str, Observed], request: Request) -> list[Task]:
    """One for each partition that is stored, or that the sources have."""
    groups, resumed = old.groups if old else {}, old is not None and old.request == request.identity
    known = {name: placed(layout, name, groups.get(name, GroupState()), own.findings) for name, own in observed.items()}
    chosen = [name for name in observed if request.groups is None or name in request.groups]
    picked = labels.select(request.partitions or (), (p.key for name in chosen for p in known[name]))
    tasks: list[Task] = []
    for name, partitions in known.items():
        own, wanted = observed[name], Wanted.of(layout, name)
        of_frozen = cache(partial(Wanted.of_frozen, layout, name))
        cases = []
        for recorded in partitions:
            built = replace(recorded, frozen=own.frozen.get(recorded.id))
            asked = request.partitions is None or built.label in picked or built.label in own.thawed
            its = of_frozen(built.frozen.contents) if built.frozen else wanted
            cases.append(Case(name, built, own, its, request, name in chosen and asked, resumed))
        if old:
            _require_none_frozen(old, name, cases, request)
        tasks += map(decide, cases)
    for name in sorted(groups.keys() - layout.groups.keys()):
        reason, scope = "its measure group left the model", Scope.TAKEN_IN if request.limited else Scope.TIED
        tasks += [
            Task(name, p, as_built(p), Action.DROP, reason, scope=scope) for p in groups[name].partitions.values()
        ]
    _require_nothing_lost(tasks, observed)
    if request.type == ProcessType.ADD:
        _require_only_adds(tasks)
    return [_with_reason_to_take_in(task) if task.scope == Scope.TAKEN_IN else task for task in tasks]


def batches(tasks: Sequence[Task], size: int | str | None) -> list[list[Task]]:
    """The due tasks, cut into commits; those that are tied come first, so that publishing can start early."""
    out: list[list[Task]] = [[]]
    rows = 0
    for task in sorted((task for task in tasks if task.due), key=lambda task: not task.tied):
        if out[-1] and (len(out[-1]) == size or (size is None and rows + task.rows > BATCH_ROWS)):
            out.append([])
            rows = 0
        out[-1].append(task)
        rows += task.rows
    return out


def without_replaced(tasks: Sequence[Task]) -> list[Task]:
    """A changed type gives a partition a new id under its old name. Dropping the old one then loses nothing."""
    rebuilt = {(task.group, task.built.label) for task in tasks if task.action == Action.FULL and task.due}
    return [task for task in tasks if task.action != Action.DROP or (task.group, task.built.label) not in rebuilt]


def _require_none_frozen(old: CubeState, group: str, cases: Iterable[Case], request: Request) -> None:
    if request.type in (ProcessType.DEFAULT, ProcessType.ADD, ProcessType.INDEX):
        return
    if frozen := [case.built for case in cases if case.selected and case.built.frozen]:
        whole = request.type == ProcessType.STRUCTURE
        remedy = "Use 'clear' on the others" if whole else "Limit the run to the others with partitions="
        raise destroying(old, group, frozen, f"the type '{request.type}'", remedy)


def _require_nothing_lost(tasks: Sequence[Task], observed: Mapping[str, Observed]) -> None:
    """A limited run takes in other partitions only to follow a change of members or model, never to empty them."""
    gained = Counter[str]()
    for task in tasks:
        gained[task.group] += task.found.tally.rows - task.built.tally.rows

    def loses_rows(task: Task) -> bool:
        if task.action == Action.DROP:
            return task.built.tally.rows > 0
        # Where members decide the partition, rows that leave one arrive in another.
        only_moved = observed[task.group].misplaced and gained[task.group] >= 0
        return task.found.tally.rows < task.built.tally.rows and not only_moved

    losing = [task for task in without_replaced(tasks) if task.scope == Scope.TAKEN_IN and loses_rows(task)]
    if losing:
        raise ProcessError(
            f"this limited run would have to {'drop' if losing[0].action == Action.DROP else 'take rows from'} "
            f"{counted(len(losing), 'partition')} outside its range, so that the cube does not mix old and new "
            f"members or models: {some(f'{t.group} {t.built.label} ({t.reason})' for t in losing)}. The cube is "
            "unchanged. To accept that, name them too or lift the limit. To keep them, undo the edit of the "
            "members or the model, or put their rows back."
        )


def _require_only_adds(tasks: Iterable[Task]) -> None:
    more = (Action.FULL, Action.UPDATE, Action.DROP)
    wrong = [task for task in tasks if task.due and task.built.read and (task.action in more or task.tied)]
    wrong = [task for task in wrong if not (task.built.frozen or isinstance(task.found.change, Expired))]
    if wrong:
        raise ProcessError(
            f"ProcessAdd would leave {counted(len(wrong), 'partition')} wrong: "
            f"{some(f'{task.built.label} ({task.reason})' for task in wrong)}. Use the default process type."
        )


def _with_reason_to_take_in(task: Task) -> Task:
    return replace(task, reason=f"{task.reason}; taken in so that the cube does not mix old and new")
