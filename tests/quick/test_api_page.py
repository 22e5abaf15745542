"""docs/api.md has every public name, parameter and field, and none that does not exist."""

import inspect
import re
import shutil
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import get_args, get_type_hints

import pytest

import sparkcube
from sparkcube.errors import Problem
from sparkcube.modelfile.load import load
from sparkcube.planning.request import RunOptions
from sparkcube.querying.question import Options
from sparkcube.results.runs import Event
from tests.formats import archives

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "api.md").read_text()
SECTIONS = dict(re.findall(r"^#+ (.*)\n((?:(?!#).*\n)*)", PAGE, re.M))
EXPORTED = {name: getattr(sparkcube, name) for name in sparkcube.__all__}
INTERNAL = {"context", "engine"}


def entries(owner):
    """What the page introduces, each at the start of a paragraph, as `Owner.name` or `Owner.name(parameters)`."""
    return set(re.findall(rf"\n\n`{owner}\.([^`]+)`", PAGE))


def first_column(heading):
    cells = re.findall(r"^\| (`.*?) \|", SECTIONS[heading], re.M)
    return {name for cell in cells for name in re.findall(r"`([^`]+)`", cell)}


def as_written(name, value):
    """A name as the page must have it: with its parameters and their defaults if it can be called."""
    if not inspect.isroutine(value):
        return name
    found = [each for each in inspect.signature(value).parameters.values() if each.name != "self"]
    plain = inspect.Signature([each.replace(annotation=each.empty) for each in found])
    return name + str(plain).replace("'", '"')


def public(thing):
    names = [name for name in dir(thing) if not name.startswith("_") and name not in INTERNAL]
    return {as_written(name, getattr(thing, name)) for name in names}


def dataclasses_in(hint):
    """Those that a type is or holds, at any depth."""
    found = set()
    inner = list(get_args(hint))
    if is_dataclass(hint):
        found.add(hint)
        inner += get_type_hints(hint).values()
    return found.union(*map(dataclasses_in, inner))


@pytest.fixture
def objects(tmp_path):
    """Instances, as a class does not show the attributes that its constructor sets."""
    shutil.unpack_archive(archives("detail")[-1], tmp_path)
    reader = sparkcube.open(tmp_path / "cubes" / "sales")
    cube = sparkcube.Cube(load(ROOT / "sparkcube" / "authoring" / "flights.yml", None), spark=None)
    return {"sparkcube": sparkcube, "Cube": cube, "Reader": reader, "Snapshot": reader.snapshot()}


def test_the_functions_and_their_parameters():
    functions = {as_written(name, value) for name, value in EXPORTED.items() if inspect.isfunction(value)}

    assert entries("sparkcube") == functions


def test_every_other_export_has_a_section_or_is_among_the_errors():
    others = {name for name, value in EXPORTED.items() if not inspect.isfunction(value)}

    assert others - SECTIONS.keys() == first_column("Errors")


def test_each_error_is_shown_with_its_base():
    shown = dict(re.findall(r"^\| `(\w+)` \| `(\w+)` \|", SECTIONS["Errors"], re.M))

    assert shown == {name: EXPORTED[name].__base__.__name__ for name in first_column("Errors")}


@pytest.mark.parametrize("owner", ["Cube", "Reader"])
def test_the_methods_and_their_parameters(objects, owner):
    assert entries(owner) == public(objects[owner])


def test_a_snapshot_is_shown_by_how_it_differs_from_a_reader(objects):
    assert (entries("Reader") - {"path", "held()"}) | entries("Snapshot") == public(objects["Snapshot"])


@pytest.mark.parametrize(("heading", "options"), [("Options of a run", RunOptions), ("Options of a question", Options)])
def test_the_keywords_behind_options(heading, options):
    assert first_column(heading) == set(options.__annotations__)


@pytest.mark.parametrize("name", ["Action", "ProcessType"])
def test_the_values_of_the_enums(name):
    assert set(re.findall(r"`([^`]+)`", SECTIONS[name])) == set(EXPORTED[name])


def test_the_fields_of_every_result():
    methods = [value for value in vars(sparkcube.Cube).values() if inspect.isfunction(value)]
    returned = [get_type_hints(method)["return"] for method in methods if method.__name__ not in INTERNAL]
    returned += [get_type_hints(sparkcube.Cube.explain)["return"]]
    results = set().union(*map(dataclasses_in, [*returned, Event, Problem]))
    real = {each.__name__: public(each) - {"as_dict()"} | {field.name for field in fields(each)} for each in results}

    assert {heading: first_column(heading) for heading, text in SECTIONS.items() if "| Field |" in text} == real


def test_names_that_the_text_mentions_exist(objects):
    mentioned = re.findall(rf"`({'|'.join(objects)})\.(\w+)", PAGE)

    assert mentioned
    assert [(owner, name) for owner, name in mentioned if not hasattr(objects[owner], name)] == []
