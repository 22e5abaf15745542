"""A seeded random history of changes to a star. After each run every cell must equal plain SQL.

Run a long one with: python -m tests.histories STEPS [SEED]
"""

import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from datetime import date
from pathlib import Path
from unittest import mock

import pyarrow
from deltalake import DeltaTable, write_deltalake

import sparkcube
from sparkcube.lake.log import Log
from tests.routes import assert_one_answer, some_question
from tests.shop import BATCH_IDS, ORDER_COLUMNS, Shop, actions

CELLS = """
    SELECT trunc(day, 'MM'), IF(c.id IS NULL, 'Unknown', c.region), channel, {measures}
    FROM {orders} o LEFT JOIN {stores} s ON s.id = o.store_id LEFT JOIN {cities} c ON c.id = s.city_id
    WHERE {filter} GROUP BY ALL
"""
FACT_CHANGES = """append append append stream update delete merge merge_insert overwrite replace_where
    optimize cluster vacuum expire restore clone recreate rename widen by_delta_rs""".split()  # noqa: SIM905
MEMBER_CHANGES = "add_store move_store delete_store repaint_store edit_city".split()  # noqa: SIM905
MODEL_EDITS = "describe respell_region toggle_aggregation edit_measure toggle_filter toggle_storage repartition".split()  # noqa: SIM905


class History:
    """The seed's bits choose: change feed, deletion vectors, batch ids, measures, mapping, closed log, detail."""

    def __init__(self, spark, folder, seed):
        self.shop, self.random = Shop(spark, folder), random.Random(seed)
        self.feed, self.vectors, self.ids, self.subtracts, self.mapped, self.closed, detail = (
            bool(seed >> bit & 1) for bit in range(7)
        )
        self.asking = random.Random(seed)
        self.batch, self.next_id, self.rebuilt = 0, 0, False
        self.seen, self.done = Counter(), Counter()
        shop = self.shop
        shop.write("cities", [(1, "North"), (2, "South")], {"id": "int", "region": "string"})
        shop.write("stores", [(1, 1, ""), (2, 2, ""), (3, 7, "")], {"id": "int", "city_id": "int", "note": "string"})
        city = {"source": str(folder / "cities"), "keys": {"city_id": "id"}}
        store = {
            "source": str(folder / "stores"),
            "key": "id",
            "joins": {"city": city},
            "attributes": {"region": "city.region"},
        }
        shop.model["dimensions"] = {"store": store}
        shop.group.update(
            dimensions={"store": "store_id"},
            aggregations=[["store.region", "channel"], []],
            storage="detail" if detail else "aggregates",
            **(BATCH_IDS if self.ids else {}),
        )
        shop.group["measures"] |= {"mean": "avg(amount)"} | (
            {} if self.subtracts else {"top": "max(amount)", "buyers": "count(distinct buyer)"}
        )
        self.recreate()
        self.before, self.settings = {}, self.definition()

    def run(self, steps, choices=FACT_CHANGES * 2 + MEMBER_CHANGES * 2 + MODEL_EDITS):
        closed = mock.patch.object(Log, "_file", lambda log, version, extension: f"{log._root}/closed/{version}")
        with closed if self.closed else mock.patch.dict({}):
            self.check([])
            for _ in range(steps):
                changes = [self.random.choice(choices) for _ in range(self.random.choice([1, 2, 3]))]
                for change in changes:
                    self.batch += 1
                    self.done[change] += getattr(self, change)() is not False
                self.check(changes)

    def check(self, changes):
        shop, story = self.shop, f"after {changes}"
        options = self.random.choice([{}, {}, {}, {"batch_size": 2}])
        events = []
        run = shop.cube.process(allow_empty=True, progress=events.append, **options)
        assert "retry" not in [event.kind for event in events], (story, "the guard found a read that went wrong")
        measures, tables = shop.group["measures"], {name: shop.table(name) for name in ("orders", "stores", "cities")}
        query = CELLS.format(measures=", ".join(measures.values()), filter=self.filter, **tables)
        plain, reader = shop.sql(query).collect(), sparkcube.open(shop.folder / "cubes" / "sales")
        cells = reader.query(list(measures), ["day.month", "store.region", "channel"]).to_pylist()
        assert Counter(tuple(cell.values()) for cell in cells) == Counter(map(tuple, plain)), story
        level = shop.group["partition_by"]
        totals = [cell["orders"] for cell in reader.query("orders", level, using=level).to_pylist()]

        now, members = self.rows_by_partition(), self.members()
        assert totals == [now[label].total() for label in sorted(now)], story
        self.rebuilt |= self.definition() != self.settings
        for label, action in actions(run).items():
            allowed = self.allowed(self.before.get(label), now.get(label), members, changes)
            assert action in allowed, (story, label, str(run))
        unknown = sum(n for rows in now.values() for row, n in rows.items() if row[3] not in members)
        assert sum(error.rows for error in run.key_errors) == unknown, story
        self.seen.update(actions(run).values())
        self.before, self.members_before, self.rebuilt = now, members, False
        self.settings, self.indexed = self.definition(), len(shop.group["aggregations"])

    def ask(self, questions):
        """Returns how many answers were compared."""
        shop = self.shop
        reader, measures = sparkcube.open(shop.folder / "cubes" / "sales").snapshot(), list(shop.group["measures"])
        return sum(assert_one_answer(shop.cube, reader, some_question(self.asking, measures)) for _ in range(questions))

    def allowed(self, old, new, members, changes):
        """The actions that are no more work than the change needs."""
        if not new:
            return {"drop"}
        if not old or self.rebuilt or old - new:
            return {"full"}

        def moved(rows):
            return any(members.get(row[3], "none") != self.members_before.get(row[3], "none") for row in rows)

        for_members = "update" if self.subtracts else "full"
        if self.shop.group["storage"] == "detail" and not new - old:
            for_members = "index"
        unmoved = "skip" if len(self.shop.group["aggregations"]) == self.indexed else "index"
        least = {for_members} if moved(old) else {"add" if new - old else unmoved}
        if moved(new):
            least.add(for_members)
        # New rows that were mixed into old files can be told from the old ones only while the log's files can be read.
        blurring = {"vacuum", "expire", "rename"}
        if self.vectors:
            blurring |= {"update", "delete", "merge", "restore", "replace_where"}
        mixing = {"optimize", "cluster", "update", "delete", "merge", "overwrite", "restore", "replace_where"}
        if (self.closed or blurring & set(changes)) and mixing & set(changes) and new - old:
            least.add("full")
        return least

    def definition(self):
        """What of the model a rebuild follows from."""
        return [str(self.shop.group.get(part)) for part in ("measures", "filter", "storage", "partition_by")]

    @property
    def filter(self):
        return self.shop.group.get("filter", "true")

    def rows_by_partition(self):
        ids = ", inserted, updated" if self.ids else ""
        buyer = "" if self.subtracts else ", buyer"
        partitions = {}
        for row in self.shop.sql(
            f"SELECT day, amount, channel, store_id{buyer}{ids} FROM {self.shop.orders} WHERE {self.filter}"
        ).collect():
            label = f"{row.day:%Y-%m}" if self.shop.group["partition_by"] == "day.month" else str(row.day)
            partitions.setdefault(label, Counter())[tuple(row)] += 1
        return partitions

    def members(self):
        shop = self.shop
        return dict(
            shop.sql(
                f"SELECT s.id, c.region FROM {shop.stores} s LEFT JOIN {shop.cities} c ON c.id = s.city_id"
            ).collect()
        )

    def new_rows(self, month=None, n=None):
        pick, rows = self.random.choice, []
        for _ in range(n or pick([1, 2, 4])):
            self.next_id += 1
            day = date(2026, month or pick(range(1, 6)), pick([1, 28]))
            rows.append(
                (
                    self.next_id,
                    day,
                    pick([None, 1, 5, -5, 40]),
                    pick(["web", "shop", None]),
                    pick([1, 2, 3, 4, 5, None]),
                    pick("pqr"),
                    self.batch,
                    None,
                )
            )
        return rows

    def some_row(self):
        return f"id % 7 = {self.random.randrange(7)}"

    def sql(self, text):
        self.shop.sql(text.replace("ORDERS", self.shop.orders)).collect()

    def append(self):
        self.shop.insert(*self.new_rows())

    def stream(self):
        shop, name = self.shop, f"queue{self.batch}"
        shop.write(name, self.new_rows(), shop.columns["orders"])
        stream = (
            shop.spark.readStream.format("delta")
            .load(str(shop.folder / name))
            .writeStream.format("delta")
            .trigger(availableNow=True)
        )
        stream.option("checkpointLocation", str(shop.folder / f"{name}.mark")).start(
            str(shop.folder / "orders")
        ).awaitTermination()

    def update(self):
        change = self.random.choice(["amount = amount + 1", "day = add_months(day, 1)", "store_id = 2", "id = id"])
        self.sql(
            f"UPDATE ORDERS SET {change}, updated = {self.random.choice([self.batch, 'updated'])} WHERE "
            f"{self.some_row()}"
        )

    def delete(self):
        self.sql(
            "DELETE FROM ORDERS WHERE "
            f"{self.random.choice([self.some_row(), f'month(day) = {self.random.randrange(1, 7)}'])}"
        )

    def merge(self, matched="WHEN MATCHED THEN UPDATE SET amount = 3, updated = n.inserted"):
        rows = self.new_rows(n=3)
        rows[0] = (self.random.randrange(1, rows[0][0]), *rows[0][1:])
        self.shop.frame(self.shop.columns["orders"], rows).createOrReplaceTempView("news")
        self.sql(f"MERGE INTO ORDERS o USING news n ON o.id = n.id {matched} WHEN NOT MATCHED THEN INSERT *")

    def merge_insert(self):
        self.merge("")

    def overwrite(self):
        self.shop.insert(
            *map(tuple, self.shop.sql(f"SELECT * FROM {self.shop.orders}").collect()),
            *self.new_rows(),
            mode="overwrite",
        )

    def replace_where(self):
        month = self.random.randrange(1, 6)
        self.shop.insert(
            *self.new_rows(month),
            mode="overwrite",
            replaceWhere=f"day >= '2026-0{month}-01' AND day <= '2026-0{month}-28'",
        )

    def optimize(self):
        self.sql("OPTIMIZE ORDERS")

    def cluster(self):
        if self.partitioned or self.cloned:
            return False
        self.sql("ALTER TABLE ORDERS CLUSTER BY (day)")
        self.plain = False
        return self.optimize()

    def vacuum(self):
        self.shop.vacuum()
        self.oldest = self.version()

    def expire(self):
        self.shop.expire_log()
        self.oldest = self.version()

    def restore(self):
        if self.version() == self.oldest:
            return False
        return self.sql(f"RESTORE ORDERS TO VERSION AS OF {self.random.randrange(self.oldest, self.version())}")

    def clone(self):
        """The table becomes a shallow clone of a copy of itself."""
        copy = self.shop.folder / f"copy{self.batch}"
        columns = ", ".join(f"{name} {type_}" for name, type_ in self.shop.columns["orders"].items())
        self.sql(f"CREATE TABLE delta.`{copy}` ({columns}) USING delta TBLPROPERTIES ({self.properties})")
        self.sql(f"INSERT INTO delta.`{copy}` SELECT * FROM ORDERS")
        shutil.rmtree(self.shop.folder / "orders")
        self.sql(f"CREATE TABLE ORDERS SHALLOW CLONE delta.`{copy}`")
        self.rebuilt, self.oldest, self.plain, self.partitioned, self.cloned = True, 0, False, False, True

    def recreate(self):
        shutil.rmtree(self.shop.folder / "orders", ignore_errors=True)
        self.partitioned, self.cloned = self.random.random() < 0.5, False
        self.shop.columns["orders"] = ORDER_COLUMNS
        columns = ", ".join(f"{name} {type_}" for name, type_ in ORDER_COLUMNS.items())
        self.sql(
            f"CREATE TABLE ORDERS ({columns}) USING delta {'PARTITIONED BY (channel)' * self.partitioned} "
            f"TBLPROPERTIES ({self.properties})"
        )
        self.shop.insert(*self.new_rows(n=14))
        self.rebuilt, self.oldest, self.plain = True, 1, not (self.mapped or self.vectors)

    def rename(self):
        if not self.mapped:
            return False
        self.sql("ALTER TABLE ORDERS RENAME COLUMN amount TO spare")
        self.sql("ALTER TABLE ORDERS RENAME COLUMN spare TO amount")
        self.oldest = self.version()
        return None

    def widen(self):
        if self.shop.columns["orders"]["amount"] == "bigint":
            return False
        self.sql("ALTER TABLE ORDERS SET TBLPROPERTIES ('delta.enableTypeWidening' = 'true')")
        self.sql("ALTER TABLE ORDERS ALTER COLUMN amount TYPE bigint")
        self.shop.columns["orders"] = ORDER_COLUMNS | {"amount": "bigint"}
        self.rebuilt, self.oldest, self.plain = True, self.version(), False
        return None

    def by_delta_rs(self):
        if not self.plain:
            return False
        path = self.shop.folder / "orders"
        rows = [dict(zip(ORDER_COLUMNS, row, strict=True)) for row in self.new_rows()]
        return write_deltalake(
            path, pyarrow.Table.from_pylist(rows, pyarrow.schema(DeltaTable(path).schema().to_arrow())), mode="append"
        )

    def add_store(self):
        missing = sorted({1, 2, 3, 4, 5, 6} - self.members().keys())
        return bool(missing) and self.shop.write(
            "stores", [(self.random.choice(missing), self.random.choice([1, 2]), "")]
        )

    def move_store(self):
        self.sql(
            f"UPDATE {self.shop.stores} SET city_id = {self.random.choice([1, 2, 7])} WHERE id = "
            f"{self.random.randrange(1, 6)}"
        )

    def delete_store(self):
        self.sql(f"DELETE FROM {self.shop.stores} WHERE id = {self.random.randrange(2, 6)}")

    def repaint_store(self):
        self.sql(f"UPDATE {self.shop.stores} SET note = '{self.batch}'")

    def edit_city(self):
        self.sql(
            f"UPDATE {self.shop.cities} SET region = '{self.random.choice(['North', 'South', 'East'])}' WHERE "
            f"id = {self.random.choice([1, 2])}"
        )

    def describe(self):
        self.shop.group["description"] = f"as of batch {self.batch}"

    def respell_region(self):
        store = self.shop.model["dimensions"]["store"]
        store["attributes"] = {name.swapcase(): expr for name, expr in store["attributes"].items()}

    def toggle_aggregation(self):
        """It has no attribute that the others lack, so the distinct values stay as they are."""
        aggregations = self.shop.group["aggregations"]
        aggregations[2:] = [] if aggregations[2:] else [["store.region"]]

    def edit_measure(self):
        self.shop.group["measures"]["revenue"] = f"sum(amount + {self.batch})"

    def toggle_filter(self):
        if not self.shop.group.pop("filter", None):
            self.shop.group["filter"] = "amount IS NULL OR amount <> 5"

    def toggle_storage(self):
        self.shop.group["storage"] = "aggregates" if self.shop.group["storage"] == "detail" else "detail"

    def repartition(self):
        group = self.shop.group
        group["partition_by"] = "day.day" if group["partition_by"] == "day.month" else "day.month"

    @property
    def properties(self):
        values = {
            "enableChangeDataFeed": self.feed,
            "enableDeletionVectors": self.vectors,
            "columnMapping.mode": "name" if self.mapped else "none",
        }
        return ", ".join(f"'delta.{key}' = '{str(value).lower()}'" for key, value in values.items())

    def version(self):
        return max(int(file.stem) for file in (self.shop.folder / "orders" / "_delta_log").glob("0*.json"))


def main(steps, first_seed=0):
    from tests.conftest import SMALL_DATA
    from tests.operated import OperatedHistory

    spark, seen, done, start = sparkcube.local_spark(SMALL_DATA), Counter(), Counter(), time.monotonic()
    # Histories of 20 steps, under seeds that vary every option. Every other one has an operator.
    for n in range(first_seed, first_seed + max(steps // 20, 1)):
        with tempfile.TemporaryDirectory() as folder:
            history = (History if n % 2 else OperatedHistory)(spark, Path(folder), seed := n * 91 % 128 + 128 * n)
            print(f"history {n}, seed {seed}", flush=True)
            history.run(min(steps, 20))
            if n % 2:
                print(f"{history.ask(20)} answers to 20 questions agree", flush=True)
            seen, done = seen + history.seen, done + history.done
    print(f"{steps} steps in {time.monotonic() - start:.0f} s\nchanges: {dict(done)}\nactions: {dict(seen)}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
