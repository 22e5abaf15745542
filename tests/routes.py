"""Random questions, each of which must get one answer by every route and every engine. A new protocol joins `WAYS`."""

import math

from sparkcube import NeedsSparkError, QueryError
from tests.shop import arrow_rows, rows

BY = ["store.region", "channel", "day.month", "day.quarter", "day.year", "day", "coalesce(channel, 'none') as way"]
CONDITIONS = [
    "channel = 'web'",
    "store.region IN ('North', 'Unknown')",
    "channel IS NULL OR channel <> 'shop'",
    "day.month BETWEEN '2026-02-01' AND '2026-04-01'",
    "day >= '2026-02-15'",
]
AROUND = [
    "{}",
    "{}",
    "{} FILTER (WHERE store.region = 'North')",
    "ignoring({}, store)",
    "share_of_total({})",
    "ytd({}, day)",
    "previous({}, day.month)",
    "running({}, day)",
    "avg_per({}, day.month)",
    "rank({}, channel)",
]


def some_question(pick, measures):
    values = [pick.choice(AROUND).format(pick.choice(measures)) + f" as v{i}" for i in range(2)]
    by = pick.sample(BY, pick.choice([0, 1, 1, 2]))
    where = " AND ".join(f"({each})" for each in pick.sample(CONDITIONS, pick.choice([0, 1, 2])))
    options = pick.choice([{}, {}, {"subtotals": True}, {"order": "-v0", "limit": 3}, {"having": "v0 > 1"}])
    return {"measures": values, "by": by, "where": where} | options


def by_spark(cube, reader, question):
    yield rows(cube.query(**question))
    yield rows(cube.query(**question, using="facts"))


def by_the_reader(cube, reader, question):
    """By each aggregation that can answer, and by the stored detail."""
    group = next(iter(reader.engine.state.layout.groups.values()))
    for using in (None, "facts", *(each.name for each in group.aggregations.values() if not each.value)):
        try:
            yield arrow_rows(reader.query(**question, using=using))
        except NeedsSparkError:
            assert not next(iter(reader.model.groups.values())).keeps_detail, question
        except QueryError as error:
            assert str(error).startswith(f"[{using}] cannot answer this"), question


WAYS = [by_spark, by_the_reader]


def assert_one_answer(cube, reader, question):
    """Returns how many ways gave it."""
    first, *others = (answer for way in WAYS for answer in way(cube, reader, question))
    for other in others:
        assert len(other) == len(first), (question, first, other)
        for a, b in zip((v for row in first for v in row), (v for row in other for v in row), strict=True):
            same = math.isclose(a, b, rel_tol=1e-9) if isinstance(a, float) and isinstance(b, float) else a == b
            assert same and type(a) is type(b), (question, first, other)
    return 1 + len(others)
