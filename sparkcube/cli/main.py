"""The `sparkcube` command. Exit 0 is success, 1 a failed run or check, and 2 a wrong call or model."""

import json
import sys
import warnings

import typer

from sparkcube.cli import asking, authoring, processing, upkeep
from sparkcube.cli.shared import failure
from sparkcube.errors import SparkCubeError, UsageError

app = typer.Typer(
    help="Build OLAP cubes on Spark and Delta Lake, keep them current, and query them. Start with `sparkcube demo`.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for commands in (authoring, processing, upkeep, asking):
    app.add_typer(commands.app)


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: print(f"warning: {message}", file=sys.stderr)
        try:
            app(arguments, prog_name="sparkcube")
        except SparkCubeError as error:
            print(error, file=sys.stderr)
            if "--json" in arguments:
                print(json.dumps(failure(error)))
            sys.exit(2 if isinstance(error, UsageError) else 1)
