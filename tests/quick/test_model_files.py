"""Reading a model, as people really write and save it."""

import re
from pathlib import Path

import pytest

from sparkcube import ModelError, UsageError
from sparkcube.model.dimensions import ErrorRule
from sparkcube.model.fields import Field
from sparkcube.modelfile.load import load

MODEL = """\
name: sales
store: ./cubes
dimensions:
  date:
    source: gold.dates
    key: id
    attributes: {year: y, fiscal_year: fy, month: m, état: état}
    hierarchies:
      calendar: [year, month]
      fiscal: [fiscal_year, month]
measure_groups:
  orders:
    source: ./lake/orders
    dimensions: {date: date_id}
    attributes: {channel: channel}
    measures:
      revenue: sum(amount)
    aggregations:
      - [date.fiscal.month, date.état]
"""


@pytest.fixture
def loaded(tmp_path):
    def from_text(content, **variables):
        file = tmp_path / "sales.yml"
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        found = load(file, variables)
        found.document.raise_problems()
        return found

    return from_text


@pytest.mark.parametrize(
    "saved",
    [
        MODEL.replace("\n", "\r\n"),
        MODEL.replace("\n", "\r"),
        MODEL.replace("\n", "   \n\n"),
        MODEL.encode("utf-8-sig"),
        MODEL.encode("utf-16"),
        f"---\n{MODEL}---\n",
        MODEL.replace("measure_groups", "Measure_Groups")
        .replace("source", "SOURCE")
        .replace("date.fiscal", "Date.FISCAL"),
        MODEL.replace("date.état", "date.e\u0301tat"),
        MODEL.replace("date.fiscal.month", "date . fiscal . month"),
    ],
    ids=["crlf", "cr", "spaces", "bom", "utf-16", "markers", "case", "decomposed accent", "spaced dots"],
)
def test_a_file_means_the_same_however_it_was_saved(loaded, saved):
    assert loaded(saved).model == loaded(MODEL).model


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("    measures:", "\tmeasures:", 16, "does not allow tabs"),
        ("name: sales", "name:\xa0sales", 2, "non-breaking space"),
        ("name: sales", "```yaml\nname: sales", 1, "Markdown fence"),
        ("    measures:", "    mesures:", 16, "unknown key 'mesures'. Did you mean 'measures'?"),
        ("sum(amount)", "\n        expr: sum(amount)\n        format: #,##0", 19, "put it in quotes"),
        ("sum(amount)", "sum(amount)\n      revenue: count(*)", 18, 'duplicate key "revenue"'),
        ("sum(amount)", "sum(amount)\n      Revenue: count(*)", 18, "already used"),
        ("revenue:", "[revenue, income]:", 17, "a list or a mapping stands where a name should"),
        ("revenue:", "[[revenue], {a: [b]}]:", 17, "Write one `name: value` for each name"),
        ("revenue:", "{revenue: [a]}:", 17, "a list or a mapping stands where a name should"),
        ("./lake/orders", "{{ lake }}", 13, "put quotes around text that starts with [ or {"),
        ("{channel: channel}", "&both {channel: channel}\n    *both : x", 16, "stands where a name should"),
        ("sum(amount)", "amount", 17, "outside any aggregate"),
        ("sum(amount)", "sum(max(amount))", 17, "cannot be nested"),
        ("sum(amount)", "first(amount)", 17, "depends on the order of rows"),
        ("sum(amount)", "sum(amount", 17, "cannot read 'sum(amount'"),
        ("sum(amount)", "sum(amount); DROP TABLE x", 17, "not one SQL expression"),
        ("sum(amount)", "sum((SELECT 1))", 17, "subqueries"),
        ("sum(amount)", "sum(amount) FILTER (WHERE day < DATE 'today')", 17, "a different value on each run"),
        ("sum(amount)", "{expr: sum(amount), over_time: last}", 17, "needs both 'over_time' and 'time'"),
        ("{channel: channel}", "{channel: current_date}", 15, "current_date gives a different value"),
        ("{channel: channel}", "{channel: Sales Channel}", 15, "backticks"),
        ("{channel: channel}", "{channel: max(channel)}", 15, "belongs in a measure"),
        ("date.fiscal.month", "date.month", 19, "Write 'date.calendar.month' or 'date.fiscal.month'"),
        ("date.fiscal.month", "year", 19, "Did you mean 'date.year'?"),
        ("{date: date_id}", "{date: [a, b]}", 14, "2 key columns, but date needs 1"),
        ("{date: date_id}", "{date: {key: a, bridge: b}}", 14, "no many-to-many"),
        ("{date: date_id}", "{date: {key: a, to: year}}", 19, "finer than the grain"),
        ("./lake/orders", "${LAKE}/orders", 13, "--var LAKE="),
        ("./lake/orders", "s3a://key:secret@bucket/orders", 13, "must not hold credentials"),
        ("name: sales", "name: ../sales", 1, "becomes a table's"),
        ("name: sales", "name: sales\nversion: 2", 2, "should be 1"),
        ("name: sales", "name: sales\ntime_zone: Europe/Oslp", 2, "Did you mean 'Europe/Oslo'?"),
        ("name: sales", "name: sales\ncalculations: {a: a + 1}", 2, "in a circle"),
        ("name: sales", "name: sales\ncalculations: {a: 'rolling(revenue, date.fiscal)'}", 2, "write rolling as"),
        ("name: sales", "name: sales\nerrors: {null_key: ignore}", 2, "'convert', 'discard' or 'fail'"),
    ],
)
def test_a_fault_is_reported_with_its_line_and_its_cure(loaded, old, new, line, message):
    with pytest.raises(ModelError) as caught:
        loaded(MODEL.replace(old, new))

    assert {problem.line for problem in caught.value.problems} == {line}, caught.value
    assert message in str(caught.value)
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize("unstable", ["current_date()", "CURRENT_DATE", "Rand(1)", "`now`()"])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("{channel: channel}", "{channel: 'string(%s)'}"),
        ("year: y", "year: 'string(%s)'"),
        ("key: id", "key: 'id + hash(%s)'"),
        ("sum(amount)", "sum(amount) FILTER (WHERE %s IS NULL)"),
        ("    measures:", "    filter: hash(%s) > 0\n    measures:"),
    ],
    ids=["fact attribute", "member attribute", "key", "measure", "filter"],
)
def test_what_changes_between_runs_is_refused_wherever_it_stands(loaded, old, new, unstable):
    with pytest.raises(ModelError, match="gives a different value on each run"):
        loaded(MODEL.replace(old, new % unstable))


def test_like_any_is_not_taken_for_an_aggregate(loaded):
    found = loaded(MODEL + "    filter: channel LIKE ANY ('w%', 's%')")

    assert found.model.groups["orders"].filter.sql == "`channel` LIKE ANY ('w%', 's%')"


def test_a_file_in_a_legacy_encoding_is_refused_with_its_line(loaded):
    with pytest.raises(ModelError, match=r"line 7: .*Save the file as UTF-8"):
        loaded(MODEL.encode("cp1252"))


@pytest.mark.parametrize("content", ["", "- a list", "just text"])
def test_a_file_that_is_no_model_says_so(loaded, content):
    with pytest.raises(ModelError, match="must hold one YAML mapping"):
        loaded(content)


def test_input_past_the_limits_is_refused(loaded):
    many = [f"a{i}" for i in range(40)]
    exploding = MODEL.replace("{channel: channel}", str(dict.fromkeys(many, "x"))).replace(
        "[date.fiscal.month, date.état]", f"cube: {many}"
    )
    with pytest.raises(ModelError, match="1,099,511,627,776 aggregations; the limit is 1,024"):
        loaded(exploding)
    aliases = "a0: &a0 [x, x]\n" + "".join(f"a{i}: &a{i} [{', '.join([f'*a{i - 1}'] * 9)}]\n" for i in range(1, 12))
    with pytest.raises(ModelError, match="expands to over"):
        loaded(aliases)


def test_levels_bring_their_parents_and_sets_expand(loaded):
    entries = "      - rollup: date.calendar\n      - cube: [channel, date.fiscal_year]\n"
    sets = loaded(MODEL + entries).model.groups["orders"].aggregations

    assert [[field.name for field in fields] for fields in sets] == [
        ["date.fiscal_year", "date.month", "date.état"],
        [],
        ["date.year"],
        ["date.year", "date.month"],
        ["date.fiscal_year"],
        ["channel"],
        ["channel", "date.fiscal_year"],
    ]


def test_the_example_model_loads_with_its_variables_and_its_included_dimension():
    found = load(Path(__file__).parents[2] / "conf" / "sales.yml", {"LAKE": "s3a://lake", "STORE": "main.cubes"})

    assert found.document.problems == []
    assert (found.model.dimensions["product"].source.location.name, found.model.store.is_path) == (
        "s3a://lake/product",
        False,
    )
    assert found.model.groups["orders"].partition_by == (Field("", "order_date", "month"),)


def test_a_fault_in_an_included_file_names_that_file(loaded, tmp_path):
    (tmp_path / "shop.yml").write_text("source: ./shops\nkey: id\natributes: {a: b}\n")

    with pytest.raises(ModelError, match=re.escape("shop.yml, line 3, dimensions.shop.atributes: unknown key")):
        loaded(MODEL.replace("dimensions:\n  date", "dimensions:\n  shop: shop.yml\n  date"))


def test_the_nearest_error_rule_counts_and_a_run_overrides_it(loaded):
    found = loaded(
        MODEL.replace("{date: date_id}", "{date: {key: d, errors: {null_key: discard}}}")
        + "errors: {null_key: fail, key_not_found: {limit: 2%}}"
    )

    def rules(each):
        return list(each.model.groups["orders"].roles["date"].rules.values())

    assert rules(found) == [ErrorRule("convert", most_share=0.02), ErrorRule("discard")]
    assert rules(found.with_errors({"null_key": {"action": "Fail", "limit": 3}}))[1] == ErrorRule("fail", 3)
    with pytest.raises(UsageError, match="The kinds are"):
        found.with_errors({"nul_key": "fail"})
