"""A random history in which an operator also holds, publishes, discards, rolls back, freezes, thaws and purges.

The books say which facts and members each month of the cube stands for. Its cells must equal plain SQL over them.
"""

import sqlite3
from collections import Counter
from dataclasses import dataclass, field

import pytest

import sparkcube
from tests.histories import FACT_CHANGES, MEMBER_CHANGES, History
from tests.shop import arrow_rows

# A wider column is a new measure, which frozen partitions refuse.
CHANGES = [
    *(each for each in FACT_CHANGES if each != "widen"),
    *MEMBER_CHANGES * 2,
    *["purge", "freeze"] * 5,
    "aggregate",
]
MOVES = "process process process hold hold fail_a_check publish discard rollback rollback thaw tidy".split()  # noqa: SIM905


@dataclass(frozen=True)
class Books:
    months: dict = field(default_factory=dict)
    """By month: its facts, and the regions of the stores that they count under."""
    frozen: frozenset = frozenset()
    before: str = ""


class OperatedHistory(History):
    def __init__(self, spark, folder, seed):
        super().__init__(spark, folder, seed)
        self.published, self.held, self.holding, self.after_runs = Books(), None, False, {}

    def run(self, steps, choices=CHANGES, moves=MOVES):
        self.moves = moves
        super().run(steps, choices)

    def check(self, changes):
        move = self.random.choice(self.moves) if self.after_runs else "process"
        if getattr(self, move)() is False:
            move = "process"
            self.process()
        self.done[move] += 1
        reader = sparkcube.open(self.shop.folder / "cubes" / "sales")
        self.assert_shows(reader, self.published, (changes, move))
        if self.held:
            self.assert_shows(reader.held(), self.held, (changes, move, "held"))

    def assert_shows(self, cube, books, story):
        measures = self.shop.group["measures"]
        plain = sqlite3.connect(":memory:")
        plain.execute("CREATE TABLE facts (month, region, channel, amount, buyer)")
        for month, (facts, regions) in books.months.items():
            placed = [(month, regions.get(f.store_id) or "Unknown", f.channel, f.amount, f.buyer) for f in facts]
            plain.executemany("INSERT INTO facts VALUES (?, ?, ?, ?, ?)", placed)
        expected = plain.execute(
            f"SELECT month, region, channel, {', '.join(measures.values())} FROM facts GROUP BY 1, 2, 3"
        )
        found = arrow_rows(cube.query(list(measures), ["day.month", "store.region", "channel"]))
        assert Counter((f"{month:%Y-%m}", *rest) for month, *rest in found) == Counter(expected), story

    def books_after_a_run(self, thawed=""):
        before, regions, months = self.shop.group.get("freeze", {}).get("before", ""), self.members(), {}
        for fact in self.shop.sql(f"SELECT * FROM {self.shop.orders}").collect():
            months.setdefault(f"{fact.day:%Y-%m}", ([], regions))[0].append(fact)
        for month, (facts, its_regions) in self.published.months.items():
            if month < before and month != thawed:
                months[month] = facts, regions if self.shop.group["storage"] == "detail" else its_regions
        return Books(months, frozenset(month for month in months if month < before), before)

    def process(self, thawed="", **options):
        books = self.books_after_a_run(thawed)
        options |= self.random.choice([{}, {}, {"batch_size": 2}, {"batch_size": 2, "publish_each_batch": True}])
        run = self.shop.cube.process(allow_empty=True, thaw=thawed or None, **options)
        assert {step.partition for step in run.steps if step.frozen} == books.frozen, str(run)
        self.seen.update(step.action for step in run.steps)
        if self.holding or options.get("hold"):
            # With nothing new there is nothing to hold, and the published cube must already have these cells.
            self.held = books if run.held else None
            self.assert_shows(self.shop_reader(run), books, str(run))
        else:
            self.land(run, books)

    def shop_reader(self, run):
        reader = sparkcube.open(self.shop.folder / "cubes" / "sales")
        return reader.held() if run.held else reader

    def land(self, run, books):
        assert run.status == "succeeded"
        self.published, self.held = books, None
        self.after_runs[run.id] = books

    def hold(self):
        self.process(hold=True)

    def fail_a_check(self):
        books = self.books_after_a_run()
        with pytest.raises(sparkcube.CheckError):
            self.shop.fresh_cube(checks={"never": "orders < 0"}).process(allow_empty=True)
        self.held = books

    def publish(self):
        if not (self.held or self.holding):
            return False
        self.land(self.shop.cube.publish(), self.held or self.published)
        self.holding = False
        return None

    def discard(self):
        if not self.held:
            return False
        self.shop.cube.discard()
        self.held = None
        return None

    def rollback(self):
        run = self.random.choice(list(self.after_runs)[-4:])
        self.land(self.shop.cube.rollback(run), self.after_runs[run])
        self.holding = True

    def thaw(self):
        if self.holding or not self.published.frozen:
            return False
        return self.process(self.random.choice(sorted(self.published.frozen)))

    def tidy(self):
        self.shop.cube.vacuum()

    def purge(self):
        self.sql(f"DELETE FROM ORDERS WHERE day < '2026-0{self.random.randrange(2, 5)}-01'")

    def freeze(self):
        month = self.shop.group.get("freeze", {}).get("before", "2026-01")
        self.shop.group["freeze"] = {"before": f"2026-0{min(int(month[-1]) + 1, 5)}"}

    def aggregate(self):
        self.shop.group["aggregations"][2:] = [["store.region"]]

    def update(self):
        """Of no date, as a row that leaves a frozen month is refused."""
        self.sql(f"UPDATE ORDERS SET amount = amount + 1, updated = {self.batch} WHERE {self.some_row()}")
