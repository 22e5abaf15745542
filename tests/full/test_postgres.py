"""A JDBC source on a real PostgreSQL server, against what the server itself computes."""

import logging
import os
import shutil
import socket
import subprocess
import tempfile
import traceback
from pathlib import Path

import pytest

from sparkcube import SparkCubeError
from tests.shop import actions, at, rows

PASSWORD = "s3cret pass&word"
IN_URL = "s3cret+pass%26word"

TABLE = """
    CREATE TYPE mood AS ENUM ('calm', 'cross');
    CREATE TABLE orders (
        id bigserial, sold timestamp, paid timestamptz, small smallint, price numeric(10, 2), anything numeric,
        ratio real, code char(4), name varchar(9), flag boolean, token uuid, mood mood, extra jsonb, tags text[]
    );
    CREATE TABLE codes (code char(6), region text);
    INSERT INTO codes VALUES ('AB', 'North');
"""
ROW = """
    INSERT INTO orders (sold, paid, small, price, anything, ratio, code, name, flag, token, mood, extra, tags)
    VALUES ('{0}', '{0}Z', 32767, {1}, 0.123456789, 0.5, 'AB', 'é''x', true, md5('{1}')::uuid,
            '{2}', '{{"n": 2}}', '{{a}}');
"""
MEASURES = {
    "small": ("sum(small)",) * 2,
    "price": ("sum(price) FILTER (WHERE flag AND code = 'AB')",) * 2,
    "anything": ("round(sum(anything), 9)",) * 2,
    "ratio": ("sum(ratio)", "sum(ratio)::numeric(9, 1)"),
    "tokens": ("count(distinct token)",) * 2,
    "inside": ("sum(int(get_json_object(extra, '$.n')) + size(tags))", "sum((extra ->> 'n')::int + cardinality(tags))"),
    "name": ("max(name)",) * 2,
}


class Postgres:
    def __init__(self, programs, folder):
        self.programs, self.folder = programs, folder
        # The server refuses to run as root.
        self.user = "nobody" if os.geteuid() == 0 else None
        with socket.create_server(("127.0.0.1", 0)) as taken:
            self.port = taken.getsockname()[1]
        (folder / "password").write_text(PASSWORD)
        if self.user:
            shutil.chown(folder, self.user)
        self.run("initdb", "-D", "data", "-U", "app", "-A", "scram-sha-256", "--pwfile", "password", "-E", "UTF8")
        self.start()

    def run(self, program, *arguments):
        environment = os.environ | {"PGPASSWORD": PASSWORD, "PGCLIENTENCODING": "UTF8"}
        options = {"cwd": self.folder, "user": self.user, "env": environment, "capture_output": True, "text": True}
        done = subprocess.run([self.programs / program, *arguments], **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def start(self):
        listen = f"-p {self.port} -h 127.0.0.1 -k ''"
        self.run("pg_ctl", "start", "-w", "-D", "data", "-l", "log", "-o", listen)

    def stop(self):
        self.run("pg_ctl", "stop", "-D", "data", "-m", "immediate")

    def sql(self, text):
        out = self.run("psql", "-h", "127.0.0.1", "-p", str(self.port), "-U", "app", "postgres", "-qAtc", text)
        return [tuple(line.split("|")) for line in out.splitlines()]

    def source(self, table, **options):
        url = f"jdbc:postgresql://127.0.0.1:{self.port}/postgres"
        own = {"url": url, "dbtable": table, "user": "app", "password": PASSWORD, "driver": "org.postgresql.Driver"}
        return {"format": "jdbc", "options": {key: value for key, value in (own | options).items() if value}}


@pytest.fixture
def postgres():
    found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), *filter(None, [shutil.which("initdb")])]
    if not found:
        pytest.skip("PostgreSQL's server is not installed")
    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(Path(found[0]).parent, Path(folder))
        server.sql(TABLE + ROW.format("2026-01-31 23:30", 10, "calm") + ROW.format("2026-02-01 00:30", 5.25, "cross"))
        yield server
        server.stop()


def test_its_types_give_the_servers_own_figures_in_any_time_zone(shop, postgres):
    code = {"source": postgres.source("codes"), "key": "code", "attributes": {"region": "region"}}
    shop.model |= {"time_zone": "America/New_York", "dimensions": {"code": code}}
    shop.group.update(
        source=postgres.source("orders"),
        dimensions={"code": "code"},
        attributes={"sold": "sold", "paid": "paid", "mood": "mood"},
        partition_by=["sold.month", "mood"],
        batch_ids="id",
        measures={name: ours for name, (ours, _) in MEASURES.items()},
        aggregations=[["paid.day", "code.region"]],
    )
    shop.cube.process()
    postgres.sql(ROW.format("2026-02-01 04:30", 1, "cross"))

    run = shop.cube.process()

    assert actions(run) == {"2026-01/calm": "skip", "2026-02/cross": "add"}
    found = rows(shop.cube.query(list(MEASURES), ["sold.month", "paid.day", "code.region"]))
    assert [tuple(map(str, row)) for row in found] == postgres.sql(
        "SELECT date_trunc('month', sold)::date, (paid AT TIME ZONE 'America/New_York')::date, region, "
        f"{', '.join(its for _, its in MEASURES.values())} FROM orders LEFT JOIN codes USING (code) "
        "GROUP BY 1, 2, 3 ORDER BY 1, 2"
    )
    assert shop.cube.verify().ok


def test_a_dropped_connection_leaves_the_cube_whole_and_the_password_stays_secret(shop, postgres, caplog, capsys):
    caplog.set_level(logging.DEBUG, "sparkcube")
    url = postgres.source("orders")["options"]["url"] + f"?password={IN_URL}"
    shop.group.update(attributes={"day": "sold"}, measures={"revenue": "sum(price)"}, aggregations=[])
    said = []

    def refused(message, source, **options):
        shop.group["source"] = source
        with pytest.raises(SparkCubeError, match=message) as caught:
            shop.cube.process(**options)
        said.extend([*traceback.format_exception(caught.value), caught.value.run.as_dict()])

    refused("password authentication failed", postgres.source("orders", password=PASSWORD + "!"))
    refused('relation "missing" does not exist', postgres.source("missing", url=url, password=None))
    refused("cannot read", postgres.source("orders", url=url.replace("/postgres?", "/a/b?"), password=None))
    source = shop.group["source"] = postgres.source("orders", url=url, password=None)
    said.extend([shop.cube.process(), shop.cube.plan(), shop.cube.status(), shop.cube.model, shop.cube])
    postgres.sql(ROW.format("2026-02-02", 100, "calm"))

    refused("Connection.*refused", source, progress=at("batch", postgres.stop))
    postgres.start()
    # The server ends the connection after it has sent the first row.
    cut = "(SELECT * FROM orders WHERE id = 1 OR pg_terminate_backend(pg_backend_pid()) AND pg_sleep(9) IS NULL) AS o"
    refused("terminating connection", postgres.source(cut, fetchsize="1"))

    assert shop.total() == 15.25
    shop.group["source"] = source
    assert (actions(shop.cube.process()), shop.total()) == ({"2026-01": "skip", "2026-02": "full"}, 115.25)
    said.extend([shop.cube.history().as_dict(), shop.cube.report(), caplog.text])
    shop.cube.query("revenue", using="facts").explain(extended=True)
    said.append(capsys.readouterr().out)
    said.extend(rows(shop.sql(f"FROM delta.`{shop.folder}/cubes/{table}`")) for table in ("sales", "_history/sales"))
    said.extend(file.read_text() for file in (shop.folder / "cubes").rglob("*.json"))
    assert [text for text in map(str, said) if "s3cret" in text] == []
