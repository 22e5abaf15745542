"""The reader's translation of Spark SQL gives Spark's own values and types."""

import math
from contextlib import contextmanager

import pyarrow
import pytest

from sparkcube.engines.duckdb.connection import connect
from sparkcube.engines.duckdb.dialect import to_duckdb
from sparkcube.sql.quoting import literal
from tests.shop import variant

NEW_YORK = "America/New_York"
# Each column's type and values, with `-` for NULL. Group 1 is ordinary, 2 has one row, 3 only NULLs and 4 the oddities.
COLUMNS = {
    "id": ("int", "1|2|3|4|5|6|7|8|9|10"),
    "g": ("int", "1|1|1|1|1|2|3|4|4|4"),
    "y": ("tinyint", "1|-7|5|5|0|11|-|-11|3|3"),
    "i": ("int", "7|-7|25|25|0|-15|-|1000|3|-"),
    "l": ("bigint", "3|9007199254740993|-250|2|2|35|-|-9007199254740993|1|5"),
    "huge": ("bigint", "9223372036854775807|9223372036854775807|1|2|3|-9223372036854775808|-|1|2|3"),
    "f": ("float", "0.1|-2.5|16777216|3.5|0|1.005|-|7|7|7"),
    "d": ("double", "1.005|-2.5|0.285|2.5|0|12345.675|-|0.1|0.1|0.1"),
    "odd": ("double", "1e300|-0.0|1e-300|4|0|Infinity|-|NaN|-Infinity|1"),
    "far": ("double", "1000000001|1000000002|1000000004|1000000008|1000000009|5|-|1|2|4"),
    "m": ("decimal(9,2)", "1.25|-2.50|0.05|0.05|0|9999999.99|-|-0.35|15|-"),
    "w": ("decimal(24,6)", "123456789012.345678|-0.000005|1.5|2.5|0|7|-|-1.000001|3.333333|1"),
    "wide": ("decimal(38,18)", "1.1|99999999999999.999999999999999999|-3|0.000000000000000001|0|2|-|1|1|0"),
    "vast": ("decimal(38,2)", f"{'9' * 36}|{'9' * 36}|1|2|3|{'9' * 36}|-|{'8' * 36}|-{'7' * 36}|0.01"),
    "b": ("boolean", "true|false|true|-|true|true|-|false|false|false"),
    "s": ("string", "web| a b  |O'Neil\\|web||${x}|-|Straße İ|é😀%_|\u00a0x\t"),
    "code": ("string", "1|-20|007|1|0|35|-|4|5|6"),
    "day": (
        "date",
        "2024-02-29|2025-03-09|2025-11-02|2021-01-03|2018-11-04|1969-12-31|-|2024-12-30|0987-01-31|2025-04-30",
    ),
    "wall": (
        "timestamp_ntz",
        "2025-11-02 01:00:00|2025-03-09 02:30:00|2025-03-09 03:30:00|2025-11-02 00:30:00|2018-11-04 00:00:00"
        "|1969-12-31 23:59:59.5|-|2019-02-16 23:30:00|2025-04-06 01:45:00|2025-11-03 01:30:00.000123",
    ),
    "seen": (
        "timestamp",
        "2025-11-02 05:00:00Z|2025-11-02 06:00:00Z|2025-11-02 06:30:00Z|2025-03-08 07:30:00Z|2018-11-04 03:00:00Z"
        "|1969-12-31 23:59:59.5Z|-|2025-11-01 05:30:00Z|2025-11-03 06:30:00Z|2025-01-31 04:59:59.999999Z",
    ),
}
TYPES = {"t": {name: type_ for name, (type_, _) in COLUMNS.items()}}


@pytest.fixture(scope="module")
def agree(spark, tmp_path_factory):
    """Checks that a statement gives the same table through both engines."""
    texts = zip(*(values.split("|") for _, values in COLUMNS.values()), strict=True)
    rows = ", ".join(f"({', '.join('NULL' if text == '-' else literal(text) for text in row)})" for row in texts)
    columns = ", ".join(f"CAST({name} AS {type_}) AS {name}" for name, type_ in TYPES["t"].items())
    # In a file, as Spark would evaluate expressions over VALUES before it has optimised them.
    path = str(tmp_path_factory.mktemp("translator") / "t")
    spark.sql(f"SELECT {columns} FROM VALUES {rows} AS v({', '.join(COLUMNS)})").coalesce(1).write.parquet(path)
    frame = spark.read.parquet(path)
    frame.createOrReplaceTempView("t")
    table = frame.toArrow()

    def check(sql, zone=NEW_YORK, labels=None):
        with in_zone(spark, zone):
            expected = spark.sql(sql).toArrow()
        with connect(zone) as duck:
            duck.register("t", table)
            found = pyarrow.table(duck.sql(to_duckdb(sql, TYPES, zone)))
        assert found.column_names == expected.column_names
        pairs = zip(labels or found.column_names, map(plain, found.columns), map(plain, expected.columns), strict=True)
        wrong = [
            f"{label}\n  reader {ours}\n  Spark  {theirs}" for label, ours, theirs in pairs if differ(ours, theirs)
        ]
        assert not wrong, "\n".join(wrong)

    yield check
    spark.catalog.dropTempView("t")


@contextmanager
def in_zone(spark, zone):
    before = spark.conf.get("spark.sql.session.timeZone")
    spark.conf.set("spark.sql.session.timeZone", zone)
    try:
        yield
    finally:
        spark.conf.set("spark.sql.session.timeZone", before)


def plain(column):
    if pyarrow.types.is_timestamp(column.type):
        return "timestamp" if column.type.tz else "timestamp_ntz", column.cast("int64").to_pylist()
    return str(column.type), column.to_pylist()


def differ(ours, theirs):
    def same(a, b):
        if isinstance(a, float) and isinstance(b, float):
            return math.isclose(a, b, rel_tol=1e-9) or (math.isnan(a) and math.isnan(b))
        return a == b

    return ours[0] != theirs[0] or len(ours[1]) != len(theirs[1]) or not all(map(same, ours[1], theirs[1]))


def select(agree, text, rest="ORDER BY id", zone=NEW_YORK):
    """Checks, in one query, the expressions that semicolons and line ends separate in `text`."""
    expressions = [each.strip() for each in text.replace("\n", ";").split(";") if each.strip()]
    columns = ", ".join(f"{each} AS e{i}" for i, each in enumerate(expressions))
    agree(f"SELECT {columns} FROM t {rest}", zone, expressions)


def test_constants(agree):
    text = literal("O'Neil \\ ${x} \\n \\% \0 é😀")
    select(
        agree,
        rf"""{text}; 'a\%\_\q\Z\b\f\101\u007B\uD83D\uDE00\t\"'; "it's"; r'a\b'; X'ab'; X'1'; X''; NULL; true
        1; -1; -2147483648; -(2147483648); 2147483648; -9223372036854775808; 9223372036854775808; 1Y; -2S; 3L; - -4
        1.50; .5; 5.; 00.10; 0.00; -0.5; 1e3; 1.5D; 0.1F; 1e-2BD; 100BD; 2.50BD; CAST(NULL AS DEC(5)); -NULL
        DATE '2025-03-09'; TIMESTAMP_NTZ '2025-03-09 02:30:00'; CAST('NaN' AS DOUBLE); CAST('-Infinity' AS FLOAT)
        CAST('true' AS BOOLEAN); CAST('1.005' AS DECIMAL(5,2)); CAST('-12' AS INT); CAST('é' AS BINARY)""",
        "WHERE id = 1",
    )


def test_arithmetic(agree):
    pairs = (
        "y y",
        "y i",
        "i l",
        "i d",
        "f f",
        "f i",
        "m i",
        "m m",
        "m w",
        "w l",
        "m d",
        "m f",
        "m 100",
        "-3 w",
        "m 7L",
    )
    operations = ("{} + {}", "{} - {}", "{} * {}", "{} / nullif({}, 0)", "{} % nullif({}, 0)")
    select(
        agree,
        ";".join(operation.format(*pair.split()) for pair in pairs for operation in operations)
        + """; m / 3; m / 1Y; wide / 7; wide * 2; wide + m; -m; -f; abs(m); abs(y); odd * odd; odd % 2; 1 + i % 4 * 2
        m * NULL; NULL / m; i + NULL; m * (100); m * CAST(100 AS INT); w / 3 / 7 * m; round(w, 2); round(m, 0)""",
    )


def test_comparisons_and_choices(agree):
    select(
        agree,
        r"""i = m; l > d; l = 9007199254740992e0; f = 0.1; f = 16777217; wide = 1.1e0; wide > 1; vast = wide; i < 7.5
        odd = odd; odd > 1e308; odd = 0; i <=> NULL; i IS DISTINCT FROM y; i = '7'; m = '1.25'; b = 'true'; s < 'web'
        i IN (7, 2.5, NULL); i NOT IN (7, 25); i IN ('7', '0'); s IN ('web', 'O\'Neil\\', '$\u007Bx}'); f IN (0.1, 7)
        m BETWEEN 0 AND 1.25; i NOT BETWEEN y AND 10; b IS TRUE; b IS NOT FALSE; s IS NOT NULL; NOT b OR i > 0 AND b
        s LIKE 'w_b'; s NOT LIKE '%b%'; s LIKE '%\\%\\_'; s LIKE '%\\\\'; s LIKE '__\%_'; rtrim(s); !b = false
        coalesce(i, m); coalesce(f, y); coalesce(NULL, s, 'x'); coalesce(i, '5'); coalesce(wide, vast)
        greatest(i, m, NULL); least(odd, d); greatest(odd, 1); least(s, 'b'); nullif(i, 25.0); nullif(s, 'web')
        IF(b, i, d); IF(NULL, 1, 2L); CASE WHEN b THEN m WHEN i > 0 THEN w END; CASE i WHEN 7 THEN 'a' ELSE s END
        CASE WHEN id > 0 THEN i ELSE raise_error('never') END; coalesce(id, raise_error('never'))""",
    )


def test_casts(agree):
    targets = ("INTEGER", "LONG", "REAL", "DOUBLE", "DEC(12,2)", "NUMERIC", "DECIMAL(30,15)", "BOOLEAN")
    select(
        agree,
        ";".join(f"CAST({column} AS {target})" for column in ("y", "f", "d", "m", "b") for target in targets)
        + ";".join(f";CAST({column} AS STRING)" for column in ("l", "m", "wide", "b", "day", "wall", "seen"))
        + """; CAST(y AS SHORT); CAST(y AS BYTE); i::bigint; CAST(i AS VARCHAR(1)); CAST(-0.5 AS STRING)
        CAST(odd AS FLOAT)
        CAST(code AS INT); CAST(code AS DOUBLE); CAST(code AS DEC(5,1)); CAST(s AS BINARY); CAST(w AS DEC(20))
        try_cast(huge AS INT); try_cast(odd AS INT); try_cast(odd AS DEC(9,2)); try_cast(vast AS BIGINT)
        try_cast(w AS DEC(6,5)); try_cast(m AS DEC(8,1)); try_cast(CAST(huge AS DOUBLE) AS BIGINT)
        try_cast(i AS BYTE)""",
    )


@pytest.mark.parametrize(
    "zone",
    [NEW_YORK, "America/Sao_Paulo", variant("America/Havana"), variant("Australia/Lord_Howe"), variant("UTC")],
)
def test_local_times(agree, zone):
    types = ("DATE", "TIMESTAMP", "TIMESTAMP_NTZ")
    texts = (
        "2025-11-02 01:00:00",
        "2025-03-09 02:30:00",
        "2018-11-04",
        "2025-11-02T01:00:00-05:00",
        "2019-02-16 23:30",
    )
    select(
        agree,
        ";".join(f"CAST({value} AS {type_})" for value in ("day", "wall", "seen", *map(repr, texts)) for type_ in types)
        + """; seen >= '2025-11-02 01:00:00'; seen = TIMESTAMP '2025-11-02 01:00:00'; seen > wall; day = seen
        day < wall
        wall = TIMESTAMP '2025-03-09 03:30:00'; TIMESTAMP '2025-03-09 03:10:00' > wall; wall >= DATE '2025-11-02'
        wall < TIMESTAMP '2025-11-02 01:00:00-05:00'; wall IN (TIMESTAMP '2025-03-09 03:30:00', DATE '2018-11-04')
        wall IN (TIMESTAMP '2025-03-09 03:30:00'); seen = TIMESTAMP_NTZ '2025-11-02 01:00:00'; day = '2025-03-09 10:00'
        CAST(seen AS TIMESTAMP_NTZ) = '2025-11-02 01:00:00'; seen BETWEEN DATE '2018-11-04' AND '2025-11-02 01:00:00'
        day >= TIMESTAMP '2025-03-09 00:00:01'; coalesce(day, wall); greatest(wall, seen); year(seen); day(seen)""",
        zone=zone,
    )


SUMS = """count(*); count(1); count(s); count(DISTINCT s); count(DISTINCT i, m); count(i, m); count(DISTINCT odd)
count_if(b)
    sum(y); sum(l); sum(f); sum(odd); sum(m); sum(wide); sum(DISTINCT i); sum(DISTINCT m); sum(NULL)
    avg(y); avg(huge); avg(f); avg(odd); avg(m); avg(w); avg(wide); avg(DISTINCT i); avg(DISTINCT m); mean(d)
    try_sum(huge); try_sum(m); try_sum(vast); try_sum(wide); try_sum(d); min(b); max(b); min(s); max(odd); min(seen)
    bool_and(b); every(b); bool_or(b); any(b); some(b); sum(m) / sum(w); covar_pop(d, far)
    CASE WHEN sum(y) <> 0 THEN coalesce(try_cast(try_sum(l) AS bigint), raise_error('never')) END"""


@pytest.mark.parametrize("rest", ["GROUP BY g ORDER BY g", variant("WHERE id < 0")])
def test_sums_and_counts(agree, rest):
    select(agree, SUMS, rest)


def test_windows(agree):
    select(
        agree,
        """row_number() OVER (ORDER BY i DESC, id); rank() OVER (PARTITION BY g ORDER BY i)
        dense_rank() OVER (PARTITION BY g ORDER BY i); sum(m) OVER (PARTITION BY g ORDER BY i)
        min(day) OVER (PARTITION BY g); max(s) OVER (); count(*) OVER (); sum(i) OVER ()
        avg(w) OVER (PARTITION BY g)""",
    )


@pytest.mark.parametrize(
    "sql",
    [
        """WITH u AS (SELECT id, NULL AS a, m AS n, day AS c FROM t UNION ALL SELECT -id, s, NULL, wall FROM t
            UNION ALL SELECT DISTINCT 0, NULL, i, NULL FROM t)
        SELECT u.*, v.id AS other FROM u LEFT JOIN (SELECT id, s FROM t WHERE id < 8) AS v ON u.a <=> v.s
        ORDER BY id, n DESC NULLS FIRST, other LIMIT 30""",
        "SELECT g % 2 AS g, sum(i) AS i FROM t GROUP BY g HAVING g > 1 AND sum(i) < 2000 ORDER BY g + 0, i",
        variant("SELECT id, explode(sequence(y, 3)) AS n FROM t ORDER BY id, n"),
        variant("SELECT i AS n FROM t UNION SELECT m FROM t UNION ALL SELECT 7 ORDER BY n"),
    ],
    ids=["joined unions", "aliases", "sequences", "distinct unions"],
)
def test_statements(agree, sql):
    agree(sql)
