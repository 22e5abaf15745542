"""What a run has to say of the cube's calendars."""

from sparkcube.engines.spark.answers import Answers
from sparkcube.processing.context import Context
from sparkcube.querying.rows import Rows
from sparkcube.querying.time.days import MOST_YEARS
from sparkcube.querying.time.faults import calendar_faults, dated_roles


def calendar_notes(context: Context) -> list[str]:
    """A `Cube` reads each generation of a calendar once, so that a night's add pays nothing for this."""
    state = context.memory.published
    if state is None:
        return []
    model, notes, seen = state.layout.model, [], set()
    for role in dated_roles(state.layout):
        dimension = model.roles[role]
        generation, stored = state.dimensions[dimension.name], context.memory.dimensions
        is_large = generation.table in stored and stored[generation.table].state.members > MOST_YEARS * 366
        if is_large or dimension.name in seen:
            continue
        seen.add(dimension.name)
        key = generation, dimension.hierarchies, model.calculations
        if context.memory.calendars.get(role, (None, []))[0] != key:
            context.memory.calendars[role] = key, list(calendar_faults(Rows(Answers(context)), role))
        notes += context.memory.calendars[role][1]
    return notes
