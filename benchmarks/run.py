"""Runs each row of the benchmark beside its baseline, checks that their answers agree, and prints the ratios.

python -m benchmarks.run [ROW...] [--scale 3.4] [--data benchmarks/data]
"""

import argparse
import itertools
import statistics
import tempfile
import time
from collections import Counter
from functools import cached_property
from pathlib import Path

import sparkcube
from benchmarks.workload import (
    BUYERS,
    FINEST,
    MEASURES,
    NARROW,
    STAR,
    TWO_YEARS,
    WIDE,
    Lake,
    column,
    generate,
    native_sql,
)

ROWS = ["build", "query", "detail", "add", "checks", "no-op", "correct", "edit", "history", "rows", "wide", "others"]
WARM_ADDS = 10  # the times of both sides still fall after three
WARM_CHECKS = 7  # more would run past the last month
CHECKED = {
    "name": "checked",
    "checks": {
        "no_jump": {"by": "order_date.month", "expect": "revenue <= 3 * before(revenue)"},
        "grows": {"expect": "revenue >= before(revenue)"},
        "known": {"by": "customer.region", "where": "customer.region = 'Unknown'", "expect": "revenue < 100"},
    },
}
LAST_MONTH, OLD_MONTH = "1998-07", "1995-03"


def timed(action, before=lambda: None, times=3):
    """The median seconds and the last result; once only if it takes over a minute."""
    seconds = []
    while len(seconds) < times and sum(seconds[:1]) <= 60:
        before()
        start = time.perf_counter()
        result = action()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), result


def report(row, seconds, baseline, its_seconds, *, faster=None, at_most=None):
    met = its_seconds / seconds >= faster if faster else seconds / its_seconds <= at_most
    ratio = f"{its_seconds / seconds:.1f}x as fast" if faster else f"{seconds / its_seconds:.2f} of it"
    target = f"{faster}x" if faster else f"at most {at_most}"
    print(
        f"| {row} | {seconds:.3g} s | {baseline} {its_seconds:.3g} s | {ratio} | {target} | "
        f"{'met' if met else 'MISSED'} |",
        flush=True,
    )


def agree(cube, native, sets, measures, month=None):
    """Every cell of every set, or of one month, equals the baseline's."""
    reader = sparkcube.open(Path(cube.model.store.name) / "sales")
    names = list(dict.fromkeys(name for each in sets for name in each))
    native = native.where(f"order_month = '{month}'") if month else native
    theirs = Counter(map(tuple, native.select("order_month", *map(column, names), *measures).collect()))
    ours = Counter()
    for by in sets:
        where = f"order_date.month = '{month}-01'" if month else None
        for cell in reader.query(list(measures), ["order_date.month", *by], where).to_pylist():
            ours[
                (
                    f"{cell['order_date_month']:%Y-%m}",
                    *(cell.get(column(n)) for n in names),
                    *(cell[m] for m in measures),
                )
            ] += 1
    assert ours == theirs, f"{sum((ours - theirs).values())} cells differ"


def expect(run, **actions):
    found = Counter(step.action for step in run.steps if step.action != "skip")
    assert found.keys() == actions.keys() and all(n in (None, found[a]) for a, n in actions.items()), str(run)
    print(f"  ({run.summary}; {run.timings})", flush=True)


class Benchmark:
    def __init__(self, spark, data, scale, scratch):
        self.spark, self.data, self.scale, self.scratch, self.copies = spark, data, scale, scratch, itertools.count()
        self.lake = self.new_lake(scale)
        # Warm the session on both sides' code paths, with a tenth of the rows.
        small = self.new_lake(round(scale / 10, 6))
        cube = self.built(small)
        for _ in range(WARM_ADDS):
            small.append_day()
            cube.process()
            small.native(NARROW, MEASURES, month=LAST_MONTH)

    def new_lake(self, scale):
        return Lake(self.spark, generate(self.data, scale), self.scratch / f"lake{next(self.copies)}")

    def built(self, lake, wide=False):
        cube = sparkcube.Cube.load(lake.model(wide), self.spark)
        cube.first_run = cube.process()
        return cube

    @cached_property
    def our_build(self):
        return timed(lambda: self.built(self.lake))

    @cached_property
    def cube(self):
        return self.our_build[1] if "our_build" in vars(self) else self.built(self.lake)

    @cached_property
    def native(self):
        return timed(lambda: self.lake.native(NARROW, MEASURES))

    @cached_property
    def star(self):
        return timed(lambda: self.lake.sql(STAR).collect())

    def month(self, month):
        return timed(lambda: self.lake.native(NARROW, MEASURES, month=month))

    def build(self):
        (seconds, cube), (native, cells) = self.our_build, self.native
        agree(cube, cells, NARROW, MEASURES)
        expect(cube.first_run, full=None)
        report("build", seconds, "Native", native, faster=5)

    def query(self):
        star, expected = self.star
        cube = self.cube
        seconds, found = timed(lambda: cube.query(["revenue"], by=["customer.region"]).collect())
        assert sorted(map(tuple, found)) == sorted(map(tuple, expected))
        report("query", seconds, "Star", star, faster=20)
        reader, questions = (
            sparkcube.open(Path(cube.model.store.name) / "sales"),
            iter(["part.mfgr", "supplier.region", "customer.region"]),
        )
        seconds, found = timed(lambda: reader.query(["revenue"], by=[next(questions)]))
        assert sorted(tuple(row.values()) for row in found.to_pylist()) == sorted(map(tuple, expected))
        report("query, no JVM", seconds, "Star", star, faster=300)

    def detail(self):
        """Star's own question, of a cube with no aggregation that could answer it."""
        star, expected = self.star
        model = self.lake.model()
        model["measure_groups"]["sales"] |= {"storage": "detail", "aggregations": []}
        sparkcube.Cube.load(model, self.spark).process()

        def ask():
            # Opened each time, so that no members are in memory.
            reader = sparkcube.open(Path(model["store"]) / "sales")
            assert reader.explain("revenue", "customer.region").routes[0].source == "the stored detail"
            return reader.query("revenue", "customer.region")

        seconds, found = timed(ask)
        assert sorted(tuple(row.values()) for row in found.to_pylist()) == sorted(map(tuple, expected))
        report("query from the detail, no JVM", seconds, "Star", star, faster=5)

    def add(self):
        seconds, run = timed(self.cube.process, self.lake.append_day)
        expect(run, add=1)
        month, cells = self.month(LAST_MONTH)
        agree(self.cube, cells, NARROW, MEASURES, LAST_MONTH)
        report("add", seconds, "Month", month, at_most=0.75)
        if "native" in vars(self):
            report("add", seconds, "Native", self.native[0], faster=20)

    def checks(self):
        """Two cubes over one lake take the same days, one of them with three checks."""
        lake = self.new_lake(self.scale)
        plain, checked = (sparkcube.Cube.load(lake.model() | own, self.spark) for own in ({}, CHECKED))
        times = {plain: [], checked: []}
        for day in range(1 + WARM_CHECKS + 3):
            for cube, seconds in times.items():
                taken, run = timed(cube.process, times=1)
                seconds += [taken] if day > WARM_CHECKS else []
            lake.append_day()
        expect(run, add=1)
        assert [check.passed for check in run.checks] == [True] * 3
        assert plain.query("revenue").collect() == checked.query("revenue").collect()
        report(
            "add with three checks",
            statistics.median(times[checked]),
            "add",
            statistics.median(times[plain]),
            at_most=2,
        )

    def no_op(self):
        seconds, run = timed(self.cube.process)
        expect(run)
        report("no-op", seconds, "Month", self.month(OLD_MONTH)[0], at_most=0.5)

    def correct(self):
        in_month = f"order_month = '{OLD_MONTH}'"
        chosen = self.lake.sql(
            f"SELECT l_orderkey FROM {{sales}} WHERE {in_month} AND l_linenumber = 1 LIMIT 100"
        ).collect()
        update = f"UPDATE {{sales}} SET l_quantity = l_quantity + 1 WHERE {in_month} AND l_linenumber = 1"
        seconds, run = timed(
            self.cube.process, lambda: self.lake.sql(f"{update} AND l_orderkey IN {tuple(r[0] for r in chosen)}")
        )
        expect(run, full=1)
        month, cells = self.month(OLD_MONTH)
        agree(self.cube, cells, NARROW, MEASURES, OLD_MONTH)
        report("correct", seconds, "Month", month, at_most=1.25)

    def edit(self):
        segments = iter(["EDITED", "AGAIN", "ONCE MORE"])
        seconds, run = timed(
            self.cube.process,
            lambda: self.lake.sql(f"UPDATE {{customer}} SET c_mktsegment = '{next(segments)}' WHERE c_custkey <= 100"),
        )
        expect(run, update=None)
        agree(self.cube, self.lake.sql(native_sql([["customer.segment"]], MEASURES)), [["customer.segment"]], MEASURES)
        report("edit", seconds, "build", self.our_build[0], at_most=0.6)

    def history(self):
        short = self.new_lake(self.scale)
        short.sql("DELETE FROM {sales} WHERE order_month < '1997-12'")
        cube = self.built(short)
        few, _ = timed(cube.process, short.append_day)
        many, run = timed(self.cube.process, self.lake.append_day)
        expect(run, add=1)
        report("history", many, "add on 8 months", few, at_most=1.3)

    def rows(self):
        tenth = self.new_lake(round(self.scale / 10, 6))
        report("rows", self.our_build[0], "build on a tenth", timed(lambda: self.built(tenth))[0], at_most=10)

    def wide(self):
        seconds, cube = timed(lambda: self.built(self.lake, wide=True))
        native, cells = timed(lambda: self.lake.native(WIDE, MEASURES | BUYERS, TWO_YEARS))
        agree(cube, cells, WIDE, MEASURES | BUYERS)
        expect(cube.first_run, full=24)
        report("wide build", seconds, "Native", native, faster=2)
        stored = self.spark.read.format("delta").load(f"{cube.model.store}/sales").count()
        print(f"  ({stored:,} cells, {stored / cube.first_run.rows:.2f} times the facts; the target is at most 1.5)")

    def others(self):
        """No targets."""
        plain = timed(
            lambda: self.lake.sql(native_sql([FINEST], MEASURES)).write.format("noop").mode("overwrite").save()
        )[0]
        native = timed(lambda: self.lake.duck(native_sql(NARROW, MEASURES)).fetchall())[0]
        star = timed(lambda: self.lake.duck(STAR).fetchall())[0]
        print(f"plain GROUP BY {plain:.3g} s; DuckDB on Native {native:.3g} s, on Star {star:.3g} s", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"some of: {' '.join(ROWS)}")
    parser.add_argument("--scale", type=float, default=3.4)
    parser.add_argument("--data", type=Path, default=Path(__file__).parent / "data", help="where the tables are kept")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(ROWS):
        parser.error(f"unknown rows: {' '.join(unknown)}")
    data = arguments.data.absolute()
    generate(data, arguments.scale)
    with tempfile.TemporaryDirectory(dir=data) as scratch:
        benchmark = Benchmark(sparkcube.local_spark({"spark.master": "local[2]"}), data, arguments.scale, Path(scratch))
        print("| Row | sparkcube | Baseline | Ratio | Target | |\n|---|---|---|---|---|---|")
        for row in ROWS:
            if row in (arguments.rows or ROWS):
                getattr(benchmark, row.replace("-", "_"))()


if __name__ == "__main__":
    main()
