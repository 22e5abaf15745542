"""The SQL for the facts behind some cells."""

from collections.abc import Iterable

from sparkcube.querying.answer import Answer
from sparkcube.querying.comparing import settled_expr
from sparkcube.querying.frozen import Need
from sparkcube.querying.query import Drill
from sparkcube.querying.question import as_query_error
from sparkcube.querying.relations import Source
from sparkcube.querying.routing import Choice, gaps
from sparkcube.querying.rows import Rows
from sparkcube.results.explanation import Route
from sparkcube.sql.select import ordered, same, select
from sparkcube.words import find


def drill(source: Source, query: Drill, columns: Iterable[str]) -> Answer:
    """`columns` are the facts' own. An attribute that is asked for takes the place of one with its name."""
    rows, reason = Rows(source), "they are what is asked for"
    with as_query_error():
        where = [rows.settled(each) for each in query.where]
        added = {key.name: settled_expr(key.expr, rows.layout, rows.names) for key in query.attributes}
    fields = {field for each in (*where, *added.values()) for field in each.fields}
    facts = rows.of_group(query.group, Choice(None, reason), fields, need=Need(filters=where), whole=True)
    own = same(find(name, added) or name for name in columns)
    shown = select(facts, own | {name: expr.sql for name, expr in added.items()}, where=[each.sql for each in where])
    route = Route(query.group, (), None, "the facts", reason)
    return Answer(rows.statement(ordered(shown, [], query.limit)), {}, [route], gaps(source.state, [query.group]))
