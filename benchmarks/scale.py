"""Sizes that strain the driver, beside smaller ones, in a 4 GB heap. Totals are checked against plain SQL.

python -m benchmarks.scale [rows] [partitions] [commits] [members] [skew]
"""

import itertools
import shutil
import sys
import tempfile
import time
from datetime import date
from pathlib import Path

import pyarrow
from deltalake import DeltaTable, write_deltalake

import sparkcube
from benchmarks.meter import MB, Meter
from benchmarks.workload import Lake, generate

CASES = ["rows", "partitions", "commits", "members", "skew"]
ROUND = 50
DAY = "date_add('2026-01-01', CAST({} AS INT)) AS day"


class Cube:
    """A plain cube over a table of `day` and `amount`, in a folder of its own."""

    def __init__(self, meter, folder):
        self.meter, self.spark, self.folder = meter, meter.spark, Path(tempfile.mkdtemp(dir=folder))
        self.group = {"source": str(self.folder / "facts"), "attributes": {"day": "day"}, "partition_by": "day.month"}
        self.group |= {"measures": {"total": "sum(amount)", "n": "count(*)"}, "aggregations": []}
        self.model = {"name": "scale", "store": str(self.folder / "cubes"), "measure_groups": {"facts": self.group}}

    def write(self, name, rows, *columns):
        self.spark.range(rows).selectExpr(*columns).write.format("delta").mode("append").save(str(self.folder / name))

    def with_members(self, count):
        self.write("members", count, "id", "concat('segment ', id % 50) AS segment", "concat('member ', id) AS name")
        attributes = {"segment": "segment", "name": "name"}
        self.model["dimensions"] = {
            "member": {"source": str(self.folder / "members"), "key": "id", "attributes": attributes}
        }
        self.group |= {"dimensions": {"member": "member_id"}, "aggregations": [["member.segment"]]}

    def process(self, what, **options):
        cube = sparkcube.Cube.load(self.model, self.spark)
        run, cost = self.meter.measure(lambda: cube.process(**options))
        start = time.perf_counter()
        [found] = cube.query(["total", "n"]).collect()
        asked = time.perf_counter() - start
        [plain] = self.spark.sql(f"SELECT sum(amount), count(*) FROM delta.`{self.folder}/facts`").collect()
        assert tuple(found) == tuple(plain)
        print(f"  {what}: {run.seconds:.1f} s ({run.summary}); {cost}; first query {asked:.1f} s", flush=True)
        return cube


def rows(meter, folder):
    """The narrow and the wide cube of the main benchmark."""
    for wide, scale in itertools.product((False, True), (0.34, 3.4)):
        lake = Lake(meter.spark, generate(folder.parent, scale), folder / f"lake-{wide}-{scale}")
        cube = sparkcube.Cube.load(lake.model(wide), meter.spark)
        run, cost = meter.measure(cube.process)
        stored = sum(file.stat().st_size for file in Path(cube.model.store.name, "sales").rglob("*.parquet"))
        name = f"{'wide' if wide else 'narrow'}, {run.rows:,} facts"
        print(f"  {name}: {run.seconds:.1f} s; {cost}; stored {stored / MB:.1f} MB", flush=True)


def partitions(meter, folder):
    """Daily partitions of 1,000 rows, up to the limit and past it."""
    for count in (365, 3650, 20_000):
        cube = Cube(meter, folder)
        cube.group["partition_by"] = "day.day"
        cube.write("facts", 1000 * count, DAY.format("id DIV 1000"), "id % 100 AS amount")
        cube.process(f"{count:,}, build")
        cube.write("facts", 1000, DAY.format(100), "id AS amount")
        cube.process(f"{count:,}, add")
        if count == 3650:
            cube.process(f"{count:,}, in one batch", type="full")
            cube.process(f"{count:,}, in 10 batches", type="full", batch_size=365)
    cube = Cube(meter, folder)
    cube.group["partition_by"] = "day.day"
    cube.write("facts", 2_000_000, DAY.format("id"), "id AS amount")
    try:
        cube.process("2,000,000")
    except sparkcube.ProcessError as error:
        print(f"  2,000,000: refused in {error.run.seconds:.1f} s: {error}", flush=True)
    else:
        raise AssertionError("the limit on partitions did not hold")


def commits(meter, folder):
    """Commits of one row each, all between two runs."""
    cube = Cube(meter, folder)
    facts, version = cube.folder / "facts", itertools.count(1)

    def row(n):
        return pyarrow.table({"day": [date(2026, 1, 1 + n % 28)], "amount": [n]})

    write_deltalake(facts, row(0))
    cube.process("build")
    for count in (1000, 10_000, ROUND):
        # deltalake slows with the length of the log, so it writes short tables whose commits are then moved over.
        for _ in range(count // ROUND):
            short = cube.folder / "short"
            for n in range(ROUND + 1):
                write_deltalake(short, row(n), mode="append")
            for file in short.glob("*.parquet"):
                file.rename(facts / file.name)
            for commit in sorted(short.glob("_delta_log/0*.json"))[1:]:
                commit.rename(facts / "_delta_log" / f"{next(version):020}.json")
            shutil.rmtree(short)
        DeltaTable(facts).create_checkpoint()
        cube.process(f"add of {count:,} commits")


def members(meter, folder):
    """A large dimension under 2 million facts."""
    for count in (1_000_000, 10_000_000):
        cube = Cube(meter, folder)
        cube.with_members(count)
        cube.write("facts", 2_000_000, DAY.format("id % 365"), f"id * 5 % {count} AS member_id", "id % 100 AS amount")
        cube.process(f"{count:,}, build")
        meter.spark.sql(f"UPDATE delta.`{cube.folder}/members` SET segment = 'edited' WHERE id < 100")
        [(moved,)] = cube.process(f"{count:,}, 100 edited").query("n", where="member.segment = 'edited'").collect()
        assert moved == 20 * 10_000_000 // count


def skew(meter, folder):
    """5 million facts with a distinct count: evenly spread, then 90% on one member and one day."""
    for name, tenths in (("even", 0), ("skewed", 9)):
        cube, spread = Cube(meter, folder), f"IF(id % 10 < {tenths}, 0, id)"
        cube.with_members(100_000)
        cube.group["measures"]["buyers"] = "count(distinct buyer)"
        columns = DAY.format(f"{spread} % 365"), f"{spread} % 100000 AS member_id", "id AS buyer", "id % 100 AS amount"
        cube.write("facts", 5_000_000, *columns)
        cube.process(name)


def main(names):
    if unknown := set(names) - set(CASES):
        sys.exit(f"unknown cases: {' '.join(unknown)}. Choose from: {' '.join(CASES)}")
    meter, data = Meter(), Path(__file__).parent.absolute() / "data"
    data.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=data) as folder:
        warm = Lake(meter.spark, generate(data, 0.34), Path(folder, "warm"))
        for wide in (False, True):
            sparkcube.Cube.load(warm.model(wide), meter.spark).process()
        for case in (globals()[name] for name in names or CASES):
            print(case.__doc__, flush=True)
            case(meter, Path(folder))


if __name__ == "__main__":
    main(sys.argv[1:])
