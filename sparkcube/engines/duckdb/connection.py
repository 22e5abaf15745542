"""The DuckDB database that translated statements run in."""

import duckdb

# In a repeated hour DuckDB takes the second instant and Spark the first, which has the offset of a day earlier.
# The casts are hidden in timezone(), so that DuckDB cannot move them to the other side of a comparison.
_MACROS = """
CREATE MACRO unscaled(x) AS CAST(replace(CAST(x AS VARCHAR), '.', '') AS HUGEINT);
CREATE MACRO local_time(t) AS timezone({zone}, t);
CREATE MACRO plus_micros(t, n) AS make_timestamptz(epoch_us(t) + n);
CREATE MACRO instant_or(wall, guess, fallback) AS CASE WHEN local_time(guess) = wall THEN guess ELSE fallback END;
CREATE MACRO instant(wall) AS
    instant_or(wall, plus_micros(timezone({zone}, wall - INTERVAL 1 DAY), 86400000000), timezone({zone}, wall));
CREATE MACRO start_of_day(d) AS instant(CAST(d AS TIMESTAMP));
CREATE MACRO four_digit_year(t) AS
    CASE WHEN year(t) NOT BETWEEN 1 AND 9999 THEN error('it writes a year outside 1 to 9999 as text') ELSE t END;
"""


def connect(time_zone: str) -> duckdb.DuckDBPyConnection:
    """A database in memory that can reach no file and no network. Each thread needs its own `cursor()`."""
    connection = duckdb.connect(config={"autoinstall_known_extensions": False, "enable_external_access": False})
    connection.execute("SET GLOBAL TimeZone = ?", [time_zone])
    connection.execute(_MACROS.format(zone="'" + time_zone.replace("'", "''") + "'"))
    return connection
