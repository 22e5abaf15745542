import pytest
import sqlglot
from hypothesis import given, settings
from hypothesis import strategies as st

from sparkcube.sql.decimals import unscaled
from sparkcube.sql.expressions import conjuncts, fill_parameters, identity, path, rewrite
from sparkcube.sql.quoting import literal, quote


@pytest.mark.parametrize(
    ("written", "compiled"),
    [
        ("a / -b * c", "`a` / nullif(-`b`, 0) * `c`"),
        ("a / (b / c) % 2", "`a` / nullif((`b` / nullif(`c`, 0)), 0) % 2"),
        ("1 / CASE WHEN a THEN 0 END + 1", "1 / nullif(CASE WHEN `a` THEN 0 END, 0) + 1"),
        ("1 / sum(a) FILTER (WHERE b)", "1 / nullif(sum(`a`) FILTER (WHERE `b`), 0)"),
        ("a / .5", "`a` / .5"),
        ("array(1, 2)[0] -- the first", "array(1, 2)[0]"),
        ("concat('a / b', r'\\d', 1L)", "concat('a / b', r'\\d', 1L)"),
        ("transform(a, x -> x.b)", "transform(`a`, x -> x.b)"),
        ("order.`unit price` < DATE '2026-01-01'", "`order`.`unit price` < DATE '2026-01-01'"),
    ],
)
def test_only_columns_and_divisors_are_touched(written, compiled):
    assert rewrite(written, path) == compiled


def test_identity_ignores_spacing_and_case_but_not_inside_strings():
    assert identity("SUM( `A` )") == identity("sum(`a`)")
    assert identity("a = 'X'") != identity("a = 'x'")


@pytest.mark.parametrize(
    ("condition", "parts"),
    [
        ("a BETWEEN 1 AND 2 AND (b AND c)", ["a BETWEEN 1 AND 2", "b", "c"]),
        ("a AND b OR c", ["a AND b OR c"]),
        ("(a OR b) AND CASE WHEN c AND d THEN e END", ["a OR b", "CASE WHEN c AND d THEN e END"]),
        ("NOT (a AND b)", ["NOT (a AND b)"]),
    ],
)
def test_conjuncts(condition, parts):
    assert conjuncts(condition) == parts


def test_parameters_inside_strings_stay_text():
    assert fill_parameters("a = :x AND b = ':x'", str.upper) == "a = X AND b = ':x'"


@settings(derandomize=True, database=None)
@given(st.text("'\"`\\${};- a\n", min_size=1))
def test_any_text_is_one_token(text):
    assert [len(sqlglot.tokenize(sql, read="spark")) for sql in (literal(text), quote(text))] == [1, 1]
    assert "${" not in literal(text)


@pytest.mark.parametrize(
    ("sql", "scale"),
    [
        ("price * (1 - rate)", 6),
        ("price + n * 0.5", 2),
        ("price / 2", None),
        ("price * real", None),
        ("wide * wide", None),
        ("abs(price)", None),
    ],
)
def test_only_exact_arithmetic_is_done_in_whole_numbers(sql, scale):
    types = {"price": "decimal(15,2)", "rate": "decimal(5,4)", "n": "int", "real": "double", "wide": "decimal(38,6)"}

    found = unscaled(sql, types)

    assert (found and found[1]) == scale
