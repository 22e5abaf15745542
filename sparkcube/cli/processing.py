"""Commands that plan and process."""

import json
import subprocess
from pathlib import Path
from typing import Annotated, Any

import typer

import sparkcube
from sparkcube.cli.shared import (
    Conf,
    Json,
    ModelFile,
    Texts,
    Vars,
    exit_code,
    failure,
    open_cube,
    pairs,
    progress,
    say,
    seconds,
    show,
    tell,
)
from sparkcube.errors import SparkCubeError

app = typer.Typer()

Type = Annotated[str, typer.Option("--type", help="default, full, add, data, index, clear-index, clear or structure.")]
Partitions = Annotated[Texts, typer.Option("--partition", "--partitions", help="A name, or FIRST..LAST. Repeatable.")]
Groups = Annotated[Texts, typer.Option("--measure-group", help="Only this measure group. Repeatable.")]
BatchSize = Annotated[str | None, typer.Option(metavar="N|all", help="Partitions in each commit.")]
Through = Annotated[int | None, typer.Option(help="Leave out rows with a higher InsertedBatchId.")]
Dimensions = Annotated[str, typer.Option(help="How to process dimensions: default, full, update, add or skip.")]
Errors = Annotated[Texts, typer.Option("--errors", metavar="KIND=ACTION[:LIMIT]", help="An error rule for this run.")]
AllowEmpty = Annotated[bool, typer.Option("--allow-empty", help="Accept a source that has become empty.")]
Lazy = Annotated[bool, typer.Option("--lazy", help="Publish the data first, and the aggregations after.")]
Thaw = Annotated[Texts, typer.Option(help="Frozen partitions to rebuild: a name, or FIRST..LAST. Repeatable.")]
Hook = Annotated[str | None, typer.Option(metavar="COMMAND", help="A shell command; it gets the run as JSON on stdin.")]


def _options(partitions: Texts, groups: Texts, batch_size: str | None, errors: Texts, **others: Any) -> dict[str, Any]:
    rules = {kind: rule.partition(":") for kind, rule in pairs(errors, "--errors").items()}
    return others | {
        "partitions": partitions or None,
        "measure_groups": groups or None,
        "batch_size": int(batch_size) if batch_size and batch_size.isdigit() else batch_size,
        "errors": {
            kind.replace("-", "_"): {"action": action, "limit": limit} for kind, (action, _, limit) in rules.items()
        },
    }


def _alert(record: dict[str, Any], on_success: str | None, on_failure: str | None) -> None:
    command = on_success if record["status"] in ("succeeded", "held") else on_failure
    if not command:
        return
    # The record goes in on stdin, so no text from the data reaches the shell.
    code = subprocess.run(command, shell=True, input=json.dumps(record), text=True, stdout=2).returncode
    if code:
        tell(f"the hook exited with {code}")


@app.command()
def plan(
    model: ModelFile,
    type_: Type = "default",
    partition: Partitions = None,
    measure_group: Groups = None,
    batch_size: BatchSize = None,
    through_batch: Through = None,
    dimensions: Dimensions = "default",
    errors: Errors = None,
    lazy: Lazy = False,
    allow_empty: AllowEmpty = False,
    thaw: Thaw = None,
    as_json: Json = False,
    var: Vars = None,
    conf: Conf = None,
) -> None:
    """Show what `process` would do, and why. Writes nothing."""
    options = _options(partition, measure_group, batch_size, errors, through_batch=through_batch, dimensions=dimensions)
    cube = open_cube(model, var, conf)
    with progress("finding what changed"):
        result = cube.plan(type_, lazy=lazy, allow_empty=allow_empty, thaw=thaw or None, **options)
    show(result, as_json)


@app.command()
def process(
    models: Annotated[list[Path], typer.Argument(metavar="MODEL...", help="One or more model files.")],
    type_: Type = "default",
    partition: Partitions = None,
    measure_group: Groups = None,
    batch_size: BatchSize = None,
    through_batch: Through = None,
    dimensions: Dimensions = "default",
    errors: Errors = None,
    lazy: Lazy = False,
    allow_empty: AllowEmpty = False,
    thaw: Thaw = None,
    hold: Annotated[bool, typer.Option("--hold", help="Keep the work from readers until `publish`.")] = False,
    keep_going: Annotated[bool, typer.Option("--keep-going", help="Go on past a failed batch.")] = False,
    publish_each_batch: Annotated[bool, typer.Option("--publish-each-batch", help="Show readers each batch.")] = False,
    on_success: Hook = None,
    on_failure: Hook = None,
    as_json: Json = False,
    var: Vars = None,
    conf: Conf = None,
) -> None:
    """Bring cubes up to date. With several, dimensions go first and one failure does not stop the rest."""
    options = _options(partition, measure_group, batch_size, errors, through_batch=through_batch, dimensions=dimensions)
    options |= {"type": type_, "lazy": lazy, "allow_empty": allow_empty, "keep_going": keep_going}
    options |= {"hold": hold, "thaw": thaw or None}
    cubes, records, codes = [], [], [0]
    for model in models:
        try:
            cubes.append(open_cube(model, var, conf))
        except SparkCubeError as error:
            tell(error)
            records.append({"model": str(model)} | failure(error))
            codes.append(exit_code(error))
    runs = []
    if cubes:
        with progress("processing") as on_event:
            runs = sparkcube.process_all(cubes, progress=on_event, publish_each_batch=publish_each_batch, **options)
    for run in runs:
        records.append(run.as_dict())
        if not run.ok:
            codes.append(2 if run.refused else 1)
            tell(run)
        elif not as_json:
            say(run)
    if as_json:
        print(json.dumps(records[0] if len(models) == 1 else records), flush=True)
    for record in records:
        _alert(record, on_success, on_failure)
    raise typer.Exit(max(codes))


@app.command()
def process_dimension(
    model: ModelFile,
    name: Annotated[str, typer.Argument(metavar="DIMENSION")],
    type_: Annotated[str, typer.Option("--type", help="default, full, update, add or clear.")] = "default",
    allow_empty: AllowEmpty = False,
    as_json: Json = False,
    var: Vars = None,
    conf: Conf = None,
) -> None:
    """Process one dimension, without the cubes that use it."""
    cube = open_cube(model, var, conf)
    with progress(f"processing {name}"):
        step = cube.process_dimension(name, type_, allow_empty=allow_empty)
    show(step, as_json)


@app.command()
def watch(
    model: ModelFile,
    quiet: Annotated[str, typer.Option(help="Process once the sources have not changed for this long.")] = "60s",
    longest: Annotated[str, typer.Option(help="Process at the latest this long after a change.")] = "15m",
    poll: Annotated[str, typer.Option(help="How often to look.")] = "10s",
    on_success: Hook = None,
    on_failure: Hook = None,
    as_json: Json = False,
    var: Vars = None,
    conf: Conf = None,
) -> None:
    """Process now, and again whenever the sources change. Stop it with Ctrl-C."""
    times = seconds(quiet), seconds(longest), seconds(poll)
    for run in open_cube(model, var, conf).watch(*times):
        show(run, as_json)
        _alert(run.as_dict(), on_success, on_failure)
