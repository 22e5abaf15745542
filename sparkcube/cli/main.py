"""The `sparkcube` command. Exit 0 is success, 1 a failed run or check, and 2 a wrong call or model."""

import json
import sys
import warnings
from importlib import metadata
from typing import Annotated

import typer

from sparkcube.cli import asking, authoring, processing, publishing, upkeep, views
from sparkcube.cli.shared import exit_code, failure, tell
from sparkcube.errors import SparkCubeError

app = typer.Typer(
    help="Build OLAP cubes on Spark and Delta Lake, keep them current, and query them. Start with `sparkcube demo`.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for commands in (authoring, processing, publishing, upkeep, asking, views):
    app.add_typer(commands.app)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"sparkcube {metadata.version('sparkcube')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: tell(f"warning: {message}")
        try:
            app(arguments, prog_name="sparkcube")
        except SparkCubeError as error:
            tell(error)
            if "--json" in arguments:
                print(json.dumps(failure(error)))
            sys.exit(exit_code(error))
