"""Loading costs what the model's size warrants. Work is counted, never timed."""

import difflib
import itertools
import sys

import pytest

from sparkcube import ModelError
from sparkcube.model.calculations import Formulas
from sparkcube.model.formula_parser import FormulaParser
from sparkcube.model.formulas import Name
from sparkcube.modelfile.document import MAX_FAULTS
from sparkcube.modelfile.load import load
from sparkcube.sql.select import select, text
from sparkcube.words import closest


def model(calculations=None, **group):
    orders = {"source": "./orders", "attributes": {"day": "day", "paid": "paid"}, "measures": measures(3)} | group
    return {"name": "sales", "store": "./cubes", "calculations": calculations or {}, "measure_groups": {"o": orders}}


def measures(n):
    return {f"m{i}": f"sum(x{i})" for i in range(n)}


def attributes(n):
    return {f"a{i}": f"x{i}" for i in range(n)}


def chain(link, n):
    return {"c1": "m1"} | {f"c{i}": link.format(f"c{i - 1}") for i in range(2, n + 1)}


def problems(written):
    try:
        return load(written).document.problems
    except ModelError as error:
        return error.problems


def calls(written):
    """How many times loading enters one of our own functions or generators."""
    count = 0

    def counter(frame, event, _):
        nonlocal count
        if event == "call" and frame.f_globals.get("__name__", "").startswith("sparkcube."):
            count += 1

    sys.setprofile(counter)
    try:
        problems(written)
    finally:
        sys.setprofile(None)
    return count


def groups(n):
    each = {f"g{i}": {"source": "./o", "attributes": {"a": "a"}, "measures": {f"m{i}": "sum(x)"}} for i in range(n)}
    return model() | {"measure_groups": each}


GROWING = {
    "measures": lambda n: model(measures=measures(n)),
    "calculations": lambda n: model({f"c{i}": f"m{i} - m0" for i in range(n)}, measures=measures(n)),
    "a chain": lambda n: model(chain("{} * 1.1 - m2", n)),
    "a chain in time": lambda n: model(chain("previous({}, day) + m2", n)),
    "measure groups": groups,
    "misshapen measures": lambda n: model(measures={f"m{i}": [1] for i in range(n)}),
}


@pytest.mark.parametrize("kind", GROWING)
def test_four_times_the_model_is_four_times_the_work(kind):
    assert calls(GROWING[kind](160)) < 4.2 * calls(GROWING[kind](40))


@pytest.mark.parametrize("link", ["{} - m2", "{} * 1.1 - m2", "m2 - {} / 2 + 1", "{} - m2 / m0"])
def test_the_sql_of_a_chain_grows_with_its_length(link):
    found = load(model(chain(link, 200)))
    formulas = Formulas(FormulaParser(found.model), lambda term: True)
    sql = formulas.compile(Name("c200")).text + text(formulas.over(select(None, {})))

    assert found.document.problems == []
    assert len(sql) < 200 * 100


@pytest.mark.parametrize(
    ("calculations", "where", "message"),
    [
        (chain("{0} - {0}", 2000), "c13", "too long once expanded"),
        (chain("previous({0}, day) * last_year({0}, day)", 99), "c15", "too long once expanded"),
        (chain("{} - m2", 2000), "c592", "too deep once expanded"),
        ({"c": "share_of_total(" * 25 + "m1" + ")" * 25}, "c", "too long once expanded"),
        (chain("{} - m2", 9) | {"c4": "c3 - n2"}, "c4", "has no measure 'n2'"),
        ({"a": "b + 1", "b": "c", "c": "b * 2"}, "c", "in a circle: c > b > c."),
        ({"a": "ytd(m1, day) - m2", "b": "a * 2", "c": "ytd(b, paid)"}, "c", "must follow the same date"),
    ],
)
def test_a_faulty_calculation_is_reported_once_and_not_at_its_users(calculations, where, message):
    (problem,) = problems(model(calculations))

    assert problem.where == f"calculations.{where}"
    assert message in problem.message


@pytest.mark.parametrize(
    ("operand", "zeroed"),
    [("m1", True), ("m1 / 100", True), ("m1 / m2", False), ("try_divide(m1, m2)", False), ("mean", False)],
)
def test_what_divides_by_a_value_is_never_taken_as_zero(operand, zeroed):
    found = load(model(measures=measures(3) | {"mean": "sum(x) / sum(y)"}))

    parser = FormulaParser(found.model)

    assert ("coalesce" in Formulas(parser, lambda term: True).compile(parser.parse(f"{operand} - 1")).text) == zeroed


def test_too_many_aggregations_are_refused_before_they_are_all_made(monkeypatch):
    entries = [{"cube": list(names)} for names in itertools.islice(itertools.combinations(attributes(20), 10), 3000)]
    expanded, product = [], itertools.product
    monkeypatch.setattr(itertools, "product", lambda *choices: expanded.append(choices) or product(*choices))

    (problem,) = problems(model(attributes=attributes(20), aggregations=entries))

    assert "at least 1,536 aggregations; the limit is 1,024" in problem.message
    assert len(expanded) == 2


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ([{"cube": list(attributes(10))}] * 3000, "most of them repeats"),
        ([{"cube": ["a0"] * 20_000}], "over 1,000,000,000,000,000 aggregations"),
        ([{"rollup": ["a0"] * 20_000}], "20,001 aggregations"),
    ],
)
def test_other_floods_of_aggregations_are_refused(entries, message):
    (problem,) = problems(model(attributes=attributes(10), aggregations=entries))

    assert message in problem.message


def test_checking_stops_when_faults_flood_in():
    found = problems(model({f"c{i}": f"typo{i}" for i in range(3000)}))

    assert len(found) == MAX_FAULTS + 1
    assert "checking stopped after 200 faulty parts" in found[-1].message


def test_a_suggestion_compares_few_of_many_names(monkeypatch):
    compared, compare = [], difflib.SequenceMatcher.set_seq1
    monkeypatch.setattr(difflib.SequenceMatcher, "set_seq1", lambda self, a: compared.append(a) or compare(self, a))

    assert closest("revenu_1234", [f"revenue_{i}" for i in range(3000)]) == "revenue_1234"
    assert len(compared) < 110
