"""Long chains of calculations, and what `+` and `-` make of empty measures, through both engines."""

from decimal import ROUND_HALF_UP, Decimal

import pytest

import sparkcube
from sparkcube import ModelError
from tests.shop import JAN, Shop, order, rows

LINKS = 200
# The link and the length of each chain. Those through functions are about as deep as the limit allows.
CHAINS = {
    "less": ("{} - m{n}", LINKS),
    "grown": ("{} * 1.1 - m{n}", LINKS),
    "stepped": ("m{n} * 2 - {} + 1", LINKS),
    "turned": ("m{n} - abs({} + 1)", 12),
    "scaled": ("m{n} / ({} + m1)", 49),
}
# By channel: the amounts that the odd and the even measures sum.
CELLS = {"both": (7, 3), "even": (None, 5), "neither": (None, None), "odd": (2, None)}


def chain(name, link, links=LINKS):
    later = {f"{name}{n}": link.format(f"{name}{n - 1}", n=n) for n in range(2, links + 1)}
    return {f"{name}1": "m1"} | later


@pytest.fixture(scope="module")
def shop(spark, tmp_path_factory):
    shop = Shop(spark, tmp_path_factory.mktemp("calculations"))
    shop.insert(
        *(order(JAN, odd, channel, buyer="odd") for channel, (odd, _) in CELLS.items()),
        *(order(JAN, even, channel, buyer="even") for channel, (_, even) in CELLS.items()),
    )
    shop.group["measures"] = {
        f"m{n}": f"sum(amount) FILTER (WHERE buyer = '{'odd' if n % 2 else 'even'}')" for n in range(1, LINKS + 1)
    }
    shop.group["measures"]["price"] = "sum(CAST(amount AS DECIMAL(4, 2))) FILTER (WHERE buyer = 'even')"
    shop.model["calculations"] = {}
    for name, (link, links) in CHAINS.items():
        shop.model["calculations"] |= chain(name, link, links)
    shop.cube.process()
    shop.reader = sparkcube.open(shop.folder / "cubes" / "sales")
    return shop


@pytest.fixture(params=["spark", "duckdb"])
def ask(request, shop):
    def values(measure, **options):
        if request.param == "spark":
            return dict(rows(shop.cube.query(measure, "channel", **options)))
        return dict(tuple(row.values()) for row in shop.reader.query(measure, "channel", **options).to_pylist())

    return values


def minus(a, b):
    return None if a is None and b is None else (a or 0) - (b or 0)


def by_hand(link, links=LINKS):
    out = {}
    for channel, (odd, even) in CELLS.items():
        value = odd
        for n in range(2, links + 1):
            value = link(value, odd if n % 2 else even, odd)
        out[channel] = value
    return out


def test_a_long_chain_of_differences(ask):
    assert ask(f"less{LINKS}") == {"both": -986, "even": -500, "neither": None, "odd": -196}
    assert ask(f"less{LINKS}", having=f"less{LINKS} < -400") == {"both": -986, "even": -500}


def test_a_long_chain_that_multiplies(ask):
    def link(value, measure, _):
        grown = None if value is None else (value * Decimal("1.1")).quantize(Decimal("1e-6"), ROUND_HALF_UP)
        return minus(grown, measure)

    assert ask(f"grown{LINKS}") == by_hand(link)


def test_a_long_chain_with_constants(ask):
    assert ask(f"stepped{LINKS}") == by_hand(lambda value, measure, _: (measure or 0) * 2 - (value or 0) + 1)


def test_a_chain_through_a_function(ask):
    assert ask("turned12") == by_hand(lambda value, measure, _: minus(measure, abs((value or 0) + 1)), 12)


def test_a_deep_chain_leaves_room_for_the_rest_of_a_question(ask):
    options = {"where": "day.month = '2026-01-01'", "having": "x < 0", "order": "x", "limit": 9}
    expected = {channel: value for channel, value in ask("turned12").items() if value < 0}

    assert ask("ytd(turned12, day) as x", **options) == expected


def test_a_chain_of_divisors(ask):
    def link(value, measure, odd):
        return None if None in (value, measure, odd) else measure / (value + odd)

    assert ask("scaled49") == pytest.approx(by_hand(link, 49))


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("m1 - (m2 - m1) * 2", [15, -10, None, 6]),
        ("-(m1 + m2) / 2 + m1", [2, -2.5, None, 1]),
        (f"abs({' + '.join(['m1'] * 9)}) - m2", [60, -5, None, 18]),
        ("m1 - 1", [6, -1, -1, 1]),
        ("m1 / 2 + m2", [6.5, 5, None, 1]),
        ("m2 / m1 - 1", [3 / 7 - 1, None, None, None]),
        ("CASE WHEN 'nullif(' <> '`@0`' THEN m1 END + m2", [10, 5, None, 2]),
    ],
)
def test_an_empty_measure_is_zero_and_a_quotient_is_not(ask, formula, expected):
    assert list(ask(f"{formula} as x").values()) == expected


def test_a_sum_has_the_type_of_its_zeroed_operands(shop):
    formulas = ["less3", "grown3", "price - m1 as x", "price * 0.5 + price as y"]
    types = ["bigint", "decimal(28,2)", "decimal(23,2)", "decimal(17,3)"]

    assert [type_ for _, type_ in shop.cube.query(formulas).dtypes] == types


def test_a_wrong_type_is_reported_at_the_calculation_that_has_it(shop):
    calculations = chain("c", "{} - m{n}", 5) | {"c3": "array(c2) * 2"}

    with pytest.raises(ModelError) as caught:
        shop.fresh_cube(calculations=calculations).validate()

    assert [problem.where for problem in caught.value.problems] == ["calculations.c3"]
