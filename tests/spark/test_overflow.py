"""A run that fails for an overflow says which part of the model has it."""

import pytest

from sparkcube.errors import ProcessError
from tests.shop import JAN, order, variant

SQUARE = "amount * amount"


@pytest.mark.parametrize(
    ("part", "definition", "culprit"),
    [
        ("measures", {"a": "min(amount)", "big": f"sum({SQUARE})", "b": "count(*)"}, "the measure big"),
        variant("measures", {"a": "min(amount)", "big": f"count(distinct {SQUARE})"}, "the measure big"),
        variant("measures", {"a": "max(CAST(amount AS DECIMAL(3,0)))"}, "the measure a"),
        variant("measures", {"a": f"sum({SQUARE})", "b": f"avg({SQUARE})"}, "an aggregate of the measures a, b"),
        variant("attributes", {"day": "day", "unused": f"1 + {SQUARE}", "channel": SQUARE}, "the attribute channel"),
        variant("attributes", {"day": f"date_add(day, {SQUARE})", "channel": "channel"}, "the attribute day"),
        variant("filter", f"{SQUARE} > 0", "the filter of orders"),
    ],
)
def test_an_overflow_in_the_facts_is_named(shop, part, definition, culprit):
    shop.insert(order(JAN, 100_000))
    shop.group[part] = definition

    with pytest.raises(ProcessError, match=rf"The overflow is in {culprit}\. Cast .*DECIMAL\(38,0\)") as failed:
        shop.cube.process()

    assert "try_" not in str(failed.value)


@pytest.mark.variant
def test_an_overflow_in_a_dimension_is_named(shop):
    shop.insert(order(JAN, 1))
    shop.with_stores((100_000, "North", ""), attributes={"region": "region", "area": "id * id"})

    with pytest.raises(ProcessError, match=r"The overflow is in the attribute store\.area\."):
        shop.cube.process()
