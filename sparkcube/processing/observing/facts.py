"""Finds what happened to the facts of each partition since it was built."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from sparkcube.compute.tally import slices
from sparkcube.errors import ProcessError
from sparkcube.lake.evidence import Evidence, first_that_holds
from sparkcube.lake.sources import Pinned
from sparkcube.planning import changes
from sparkcube.planning.changes import Emptied, Finding, Rewritten, Slice, Story
from sparkcube.processing.facts import Facts, by_reading
from sparkcube.processing.retries import CountsDiffer, SourceMoved
from sparkcube.sql.quoting import is_in
from sparkcube.sql.working import NEW_FILE, PARTITION, SIGN
from sparkcube.store.state import GroupState, Partition, Reading, Tally, highest

Slices = dict[int, list[Slice]]


@dataclass(frozen=True)
class Changes:
    """What the evidence shows of the commits since one reading."""

    evidence: Evidence
    net: Slices = field(default_factory=dict)
    """The rows that came and went."""
    doubtful: frozenset[int] = frozenset()
    """Partitions that changed in other ways too."""


@dataclass(frozen=True)
class FactChanges:
    read: Reading | None
    findings: Mapping[int, Finding]
    evidence: Mapping[Reading, Evidence] = field(default_factory=dict)
    """Of what changed since each reading, from which new rows are read."""
    few: Mapping[Reading, int] = field(default_factory=dict)
    """How many rows that evidence has, where they are all new and in a few files."""
    waiting: frozenset[int] = frozenset()
    """The partitions that may have rows above the batch id at which the run stops."""


def observe_facts(facts: Facts, recorded: GroupState, ceiling: int | None, rebuild: str, misplaced: str) -> FactChanges:
    """`rebuild` says why nothing stored is of use; `misplaced`, why rows may have changed partition unseen."""
    return _Observer(facts, recorded, ceiling).observe(rebuild, misplaced)


def in_newer_file(pinned: Pinned, reading: Reading) -> str:
    """True for rows in files written since a reading. A guess, which counts only where a checksum bears it out."""
    if not pinned.versioned or "_metadata" in map(str.lower, pinned.frame.columns):
        return "false"
    return f"unix_millis(_metadata.file_modification_time) > {reading.committed_ms}L"


class _Observer:
    def __init__(self, facts: Facts, recorded: GroupState, ceiling: int | None) -> None:
        self.star, self.pinned, self.recorded = facts.star, facts.pinned(), recorded
        self.ceiling = ceiling if self.star.group.inserted else None
        self.held = False
        """There are rows above the ceiling."""
        self.waiting: set[int] = set()
        self.unconfirmed = False
        """A finding rests on a scan that passed over files, as the build will."""

    def observe(self, rebuild: str, misplaced: str) -> FactChanges:
        recorded, since = self.recorded, dict[Reading, Changes]()
        rebuild = rebuild or (self._broken(recorded.read) if recorded.read else "never processed")
        if rebuild or not recorded.read:
            findings = self._list(None, rebuild)
        else:
            known = recorded.partitions.values()
            marked = {p.id: p for p in known if not p.read or p.rebuild or self._broken(p.read)}
            findings = self._list(marked.values(), "") if marked else {}
            cohorts = {recorded.read: list[Partition]()} | by_reading(p for p in known if p.id not in marked)
            for before, cohort in cohorts.items():
                since[before] = self._changes(before, cohort, misplaced)
                findings |= self._findings(before, cohort, since[before])
        read = replace(self.pinned.reading, ceiling=self._last_batch(findings))
        if self.unconfirmed:
            self._require_all_found(read, findings)
        few = {
            before: sum(changes.total(own).rows for own in each.net.values())
            for before, each in since.items()
            if each.evidence.small and not self.held
        }
        evidence = {before: each.evidence for before, each in since.items()}
        return FactChanges(read, findings, evidence, few, frozenset(self.waiting))

    def _last_batch(self, findings: Mapping[int, Finding]) -> int | None:
        if self.pinned.versioned:
            return self.ceiling if self.held else None
        # With no version to pin, the newest id seen keeps later reads to the same rows.
        newest = highest(*(finding.inserted for finding in findings.values()))
        return self.ceiling if newest is None else newest

    def _broken(self, before: Reading) -> str:
        now = self.pinned.reading
        if before.version is not None and self.pinned.filtered:
            return "the source now has a row filter or a column mask"
        if before.version is None and self.pinned.versioned:
            return "the source had no log when it was processed, or had a row filter or a column mask"
        if before.table_id != now.table_id:
            return "the source is not the table that was processed: it was recreated or replaced"
        if (before.version or 0) > (now.version or 0):
            return f"the source went back from version {before.version} to {now.version}"
        return ""

    def _list(self, only: Collection[Partition] | None, reason: str) -> dict[int, Finding]:
        """Partitions that are rebuilt anyway need only be counted, if a version pins their rows."""
        star, checksums = self.star, not self.pinned.versioned
        self.unconfirmed |= bool(star.skipping(only))
        rows = star.rows(star.narrow(self.pinned.frame), only=only)
        gone = Emptied(f"{Emptied().reason}; {reason}") if reason else Emptied()
        findings = {p.id: Finding(p.key, gone, Tally()) for p in only or self.recorded.partitions.values()}
        for id_, own in self._by_partition(slices(star, rows, ceiling=self.ceiling, checksums=checksums)).items():
            findings[id_] = changes.listed(own, reason or self._why_marked(id_), checksummed=checksums)
        return findings

    def _why_marked(self, id_: int) -> str:
        built = self.recorded.partitions[id_]
        return built.rebuild or (self._broken(built.read) if built.read else "never processed")

    def _changes(self, before: Reading, cohort: list[Partition], misplaced: str) -> Changes:
        now, taken = self.pinned.reading, highest(*(p.watermark for p in cohort))
        same_rows = before.ceiling == self.ceiling or (
            before.ceiling is None and (taken is None or self.ceiling is None or taken <= self.ceiling)
        )
        if self.star.careful:
            return _unknown(misplaced or "every row was read, as counts had disagreed")
        if self.pinned.filtered:
            return _unknown(misplaced or "the source has a row filter or a column mask, so its log is not used")
        if not self.pinned.versioned:
            return _unknown(misplaced or "the source has no log")
        if misplaced or not same_rows:
            return _unknown(misplaced)
        if before.ceiling is not None:
            self.held = True
            self.waiting.update(p.id for p in cohort)
        if before.version == now.version:
            return Changes(Evidence(Story(), complete=self.pinned.descends_from(before)))
        use, had = partial(self._tally, cohort), self._rows_of_table(before, cohort)
        return first_that_holds(self.pinned, before, self.star.group.columns, use, had)

    def _rows_of_table(self, before: Reading, cohort: list[Partition]) -> int | None:
        """At that reading, if these partitions counted every one of them."""
        has_all = before == self.recorded.read and len(cohort) == len(self.recorded.partitions)
        if not has_all or before.ceiling is not None or self.star.group.filter:
            return None
        return sum(p.tally.rows for p in cohort)

    def _tally(self, cohort: list[Partition], evidence: Evidence) -> Changes:
        star, net, doubtful = self.star, Slices(), frozenset[int]()
        if evidence.rows is not None:
            rows = star.narrow(evidence.rows, extra=[SIGN])
            rows = star.rows(rows.coalesce(1) if evidence.small else rows)
            marks = {p.id: p.watermark for p in cohort}
            tally = partial(slices, star, ceiling=self.ceiling, watermarks=marks, sign=SIGN)
            net = {id_: own for id_, own in self._by_partition(tally(rows)).items() if changes.total(own) != Tally()}
            # A partition that grew may have only gained rows, the rest being copies. Only there are rows compared.
            grown = [id_ for id_, own in net.items() if changes.total(own).rows > 0 and any(s.lost for s in own)]
            # So are those of a frozen one, to count what it leaves out.
            grown += [p.id for p in cohort if p.frozen and len({s.lost for s in net.get(p.id, [])}) == 2]
            if grown:
                net |= self._by_partition(tally(rows.where(is_in(PARTITION, grown)), net=True))
        if evidence.doubtful is not None:
            rows = star.rows(star.narrow(evidence.doubtful))
            doubtful = frozenset(each.partition for each in slices(star, rows, checksums=False))
        return Changes(evidence, net, doubtful)

    def _findings(self, before: Reading, cohort: list[Partition], since: Changes) -> dict[int, Finding]:
        """Only the group's own reading tells of new partitions, as it lists all that had rows then."""
        recorded, discovers = self.recorded.partitions, before == self.recorded.read
        if not since.evidence.complete or (discovers and since.doubtful - recorded.keys()):
            return self._scan(before, cohort, None, since)
        findings = {p.id: changes.from_log(p, since.net.get(p.id, []), since.evidence.story) for p in cohort}
        for id_, own in since.net.items():
            if discovers and id_ not in recorded and changes.total(own).rows > 0:
                findings[id_] = changes.listed(own, "a new partition")
        # The log does not say which batch ids are left in a partition that lost rows, and the plan shows them.
        rewritten = {p.id for p in cohort if self.star.group.inserted and isinstance(findings[p.id].change, Rewritten)}
        if suspects := [p for p in cohort if p.id in since.doubtful or (p.id in rewritten and not p.frozen)]:
            scanned = self._scan(before, suspects, suspects, since)
            agree = all(scanned[p.id].tally == findings[p.id].tally for p in suspects)
            self.unconfirmed |= bool(self.star.skipping(suspects)) and not agree
            findings |= scanned
        return findings

    def _scan(
        self, before: Reading, cohort: list[Partition], only: list[Partition] | None, since: Changes
    ) -> dict[int, Finding]:
        """Count and checksum the partitions' rows as they are now."""
        star, story = self.star, since.evidence.story
        # A careful run does not try to tell new rows from old.
        new_file = "false" if star.careful else in_newer_file(self.pinned, before)
        marks = {} if star.careful else {p.id: p.watermark for p in cohort}
        rows = star.rows(star.narrow(self.pinned.frame, extra=[f"{new_file} AS {NEW_FILE}"]), only=only)
        found = self._by_partition(slices(star, rows, ceiling=self.ceiling, watermarks=marks, new_file=NEW_FILE))
        findings = {p.id: changes.from_scan(p, found.get(p.id, []), since.net.get(p.id, []), story) for p in cohort}
        if before == self.recorded.read:
            new = found.keys() - self.recorded.partitions.keys()
            findings |= {id_: changes.listed(found[id_], "a new partition") for id_ in new}
        return findings

    def _require_all_found(self, read: Reading, findings: Mapping[int, Finding]) -> None:
        """With no filter, Delta counts a table's rows from its log or its files' footers."""
        star = self.star
        facts = star.narrow(self.pinned.frame, read.ceiling)
        rows = star.rows(facts).count() if star.group.filter else facts.count()
        if rows != sum(finding.tally.rows for finding in findings.values()):
            raise CountsDiffer([star.name]) if self.pinned.versioned else SourceMoved([star.name])

    def _by_partition(self, found: Iterable[Slice]) -> Slices:
        """Without the rows above the ceiling."""
        by_partition: Slices = defaultdict(list)
        for each in found:
            self.held |= each.held
            if each.held:
                self.waiting.add(each.partition)
                continue
            if self.ceiling is not None and not each.lost and (each.updated or self.ceiling) > self.ceiling:
                raise ProcessError(
                    f"cannot stop {self.star.name} at batch {self.ceiling}: batch {each.updated} has already updated "
                    "earlier rows, whose values before it are gone. The cube is unchanged. Run again when that batch "
                    "is complete."
                )
            by_partition[each.partition].append(each)
        return dict(by_partition)


def _unknown(why: str) -> Changes:
    return Changes(Evidence(Story(gap=why), complete=False))
