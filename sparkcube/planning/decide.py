"""The least work that leaves one partition equal to a rebuild."""

from dataclasses import dataclass, replace
from typing import assert_never

from sparkcube.model.layout import Layout, inputs_read_members, subtracts
from sparkcube.planning.changes import Appended, Emptied, Finding, Impact, Observed, Rewritten, Unchanged
from sparkcube.planning.contents import derivable, has_every_link
from sparkcube.planning.request import Request
from sparkcube.planning.tasks import Scope, Task
from sparkcube.results.runs import Action, ProcessType
from sparkcube.store.names import DETAIL, ERRORS, TALLY
from sparkcube.store.state import Contents, Partition
from sparkcube.words import some

# ProcessUpdate reads each moved fact twice, so past this share a rebuild of a large partition is cheaper.
MOST_MOVED_SHARE = 0.3
SMALL_PARTITION = 100_000


@dataclass(frozen=True)
class Wanted:
    """What a measure group stores for a partition."""

    aggregations: dict[str, str]
    """Names by id."""
    detail: bool = False
    subtracts: bool = False
    inputs: str = ""
    """The mark of those that the detail has evaluated."""
    inputs_read_members: bool = False
    errors: bool = True
    """Whether its key errors can be found."""

    @classmethod
    def of(cls, layout: Layout, name: str) -> "Wanted":
        group, stored = layout.model.groups[name], layout.groups[name]
        names = {id_: aggregation.name for id_, aggregation in stored.aggregations.items()}
        read_members = inputs_read_members(group, stored)
        moves = subtracts(group, stored) and not read_members
        return cls(names, group.keeps_detail, moves, stored.inputs_mark, read_members)

    @classmethod
    def of_frozen(cls, layout: Layout, name: str, contents: Contents) -> "Wanted":
        """As much of it as can be derived from some detail."""
        wanted, able = cls.of(layout, name), derivable(layout, name, contents)
        names = {id_: each for id_, each in wanted.aggregations.items() if id_ in able}
        return replace(wanted, aggregations=names, errors=has_every_link(layout, name, contents))

    @property
    def data(self) -> frozenset[str]:
        return frozenset({TALLY, ERRORS, DETAIL} if self.detail else {TALLY, ERRORS})


@dataclass(frozen=True)
class Case:
    """All that the decision for one partition depends on."""

    group: str
    built: Partition
    observed: Observed
    wanted: Wanted
    request: Request
    selected: bool = True
    resumed: bool = False
    """The same request was interrupted, and marked in the state what it had still to rebuild."""

    @property
    def found(self) -> Finding:
        return self.observed.findings[self.built.id]

    @property
    def impact(self) -> Impact | None:
        return self.observed.impacts.get(self.built.id)

    @property
    def lacks_inputs(self) -> bool:
        return bool(self.wanted.inputs) and self.built.inputs != self.wanted.inputs

    def task(self, action: Action, reason: str) -> Task:
        return Task(self.group, self.built, self.found, action, reason, self.observed.read, _scope(self))


def decide(case: Case) -> Task:
    if case.built.frozen and not isinstance(case.found.change, Emptied):
        return _frozen(case)
    match case.request.type:
        case ProcessType.CLEAR | ProcessType.CLEAR_INDEX:
            return _clear(case)
        case ProcessType.INDEX:
            return _index(case)
        case _:
            task = _make_current(case)
            # One that still lacks an aggregation waits for the run that builds it.
            is_whole = task.action != Action.DROP and case.wanted.aggregations.keys() <= task.keep | task.build
            return replace(task, freezes=is_whole and case.built.id in case.observed.closing)


def _make_current(case: Case) -> Task:
    """First match wins, as in the table of docs/processing.md."""
    change, impact, type_ = case.found.change, case.impact, case.request.type
    match change:
        case Emptied(reason):
            return case.task(Action.DROP, reason)
        case Rewritten(reason):
            return _full(case, reason)
        case _ if type_ in (ProcessType.FULL, ProcessType.DATA) and case.selected and not case.resumed:
            return _full(case, f"Process{type_.title()} was asked for")
        case Unchanged() if impact and case.wanted.detail:
            return _aggregate_again(case, impact.reason)
        case _ if impact and not _can_move(case, impact):
            return _full(case, impact.reason)
        case Appended() | Unchanged():
            return _keep_cells(case)
        case _:
            assert_never(change)


def _frozen(case: Case) -> Task:
    """It counts the rows that it has counted. With them as its detail, it follows the members and the model."""
    built, change = case.built, case.found.change
    looked = case.request.reads_sources and case.request.type != ProcessType.INDEX
    read = case.observed.read if looked else built.read
    if built.is_sealed or not case.request.reads_sources:
        return Task(case.group, built, case.found, Action.SKIP, change.reason, read)
    if isinstance(change, Rewritten):
        task = _full(case, change.reason)
    elif case.impact:
        task = _aggregate_again(case, case.impact.reason)
    elif case.observed.redefined or built.blocks:
        task = _aggregate_again(case, "it is frozen, and the model or its members changed")
    else:
        task = _keep_cells(case)
    if ERRORS in task.build and not case.wanted.errors:
        # It would count every fact under a link whose key it never stored.
        kept = task.keep if isinstance(change, Rewritten) else task.keep | {ERRORS}
        task = replace(task, keep=kept, build=task.build - {ERRORS})
    return replace(task, read=read)


def _index(case: Case) -> Task:
    """Works from the rows that the partition has counted, so it stays at their reading."""
    built = case.built
    if not built.read:
        return Task(case.group, built, case.found, Action.SKIP, "it has no data layer to build from")
    if case.impact or built.blocks:
        task = _aggregate_again(case, case.impact.reason if case.impact else built.rebuild)
    else:
        task = _keep_cells(case)
    return replace(task, read=built.read)


def _clear(case: Case) -> Task:
    built, type_ = case.built, case.request.type
    kept = Task(case.group, built, case.found, Action.SKIP, "nothing to clear", built.read, keep=case.wanted.data)
    if case.selected and built.read and built.label in case.observed.thawed:
        return Task(
            case.group, built, case.found, Action.CLEAR, "it is thawed, so back to unprocessed", scope=Scope.TIED
        )
    if case.selected and type_ == ProcessType.CLEAR_INDEX and built.aggregations:
        return replace(kept, action=Action.CLEAR, reason="its aggregations are dropped and its data is kept")
    if case.selected and type_ == ProcessType.CLEAR and built.read:
        return Task(case.group, built, case.found, Action.CLEAR, "back to unprocessed")
    return kept


def _full(case: Case, reason: str) -> Task:
    data_only = case.request.lazy or case.request.type == ProcessType.DATA
    build = case.wanted.data if data_only else case.wanted.data.union(case.wanted.aggregations)
    return replace(case.task(Action.FULL, reason), rows=case.found.tally.rows, build=build)


def _aggregate_again(case: Case, reason: str) -> Task:
    """The rows that were counted stay, and all that members decide is computed anew."""
    wanted = case.wanted
    reason = f"{reason}; rebuilt from the {'stored detail' if wanted.detail else 'recorded facts'}"
    build = frozenset({*wanted.aggregations, ERRORS})
    if wanted.inputs_read_members or case.lacks_inputs:
        build |= {DETAIL}
    return replace(case.task(Action.INDEX, reason), rows=case.found.tally.rows, keep=wanted.data - build, build=build)


def _keep_cells(case: Case) -> Task:
    """The stored cells stay. Moved facts and new rows are merged in, and missing aggregations are built."""
    change, impact, wanted = case.found.change, case.impact, case.wanted
    appended = change if isinstance(change, Appended) else None
    kept = frozenset(case.built.aggregations).intersection(wanted.aggregations)
    builds_missing = not case.request.lazy and case.request.type not in (ProcessType.ADD, ProcessType.DATA)
    missing = frozenset(wanted.aggregations) - kept if builds_missing else frozenset()
    lacking = f"aggregations missing: {some((f'[{wanted.aggregations[id_]}]' for id_ in sorted(missing)), 2)}"
    if builds_missing and case.lacks_inputs:
        lacking = lacking if missing else "the stored detail lacks what the model now computes from each fact"
        missing |= {DETAIL}
    if impact:
        action, reason = Action.UPDATE, f"{impact.reason}; {appended.reason}" if appended else impact.reason
    elif appended:
        action, reason = Action.ADD, f"{appended.reason}; {lacking}" if missing else appended.reason
    elif missing:
        action, reason = Action.INDEX, lacking
    elif len(kept) < len(case.built.aggregations):
        action, reason = Action.INDEX, "aggregations left the model and are removed; no facts are read"
    else:
        action, reason = Action.SKIP, change.reason
    new_rows, moved_rows = appended.tally.rows if appended else 0, impact.rows if impact else 0
    rows = moved_rows + (case.found.tally.rows if missing else new_rows)
    task = case.task(action, reason)
    return replace(task, rows=rows, keep=(wanted.data | kept) - missing, build=missing, appended=appended, moved=impact)


def _can_move(case: Case, impact: Impact) -> bool:
    rows = case.found.tally.rows
    few = rows < SMALL_PARTITION or impact.rows < MOST_MOVED_SHARE * rows
    return case.wanted.subtracts and impact.movable and few


def _scope(case: Case) -> Scope:
    if _is_tied(case):
        return Scope.TIED if case.selected else Scope.TAKEN_IN
    return Scope.ASKED if case.selected else Scope.LEFT_OUT


def _is_tied(case: Case) -> bool:
    """Whether its stored cells would be wrong beside the new model and members."""
    observed, change = case.observed, case.found.change
    if case.built.blocks:
        return True
    if not case.built.read:
        return False
    if observed.redefined or case.impact:
        return True
    if case.built.label in observed.thawed and case.built.rebuild:
        return True  # it may lack measures, which only its being frozen made known
    if observed.members_edited and isinstance(change, Rewritten | Emptied):
        return True  # rows that left may have used a changed member, and the source can no longer show it
    return observed.misplaced and not isinstance(change, Unchanged)
