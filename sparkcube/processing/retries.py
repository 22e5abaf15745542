"""Why an attempt at a run is given up, and what the next one does differently."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

from sparkcube.errors import ProcessError
from sparkcube.lake.failures import SPARK_ERRORS, is_gone, is_miscount, is_too_old
from sparkcube.lake.fence import Outrun
from sparkcube.lake.sources import Pinned
from sparkcube.planning.freezing import NeedsOldValues, NeedsPublished
from sparkcube.planning.request import Request
from sparkcube.processing.context import Context
from sparkcube.results.runs import Moment, ProcessType
from sparkcube.words import some

T = TypeVar("T")

MOST_LOSSES = 50
MOST_REREADS = 3


class MembersMissing(Exception):
    """Facts have keys that a dimension, skipped for its interval, may have by now."""

    def __init__(self, dimensions: set[str]) -> None:
        self.dimensions = dimensions


class SourceMoved(Exception):
    """Two reads of a source that cannot be pinned differ, or the pinned files went."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = list(names)


class CountsDiffer(Exception):
    """Two paths to the same pinned facts gave different counts, so one of them cannot be trusted."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = list(names)


def until_done(context: Context, request: Request, attempt: Callable[[Request], T]) -> T:
    for _ in range(MOST_LOSSES):
        try:
            return attempt(request)
        except Outrun:
            context.tell(Moment.RETRY, "another run committed first; planning again")
        except NeedsPublished:
            context.tell(Moment.RETRY, "unpublished work has changed a partition that is frozen; starting again")
            request = replace(request, afresh=True)
        except NeedsOldValues:
            context.tell(Moment.RETRY, "a partition freezes with its distinct values as they are; planning again")
            request = replace(request, keeps_old_values=True)
        except MembersMissing as missing:
            context.tell(Moment.RETRY, f"keys are missing from {some(missing.dimensions)}; processing it after all")
            request = replace(request, due_dimensions=request.due_dimensions | missing.dimensions)
        except SourceMoved as moved:
            if request.type == ProcessType.INDEX:
                raise ProcessError(
                    f"ProcessIndex needs the facts of {some(moved.names)} as they were counted, and the source no "
                    "longer has them. Use the default type."
                ) from None
            if request.rereads == MOST_REREADS:
                raise kept_changing(some(moved.names)) from None
            context.tell(Moment.RETRY, f"the source of {some(moved.names)} changed under the run; reading it again")
            # If it seems to move twice, the fault may lie in how it is read.
            request = replace(request, rereads=request.rereads + 1, careful=request.careful or request.rereads > 0)
        except CountsDiffer as differing:
            if request.careful:
                raise ProcessError(
                    f"the facts of {some(differing.names)} gave other counts each time that they were read, so "
                    "nothing of them was stored. Look in the model for a function that gives another value each "
                    "time. If there is none, the stored rows are damaged: process with the type 'full'."
                ) from None
            context.tell(
                Moment.RETRY, f"the counts of {some(differing.names)} differ from the plan; scanning the facts"
            )
            request = replace(request, careful=True)
    raise ProcessError(f"other runs committed first {MOST_LOSSES} times. Check that only one schedule runs this cube.")


def kept_changing(names: str) -> ProcessError:
    return ProcessError(
        f"the source of {names} changed each time that it was read, and has no versions to pin. Nothing of it was "
        "published. Run again when its load is complete; facts that only grow can have 'batch_ids'. A view with "
        "rand() or the current time in it never reads the same twice."
    )


@contextmanager
def watching(context: Context, request: Request, pins: Mapping[str, Pinned]) -> Iterator[None]:
    """Turn the failures that mean "not as it was planned" into those above. `pins` has the sources read, by group."""
    try:
        yield
    except SPARK_ERRORS as error:
        if is_miscount(error):
            unpinned = [name for name, pinned in pins.items() if not pinned.versioned]
            raise (SourceMoved(unpinned) if unpinned else CountsDiffer(pins or [context.model.name])) from None
        if not is_gone(error) or request.rereads == MOST_REREADS:
            raise  # the file may be one of the cube's, whatever the sources do
        if moved := [name for name, pinned in pins.items() if _has_moved(context, pinned)]:
            raise SourceMoved(moved) from None
        if is_too_old(error):
            raise Outrun from None  # a table of the store has had its first commit after a long quiet
        raise


def _has_moved(context: Context, pinned: Pinned) -> bool:
    if pinned.versioned:
        return context.pin(pinned.source).reading.version != pinned.reading.version
    listed = set(pinned.frame.inputFiles())
    return set(context.afresh(pinned).frame.inputFiles()) != listed
