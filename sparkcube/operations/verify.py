"""Compares a cube with its sources at the recorded versions, and rebuilds what differs."""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from sparkcube.compute.frames import aggregate
from sparkcube.engines.spark.answers import Answers
from sparkcube.errors import ProcessError, SourceError, UsageError
from sparkcube.operations.recompute import Recomputed
from sparkcube.planning import labels
from sparkcube.planning.contents import contents_of
from sparkcube.planning.marks import named_to_thaw
from sparkcube.planning.refusals import destroying
from sparkcube.planning.request import DimensionType, Request
from sparkcube.processing.context import Context
from sparkcube.results.runs import ProcessType, Run
from sparkcube.results.upkeep import Difference, Verification
from sparkcube.store.state import CubeState, Partition

MOST_SHOWN = 100

Chosen = list[tuple[str, Partition]]
"""Partitions, each with its measure group."""


def verify(context: Context, partitions: Sequence[str] | None, sample: int | None, seed: int | None) -> Verification:
    if sample is not None and sample < 1:
        raise UsageError("the sample is a number of partitions, at least 1.")
    answers = Answers(context)
    chosen = _built(answers)
    if partitions is not None:
        picked = labels.select(partitions, (p.key for _, p in chosen))
        chosen = [(name, p) for name, p in chosen if p.label in picked]
    if sample is not None and sample < len(chosen):
        chosen = random.Random(seed).sample(chosen, sample)
    return _compare(answers, chosen, look_for_missing=partitions is None)


def repaired(
    context: Callable[[], Context], process: Callable[[Request], Run], found: Verification, thaw: Sequence[str] | None
) -> Verification:
    """Rebuild the partitions that differ, by none of the shortcuts that built them, and compare them again."""
    state = context().stored().built
    keys = {name: [p.key for p in group.partitions.values()] for name, group in state.groups.items()}
    thawed = named_to_thaw(tuple(thaw or ()), keys)
    for name, group in state.groups.items():
        wrong_frozen = [p for p in group.frozen if (name, p.label) in found.differing_partitions]
        if frozen := [p for p in wrong_frozen if p.label not in thawed.get(name, ())]:
            raise destroying(state, name, frozen, "a repair", "Verify and repair only the others with partitions=")
    for name in dict.fromkeys(name for name, _ in found.differing_partitions):
        read, own = state.groups[name].read, [label for owner, label in found.differing_partitions if owner == name]
        request = Request(
            ProcessType.FULL,
            groups=(name,),
            partitions=tuple(own),
            thaw=tuple(label for label in own if label in thawed.get(name, ())),
            dimensions=DimensionType.DATA,
            # A run that stopped at a batch id is not taken past it.
            through_batch=read.ceiling if read and read.version is not None else None,
            careful=True,
        )
        run = process(request)
    if run.held:
        raise ProcessError("the repair is held, as the cube was rolled back. Look at it with `diff`, and `publish` it.")
    answers, wrong = Answers(context()), set(found.differing_partitions)
    again = _compare(
        answers, [(name, p) for name, p in _built(answers) if (name, p.label) in wrong], look_for_missing=True
    )
    return replace(found, repaired=again.ok, still_differing=again.differing_partitions)


def _built(answers: Answers) -> Chosen:
    return [(name, p) for name, group in answers.state.groups.items() for p in group.partitions.values() if p.read]


def _compare(answers: Answers, chosen: Chosen, *, look_for_missing: bool) -> Verification:
    context, counts, shown = answers.context, Counter[tuple[str, str]](), list[Difference]()
    advice = "If its files were vacuumed, process the cube, which brings it to the present version."
    unchecked = []
    with context.explained(SourceError, "cannot recompute the cube", advice), context.stage("verify"):
        for name, group in answers.state.groups.items():
            by_source, by_detail, neither = _by_evidence(answers.state, name, [p for own, p in chosen if own == name])
            unchecked += [(name, p.label) for p in neither]
            if by_source or (look_for_missing and not group.partitions):
                _add_differences(Recomputed(answers, name, by_source), counts, shown, look_for_missing)
            if by_detail:
                _add_differences(Recomputed(answers, name, by_detail, purged=True), counts, shown, False)
    checked = len({*counts, *((name, p.label) for name, p in chosen)}) - len(unchecked)
    found = Verification(context.model.name, not counts, checked, counts.total(), sorted(counts), shown[:MOST_SHOWN])
    return replace(found, unchecked=unchecked)


def _by_evidence(
    state: CubeState, name: str, partitions: Sequence[Partition]
) -> tuple[list[Partition], list[Partition], list[Partition]]:
    """Those to compare with their source, those to compare with their own detail, and those with neither."""
    as_built, by_source, by_detail, neither = contents_of(state, name), [], [], []
    for p in partitions:
        if p.frozen is None or (p.frozen.contents == as_built and p.frozen.source is None):
            by_source.append(p)
        elif p.frozen.contents == as_built and not p.is_sealed:
            by_detail.append(p)
        else:
            neither.append(p)
    return by_source, by_detail, neither


def _add_differences(
    recomputed: Recomputed, counts: Counter[tuple[str, str]], shown: list[Difference], look_for_missing: bool
) -> None:
    name, labels_of = recomputed.name, {p.id: p.label for p in recomputed.partitions}
    if (rows := recomputed.in_layers()) is not None:
        found = aggregate(rows, ["_partition"], {"n": "count(*)"}).collect()
        for id_, n in found:
            counts[name, labels_of[id_]] += n
        if found:
            shown += [Difference(name, labels_of[row[0]], *row[1:]) for row in rows.limit(MOST_SHOWN).collect()]
    for difference in recomputed.in_state(look_for_missing=look_for_missing):
        counts[name, difference.partition] += 1
        shown.append(difference)
