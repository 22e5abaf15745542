"""From counts of rows to what happened to a partition."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from sparkcube.store.keys import PartitionKey
from sparkcube.store.state import Frozen, Partition, Reading, Tally, highest
from sparkcube.words import counted


class FoundBy(Enum):
    """What tells the new rows of a partition from its old ones."""

    LOG = auto()
    BATCH_IDS = auto()
    FILE_TIMES = auto()


@dataclass(frozen=True)
class Unchanged:
    reason: str = "no change"


@dataclass(frozen=True)
class Appended:
    tally: Tally
    found_by: FoundBy
    reason: str


@dataclass(frozen=True)
class Rewritten:
    reason: str


@dataclass(frozen=True)
class Emptied:
    reason: str = "it has no source rows any more"


@dataclass(frozen=True)
class Expired(Emptied):
    """It is older than those that `keep_last` keeps, whatever rows its source has."""


Change = Unchanged | Appended | Rewritten | Emptied


@dataclass(frozen=True)
class Finding:
    """One partition as the source has it now."""

    key: PartitionKey
    change: Change
    tally: Tally
    inserted: int | None = None
    updated: int | None = None
    checksummed: bool = True
    """False if the tally is only a count."""
    arrived: int = 0
    """The rows that are known to be new. For a partition that is not frozen, copies of old rows may be among them."""

    @property
    def is_unchanged(self) -> bool:
        return isinstance(self.change, Unchanged)


@dataclass(frozen=True)
class Impact:
    """Changed members that a partition's facts use."""

    reason: str
    rows: int
    """A fact counts once for each of its roles that changed."""
    least: int = 0
    """There are at least this many different facts."""
    movable: bool = True
    """False when the earlier members, or the very facts that were counted, are not to hand."""


@dataclass(frozen=True)
class Observed:
    """One measure group as its sources have it now."""

    read: Reading | None
    findings: Mapping[int, Finding]
    impacts: Mapping[int, Impact] = field(default_factory=dict)
    redefined: bool = False
    """What is stored cannot stand beside what is built now."""
    members_edited: bool = False
    misplaced: bool = False
    """Rows may have changed partition because members did, which no later run could see."""
    frozen: Mapping[int, Frozen] = field(default_factory=dict)
    closing: frozenset[int] = frozenset()
    """The partitions that freeze once they are current."""
    expired: Mapping[int, Partition] = field(default_factory=dict)
    thawed: Collection[str] = ()
    """By name."""


@dataclass(frozen=True)
class Slice:
    """The rows of one partition that share some flags."""

    partition: int
    key: PartitionKey
    tally: Tally
    first_inserted: int | None = None
    inserted: int | None = None
    updated: int | None = None
    held: bool = False
    """Above the ceiling of this run."""
    lost: bool = False
    """Rows that the log shows to have gone."""
    new_id: bool = False
    new_file: bool = False


@dataclass(frozen=True)
class Story:
    """What is known of the commits since a reading, for wording reasons."""

    span: str = ""
    rewrites: Sequence[str] = ()
    gap: str = ""
    """Why the log could not tell which rows changed."""


def story_span(before: Reading, now: Reading) -> str:
    first = (before.version or 0) + 1
    return f"version {first}" if first == now.version else f"versions {first} to {now.version}"


def as_built(built: Partition) -> Finding:
    if built.frozen:
        # Its checksum is of the columns that the model read then.
        return Finding(built.key, Unchanged("frozen"), built.tally, built.inserted, built.updated, checksummed=False)
    return Finding(built.key, Unchanged(), built.tally, built.inserted, built.updated)


def listed(slices: Sequence[Slice], reason: str, *, checksummed: bool = True) -> Finding:
    """A partition that is rebuilt whatever its rows are."""
    return replace(_finding(slices, Rewritten(reason)), checksummed=checksummed)


def from_log(built: Partition, net: Sequence[Slice], story: Story) -> Finding:
    """Judge by the rows that came and went, after those that did both have cancelled out."""
    gained = [each for each in net if not each.lost]
    now = built.tally.plus(total(net))
    change: Change = Unchanged()
    if now.rows == 0:
        change = Emptied()
    elif len(gained) < len(net):
        change = Rewritten(_rewritten(built, net, story))
    elif gained:
        change = Appended(total(gained), FoundBy.LOG, _appended(built, gained, story))
    inserted = highest(built.inserted, *(each.inserted for each in gained))
    updated = highest(built.updated, *(each.updated for each in gained))
    return Finding(built.key, change, now, inserted, updated, arrived=total(gained).rows)


def from_scan(built: Partition, slices: Sequence[Slice], net: Sequence[Slice], story: Story) -> Finding:
    """Judge by the partition's rows now. A split into old and new counts only if the old part has the stored tally."""
    if not slices:
        return Finding(built.key, Emptied(), Tally())
    if total(slices) == built.tally:
        return _finding(slices, Unchanged("same row count and checksum"))
    by_id, by_file = [s for s in slices if s.new_id], [s for s in slices if s.new_file]
    by_log = [] if any(each.lost for each in net) else net
    for found_by, new in ((FoundBy.BATCH_IDS, by_id), (FoundBy.LOG, by_log), (FoundBy.FILE_TIMES, by_file)):
        if new and built.tally.plus(total(new)) == total(slices):
            reason = _appended(built, new, story if found_by == FoundBy.LOG else Story())
            return _finding(slices, Appended(total(new), found_by, reason))
    return _finding(slices, Rewritten(_rewritten(built, [each for each in slices if not each.new_id], story)))


def total(slices: Sequence[Slice]) -> Tally:
    return Tally(*map(sum, zip(*(each.tally for each in slices), strict=True)))


def _finding(slices: Sequence[Slice], change: Change) -> Finding:
    inserted, updated = highest(*(s.inserted for s in slices)), highest(*(s.updated for s in slices))
    return Finding(slices[0].key, change, total(slices), inserted, updated)


def _appended(built: Partition, new: Sequence[Slice], story: Story) -> str:
    rows = counted(total(new).rows, "row")
    if all(each.new_id for each in new):
        first, last = min(s.first_inserted or 0 for s in new), highest(*(s.inserted for s in new))
        return f"{f'batch {last}' if first == last else f'batches {first} to {last}'} inserted, none updated"
    seen = f"the log shows {rows} appended in {story.span}"
    if not story.span:
        seen = f"{rows} in new files; the older files have the stored row count and checksum"
    if built.watermark is None:
        return seen
    return f"{seen}; batch ids alone would miss those with no id above the watermark {built.watermark}"


def _rewritten(built: Partition, old: Sequence[Slice], story: Story) -> str:
    updated = highest(*(each.updated for each in old if not each.new_id and not each.lost))
    if built.watermark is not None and updated is not None and updated > built.watermark:
        return f"UpdatedBatchId {updated} is above WatermarkBatchId {built.watermark}"
    unseen = "" if built.watermark is None else ", which batch ids do not show"
    if story.rewrites:
        causes = " or ".join(story.rewrites[-3:]) + (" or an earlier one" if len(story.rewrites) > 3 else "")
        return f"the log shows that {causes} changed or removed rows already counted{unseen}"
    return f"its row count or checksum differs from the stored one{unseen}" + (f" ({story.gap})" if story.gap else "")
