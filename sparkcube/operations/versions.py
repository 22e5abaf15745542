"""Goes back to an earlier version of the cube: to publish it again, or to compare with it."""

from datetime import datetime

from pyspark.sql import DataFrame

from sparkcube.engines.spark.answers import Answers
from sparkcube.errors import ProcessError, StoreError, UsageError
from sparkcube.lake import history
from sparkcube.lake.cube_table import Overlay, Stored
from sparkcube.lake.draft import Draft
from sparkcube.operations.holding import require_members, writable_draft
from sparkcube.planning.copies import steps_between
from sparkcube.planning.request import Request
from sparkcube.processing.context import Context
from sparkcube.processing.record import Recorder
from sparkcube.processing.retries import until_done
from sparkcube.querying.beside import differences
from sparkcube.querying.question import Many, Parameters
from sparkcube.results.runs import Operation, Outcome, Run
from sparkcube.store.lineage import earlier_version
from sparkcube.store.protocol import require_writable
from sparkcube.words import some

_SHORTEST_ID = 4
_TOO_FAR = "A cube goes back only as far as `vacuum` retains. Mend the source and process it instead."


def rollback(context: Context, run: str | None) -> Run:
    context = context.for_earlier_versions()
    recorder, chosen = Recorder(context, Operation.ROLLBACK), list[Stored]()

    def attempt(request: Request) -> None:
        draft = writable_draft(context)
        if run is None and not chosen and (killed := _killed_rollback(context, draft)):
            recorder.note(f"run {killed} was killed after it had rolled back, so nothing more is undone")
            recorder.landed(draft)
            return
        if not chosen:  # once, so that a rival's commit does not become the run that is undone
            chosen.append(_before_last_change(context, draft.cube) if run is None else _after(context, draft, run))
        target, state = chosen[0], chosen[0].built
        origin = f"the cube after run {state.run.get('id', '')}"
        require_writable(state, target.table)
        require_members(context, state, origin, _TOO_FAR)
        recorder.intends(draft, steps_between(draft.cube.built, state, origin))
        recorder.note(f"published {origin} again; runs hold their work until `publish` is called")
        if draft.has_held:
            recorder.note("the work that was held is dropped, as it was built on the cube that is undone")
        recorder.will_commit(draft)
        with context.explained(ProcessError, f"cannot roll back to {origin}", f"The cube is unchanged. {_TOO_FAR}"):
            draft = draft.restore(target, recorder.carried_whole())
        context.remember(draft)
        recorder.finished_all()
        recorder.landed(draft)

    with recorder.recording():
        until_done(context, Request(), attempt)
    return recorder.run


def diff(
    context: Context,
    measures: Many,
    by: Many | None,
    where: str | None,
    runs: tuple[str | None, str | None],
    parameters: Parameters,
    *,
    changed: bool,
) -> DataFrame:
    """`runs` are those before and after. By default they are the published and the held cube, or the last change."""
    context = context.for_earlier_versions()
    draft, (first, second) = context.draft(), runs
    before: Stored | None
    if first is None and second is None and draft.has_held:
        before, after = draft.cube if draft.cube.state else None, draft.with_held().base
    else:
        is_held = second is not None and draft.has_held and _names(second, draft.held.built.run["id"])
        later = draft.cube if second is None or is_held else _after(context, draft, second)
        after = draft.with_held().base if is_held else Overlay((later,))
        if first is not None:
            before = _after(context, draft, first)
        else:
            before = draft.cube if is_held else _before_last_change(context, later)
    context = context.in_zone(after.built.layout.model.time_zone)
    earlier, answers = Answers(context, Overlay((before,))) if before else None, Answers(context, after)
    return answers.frame_of(differences(answers, earlier, measures, by, where, parameters, changed=changed))


def _killed_rollback(context: Context, draft: Draft) -> str | None:
    """The id of the rollback that published the cube, if it was never heard of again. Its record is then completed."""
    carried = draft.cube.built.run
    if carried.get("operation") != Operation.ROLLBACK:
        return None
    with context.explained(StoreError, "cannot read the history"):
        table = history.history_table(context.spark, context.model)
        [record] = history.named(table, carried["id"], draft.runs)
        if record["status"] != Outcome.INTERRUPTED:
            return None
        history.append(table, [{**record, "status": Outcome.SUCCEEDED}])
    return str(record["id"])


def _before_last_change(context: Context, cube: Stored) -> Stored:
    version = earlier_version(cube.built, cube.head.version)
    while version is not None and version >= 0:
        earlier = _at(context, cube, version)
        if earlier.head.token != cube.head.token:
            return earlier
        version -= 1  # that commit was one of `vacuum`
    raise UsageError(f"{context.model.name} has no earlier version: it is as its first run left it.")


def _after(context: Context, draft: Draft, run: str) -> Stored:
    text = str(run).strip().lower()
    with context.explained(StoreError, "cannot read the history"):
        table = history.history_table(context.spark, context.model)
        records = history.named(table, text, draft.runs) if len(text) >= _SHORTEST_ID else []
    if len(records) != 1:
        found = f"could be {some(record['id'] for record in records)}" if records else "is not in the history"
        raise UsageError(f"the run '{run}' {found}. Give its id as `history` shows it.")
    record = records[0]
    if record["generation"] is None:
        raise UsageError(f"the run {record['id']} published nothing. Choose one that succeeded, from `history`.")
    # A record with no version is of an earlier sparkcube, where the one nearly always follows from the other.
    version = record["generation"] - 1 if record.get("version") is None else record["version"]
    found_cube = _at(context, draft.cube, version)
    if found_cube.head.generation != record["generation"] or not _stood_then(found_cube, record):
        raise ProcessError(f"the cube that run {record['id']} left is not in the table any more. {_TOO_FAR}")
    return found_cube


def _stood_then(cube: Stored, record: history.Record) -> bool:
    """A table that was deleted and made again has the same numbers, for later runs."""
    began = datetime.fromisoformat(cube.built.run["started"]) - datetime.fromisoformat(record["started"])
    return began.total_seconds() <= float(record["seconds"])


def _at(context: Context, cube: Stored, version: int) -> Stored:
    try:
        with context.explained(ProcessError, "its files or its log are gone"):
            return cube.at_version(version)
    except ProcessError as error:
        raise ProcessError(
            f"version {version} of {context.model.name} can no longer be read. The cube is unchanged. {_TOO_FAR}"
        ) from error


def _names(text: str, id_: str) -> bool:
    return len(text.strip()) >= _SHORTEST_ID and id_.startswith(text.strip().lower())
