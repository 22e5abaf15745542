"""SQL views for BI tools: one grain each, with finished measures."""

from sparkcube.engines.spark.answers import Answers
from sparkcube.errors import QueryError, StoreError
from sparkcube.modelfile.locations import locate
from sparkcube.processing.context import Context
from sparkcube.querying.question import Question, as_query_error
from sparkcube.querying.relations import StoredRows
from sparkcube.sql.expressions import ExpressionError
from sparkcube.sql.quoting import literal, name_parts, quote
from sparkcube.store.names import STATE, group_id
from sparkcube.words import fingerprint

_MARK = "A sparkcube view"


def create_view(context: Context, name: str, question: Question) -> str:
    """Creates or replaces the view, and returns its SELECT."""
    with as_query_error():
        if locate(name, context.loaded.document.folder).is_path:
            raise ExpressionError(f"a view needs a catalog name, such as analytics.sales_by_month, not '{name}'.")
    answers = Answers(context)
    answers.runs_ahead = False
    state, spark = answers.state, answers.context.spark
    with answers.context.explained(StoreError, f"cannot create the view {name}"):
        select = _select(answers, name, question)
        view = ".".join(map(quote, name_parts(name)))
        if spark.catalog.tableExists(view) and not (spark.catalog.getTable(view).description or "").startswith(_MARK):
            raise StoreError(f"{name} exists, and sparkcube did not make it. Choose another name, or drop it first.")
        spark.sql(
            f"CREATE OR REPLACE VIEW {view} COMMENT {literal(f'{_MARK} of {state.layout.model.name}')} AS {select}"
        )
    return select


def _select(answers: Answers, name: str, question: Question) -> str:
    state, table, spark = answers.state, answers.stored.tables[0].table.sql, answers.context.spark
    found = answers.plan(question, in_order=False)
    sql = found.statement.sql
    tables, checks = [], []
    for alias, relation in found.statement.relations.items():
        if not isinstance(relation, StoredRows):
            reason = next((route.reason for route in found.routes if not route.aggregation), "it needs the members")
            raise QueryError(f"a view reads aggregations only, and {reason}. Add one to the model and process it.")
        group = group_id(relation.group)
        tables.append(
            f"{alias} AS (SELECT * FROM {table} WHERE _layer = '{relation.layer}' AND _group = '{group}' "
            f"AND _aggregation = '{relation.aggregation}')"
        )
        ready = f"get_json_object(_state, '$.ready.{group}.{relation.aggregation}')"
        checks.append(f"max({ready}) IS NOT NULL")
    for used in found.measures:
        checks.append(f"max(get_json_object(_state, '$.meanings.{fingerprint(used)}')) <=> '{state.meaning(used)}'")
    # Fails rather than show nothing, or old meanings. A union's branch runs even when the other has no rows.
    outdated = literal(f"the cube no longer stores what the view {name} reads. Process it, or create the view again.")
    guard = f"SELECT {' AND '.join(checks) or 'true'} AS ok FROM {table} WHERE _layer = '{STATE}'"
    schema = spark.sql(f"WITH {', '.join(tables)} {sql}" if tables else sql).schema
    # In every column too: Spark would drop a branch of constants as soon as the view is filtered.
    blanks = ", ".join(f"IF(ok, NULL, CAST(raise_error({outdated}) AS {f.dataType.simpleString()}))" for f in schema)
    select = f"({sql}) UNION ALL SELECT {blanks} FROM _guard WHERE IF(ok, false, raise_error({outdated}))"
    return f"WITH {', '.join([*tables, f'_guard AS ({guard})'])} {select}"
