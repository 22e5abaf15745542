"""Chooses aggregations for a budget: each time the one that saves the most reading for its size."""

import itertools
from collections.abc import Callable, Mapping
from functools import cache

from sparkcube.model.fields import Field

Fields = frozenset[Field]
Answers = Callable[[Fields, Fields], bool]
"""Whether an aggregation can answer a question, each given by its fields."""

MOST_CANDIDATES = 1500
MOST_CHOSEN = 40


def estimate_cells(distinct: int, singles: int, sampled: int, rows: int) -> int:
    """The cells in all rows, from those in a random sample and how many were seen once (Haas and Stokes's Duj1)."""
    if not sampled or sampled >= rows:
        return distinct
    return min(rows, round(distinct / (1 - (1 - sampled / rows) * singles / sampled)))


def reading(questions: Mapping[Fields, float], sizes: Mapping[Fields, int], rows: int, answers: Answers) -> float:
    """The rows that an average question reads."""
    costs = [w * min([rows, *(n for a, n in sizes.items() if answers(a, q))]) for q, w in questions.items()]
    return sum(costs) / sum(questions.values())


def choose(
    questions: Mapping[Fields, float], size: Callable[[Fields], int], rows: int, budget: int, answers: Answers
) -> dict[Fields, int]:
    """The chosen aggregations with their sizes. Candidates are the questions, and unions of two."""
    size, heaviest = cache(size), sorted(questions, key=lambda q: (-questions[q], sorted(q)))
    pairs = (a | b for a, b in itertools.combinations(heaviest[:40], 2))
    candidates = [c for c in itertools.islice(dict.fromkeys([*heaviest, *pairs]), MOST_CANDIDATES) if size(c) <= budget]
    served = {c: [q for q in questions if answers(c, q)] for c in candidates}
    cost, chosen = dict.fromkeys(questions, rows), dict[Fields, int]()

    def saving(candidate: Fields) -> float:
        return sum(questions[q] * max(cost[q] - size(candidate), 0) for q in served[candidate])

    while len(chosen) < MOST_CHOSEN:
        fitting = [c for c in candidates if size(c) <= budget - sum(chosen.values())]
        # Each aggregation also costs processing time, taken here as a thousandth of the facts.
        best = max(fitting, key=lambda c: saving(c) / (size(c) + rows / 1000), default=None)
        if best is None or saving(best) <= rows / 1000 * min(questions.values()):
            break
        chosen[best] = size(best)
        cost |= {q: min(cost[q], size(best)) for q in served[best]}
    return {fields: n for fields, n in chosen.items() if fields in in_use(questions, chosen, answers)}


def in_use(questions: Mapping[Fields, float], sizes: Mapping[Fields, int], answers: Answers) -> set[Fields]:
    """The aggregations that are the smallest for some question."""
    able = ([a for a in sizes if answers(a, question)] for question in questions)
    return {min(each, key=sizes.__getitem__) for each in able if each}
