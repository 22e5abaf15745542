"""Follows each cell through the steps of a cut: from the dates that it stands for to those that are read for it."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from sparkcube.errors import QueryError
from sparkcube.model.fields import Field
from sparkcube.model.terms import Window
from sparkcube.querying.cuts import Cut, Dropped, Step
from sparkcube.querying.rows import Rows
from sparkcube.querying.time.attributes import Kind
from sparkcube.querying.time.axis import axis_of
from sparkcube.querying.time.pairing import Dated
from sparkcube.querying.time.selecting import Selecting
from sparkcube.querying.time.trying import Tried, try_on_days
from sparkcube.querying.time.walk import Walk


class Timeline:
    def __init__(self, rows: Rows, groups: Collection[str], by: Sequence[Field]) -> None:
        """The periods shown go by the facts of all the question's `groups`. `by` is its own, whatever a cut keeps."""
        self.rows, self.groups, self.by = rows, groups, by
        self._dated: dict[tuple[str, Cut], Dated | None] = {}
        self._tried: dict[tuple[object, ...], Tried] = {}

    def dated(self, group: str, cut: Cut) -> Dated | None:
        """None where a window has no dates to go by."""
        key = group, replace(cut, whole=None)
        if key not in self._dated:
            self._dated[key] = self._follow(group, cut)
        return self._dated[key]

    def _follow(self, group: str, cut: Cut) -> Dated | None:
        if not self.rows.source.runs_ahead:
            raise QueryError("a view cannot hold a time function, as its periods would stay those of today. Use query.")
        last = max(i for i, step in enumerate(cut.steps) if isinstance(step, Window))
        steps, named = cut.steps[: last + 1], Cut(cut.steps[:last]).fields
        dropped = [field for step in steps if isinstance(step, Dropped) for field in step.fields]
        axis = axis_of(self.rows, group, self.groups, [window.time for window in cut.windows], [*named, *dropped])
        if axis is None:
            return None
        if lost := [field.name for field in dropped if axis.days.derived(field).kind != Kind.OTHER]:
            raise QueryError(
                f"inside previous or rolling, a total over {lost[0]} has no one meaning. "
                "Put the total around the time function, or name the attributes that it is over."
            )
        asked = tuple(step for step in steps if not isinstance(step, Window | Dropped))
        if (key := (axis.days, asked)) not in self._tried:
            self._tried[key] = try_on_days(asked, axis)
        tried, walk = self._tried[key], Walk(axis, self.groups)
        pending: list[Step] = []
        for i, step in enumerate(steps):
            if isinstance(step, Window):
                followed, own = axis.followed(step.time, self.by, named), Cut(tuple(pending))
                walk.select(own.groupings, own.filters, Selecting(axis, tried, followed, named))
                if not walk.move(step, followed, is_last=i == last):
                    return None
                pending = []
            elif step in tried.members or step in tried.selected:
                pending.append(step)
        others = [s for s in asked if s not in tried.members and s not in tried.selected] + list(cut.steps[last + 1 :])
        return Dated(axis, Cut(tuple(others)), walk.shown, walk.cells)
