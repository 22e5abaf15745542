"""Commands that look after a stored cube."""

import json
from datetime import timedelta
from pathlib import Path
from typing import Annotated

import typer

from sparkcube.cli.outputs import check_page_file
from sparkcube.cli.processing import Partitions, Thaw
from sparkcube.cli.shared import (
    Conf,
    Json,
    ModelFile,
    Vars,
    load_model,
    open_cube,
    progress,
    say,
    seconds,
    show,
    with_spark,
)

app = typer.Typer()


@app.command()
def status(
    model: ModelFile,
    max_age: Annotated[
        str | None, typer.Option(help="Exit 1 if the cube has been stale for longer, such as 26h.")
    ] = None,
    as_json: Json = False,
    var: Vars = None,
    conf: Conf = None,
) -> None:
    """Show each partition's state, and whether its source has moved on."""
    age = None if max_age is None else timedelta(seconds=seconds(max_age))
    cube = open_cube(model, var, conf)
    with progress("comparing with the sources"):
        result = cube.status()
    show(result, as_json)
    if age is not None and result.staler_than(age):
        raise typer.Exit(1)


@app.command()
def history(
    model: ModelFile,
    limit: Annotated[int, typer.Option(min=1, help="How many runs.")] = 20,
    as_json: Json = False,
    var: Vars = None,
    conf: Conf = None,
) -> None:
    """List the latest runs, failed ones too. --json has their steps and timings."""
    show(open_cube(model, var, conf).history(limit), as_json)


@app.command()
def verify(
    model: ModelFile,
    partition: Partitions = None,
    sample: Annotated[int | None, typer.Option(help="Check this many partitions, chosen at random.")] = None,
    repair: Annotated[bool, typer.Option("--repair", help="Rebuild the partitions that differ.")] = False,
    thaw: Thaw = None,
    as_json: Json = False,
    var: Vars = None,
    conf: Conf = None,
) -> None:
    """Recompute from the sources and compare every cell. Exits 1 if any differs and is not repaired."""
    cube = open_cube(model, var, conf)
    with progress("recomputing"):
        result = cube.verify(partition or None, sample=sample, repair=repair, thaw=thaw or None)
    show(result, as_json)
    if not (result.ok or result.repaired):
        raise typer.Exit(1)


@app.command()
def vacuum(
    model: ModelFile,
    retain: Annotated[
        str | None, typer.Option(help="Keep replaced files this long. By default as last time, and at least 7d.")
    ] = None,
    as_json: Json = False,
    var: Vars = None,
    conf: Conf = None,
) -> None:
    """Free staging leftovers, old generations of dimensions, and replaced files."""
    hours = None if retain is None else seconds(retain) / 3600
    cube = open_cube(model, var, conf)
    with progress("vacuuming"):
        result = cube.vacuum(hours)
    show(result, as_json)


@app.command()
def report(
    model: ModelFile,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="An .html file. The default is <cube>.html.")
    ] = None,
    as_json: Json = False,
    var: Vars = None,
    conf: Conf = None,
) -> None:
    """Write one self-contained HTML page about the cube."""
    loaded = load_model(model, var)
    output = output or Path(f"{loaded.model.name}.html")
    check_page_file(output)
    cube = with_spark(loaded, conf)
    with progress("gathering the report"):
        cube.report(output)
    say(json.dumps({"report": str(output)}) if as_json else f"wrote {output}")
