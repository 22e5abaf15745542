"""Commands that decide what readers see: held work, rollback and erasure."""

from typing import Annotated

import typer

from sparkcube.cli.asking import By, Format, Formats, Limit, Measures, Output, Parameters, Where, print_answer
from sparkcube.cli.outputs import check_table_file
from sparkcube.cli.processing import Partitions, Thaw
from sparkcube.cli.shared import Conf, Json, ModelFile, Vars, open_cube, pairs, progress, show, split
from sparkcube.errors import SourceError

app = typer.Typer()


@app.command()
def held(
    model: ModelFile,
    measures: Annotated[list[str] | None, typer.Argument(metavar="[MEASURE]...", help="To ask it for.")] = None,
    by: By = None,
    where: Where = None,
    limit: Limit = None,
    param: Parameters = None,
    format_: Formats = Format.TABLE,
    output: Output = None,
    as_json: Json = False,
    var: Vars = None,
    conf: Conf = None,
) -> None:
    """Say what work is held and why; or, given measures, ask the held cube."""
    check_table_file(output)
    cube = open_cube(model, var, conf)
    from sparkcube.engines.spark.answers import Answers
    from sparkcube.operations.holding import held_cube
    from sparkcube.querying.question import Question

    stored, work = held_cube(cube.context())
    if not measures:
        show(work, as_json)
        return
    question = Question(split(measures), split(by), where, limit=limit, parameters=pairs(param, "--param"))
    with progress("answering"):
        answer = Answers(cube.context(), stored).answer(question)
    print_answer(answer, format_, as_json, output)


@app.command()
def diff(
    model: ModelFile,
    measures: Measures,
    by: By = None,
    where: Where = None,
    before: Annotated[str | None, typer.Option(metavar="RUN", help="The cube after this run is the earlier.")] = None,
    after: Annotated[str | None, typer.Option(metavar="RUN", help="The cube after this run is the later.")] = None,
    changed: Annotated[bool, typer.Option("--changed", help="Only the rows that differ.")] = False,
    param: Parameters = None,
    format_: Formats = Format.TABLE,
    output: Output = None,
    as_json: Json = False,
    var: Vars = None,
    conf: Conf = None,
) -> None:
    """Show measures before and after: the held work, or else the last change, or between two runs."""
    check_table_file(output)
    cube, parameters = open_cube(model, var, conf), pairs(param, "--param")
    from sparkcube.compat import to_arrow

    with progress("comparing"), cube.context().explained(SourceError, "cannot compute the answer"):
        rows = cube.diff(
            split(measures), split(by), where, before=before, after=after, changed=changed, parameters=parameters
        )
        answer = to_arrow(rows)
    print_answer(answer, format_, as_json, output)


@app.command()
def publish(model: ModelFile, as_json: Json = False, var: Vars = None, conf: Conf = None) -> None:
    """Publish the held work, whatever its checks said. After a rollback, runs publish again from then on."""
    cube = open_cube(model, var, conf)
    with progress("publishing"):
        run = cube.publish()
    show(run, as_json)


@app.command()
def discard(model: ModelFile, as_json: Json = False, var: Vars = None, conf: Conf = None) -> None:
    """Drop the held work."""
    cube = open_cube(model, var, conf)
    with progress("discarding"):
        run = cube.discard()
    show(run, as_json)


@app.command()
def rollback(
    model: ModelFile,
    run: Annotated[str | None, typer.Option("--run", help="Go back to the cube after this run of `history`.")] = None,
    as_json: Json = False,
    var: Vars = None,
    conf: Conf = None,
) -> None:
    """Publish the cube as it was before the last run that changed it. Runs then hold their work until `publish`."""
    cube = open_cube(model, var, conf)
    with progress("rolling back"):
        done = cube.rollback(run)
    show(done, as_json)


@app.command()
def retract(
    model: ModelFile,
    group: Annotated[str, typer.Argument(metavar="NAME", help="The measure group or dimension that it was pushed to.")],
    batch_id: int,
    writer: Annotated[str, typer.Option(help="The name that it was pushed under.")] = "",
    thaw: Thaw = None,
    as_json: Json = False,
    var: Vars = None,
    conf: Conf = None,
) -> None:
    """Take a pushed batch out again, and process the cube."""
    cube = open_cube(model, var, conf)
    with progress("retracting"):
        run = cube.retract(group, batch_id, writer=writer, thaw=thaw or None)
    assert run is not None
    show(run, as_json)


@app.command()
def erase(
    model: ModelFile,
    name: Annotated[str, typer.Argument(help="A measure group, with --where; or a dimension.")],
    where: Annotated[str | None, typer.Option(help="A Spark SQL condition on the columns of the facts.")] = None,
    partition: Partitions = None,
    as_json: Json = False,
    var: Vars = None,
    conf: Conf = None,
) -> None:
    """Process, and take from frozen partitions some facts, or the members of a dimension that they froze with."""
    cube = open_cube(model, var, conf)
    with progress("erasing"):
        run = cube.erase(name, where, partitions=partition or None)
    show(run, as_json)
