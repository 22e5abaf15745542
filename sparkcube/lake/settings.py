"""The settings of Spark and Delta that a cube's numbers, or its commits, depend on."""

import re

# Each is Spark 4's own default, which is what a session that hides the setting is taken to have.
FORCED = {
    "spark.sql.ansi.enabled": "true",
    "spark.sql.ansi.doubleQuotedIdentifiers": "false",
    "spark.sql.caseSensitive": "false",
    "spark.sql.decimalOperations.allowPrecisionLoss": "true",
    "spark.sql.files.ignoreCorruptFiles": "false",
    "spark.sql.files.ignoreMissingFiles": "false",
    "spark.sql.function.concatBinaryAsString": "false",
    "spark.sql.legacy.timeParserPolicy": "corrected",
    "spark.sql.parser.escapedStringLiterals": "false",
    "spark.sql.preserveCharVarcharTypeInfo": "false",
    "spark.sql.readSideCharPadding": "true",
    "spark.sql.timestampType": "timestamp_ltz",
    "spark.databricks.delta.replaceWhere.constraintCheck.enabled": "true",
    "spark.databricks.delta.replaceWhere.dataColumns.enabled": "true",
}
# Spark 3.5's default fails where the two parsers disagree, and so gives no other number.
TOLERATED = {"spark.sql.legacy.timeParserPolicy": "exception"}
# Setting it warns, so that is done only where the user has.
DEPRECATED = {"spark.sql.parser.escapedStringLiterals"}
# From a filter on a timestamp, Delta derives one on a partition column generated from it. It does so in the reader's
# time zone, though the column holds what the writer's gave, and so passes over files that have matching rows.
DERIVES_FILTERS = "spark.databricks.delta.generatedColumn.partitionFilterOptimization.enabled"
PREFERRED = {
    DERIVES_FILTERS: "false",
    "spark.sql.variable.substitute": "false",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.parquet.datetimeRebaseModeInWrite": "CORRECTED",
    # Spares a sort of every member and distinct value that is written.
    "spark.sql.maxConcurrentOutputFileWriters": "12",
    # These two are Spark 4's defaults.
    "spark.sql.legacy.nullInEmptyListBehavior": "false",
    "spark.sql.legacy.ctePrecedencePolicy": "CORRECTED",
}
# Delta otherwise refuses a version by its age, though the files of a cube that was quiet since are all still there.
ANY_VERSION = {"spark.databricks.delta.vacuum.enforceTimeTravelWithinDeletedFileRetentionDuration": "false"}
REMOVED = re.compile(
    r"spark\.sql\.legacy\.(?!parquet|avro|timeParser)|spark\.databricks\.delta\.(write\.txn|properties\.defaults\.)"
)
INHERITED = re.compile(r"spark\.(app|driver|executor|files|jars|master|repl|submit|ui)\b")

_LEGACY_OFF = """allowNegativeScaleOfDecimal allowNullComparisonResultInArraySort allowParameterlessCount
    castComplexTypesToString.enabled charVarcharAsString codingErrorAction collationAwareHashFunctions
    consecutiveStringLiterals.enabled db2.booleanMapping.enabled db2.numericMapping.enabled
    decimal.retainFractionDigitsOnTruncate disableMapKeyNormalization doLooseUpcast exponentLiteralAsDecimal.enabled
    fromDayTimeString.enabled groupingIdWithAppendedUserGroupBy inSubqueryNullability integerGroupingId interval.enabled
    javaCharsets json.allowEmptyString.enabled lpadRpadAlwaysReturnString mssqlserver.datetimeoffsetMapping.enabled
    mssqlserver.numericMapping.enabled mysql.bitArrayMapping.enabled mysql.timestampNTZMapping.enabled
    negativeIndexInArrayInsert noCharPaddingInPredicate nullInEmptyListBehavior oracle.timestampMapping.enabled
    parser.havingWithoutGroupByAsWhere percentileDiscCalculation postgres.datetimeMapping.enabled
    scalarSubqueryCountBugBehavior setopsPrecedence.enabled statisticalAggregate truncateForEmptyRegexSplit
    typeCoercion.datetimeToString.enabled"""
_LEGACY_ON = "followThreeValuedLogicInArrayExists literal.pickMinimumPrecision"
LEGACY = {f"spark.sql.legacy.{name}": "false" for name in _LEGACY_OFF.split()} | {
    f"spark.sql.legacy.{name}": "true" for name in _LEGACY_ON.split()
}
"""The legacy switches that change a value or its type, with their defaults. The others change only what is allowed."""
# With these, Delta takes each write after the first for a repeat, and skips it.
TRANSACTION = ("spark.databricks.delta.write.txnAppId", "spark.databricks.delta.write.txnVersion")
