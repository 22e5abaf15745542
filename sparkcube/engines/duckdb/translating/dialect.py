"""A Spark SQL statement as DuckDB SQL. Only what is known to mean the same is let through."""

from collections.abc import Mapping

from sqlglot.errors import ParseError, SqlglotError

from sparkcube.engines.duckdb.translating.parsing import parse
from sparkcube.engines.duckdb.translating.statements import Statement
from sparkcube.errors import NeedsSparkError


def to_duckdb(sql: str, tables: Mapping[str, Mapping[str, str]]) -> str:
    """SQL for a database from `connect`. `tables` has the Spark type of each column of each table.

    The zone's rules are applied by that database's macros, so that constants and columns follow the same ones.

    Raises `NeedsSparkError` with the cause. What depends on the values, such as an overflow, fails when the SQL runs.
    """
    try:
        return Statement(tables).sql(parse(sql))
    except ParseError as error:
        near = f", near {error.errors[0]['highlight'][:40]}".replace("`@", "`") if error.errors else ""
        raise NeedsSparkError(f"its SQL is beyond this reader{near}") from None
    except (SqlglotError, RecursionError):
        raise NeedsSparkError("its SQL is beyond this reader") from None
