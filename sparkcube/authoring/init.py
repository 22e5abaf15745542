"""Writes a commented model for the star that real tables form."""

import re
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence

from pyspark.sql import SparkSession

from sparkcube.authoring.naming import column_sql, snake, unused, without_key, yaml
from sparkcube.authoring.profile import Column, Profile
from sparkcube.authoring.schema import PERSONAL, Link, Proposed, star_of
from sparkcube.errors import SourceError
from sparkcube.lake.failures import explained
from sparkcube.lake.session import child_session
from sparkcube.model.layout import DATE_TYPES, INTEGER_TYPES, is_numeric

FEW_MEMBERS = 100
_NOT_ADDITIVE = re.compile(r"(^|_)(price|rate|pct|percent|ratio|score|delay|age|balance|unit_cost)(_|$)")
_NOT_A_MEASURE = re.compile(r"(^|_)(key|id|sk|fk|code|no|number|year|quarter|month|week|day|hour|minute|zip|lat|lon)$")


_BATCH_IDS = {"inserted": r"^((insert|creat)\w*_)?(batch|load)_id$", "updated": r"^(updat|modif)\w*_(batch|load)_id$"}


def propose(user: SparkSession, fact: str, dimensions: Sequence[str], name: str, store: str) -> str:
    """The text of a model file."""
    spark = child_session(user, "UTC")
    with explained(SourceError, "cannot inspect the tables"):
        facts, *tables = (Profile(user, spark, written) for written in dict.fromkeys([fact, *dimensions]))
        links, proposed = star_of(facts, tables)
    used = {*proposed, *(link.table for each in proposed.values() for _, link in each.joins.values())}
    lines = [
        "# Proposed by `sparkcube init` from a sample of the data. Read it over before you trust it.",
        f"name: {yaml(name if name[0].isalpha() else f'cube_{name}')}",
        f"store: {yaml(store)}  # a folder or URI, or catalog.schema",
        "time_zone: UTC  # in which timestamps fall into days and months",
        *(
            f"# {yaml(t.written)} is left out: {'no column refers to its key' if t.keys else 'no column is unique'}."
            for t in tables
            if t not in used
        ),
        *(["", "dimensions:"] if proposed else []),
    ]
    names: dict[Profile, str] = {}
    for table, each in proposed.items():
        names[table] = unused(each.name, set(names.values()))
        lines += _dimension_lines(names[table], each)
    return "\n".join([*lines, "", "measure_groups:", *_group_lines(facts, links, proposed, names), ""])


def _source(table: Profile) -> str:
    return (
        yaml(table.written) if table.format == "delta" else f"{{path: {yaml(table.written)}, format: {table.format}}}"
    )


def _dimension_lines(name: str, each: Proposed) -> Iterator[str]:
    def sql(alias: str, column: Column) -> str:
        return yaml(f"{column_sql(alias)}.{column_sql(column.name)}" if alias else column_sql(column.name))

    yield from (f"  {yaml(name)}:", f"    source: {_source(each.table)}")
    yield f"    key: {sql('', each.key)}  # unique in all {each.table.rows:,} rows"
    if each.joins:
        yield "    joins:  # keys are {our column: its column}"
    for alias, (parent, link) in each.joins.items():
        keys = f"{{{sql(parent, link.column)}: {yaml(link.key.name)}}}"
        yield f"      {yaml(alias)}: {{source: {_source(link.table)}, keys: {keys}}}"
    yield "    attributes:  # name: Spark SQL expression"
    for attribute, (alias, column) in (each.attributes or {"key": ("", each.key)}).items():
        yield f"      {yaml(attribute)}: {sql(alias, column)}"
    if each.levels:
        yield "    hierarchies:  # in the data, each level settles the one before it"
        yield f"      {unused('levels', each.attributes)}: [{', '.join(map(yaml, each.levels))}]"


def _group_lines(
    facts: Profile, links: Sequence[Link], proposed: Mapping[Profile, Proposed], names: Mapping[Profile, str]
) -> Iterator[str]:
    roles = _roles(links, names)
    dimensions = {role: proposed[link.table] for role, link in roles.items()}
    free = [c for c in facts.columns.values() if c.distinct and all(c is not link.column for link in links)]
    attributes = _fact_attributes(free, roles)
    yield from (f"  {yaml(facts.name)}:", f"    source: {_source(facts)}")
    yield from _section(
        "dimensions:  # role: foreign key. A key with no member counts under Unknown",
        (_role_line(role, link, names[link.table]) for role, link in roles.items()),
    )
    yield from _section(
        "attributes:  # of the fact itself; dates get .year .quarter .month .week .day",
        (f"{yaml(name)}: {yaml(column_sql(column.name))}" for name, column in attributes.items()),
    )
    if when := next(_dates(attributes, dimensions), None):
        yield f"    partition_by: {yaml(f'{when}.month')}  # the unit of rebuilding"
    if "inserted" in (ids := _batch_ids(free)):
        yield f"    batch_ids: {{{', '.join(f'{kind}: {yaml(column_sql(c.name))}' for kind, c in ids.items())}}}"
    yield from _section(
        "measures:  # name: Spark SQL aggregate. Check that each sum and average makes sense",
        (f"{yaml(name)}: {yaml(sql)}" for name, sql in _measures(free).items()),
    )
    yield from _section(
        "aggregations:  # a start; `sparkcube design` proposes more. The facts answer all else",
        (f"- [{yaml(name)}]" for name in _worth_aggregating(attributes, dimensions)),
    )


def _section(heading: str, entries: Iterable[str]) -> list[str]:
    lines = [f"      {entry}" for entry in entries]
    return [f"    {heading}", *lines] if lines else []


def _roles(links: Sequence[Link], names: Mapping[Profile, str]) -> dict[str, Link]:
    roles: dict[str, Link] = {}
    for link in links:
        dimension, alone = names[link.table], sum(other.table is link.table for other in links) == 1
        roles[unused(dimension if alone else without_key(link.column.name) or dimension, roles)] = link
    return roles


def _role_line(role: str, link: Link, dimension: str) -> str:
    key = yaml(column_sql(link.column.name))
    target = key if role == dimension else f"{{dimension: {yaml(dimension)}, key: {key}}}"
    return f"{yaml(role)}: {target}" + (f"  # only {link.share:.0%} of its values match" if link.share < 0.995 else "")


def _fact_attributes(free: Sequence[Column], roles: Container[str]) -> dict[str, Column]:
    """Dates, those with no NULLs first, and then labels."""
    dates = sorted((c for c in free if c.type in DATE_TYPES), key=lambda c: c.nulls > 0)
    labels = [c for c in free if c.type in ("string", "boolean") and c.distinct <= FEW_MEMBERS]
    attributes: dict[str, Column] = {}
    for column in (*dates, *(c for c in labels if not PERSONAL.search(snake(c.name)))):
        name = snake(column.name)
        attributes[unused(f"{name}_value" if name in roles else name, attributes)] = column
    return attributes


def _dates(attributes: Mapping[str, Column], dimensions: Mapping[str, Proposed]) -> Iterator[str]:
    """The fact's own, and then those of calendars."""
    yield from (name for name, column in attributes.items() if column.type in DATE_TYPES)
    for role, each in dimensions.items():
        for name, (_, column) in each.attributes.items():
            if column.type in DATE_TYPES and column.distinct == each.table.rows:
                yield f"{role}.{name}"


def _batch_ids(free: Sequence[Column]) -> dict[str, Column]:
    whole = [column for column in free if column.type in INTEGER_TYPES]
    found = {kind: [c for c in whole if re.search(pattern, snake(c.name))] for kind, pattern in _BATCH_IDS.items()}
    return {kind: columns[0] for kind, columns in found.items() if columns}


def _measures(free: Sequence[Column]) -> dict[str, str]:
    measures = {"row_count": "count(*)"}
    for column in free:
        name = snake(column.name)
        if is_numeric(column.type) and not _NOT_A_MEASURE.search(name):
            function, name = ("avg", f"average_{name}") if _NOT_ADDITIVE.search(name) else ("sum", name)
            measures[unused(name, measures)] = f"{function}({column_sql(column.name)})"
    return measures


def _worth_aggregating(attributes: Mapping[str, Column], dimensions: Mapping[str, Proposed]) -> list[str]:
    names = [name for name, column in attributes.items() if column.type not in DATE_TYPES][:5]
    for role, each in dimensions.items():
        few = [n for n, (_, c) in each.attributes.items() if 1 < c.distinct <= FEW_MEMBERS and c.type == "string"]
        names += [f"{role}.{name}" for name in [n for n in each.levels if n in few][-1:] or few[:1]]
    return names
