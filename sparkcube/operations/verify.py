"""Compares a cube with its sources at the recorded versions, and rebuilds what differs."""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from sparkcube.compute.frames import aggregate
from sparkcube.engines.spark.answers import Answers
from sparkcube.errors import SourceError, UsageError
from sparkcube.operations.recompute import Recomputed
from sparkcube.planning import labels
from sparkcube.planning.request import DimensionType, Request
from sparkcube.processing.context import Context
from sparkcube.results.runs import ProcessType
from sparkcube.results.upkeep import Difference, Verification
from sparkcube.store.state import Partition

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


def repaired(context: Callable[[], Context], process: Callable[[Request], object], found: Verification) -> Verification:
    """Rebuild the partitions that differ, by none of the shortcuts that built them, and compare them again."""
    for group in dict.fromkeys(group for group, _ in found.differing_partitions):
        read = context().stored().built.groups[group].read
        request = Request(
            ProcessType.FULL,
            groups=(group,),
            partitions=tuple(label for name, label in found.differing_partitions if name == group),
            dimensions=DimensionType.DATA,
            # A run that stopped at a batch id is not taken past it.
            through_batch=read.ceiling if read and read.version is not None else None,
            careful=True,
        )
        process(request)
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
    with context.explained(SourceError, "cannot recompute the cube", advice), context.stage("verify"):
        for name, group in answers.state.groups.items():
            own = {p.id: p for owner, p in chosen if owner == name}
            if not own and (group.partitions or not look_for_missing):
                continue
            recomputed = Recomputed(answers, name, list(own.values()))
            if (rows := recomputed.in_layers()) is not None:
                found = aggregate(rows, ["_partition"], {"n": "count(*)"}).collect()
                for id_, n in found:
                    counts[name, own[id_].label] += n
                if found:
                    shown += [Difference(name, own[r[0]].label, *r[1:]) for r in rows.limit(MOST_SHOWN).collect()]
            for difference in recomputed.in_state(look_for_missing=look_for_missing):
                counts[name, difference.partition] += 1
                shown.append(difference)
    name, checked = context.model.name, len({*counts, *((name, p.label) for name, p in chosen)})
    return Verification(name, not counts, checked, counts.total(), sorted(counts), shown[:MOST_SHOWN])
