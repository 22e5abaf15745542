"""Proactive caching: processes a cube when its sources have changed and then gone quiet."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from sparkcube.errors import SourceError, SparkCubeError, StoreError, UsageError
from sparkcube.processing.context import Context
from sparkcube.processing.inboxes import with_inboxes
from sparkcube.results.runs import Run


@dataclass
class Trigger:
    """When to process, given what each poll saw. Times are seconds on any clock."""

    quiet: float
    longest: float
    seen: object = None
    first_change: float | None = None
    last_change: float = 0

    def due(self, seen: object, now: float) -> bool:
        if seen != self.seen:
            self.seen, self.last_change = seen, now
            self.first_change = now if self.first_change is None else self.first_change
        if self.first_change is None or (
            now - self.last_change < self.quiet and now - self.first_change < self.longest
        ):
            return False
        self.first_change = None
        return True


def watch(
    context: Callable[[], Context], process: Callable[[], Run], quiet: float, longest: float, poll: float
) -> Iterator[Run]:
    """Runs at once, and then for ever. A failed run is yielded too, and tried again after `longest`."""
    if poll <= 0 or quiet < 0 or longest < quiet:
        raise UsageError("watch needs poll > 0 and 0 <= quiet <= longest, in seconds.")
    trigger = Trigger(quiet, longest)
    trigger.seen, _ = _versions(context())
    while True:
        try:
            run = process()
        except UsageError:
            raise
        except SparkCubeError as error:
            run = error.run
        yield run
        finished = time.monotonic()
        # A dimension that was postponed, like a failure, leaves work that no new commit would announce.
        unfinished = not run.ok or any(step.postponed for step in run.dimensions)
        while True:
            time.sleep(poll)
            seen, blind = _versions(context())
            now = time.monotonic()
            if trigger.due(seen, now) or ((blind or unfinished) and now - finished >= longest):
                break


def _versions(context: Context) -> tuple[object, bool]:
    """The last commit of each source, and whether any has none to show."""
    try:
        model = with_inboxes(context).model
        sources = [group.source for group in model.groups.values()]
        sources += [source for dimension in model.used_dimensions for source in dimension.sources.values()]
        readings = [pinned.reading for pinned in context.pins(sources)]
    except (SourceError, StoreError):
        return "unreadable", True
    return readings, any(reading.version is None for reading in readings)
