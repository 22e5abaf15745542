"""Commands that ask a cube questions."""

import json
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import sparkcube
from sparkcube.cli.shared import (
    Conf,
    Json,
    ModelFile,
    Texts,
    Vars,
    load_model,
    open_cube,
    pairs,
    progress,
    say,
    show,
    split,
    tell,
    with_spark,
)
from sparkcube.errors import NeedsSparkError, SourceError, StoreError
from sparkcube.words import counted

if TYPE_CHECKING:
    from sparkcube.cube import Cube
    from sparkcube.model.cube import Model

app = typer.Typer()


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


CubeArgument = Annotated[str, typer.Argument(metavar="MODEL", help="The model's YAML file, or the cube's folder.")]
Measures = Annotated[list[str], typer.Argument(metavar="MEASURE...", help="Measures, calculations or formulas.")]
By = Annotated[Texts, typer.Option("--by", help="Attributes or hierarchies. Repeatable, or with commas.")]
Where = Annotated[str | None, typer.Option(help="A Spark SQL condition on attributes.")]
Parameters = Annotated[Texts, typer.Option("--param", metavar="NAME=VALUE", help="The value of :NAME. Repeatable.")]
Limit = Annotated[int | None, typer.Option(min=0, help="Keep the first rows.")]
Formats = Annotated[Format, typer.Option("--format", case_sensitive=False)]
Output = Annotated[Path | None, typer.Option("--output", "-o", help="Write a .parquet, .csv or .json file instead.")]


def _ask(target: str, var: Texts, conf: Texts, ask: Callable[[Any], Any]) -> tuple[Any, "Model"]:
    """With no JVM where that can answer; else with Spark, saying why."""
    from sparkcube.store.places import in_store

    if "://" in target or Path(target).is_dir():
        reader = sparkcube.open(target)
        return ask(reader), reader.model
    loaded = load_model(Path(target), var)
    loaded.document.raise_problems()
    location = in_store(loaded.model.store, loaded.model.name)
    if location.is_path:
        try:
            reader = sparkcube.open(location.name)
            return ask(reader), reader.model
        except (NeedsSparkError, StoreError) as error:
            # Spark may have credentials for a remote store that this process lacks.
            if isinstance(error, StoreError) and Path(location.name).is_absolute():
                raise
            tell(f"starting Spark, as {str(error).partition('. Ask')[0]}")
    return _ask_spark(with_spark(loaded, conf), ask)


def _ask_spark(cube: "Cube", ask: Callable[[Any], Any]) -> tuple[Any, "Model"]:
    with progress("answering"), cube.context().explained(SourceError, "cannot compute the answer"):
        result = ask(cube)
        return result.toArrow() if hasattr(result, "toArrow") else result, cube.model


def _print(answer: tuple[Any, "Model"], format_: Format, as_json: bool, output: Path | None) -> None:
    from sparkcube.display import tables

    table, _ = answer
    if output:
        tables.write(table, output)
        wrote = f"wrote {counted(len(table), 'row')} to {output}"
        say(json.dumps({"output": str(output), "rows": len(table)}) if as_json else wrote)
    elif as_json or format_ != "table":
        print(tables.as_data(table, "json" if as_json else format_))
    else:
        print(tables.as_text(table))


@app.command()
def query(
    model: CubeArgument,
    measures: Measures,
    by: By = None,
    where: Where = None,
    having: Annotated[str | None, typer.Option(help="A condition on measures.")] = None,
    order: Annotated[Texts, typer.Option(help="A column, or 'column desc'. Repeatable.")] = None,
    limit: Limit = None,
    per: Annotated[Texts, typer.Option(help="Apply --limit within each member of these attributes.")] = None,
    subtotals: Annotated[bool, typer.Option("--subtotals", help="Add subtotal rows and a total.")] = False,
    empty: Annotated[bool, typer.Option("--empty", help="Also show members with no facts.")] = False,
    param: Parameters = None,
    format_: Formats = Format.TABLE,
    output: Output = None,
    as_json: Json = False,
    var: Vars = None,
    conf: Conf = None,
) -> None:
    """Answer a question from the smallest aggregation that can."""
    question = split(measures), split(by), where, split(order), limit
    options = {
        "having": having,
        "per": split(per),
        "subtotals": subtotals,
        "empty": empty,
        "parameters": pairs(param, "--param"),
    }
    _print(_ask(model, var, conf, lambda cube: cube.query(*question, **options)), format_, as_json, output)


@app.command()
def explain(
    model: CubeArgument,
    measures: Measures,
    by: By = None,
    where: Where = None,
    param: Parameters = None,
    as_json: Json = False,
    var: Vars = None,
    conf: Conf = None,
) -> None:
    """Say which aggregation would answer a question, and why."""
    parameters = pairs(param, "--param")
    show(
        _ask(model, var, conf, lambda cube: cube.explain(split(measures), split(by), where, parameters=parameters))[0],
        as_json,
    )


@app.command()
def members(
    model: CubeArgument,
    attributes: Annotated[list[str], typer.Argument(metavar="ATTRIBUTE...", help="Or a hierarchy, or a dimension.")],
    where: Where = None,
    param: Parameters = None,
    format_: Formats = Format.TABLE,
    output: Output = None,
    as_json: Json = False,
    var: Vars = None,
    conf: Conf = None,
) -> None:
    """List members in their order, with or without facts."""
    parameters = pairs(param, "--param")
    answer = _ask(model, var, conf, lambda cube: cube.members(split(attributes), where, parameters=parameters))
    _print(answer, format_, as_json, output)


@app.command()
def drill(
    model: ModelFile,
    where: Where = None,
    measure_group: Annotated[str | None, typer.Option(help="Needed if the cube has several.")] = None,
    limit: Limit = 100,
    param: Parameters = None,
    format_: Formats = Format.TABLE,
    output: Output = None,
    as_json: Json = False,
    var: Vars = None,
    conf: Conf = None,
) -> None:
    """Show the fact rows behind a cell, at the cube's version."""
    parameters = pairs(param, "--param")
    answer = _ask_spark(
        open_cube(model, var, conf),
        lambda cube: cube.drill_through(where, measure_group, parameters=parameters).limit(limit),
    )
    if len(answer[0]) == limit:
        tell(f"these are the first {limit:,} rows; --limit shows more")
    _print(answer, format_, as_json, output)


@app.command()
def key_errors(
    model: ModelFile,
    format_: Formats = Format.TABLE,
    output: Output = None,
    as_json: Json = False,
    var: Vars = None,
    conf: Conf = None,
) -> None:
    """List the keys that found no member, the most frequent first."""
    answer = _ask_spark(open_cube(model, var, conf), lambda cube: cube.key_errors().orderBy("rows", ascending=False))
    _print(answer, format_, as_json, output)


@app.command()
def view(
    model: ModelFile,
    name: Annotated[str, typer.Argument(metavar="VIEW", help="A catalog name.")],
    measures: Measures,
    by: By = None,
    where: Where = None,
    as_json: Json = False,
    var: Vars = None,
    conf: Conf = None,
) -> None:
    """Create a catalog view for BI tools, at one grain, with finished measures."""
    cube = open_cube(model, var, conf)
    sql = cube.create_view(name, split(measures), split(by), where)
    say(json.dumps({"view": name, "sql": sql}) if as_json else f"created {name}")
    if cube.spark.conf.get("spark.sql.catalogImplementation", None) == "in-memory" and name.count(".") < 2:
        tell("this session's catalog ends with it, and so does the view; connect yours with --conf")
