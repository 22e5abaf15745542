"""The package as users install it, and the examples of the manual as they are written."""

import json
import os
import re
import subprocess
import sys
from functools import reduce
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from sparkcube import Cube
from sparkcube.authoring.design import design

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


def shell(script, folder, programs=BIN):
    environment = os.environ | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(["bash", "-ec", script], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-3000:]
    return done.stdout


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """An environment outside the checkout with the wheel alone, and what pip chose to put in it."""
    folder = tmp_path_factory.mktemp("installed")
    shell(f"pip wheel -q --no-deps '{ROOT}' && python -m venv env && env/bin/pip install -q --no-compile *.whl", folder)
    return folder / "env" / "bin", shell("env/bin/pip freeze", folder)


@pytest.fixture(scope="module")
def demo(installed, tmp_path_factory):
    """The demo's folder and its scenes, from that wheel. The Spark of this environment stands for a cluster's."""
    folder, programs = tmp_path_factory.mktemp("demo"), installed[0]
    [site] = programs.parent.glob("lib/*/site-packages")
    (site / "cluster.pth").write_text(str(next(BIN.parent.glob("lib/*/site-packages"))))
    return folder / "sparkcube-demo", json.loads(shell("sparkcube demo --json", folder, programs))


def test_the_wheel_brings_no_spark(installed):
    assert "sparkcube" in installed[1]
    assert "pyspark" not in installed[1]


def test_a_git_url_installs_the_same_files_as_the_wheel(installed, tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    shell(f"pip install -q --no-deps --no-compile --target from_git 'git+{ROOT.as_uri()}'", tmp_path)

    def files(package):
        return {file.relative_to(package) for file in package.rglob("*.*") if file.suffix != ".pyc"}

    assert files(tmp_path / "from_git" / "sparkcube") == files(
        next(installed[0].parent.glob("lib/*/site-packages/sparkcube"))
    )


def test_the_demo_keeps_up_with_the_least_work_and_equals_plain_sql(demo):
    work = [
        {s["partition"]: s["action"] for s in scene["run"]["steps"] if s["action"] != "skip"}
        for scene in demo[1]
        if "run" in scene
    ]

    assert [set(each.values()) for each in work] == [{"full"}, {"add"}, {"full"}, {"update"}]
    assert [list(each) for each in work[1:3]] == [["2013-12"], ["2013-03"]]
    assert [(scene["flights"], scene["to_unknown"]) for scene in demo[1] if "to_unknown" in scene] == [
        (336776, 7602),
        (336776, 0),
    ]


def test_the_readme_shows_real_output(demo):
    for example in blocks("README.md", "console"):
        command, _, output = example.partition("\n")
        assert shell(command.removeprefix("$ ").replace(".venv/bin/", ""), demo[0].parent) == output


@pytest.mark.parametrize("page", ["README.md", "docs/processing.md", "docs/querying.md", "docs/api.md"])
def test_a_pages_python_runs(spark, demo, page, monkeypatch):
    monkeypatch.chdir(demo[0])
    names = {}

    for example in blocks(page, "python"):
        exec(example, names)

    assert names["cube"].name == "flights"


def test_the_recipes_run(spark, demo, monkeypatch):
    monkeypatch.chdir(demo[0])
    names = {}

    for example in blocks("docs/operating.md", "python"):
        exec(example, names)
    model = reduce(merged, map(YAML(typ="safe").load, blocks("docs/operating.md", "yaml")), names["model"])

    assert [check.passed for check in Cube.load(model, spark).process().checks] == [True, True, False]
    spark.sql("DROP TABLE departures")


def test_the_shell_and_yaml_examples_run(spark, demo):

    [script], [questions] = blocks("docs/querying.md", "sh"), blocks("docs/querying.md", "yaml")
    (demo[0] / "questions.yml").write_text(questions)

    assert "wrote 1 row to envoy.parquet" in shell(script, demo[0])
    assert "airline.name, plane.maker" in str(
        design(Cube.load(demo[0] / "flights.yml", spark), "10%", demo[0] / "questions.yml")
    )


def test_the_readmes_model_is_valid(spark, demo):

    (demo[0] / "mine.yml").write_text(blocks("README.md", "yaml")[0])

    assert len(Cube.load(demo[0] / "mine.yml", spark).plan().steps) == 12


def merged(model, addition):
    for key, value in addition.items():
        model[key] = merged(model.get(key, {}), value) if isinstance(value, dict) else value
    return model


def test_the_model_pages_examples_add_up_to_a_cube(spark, demo, monkeypatch):
    monkeypatch.chdir(demo[0])
    cube = Cube.load(reduce(merged, map(YAML(typ="safe").load, blocks("docs/model.md", "yaml"))), spark)
    plain = spark.sql(
        "SELECT count(*), count(DISTINCT tailnum), count_if(dep_delay > 15) / count(*) "
        f"FROM delta.`{demo[0]}/lake/flights` WHERE dep_delay IS NOT NULL"
    )

    assert cube.process().summary == "12 full"
    assert tuple(cube.query(["flights", "planes", "late_share"]).first()) == tuple(plain.first())


def test_the_example_of_a_test_passes(shop):
    [example], names = blocks("CONTRIBUTING.md", "python"), {}
    exec(example, names)

    names["test_a_new_order_is_added_to_its_month"](shop)


def anchors(file):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", re.sub(r"^```.*?^```", "", file.read_text(), flags=re.M | re.S), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *ROOT.glob("docs/*.md")]:
        for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
            file = page.parent / target if target else page
            assert file.exists(), (page.name, target)
            assert not anchor or anchor in anchors(file), (page.name, anchor)
