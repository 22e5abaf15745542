"""What every part of resolving a model needs: locations, expressions, attributes and error rules."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from sparkcube.formatting.codes import FormatError, sections_of
from sparkcube.model.dimensions import MAIN_TABLE, ErrorRule
from sparkcube.model.fields import Attribute, Expr, Field
from sparkcube.model.hidden import Hidden, Purpose
from sparkcube.model.measures import AGGREGATES
from sparkcube.model.names import Names, require_name
from sparkcube.model.sources import Inbox, Location, Source
from sparkcube.modelfile.document import Document, Place
from sparkcube.modelfile.locations import pushed_source, resolve_source
from sparkcube.modelfile.spec import AttributeSpec, CubeSpec, ErrorsSpec, SourceSpec
from sparkcube.sql.expressions import ExpressionError, FunctionCall, path, replace_calls, require_stable, rewrite
from sparkcube.sql.quoting import quote
from sparkcube.words import Spellings, find, fold

Compiler = Callable[[str], Expr]


@dataclass
class Scope:
    document: Document
    spec: CubeSpec
    store: Location
    variables: Mapping[str, str]
    overrides: ErrorsSpec
    """Error rules for one run, which beat the model's."""
    dated: list[tuple[Place, str, Field]] = field(default_factory=list)
    """(place, group, field) of each field that must turn out to be a date."""

    def source(self, spec: SourceSpec, place: Place, inbox: Inbox) -> Source:
        with self.document.at(*place, "source"):
            if spec.push:
                return pushed_source(spec, self.store, inbox)
            return resolve_source(spec, self.document.folder_of(place), self.variables)
        return Source(Location("", True))

    def rule(self, kind: str, default: ErrorRule, *nearest_first: ErrorsSpec) -> ErrorRule:
        written = [getattr(errors, kind) for errors in (self.overrides, *nearest_first, self.spec.errors)]
        rule = next(filter(None, written), None)
        if rule is None:
            return default
        if rule.limit.endswith("%"):
            return ErrorRule(rule.action, most_share=float(rule.limit[:-1]) / 100)
        return ErrorRule(rule.action, most_rows=int(rule.limit) if rule.limit else None)

    def attributes(self, specs: Mapping[str, AttributeSpec], place: Place, compile_: Compiler) -> dict[str, Attribute]:
        out: dict[str, Attribute] = {}
        written, taken = Spellings(specs), Spellings()
        for name, spec in specs.items():
            check_format(self.document, (*place, "attributes", name), spec.format)
            with self.document.at(*place, "attributes", name):
                require_name(name, taken)
                own = {name: Attribute(compile_(spec.expr), spec.description, spec.format, spec.rigid)}
                for purpose, texts in ((Purpose.KEY, spec.key), (Purpose.ORDER, spec.order_by)):
                    for i, text in enumerate(texts):
                        other = find(text, written)
                        own[Hidden(purpose, name, i)] = Attribute(compile_(specs[other].expr if other else text))
                out |= own
                taken.add(name)
        return out


def check_format(document: Document, place: Place, format_: str) -> None:
    """Its owner stays in the model either way, so that the owner's other faults are found too."""
    try:
        sections_of(format_)
    except FormatError as error:
        document.report((*place, "format"), str(error))


def fact_expression(text: str, names: Names | None = None, *, aggregate: bool = False) -> Expr:
    """Over a fact's columns and, given names, `dimension.attribute`."""
    columns: list[tuple[str, str]] = []
    fields: list[Field] = []

    def column(parts: list[str]) -> str:
        if names and len(parts) > 1 and find(parts[0], names.roles):
            fields.append(names.field(parts))
            return fields[-1].sql
        columns.append(("", parts[0]))
        return path(parts)

    sql = _compile(text, column, aggregate)
    return Expr(sql, tuple(dict.fromkeys(columns)), tuple(dict.fromkeys(fields)))


def member_expression(text: str, joins: list[str]) -> Expr:
    """Over the columns of a dimension's key table, and `join.column`."""
    columns: list[tuple[str, str]] = []

    def column(parts: list[str]) -> str:
        table = (find(parts[0], joins) if len(parts) > 1 else None) or ""
        parts = parts[1:] if table else parts
        columns.append((table, parts[0]))
        return f"{quote(fold(table) or MAIN_TABLE)}.{path(parts)}"

    return Expr(_compile(text, column, False), tuple(dict.fromkeys(columns)))


def _compile(text: str, column: Callable[[list[str]], str], aggregate: bool) -> str:
    sql = rewrite(text, column)
    require_stable(sql)
    if not aggregate:
        replace_calls(sql, AGGREGATES, _refuse_aggregate)
    return sql


def _refuse_aggregate(call: FunctionCall) -> str:
    raise ExpressionError(f"{call.name} is an aggregate, which belongs in a measure.")
