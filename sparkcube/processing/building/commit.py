"""Builds one batch, and commits it with the state that follows it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from pyspark.sql import DataFrame

from sparkcube.lake.draft import Draft
from sparkcube.lake.failures import SPARK_ERRORS, is_overflow
from sparkcube.planning.tasks import Task
from sparkcube.processing.building.batch import GroupBatch
from sparkcube.processing.building.limits import enforce_limits
from sparkcube.processing.building.overflow import in_batch, naming_overflow
from sparkcube.processing.prepared import Prepared
from sparkcube.store.state import CubeState


def commit_batch(
    prepared: Prepared,
    draft: Draft,
    state: CubeState,
    following: CubeState,
    batch: Sequence[Task],
    *,
    publish: bool,
    last: bool,
) -> Draft:
    groups = [
        GroupBatch(observation, draft.top, state, tasks)
        for name, observation in prepared.observations.items()
        if (tasks := [task for task in batch if task.group == name])
    ]
    counted = _counted(prepared, state, groups)
    following = replace(following, request="", counted={}) if last else replace(following, counted=counted)
    folders, commit = {folder for task in batch for folder in task.folders}, draft.publish if publish else draft.stage

    def parts(*, whole_numbers: bool) -> list[DataFrame]:
        return [part for group in groups for part in group.parts(whole_numbers=whole_numbers)]

    with naming_overflow(lambda: in_batch(groups)):
        try:
            return commit(following, parts(whole_numbers=True), folders)
        except SPARK_ERRORS as error:
            if not (is_overflow(error) and any(group.is_large for group in groups)):
                raise
        return commit(following, parts(whole_numbers=False), folders)


def _counted(prepared: Prepared, state: CubeState, groups: Sequence[GroupBatch]) -> dict[str, int]:
    """The run's rows and key errors, with this batch's. Raises if those pass a limit."""
    counted = Counter(state.counted)
    postponed = [name for name, each in prepared.dimensions.items() if each.step.postponed]
    for group in groups:
        name = group.star.name
        due = sum(task.rows for task in prepared.tasks if task.due and task.group == name)
        counted += enforce_limits(group, postponed, prepared.opening.counted.get(name, 0) + due, counted)
        counted[name] += sum(task.rows for task in group.tasks)
    return dict(counted)
