"""The DuckDB database that translated statements run in."""

import duckdb

# A `wall` is what a clock in the zone shows. If it shows that twice, DuckDB takes the second instant. Spark takes the
# first, which has the offset of a day earlier, or in `instant_near` the one with the offset of the instant `t`.
# If the clock skips it, both move it on by the length of the gap.
_MACROS = """
CREATE MACRO unscaled(x) AS CAST(replace(CAST(x AS VARCHAR), '.', '') AS HUGEINT);
CREATE MACRO local_time(t) AS timezone({zone}, t);
CREATE MACRO last_instant(wall) AS timezone({zone}, wall);
CREATE MACRO plus_micros(t, n) AS make_timestamptz(epoch_us(t) + n);
CREATE MACRO instant_or(wall, guess, fallback) AS CASE WHEN local_time(guess) = wall THEN guess ELSE fallback END;
CREATE MACRO first_instant_or(wall, fallback) AS
    instant_or(wall, plus_micros(last_instant(wall - INTERVAL 1 DAY), 86400000000), fallback);
CREATE MACRO instant(wall) AS first_instant_or(wall, last_instant(wall));
CREATE MACRO instant_near(wall, t) AS
    instant_or(wall, plus_micros(t, epoch_us(wall) - epoch_us(local_time(t))), instant(wall));
CREATE MACRO start_of_day(midnight) AS first_instant_or(midnight, CASE
    WHEN local_time(plus_micros(last_instant(midnight), -1)) > midnight
    THEN error('it needs a midnight that lies inside a clock change') ELSE last_instant(midnight) END);
CREATE MACRO four_digit_year(t) AS
    CASE WHEN year(t) NOT BETWEEN 1 AND 9999 THEN error('it writes a year outside 1 to 9999 as text') ELSE t END;
"""


def connect(time_zone: str) -> duckdb.DuckDBPyConnection:
    """A database in memory that can reach no file and no network. Each thread needs its own `cursor()`."""
    connection = duckdb.connect(config={"autoinstall_known_extensions": False, "enable_external_access": False})
    connection.execute("SET GLOBAL TimeZone = ?", [time_zone])
    # DuckDB cannot see how large an Arrow dataset is, and would hold all the facts in memory to join a few members.
    connection.execute("SET GLOBAL disabled_optimizers = 'join_order,build_side_probe_side'")
    connection.execute(_MACROS.format(zone="'" + time_zone.replace("'", "''") + "'"))
    return connection
