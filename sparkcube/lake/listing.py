"""Which tables a store has."""

from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession

from sparkcube.lake.failures import is_absent
from sparkcube.lake.files import files_matching
from sparkcube.model.sources import Location
from sparkcube.sql.quoting import name_parts, quote
from sparkcube.store.places import Kind, in_store


def tables_of_kind(spark: SparkSession, store: Location, kind: Kind) -> set[str]:
    """Their names, as `in_store` takes them."""
    start = in_store(store, "", kind).name
    if store.is_path:
        return {file.partition("/")[0] for file in files_matching(spark, start, ["*/_delta_log/*.json"])}
    schema, prefix = ".".join(map(quote, name_parts(store.name))), start.rpartition(".")[2]
    try:
        rows = spark.sql(f"SHOW TABLES IN {schema} LIKE '{prefix}*'").collect()
    except AnalysisException as error:
        if is_absent(error):
            return set()
        raise
    return {row["tableName"].removeprefix(prefix) for row in rows if not row["isTemporary"]}
