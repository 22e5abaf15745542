"""Time functions on both engines, against plain Python over sets of dates."""

import pyarrow
import pytest
from deltalake import write_deltalake

import sparkcube
from tests.dates import CALENDAR, FISCAL, RETAIL, Question, fiscal, retail, some_facts
from tests.shop import Shop, arrow_rows, rows, variant

FACTS = some_facts()


@pytest.fixture(scope="module")
def shop(spark, tmp_path_factory):
    return build(Shop(spark, tmp_path_factory.mktemp("time")))


def build(shop):
    write_deltalake(shop.folder / "orders", pyarrow.Table.from_pylist([vars(fact) for fact in FACTS]))
    columns = [*FISCAL[:-1], *RETAIL]
    members = [dict(zip(columns, (*fiscal(day), *retail(day), day), strict=True)) for day in CALENDAR]
    write_deltalake(shop.folder / "dates", pyarrow.Table.from_pylist(members))
    calendar = {"source": str(shop.folder / "dates"), "key": "day", "attributes": {name: name for name in columns}}
    shop.model["time_zone"] = "America/New_York"
    shop.model["dimensions"] = {"date": calendar | {"hierarchies": {"fiscal": FISCAL, "retail": RETAIL}}}
    shop.group.update(
        dimensions={"date": "day"},
        attributes={"day": "day", "yr": "year(day)", "sold": "CAST(sold AS TIMESTAMP)", "channel": "channel"},
        partition_by="day.year",
        measures={"sales": "sum(amount)", "buyers": "count(distinct buyer)"},
        aggregations=[["day.month", "channel"], ["date.month_of_year"], ["date.retail.day", "channel"]],
        storage="detail",
    )
    shop.cube.process()
    shop.reader = sparkcube.open(shop.folder / "cubes" / "sales").snapshot()
    return shop


def check(question, answer):
    found, expected = question.found(answer), question.expected()
    wrong = {
        key: (found.get(key), expected.get(key)) for key in found | expected if found.get(key) != expected.get(key)
    }
    assert not wrong, (question.arguments, list(wrong.items())[:3])
    return len(expected)


@pytest.mark.parametrize("first", [0, *map(variant, range(40, 320, 40))])
def test_the_reader_agrees_with_sets_of_dates(shop, first):
    questions = [Question(seed, FACTS) for seed in range(first, first + 40)]

    compared = [check(each, arrow_rows(shop.reader.query(**each.arguments))) for each in questions]

    assert sum(map(bool, compared)) > 25


@pytest.mark.parametrize("first", [1000, variant(1004), variant(1008), variant(1012)])
def test_spark_agrees_with_sets_of_dates(shop, first):
    questions = [Question(seed, FACTS) for seed in range(first, first + 4)]

    assert sum(check(each, rows(shop.cube.query(**each.arguments))) for each in questions)
