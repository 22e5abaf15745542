"""Commands that ask a cube questions."""

import json
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import sparkcube
from sparkcube.cli.outputs import check_table_file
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
from sparkcube.errors import SourceError
from sparkcube.words import counted

if TYPE_CHECKING:
    import pyarrow

    from sparkcube.engines.engine import Engine
    from sparkcube.engines.fallback import Fallback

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
Output = Annotated[
    Path | None, typer.Option("--output", "-o", help="Write a .parquet, .csv, .json or .xlsx file instead.")
]


def _engine(target: str, var: Texts, conf: Texts) -> "Engine | Fallback":
    """For a cube's folder, the reader; for a model, the reader and then Spark."""
    from sparkcube.engines.fallback import Fallback

    if "://" in target or Path(target).is_dir():
        return sparkcube.open(target).engine
    loaded = load_model(Path(target), var)
    loaded.document.raise_problems()

    def start_spark(reason: str) -> "Engine":
        tell(f"starting Spark, as {reason}")
        cube = with_spark(loaded, conf)
        from sparkcube.engines.spark.answers import Answers

        return Answers(cube.context())

    return Fallback(loaded.model, start_spark)


def print_answer(table: "pyarrow.Table", format_: Format, as_json: bool, output: Path | None) -> None:
    from sparkcube.display import tables
    from sparkcube.results.headings import NOTES

    if notes := (table.schema.metadata or {}).get(NOTES):
        tell(notes.decode())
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
    columns: Annotated[Texts, typer.Option(help="Attributes whose members become columns.")] = None,
    param: Parameters = None,
    format_: Formats = Format.TABLE,
    output: Output = None,
    as_json: Json = False,
    var: Vars = None,
    conf: Conf = None,
) -> None:
    """Answer a question from the smallest aggregation that can."""
    from sparkcube.querying.question import Question

    check_table_file(output)
    question = Question(
        measures=split(measures),
        by=split(by),
        where=where,
        order=split(order),
        limit=limit,
        having=having,
        per=split(per),
        subtotals=subtotals,
        empty=empty,
        columns=split(columns),
        parameters=pairs(param, "--param"),
    )
    print_answer(_engine(model, var, conf).answer(question), format_, as_json, output)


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
    from sparkcube.querying.question import Question

    question = Question(split(measures), split(by), where, parameters=pairs(param, "--param"))
    show(_engine(model, var, conf).explain(question), as_json)


@app.command()
def members(
    model: CubeArgument,
    attributes: Annotated[list[str], typer.Argument(metavar="ATTRIBUTE...", help="Or a hierarchy, or a dimension.")],
    where: Where = None,
    keys: Annotated[bool, typer.Option("--keys", help="Also show their keys.")] = False,
    param: Parameters = None,
    format_: Formats = Format.TABLE,
    output: Output = None,
    as_json: Json = False,
    var: Vars = None,
    conf: Conf = None,
) -> None:
    """List members in their order, with or without facts."""
    from sparkcube.querying.question import MembersQuestion

    check_table_file(output)
    question = MembersQuestion(split(attributes), where, pairs(param, "--param"), keys)
    print_answer(_engine(model, var, conf).answer(question), format_, as_json, output)


@app.command()
def drill(
    model: CubeArgument,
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
    from sparkcube.querying.question import FactsQuestion

    check_table_file(output)
    question = FactsQuestion(where, measure_group, parameters=pairs(param, "--param"), limit=limit)
    answer = _engine(model, var, conf).answer(question)
    if len(answer) == limit:
        tell(f"these are the first {limit:,} rows; --limit shows more")
    print_answer(answer, format_, as_json, output)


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
    from sparkcube.compat import to_arrow

    check_table_file(output)
    cube = open_cube(model, var, conf)
    with progress("answering"), cube.context().explained(SourceError, "cannot compute the answer"):
        answer = to_arrow(cube.key_errors().orderBy("rows", ascending=False))
    print_answer(answer, format_, as_json, output)
