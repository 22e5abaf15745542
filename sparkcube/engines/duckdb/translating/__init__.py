"""From Spark SQL to DuckDB SQL that gives the same values, or a refusal that names what stands in the way."""
