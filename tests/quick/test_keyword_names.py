"""Spark reserves no word, so a column may be named like any keyword."""

import pytest
from sqlglot.dialects.spark import Spark

from sparkcube.model.measures import split_measure
from sparkcube.modelfile.scope import fact_expression
from sparkcube.sql.expressions import ExpressionError, conjuncts, fill_parameters, identity, path, rewrite

VALUES = {"null", "true", "false", "current_date", "current_time", "current_timestamp", "current_user", "session_user"}
KEYWORDS = sorted(
    {word.lower() for word in Spark.Tokenizer.KEYWORDS if word.isidentifier()} - VALUES
    | {"both", "if", "list", "start", "while", "within"}
)


@pytest.mark.parametrize(
    "template",
    [
        "§",
        "a / § * b",
        "d.§ > 1 AND §.x < 2",
        "CASE WHEN § > 1 THEN § ELSE d.§ END",
        "1 / CASE a WHEN § THEN § END + 1",
        "count(DISTINCT §) FILTER (WHERE § = 1)",
        "a BETWEEN § AND § OR a div § = 2",
        "datediff(§, CAST(§ AS DATE))",
    ],
)
def test_every_keyword_compiles_as_it_would_in_backticks(template):
    quoted = rewrite(template.replace("§", "`§`"), path)

    compiled = {word: rewrite(template.replace("§", word), path) for word in KEYWORDS}

    assert compiled == {word: quoted.replace("§", word) for word in KEYWORDS}


@pytest.mark.parametrize(
    ("written", "compiled"),
    [
        ("End - Start", "`End` - `Start`"),
        ("case - 1", "`case` - 1"),
        ("case - 1 when end then case end", "case - 1 when `end` then `case` end"),
        ("case end when 1 then when else else end", "case `end` when 1 then `when` else `else` end"),
        ("interval - start", "`interval` - `start`"),
        ("end - interval -1 day 2 hours", "`end` - interval -1 day 2 hours"),
        ("(end - start) div INTERVAL '1' HOUR", "(`end` - `start`) div INTERVAL '1' HOUR"),
        ("div div div", "`div` div nullif(`div`, 0)"),
        ("not end and not not", "not `end` and not `not`"),
        ("all + sum(all * 2) + sum(all all)", "`all` + sum(`all` * 2) + sum(all `all`)"),
        ("sum(distinct - a)", "sum(distinct - `a`)"),
        ("left(left, 1) like any (right, 'x')", "left(`left`, 1) like any (`right`, 'x')"),
        ("trim(both from from) || extract(year from end)", "trim(both from `from`) || extract(year from `end`)"),
        ("end is not distinct from date '2026-01-01'", "`end` is not distinct from date '2026-01-01'"),
        ("cast(values as map<int, array<int>>)[end]", "cast(`values` as map<int, array<int>>)[`end`]"),
        ("list[0] << end::int", "`list`[0] << `end`::int"),
        ("1 / get(order, 0).end + 1", "1 / nullif(get(`order`, 0).end, 0) + 1"),
        ("filter(filter, x -> x.end > end)", "filter(`filter`, x -> x.end > `end`)"),
        ("mode() within group (order by group desc)", "mode() within group (order by `group` desc)"),
    ],
)
def test_a_words_place_decides_whether_it_is_a_name(written, compiled):
    assert rewrite(written, path) == compiled


@pytest.mark.parametrize(
    "template",
    [
        "sum(§end§ - start) / count(§case§)",
        "sum(CASE WHEN §case§ THEN §end§ END) FILTER (WHERE §where§) + 1",
        "count(§distinct§) + count(DISTINCT §distinct§, §end§) + max(§all§)",
    ],
)
def test_a_measure_stores_the_same_with_and_without_backticks(template):
    bare, quoted = (
        split_measure(template.replace("§", mark), lambda text: fact_expression(text, aggregate=True))
        for mark in ("", "`")
    )

    assert bare == quoted


def test_conditions_are_cut_at_keywords_only():
    assert conjuncts("between AND d.or AND end AND and") == ["between", "d.or", "end", "and"]


def test_a_parameter_may_be_named_like_a_keyword():
    assert fill_parameters("show BETWEEN :start AND :end", str.upper) == "show BETWEEN START AND END"


def test_stored_fingerprints_do_not_tell_names_from_keywords():
    assert identity("sum(CASE WHEN `date` THEN transform(`a`, x -> x.end)[0] END)") == "e838cc26e7a0"


@pytest.mark.parametrize("text", ["case when end then 1", "(case - " * 30 + "1"])
def test_what_cannot_be_read_suggests_backticks(text):
    with pytest.raises(ExpressionError, match="put it in `backticks`"):
        rewrite(text, path)
