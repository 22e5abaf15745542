"""Users' text stays text, and numbers keep their digits."""

import json
import sys
from decimal import Decimal
from types import SimpleNamespace

import pyarrow
import pytest
from ruamel.yaml import YAML

from sparkcube.authoring.naming import yaml
from sparkcube.cli.main import main
from sparkcube.cli.shared import progress, split
from sparkcube.display import tables
from sparkcube.display.progress import notebook_progress
from sparkcube.display.view import View
from sparkcube.results.runs import Plan, Step

ANSWER = pyarrow.table(
    {"name": ["=1+1", 'a,"b"\n', "", None], "n": [Decimal("-12345678901234567890.10"), None, None, None]}
)


def test_csv_quotes_text_keeps_null_apart_and_disarms_formulas():
    assert tables.as_data(ANSWER, "csv") == '"name","n"\n"\'=1+1",-12345678901234567890.10\n"a,""b""\n",\n"",\n,'


def test_json_keeps_every_digit_and_is_strict():
    assert json.loads(tables.as_data(ANSWER, "json"), parse_float=Decimal) == ANSWER.to_pylist()
    assert tables.as_data(pyarrow.table({"x": [float("nan")]}), "json") == '[{"x": "NaN"}]'


def test_a_partitions_name_is_neither_markup_nor_a_terminal_code():
    plan = Plan("sales", [Step("orders", "<script>\x1b[2J", "full", "new", 1200)], [], {})

    assert "<script>" not in plan._repr_html_()
    assert str(plan).splitlines() == [
        "sales: 1 of 1 partition needs work",
        "  partition        action       rows to read  reason",
        "  <script>\\x1b[2J  ProcessFull         1,200  new",
    ]


EVENT = SimpleNamespace(kind="building", message="building \x1b]0;title\x07\n", done=1, total=2)
ESCAPED = r"building \x1b]0;title\x07\n"


def test_titles_headings_and_notes_are_no_terminal_codes():
    view = View("a\x1b[2J", ["b\x9b"], [["c"]], ["d\r\ne"])

    assert view.text().splitlines() == [r"a\x1b[2J", r"  b\x9b", "  c", r"  d\r", "  e"]


def test_progress_in_a_log_is_one_escaped_line(capsys):
    with progress("working") as on_event:
        on_event(EVENT)

    assert capsys.readouterr().err == ESCAPED + "\n"


def test_progress_on_a_terminal_is_escaped(capfd, monkeypatch):
    monkeypatch.setattr(sys, "stderr", SimpleNamespace(isatty=lambda: True))
    for name, value in {"TERM": "xterm", "FORCE_COLOR": "1", "COLUMNS": "100"}.items():
        monkeypatch.setenv(name, value)
    with progress("working \x1b]0;first\x07") as on_event:
        on_event(EVENT)

    shown = capfd.readouterr().err
    assert f"{ESCAPED} (1 of 2 done)" in shown
    assert "\x1b]" not in shown


def test_progress_in_a_notebook_is_escaped(monkeypatch):
    lines = []
    display = SimpleNamespace(HTML=str, display=lambda *_, **__: SimpleNamespace(update=lines.append))
    ipython = SimpleNamespace(get_ipython=lambda: SimpleNamespace(kernel=True), display=display)
    monkeypatch.setitem(sys.modules, "IPython", ipython)

    notebook_progress()(EVENT)

    assert lines == [f'<progress value="1" max="2"></progress> {ESCAPED}']


@pytest.mark.parametrize("command", ["validate", "process"])
def test_an_error_that_quotes_the_model_is_escaped(tmp_path, capsys, command):
    (tmp_path / "m.yml").write_text('name: a\nstore: ./s\n"\\e[2J": 1')

    with pytest.raises(SystemExit):
        main([command, str(tmp_path / "m.yml")])

    shown = capsys.readouterr().err
    assert r"unknown key '\x1b[2J'" in shown
    assert "\x1b" not in shown


def test_columns_line_up_by_the_width_of_their_characters():
    view = View("", ["city", "n"], [["東京都", 1], ["Ore\u0301o", 1000]])

    assert view.text().splitlines() == ["city        n", "東京都      1", "Ore\u0301o    1,000"]


def test_a_list_is_split_at_commas_outside_brackets_and_quotes():
    formula = "CASE WHEN a > 0 THEN 'up, :)' END as `x, y`"

    assert split(["show, a--b", f"f(a, b),{formula}"]) == ["show", "a--b", "f(a, b)", formula]


@pytest.mark.parametrize("text", ["été", "null", "1e3", "?a", ":1", "a, b: #c", "a\x85b", "a\x7f\n"])
def test_text_in_a_proposed_model_reads_back_the_same(text):
    assert YAML().load(f"{yaml(text)}: [{yaml(text)}]") == {text: [text]}
