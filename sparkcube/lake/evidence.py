"""The best account to hand of what changed in a Delta source: its log, its change feed, or its history."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from pyspark.sql import DataFrame

from sparkcube.lake.log import Log, NoEvidence
from sparkcube.lake.session import SPARK_ERRORS
from sparkcube.lake.sources import Pinned
from sparkcube.planning.changes import Story, story_span
from sparkcube.planning.log import LEAVE_ROWS_ALONE, are_small
from sparkcube.sql.quoting import quote
from sparkcube.store.state import Reading

T = TypeVar("T")

# Comparing rewritten files row by row takes a shuffle; past this, one scan of the table is cheaper.
LARGE_REWRITE_BYTES = 256 * 2**20
LARGE_REWRITE_SHARE = 0.25
# The driver opens each commit's file, so past this the executors scan the table instead.
MOST_COMMITS = 50_000


@dataclass(frozen=True)
class Evidence:
    story: Story
    rows: DataFrame | None = None
    """Rows that came (`_sign` 1) and went (-1). A row that was only copied shows as both."""
    has_losses: bool = False
    doubtful: DataFrame | None = None
    """Rows of files that changed in ways that `rows` leaves out."""
    complete: bool = True
    """False if anything at all may have changed."""
    small: bool = False
    """The rows are all new, and in a few small files, which cost little to read again."""


def first_that_holds(pinned: Pinned, before: Reading, columns: Sequence[str], use: Callable[[Evidence], T]) -> T:
    """Go down the ladder until `use` succeeds, as a vacuumed file or a gap in the feed fails only when read."""
    story = Story(story_span(before, pinned.reading))
    if (pinned.reading.version or 0) - (before.version or 0) > MOST_COMMITS:
        gap = f"the log has over {MOST_COMMITS:,} new commits"
        return use(Evidence(replace(story, gap=gap), complete=False))
    for rung in (_from_log, _from_feed, _from_history):
        try:
            evidence = rung(pinned, before.version or 0, columns, story)
            story = evidence.story
            return use(evidence)
        except NoEvidence as gap:
            story = replace(story, gap=story.gap or str(gap))
        except SPARK_ERRORS:
            story = replace(story, gap=story.gap or f"the log or the files of {story.span} cannot be read")
    return use(Evidence(story, complete=False))


def only_appended(pinned: Pinned, before: Reading | None) -> DataFrame | None:
    """The rows since a reading, where the evidence shows that nothing else changed."""
    now, no_rows = pinned.reading, pinned.frame.where("false")
    if not before or before.version is None or before.table_id != now.table_id or pinned.source.pushed:
        return None
    if before.version >= (now.version or 0):
        return no_rows if before == now else None

    def use(evidence: Evidence) -> DataFrame | None:
        if not evidence.complete or evidence.has_losses or evidence.doubtful is not None:
            return None
        return no_rows if evidence.rows is None else evidence.rows.drop("_sign")

    return first_that_holds(pinned, before, [column.lower() for column in pinned.frame.columns], use)


def _from_log(pinned: Pinned, after: int, columns: Sequence[str], story: Story) -> Evidence:
    log = Log(pinned)
    changes = log.changes(after)
    story = replace(story, rewrites=changes.rewrites)
    rewritten = sum(file.size for file in changes.removed)
    if rewritten > max(LARGE_REWRITE_BYTES, LARGE_REWRITE_SHARE * pinned.detail.size):
        return Evidence(story, complete=False)
    signed = [
        log.read(files, columns).selectExpr("*", f"{sign} AS _sign")
        for files, sign in ((changes.added, 1), (changes.removed, -1))
        if files
    ]
    rows = signed[0].unionByName(signed[1]) if len(signed) == 2 else next(iter(signed), None)
    if changes.schema_touched and (log.mapped or changes.removed):
        # A rename changes what a name means without touching a file, so the rows are only a guess to be checked.
        gap = f"the schema may have changed in {story.span}"
        return Evidence(replace(story, gap=gap), rows, bool(changes.removed), complete=False)
    small = not changes.removed and are_small(changes.added)
    doubtful = log.read(changes.masked, columns) if changes.masked else None
    return Evidence(story, rows, bool(changes.removed), doubtful, small=small)


def _from_feed(pinned: Pinned, after: int, columns: Sequence[str], story: Story) -> Evidence:
    if pinned.detail.properties.get("delta.enableChangeDataFeed", "").lower() != "true":
        raise NoEvidence("the change feed is off")
    operations = _operations(pinned, after)
    if any(word in operation for operation in operations for word in ("COLUMN", "TABLE", "SCHEMA", "RESTORE", "CLONE")):
        raise NoEvidence(f"the schema may have changed in {story.span}")
    versions = {"startingVersion": str(after + 1), "endingVersion": str(pinned.reading.version)}
    feed = pinned.table.read(None, readChangeFeed="true", **versions)
    sign = "IF(_change_type IN ('insert', 'update_postimage'), 1, -1) AS _sign"
    return Evidence(story, feed.selectExpr(*map(quote, columns), sign), has_losses=True)


def _from_history(pinned: Pinned, after: int, columns: Sequence[str], story: Story) -> Evidence:
    return Evidence(story, complete=_operations(pinned, after) <= LEAVE_ROWS_ALONE)


def _operations(pinned: Pinned, after: int) -> set[str]:
    through = pinned.reading.version or 0
    # A few more than needed, as the table may have moved on since it was pinned.
    commits = [c for c in pinned.table.commits(through - after + 20) if after < c.version <= through]
    if len(commits) != through - after:
        raise NoEvidence(f"the log no longer goes back to version {after + 1}")
    return {commit.operation or "" for commit in commits}
