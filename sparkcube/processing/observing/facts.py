"""Finds what happened to each partition of a measure group since it was built."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import partial

from sparkcube.compute.tally import slices
from sparkcube.errors import ProcessError
from sparkcube.lake.evidence import Evidence, first_that_holds
from sparkcube.planning import changes
from sparkcube.planning.changes import Emptied, Finding, Rewritten, Slice, Story
from sparkcube.processing.facts import Facts, by_reading, newer_than
from sparkcube.sql.quoting import is_in
from sparkcube.store.state import GroupState, Partition, Reading, Tally, highest

Slices = dict[int, list[Slice]]


class Observer:
    def __init__(self, facts: Facts, recorded: GroupState, ceiling: int | None) -> None:
        self.facts, self.star, self.pinned, self.recorded = facts, facts.star, facts.pinned(), recorded
        self.ceiling = ceiling if self.star.group.inserted else None
        self.held = False

    def observe(self, rebuild: str = "", misplaced: str = "") -> tuple[Reading, dict[int, Finding]]:
        """`rebuild` says why nothing stored is of use; `misplaced`, why rows may have changed partition unseen."""
        recorded = self.recorded
        rebuild = rebuild or (self._broken(recorded.read) if recorded.read else "never processed")
        if rebuild:
            findings = self._list(None, rebuild)
        else:
            assert recorded.read is not None
            known = recorded.partitions.values()
            marked = {p.id: p for p in known if not p.read or p.rebuild or self._broken(p.read)}
            findings = self._list(marked.values(), "") if marked else {}
            cohorts = {recorded.read: list[Partition]()} | by_reading(p for p in known if p.id not in marked)
            for before, cohort in cohorts.items():
                findings |= self._since(before, cohort, misplaced)
        ceiling = self.ceiling if self.held else None
        if not self.pinned.versioned:
            # With no version to pin, the newest id seen keeps later reads to the same rows.
            ceiling = highest(*(finding.inserted for finding in findings.values()))
            ceiling = self.ceiling if ceiling is None else ceiling
        return replace(self.pinned.reading, ceiling=ceiling), findings

    def _broken(self, before: Reading) -> str:
        now = self.pinned.reading
        if before.table_id != now.table_id:
            return "the source is not the table that was processed: it was recreated or replaced"
        if (before.version or 0) > (now.version or 0):
            return f"the source went back from version {before.version} to {now.version}"
        return ""

    def _list(self, only: Collection[Partition] | None, reason: str) -> dict[int, Finding]:
        """Partitions that are rebuilt anyway need only be counted."""
        rows = self.star.rows(self.star.narrow(self.pinned.frame), only=only)
        found = self._sorted(slices(self.star, rows, ceiling=self.ceiling, checksums=not self.pinned.versioned))
        findings = {}
        for id_, own in found.items():
            built = self.recorded.partitions.get(id_)
            own_reason = built and (built.rebuild or (built.read and self._broken(built.read)))
            findings[id_] = changes.listed(own, reason or own_reason or "never processed")
        gone = Emptied(f"{Emptied().reason}; {reason}") if reason else Emptied()
        known = self.recorded.partitions.values() if only is None else only
        return {p.id: Finding(p.values, gone, Tally()) for p in known} | findings

    def _since(self, before: Reading, cohort: list[Partition], misplaced: str) -> dict[int, Finding]:
        now = self.pinned.reading
        taken = highest(*(p.watermark for p in cohort))
        same_rows = before.ceiling == self.ceiling or (
            before.ceiling is None and (taken is None or self.ceiling is None or taken <= self.ceiling)
        )
        evidence, net, doubtful = Evidence(Story(gap=misplaced), complete=False), Slices(), set[int]()
        if not self.pinned.versioned:
            evidence = Evidence(Story(gap=misplaced or "the source has no log"), complete=False)
        elif same_rows and not misplaced:
            self.held |= before.ceiling is not None
            if before.version != now.version:
                evidence, net, doubtful = first_that_holds(
                    self.pinned, before, self.star.group.columns, self._use(cohort)
                )
            else:
                # The same version under another time is a copy of the table, which need not have the same rows.
                evidence = Evidence(Story(), complete=before.committed_ms == now.committed_ms)
        self.facts.evidence[before] = evidence
        if evidence.small and not self.held:
            self.facts.gained[before] = sum(changes.total(own).rows for own in net.values())
        discovers = before == self.recorded.read
        new = {id_: own for id_, own in net.items() if discovers and id_ not in self.recorded.partitions}
        findings = {p.id: changes.from_log(p, net.get(p.id, []), evidence.story) for p in cohort}
        findings |= {
            id_: changes.listed(own, "a new partition") for id_, own in new.items() if changes.total(own).rows > 0
        }
        if self.star.group.inserted:
            # The log does not say which ids are left, and the plan shows them.
            doubtful |= {p.id for p in cohort if isinstance(findings[p.id].change, Rewritten)}
        unrecorded = doubtful - self.recorded.partitions.keys() if discovers else set()
        if not evidence.complete or unrecorded:
            findings = self._scan(before, cohort, None, net, evidence.story)
        elif suspects := [p for p in cohort if p.id in doubtful]:
            findings |= self._scan(before, suspects, suspects, net, evidence.story)
        return findings

    def _use(self, cohort: list[Partition]) -> Callable[[Evidence], tuple[Evidence, Slices, set[int]]]:
        def use(evidence: Evidence) -> tuple[Evidence, Slices, set[int]]:
            star, net, doubtful = self.star, Slices(), set()
            if evidence.rows is not None:
                rows = star.narrow(evidence.rows, extra=["_sign"])
                rows = star.rows(rows.coalesce(1) if evidence.small else rows)
                marks = {p.id: p.watermark for p in cohort}
                tally = partial(slices, star, ceiling=self.ceiling, watermarks=marks, sign="_sign")
                net = {id_: own for id_, own in self._sorted(tally(rows)).items() if changes.total(own) != Tally()}
                # A partition that grew may have only gained rows, the rest being copies. Only there are rows compared.
                grown = [id_ for id_, own in net.items() if changes.total(own).rows > 0 and any(s.lost for s in own)]
                if grown:
                    net |= self._sorted(tally(rows.where(is_in("_partition", grown)), net=True))
            if evidence.doubtful is not None:
                doubtful = {
                    s.partition for s in slices(star, star.rows(star.narrow(evidence.doubtful)), checksums=False)
                }
            return evidence, net, doubtful

        return use

    def _scan(
        self, before: Reading, cohort: list[Partition], only: list[Partition] | None, net: Slices, story: Story
    ) -> dict[int, Finding]:
        """Count and checksum the partitions' rows as they are now."""
        new_file = newer_than(before) if self.pinned.versioned else "false"
        facts = self.star.narrow(self.pinned.frame, extra=[f"{new_file} AS _in_new_file"])
        marks = {p.id: p.watermark for p in cohort}
        rows = self.star.rows(facts, only=only)
        found = self._sorted(slices(self.star, rows, ceiling=self.ceiling, watermarks=marks, new_file="_in_new_file"))
        findings = {p.id: changes.from_scan(p, found.get(p.id, []), net.get(p.id, []), story) for p in cohort}
        if before == self.recorded.read:
            new = found.keys() - self.recorded.partitions.keys()
            findings |= {id_: changes.listed(found[id_], "a new partition") for id_ in new}
        return findings

    def _sorted(self, found: Iterable[Slice]) -> Slices:
        """By partition, without the rows above the ceiling."""
        by_partition: Slices = defaultdict(list)
        for each in found:
            self.held |= each.held
            if each.held:
                continue
            if self.ceiling is not None and not each.lost and (each.updated or self.ceiling) > self.ceiling:
                raise ProcessError(
                    f"cannot stop {self.star.name} at batch {self.ceiling}: batch {each.updated} has already updated "
                    "earlier rows, whose values before it are gone. The cube is unchanged. Run again when that batch "
                    "is complete."
                )
            by_partition[each.partition].append(each)
        return dict(by_partition)
