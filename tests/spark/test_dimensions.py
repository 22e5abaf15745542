"""Changes to dimensions reach exactly the partitions whose facts use them."""

import shutil
from datetime import date

import pytest

import sparkcube
from sparkcube import ProcessError
from tests.shop import APR, FEB, JAN, MAR, ORDER_COLUMNS, actions, at, order, reasons, rows, variant


def dimension_steps(run):
    return [step.action for step in run.dimensions]


@pytest.mark.parametrize(("measure", "moved"), [("count(*)", "update"), variant("max(amount)", "full")])
def test_moved_late_deleted_and_idle_members(shop, measure, moved):
    shop.write("cities", [(1, "North"), (2, "East")], {"id": "int", "region": "string"})
    shop.write(
        "stores", [(1, 1, ""), (2, 2, ""), (3, 2, ""), (4, 99, "")], {"id": "int", "city_id": "int", "note": "string"}
    )
    city = {"source": str(shop.folder / "cities"), "keys": {"city_id": "id"}}
    store = {"source": str(shop.folder / "stores"), "key": "id", "joins": {"city": city}}
    shop.model["dimensions"] = {"store": store | {"attributes": {"region": "city.region", "number": "id"}}}
    shop.group.update(dimensions={"store": "store_id"}, aggregations=[["store.region"]])
    shop.group["measures"]["other"] = measure
    may = date(2026, 5, 1)
    shop.insert(order(JAN, 10), order(FEB, 1, store=2), order(MAR, 4, store=9), order(APR, 2, store=3))
    shop.insert(order(may, 7, store=4), order(may, 1, store=None))
    run = shop.cube.process()
    assert shop.ask(by="store.region") == {"North": 10, "East": 3, "Unknown": 12}
    assert shop.ask(by="store.number", where="store.region = 'Unknown'") == {4: 7, None: 5}
    assert [(e.kind, e.rows) for e in run.key_errors] == [("key_not_found", 1), ("null_key", 1)]

    shop.sql(f"UPDATE {shop.stores} SET note = 'repainted'")
    shop.write("stores", [(5, 1, "no facts yet")])
    with shop.without_files(shop.data_files()):
        assert set(actions(shop.cube.process()).values()) == {"skip"}

    shop.sql(f"UPDATE {shop.cities} SET region = 'South' WHERE id = 1")
    shop.sql(f"DELETE FROM {shop.stores} WHERE id = 3")
    shop.write("stores", [(9, 2, "late"), (10, 2, "new")])
    shop.insert(order(JAN, 5), order(FEB, 1, store=10))
    plan = shop.cube.plan()
    run = shop.cube.process()

    assert run.steps == plan.steps
    assert actions(run) == {"2026-01": moved, "2026-02": "add", "2026-03": moved, "2026-04": moved, "2026-05": "skip"}
    assert reasons(run)["2026-01"].startswith("store 1 changed")
    assert reasons(run)["2026-03"].startswith("store 9 arrived")
    assert (
        shop.ask(by="store.region")
        == shop.ask(by="store.region", using="facts")
        == {"South": 15, "East": 6, "Unknown": 10}
    )
    assert sorted(rows(shop.cube.key_errors()), key=str) == [
        ("store", "3", "2026-04", 1, "key_not_found", "orders"),
        ("store", None, "2026-05", 1, "null_key", "orders"),
    ]


def test_a_duplicate_key_fails_unless_a_rule_says_otherwise(shop):
    shop.with_stores((1, "North", "a"), (1, "North", "differs only in what is not read"))
    shop.insert(order(JAN, 10))
    shop.cube.process()
    shop.write("stores", [(1, "South", "")])

    with pytest.raises(ProcessError, match=r"store has 1 duplicate key with different rows: 1\."):
        shop.cube.process()
    assert shop.ask(by="store.region") == {"North": 10}

    run = shop.cube.process(errors={"duplicate_key": "convert"})
    assert shop.ask(by="store.region") == {"Unknown": 10}
    assert [(e.kind, e.rows) for e in run.key_errors] == [("key_not_found", 1), ("duplicate_key", 1)]
    assert ("store", "1", None, 2, "duplicate_key", None) in rows(shop.cube.key_errors())
    shop.cube.process(errors={"duplicate_key": "discard"})
    assert shop.ask(by="store.region") == {"North": 10}


def test_namesakes_exact_keys_and_measures_over_members(shop):
    columns = {"code": "string", "line": "int", "region": "string", "city": "string", "sku": "string"}
    shop.write("stores", [("AB1", 1, "East", "Newton", "x"), ("AB1", 2, "West", "Newton", "y")], columns)
    store = {
        "source": str(shop.folder / "stores"),
        "key": ["code", "line"],
        "hierarchies": {"place": ["region", "city"]},
    }
    shop.model["dimensions"] = {"store": store | {"attributes": {name: name for name in ("region", "city", "sku")}}}
    shop.group.update(dimensions={"store": ["buyer", "store_id"]}, aggregations=[["store.city"]])
    shop.group["measures"]["skus"] = "count(distinct store.sku)"
    shop.insert(order(JAN, 10, buyer="AB1"), order(JAN, 20, buyer="AB1", store=2), order(FEB, 5, buyer="ab1"))
    shop.cube.process()
    shop.insert(order(FEB, 2, buyer="AB1 "))
    assert actions(shop.cube.process()) == {"2026-01": "skip", "2026-02": "add"}

    expected = [("East", "Newton", 10), ("Unknown", "Unknown", 7), ("West", "Newton", 20)]
    assert (
        rows(shop.cube.query("revenue", "store.city"))
        == rows(shop.cube.query("revenue", "store.city", using="facts"))
        == expected
    )
    assert sorted(row.key for row in shop.cube.key_errors().collect()) == ["AB1 , 1", "ab1, 1"]
    assert shop.ask("skus")["2026-01"] == 2

    shop.sql(f"UPDATE {shop.stores} SET sku = 'x'")
    assert actions(shop.cube.process()) == {"2026-01": "full", "2026-02": "skip"}
    assert shop.ask("skus")["2026-01"] == 1


def test_a_move_between_partitions_is_whole_even_in_a_limited_run(shop):
    shop.with_stores((1, "North", ""), (2, "North", ""), (3, "South", ""), (4, "West", ""))
    shop.group["partition_by"] = "store.region"
    shop.insert(order(JAN, 10), order(JAN, 1, store=2), order(JAN, 5, store=3), order(JAN, 2, store=4))
    shop.cube.process()
    shop.sql(f"UPDATE {shop.stores} SET region = 'South' WHERE id = 1")
    seen = []

    def look(event):
        if event.kind == "committed":
            seen.append(shop.total())

    run = shop.cube.process(partitions="North", batch_size=1, publish_each_batch=True, progress=look)

    assert actions(run) == {"North": "full", "South": "full", "West": "skip"}
    assert seen == [18, 18]
    assert shop.ask(by="store.region") == {"North": 1, "South": 15, "West": 2}


def test_cubes_share_a_dimension_and_notice_when_it_is_rebuilt(shop):
    shop.with_stores((1, "North", ""))
    shop.insert(order(JAN, 10))
    other = shop.fresh_cube(name="other")
    broken = shop.fresh_cube(
        name="broken", measure_groups={"orders": shop.group | {"source": str(shop.folder / "gone")}}
    )

    runs = sparkcube.process_all([shop.cube, broken, other])

    assert [(run.status, dimension_steps(run)) for run in runs] == [
        ("succeeded", ["skip"]),
        ("failed", []),
        ("succeeded", ["skip"]),
    ]
    [stored] = [folder for folder in (shop.folder / "cubes/_dimension").iterdir() if folder.is_dir()]
    shop.sql(f"UPDATE {shop.stores} SET region = 'South'")
    shutil.rmtree(stored)
    other.process()

    run = shop.process()

    assert (actions(run), dimension_steps(run)) == ({"2026-01": "full"}, ["skip"])
    assert "are gone" in reasons(run)["2026-01"]

    shop.sql(f"UPDATE {shop.stores} SET region = 'West'")
    shop.cube.process()
    assert shop.cube.vacuum(0).generations_removed == {}, "the other cube still uses the earlier generation"
    assert rows(other.query("revenue", "store.region", using="facts")) == [("South", 10)]
    other.process()
    assert shop.cube.vacuum().generations_removed == {}, "it could be rolled back to that"
    assert other.vacuum(0).generations_removed == {"store": 1}
    assert shop.ask(by="store.region", using="facts") == {"West": 10}


def test_add_takes_new_members_only_and_rigid_attributes_stop_an_update(shop):
    shop.with_stores((1, "North", ""), attributes={"region": {"expr": "region", "rigid": True}}, rising_key=True)
    shop.insert(order(JAN, 10), order(FEB, 5, store=2), order(MAR, 1, store=3))
    shop.cube.process()
    old_files = shop.data_files("stores")
    shop.write("stores", [(2, "East", "")])
    with shop.without_files(old_files):
        assert shop.cube.process_dimension("store", "add").reason == "1 added"

    shop.sql(f"UPDATE {shop.stores} SET region = 'South' WHERE id = 1")
    shop.write("stores", [(3, "West", "")])
    shop.cube.process(dimensions="add")
    assert shop.ask(by="store.region") == {"North": 10, "East": 5, "West": 1}

    with pytest.raises(ProcessError, match=r"store\.region is rigid, but it changed for the member 1"):
        shop.cube.process()
    assert actions(shop.process(dimensions="full")) == {"2026-01": "update", "2026-02": "skip", "2026-03": "skip"}

    shop.cube.process_dimension("store", "clear")
    assert shop.ask(by="store.region") == {"South": 10, "East": 5, "West": 1}
    assert [d.state for d in shop.cube.status().dimensions] == ["unprocessed"]


def test_an_interval_skips_a_dimension_until_keys_are_missing(shop):
    shop.with_stores((1, "North", ""), interval_minutes=60)
    shop.insert(order(JAN, 10))
    shop.cube.process()
    shop.sql(f"UPDATE {shop.stores} SET region = 'South'")
    shop.write("stores", [(2, "East", "")])
    assert [step.reason for step in shop.cube.process().dimensions] == ["processed within its interval"]
    shop.cube.process_dimension("store", "add")
    assert [d.edits_wait for d in shop.cube.status().dimensions] == [True]

    shop.write("stores", [(3, "West", "")])
    shop.insert(order(FEB, 5, store=3))
    run = shop.process()

    assert (dimension_steps(run), run.key_errors) == (["update"], [])
    assert shop.ask(by="store.region") == {"South": 10, "West": 5}


def test_key_errors_can_fail_be_limited_or_be_discarded(shop):
    shop.with_stores((1, "North", ""), unknown={"name": "n/a", "visible": False})
    shop.model["errors"] = {"key_not_found": {"action": "discard", "limit": "25%"}, "null_key": "fail"}
    shop.insert(order(JAN, 10), order(JAN, 4, store=8), order(JAN, 2, store=9), order(JAN, 1, store=None))

    with pytest.raises(ProcessError, match=r"2 rows whose store is a key that is not in the dimension, such as 8.*25%"):
        shop.cube.process(errors={"null_key": "convert"})
    with pytest.raises(ProcessError, match=r"1 row whose store is a NULL key; errors.null_key allows none"):
        shop.cube.process(errors={"key_not_found": "discard"})
    lenient = {"key_not_found": {"action": "discard", "limit": 2}, "null_key": "convert"}
    shop.cube.process(errors=lenient)

    assert rows(shop.cube.query("revenue", "store.region", subtotals=True)) == [("North", 10, 0), (None, 11, 1)]
    assert shop.ask(where="store.region = 'n/a'", using="facts") == {"2026-01": 1}
    shop.write("stores", [(8, "East", "")])
    assert [e.rows for e in shop.cube.process(errors=lenient).key_errors] == [1, 1]
    assert shop.ask(by="store.region") == {"North": 10, "East": 4}


def test_references_roles_and_members_with_a_key_and_an_order(shop):
    shop.write(
        "cities",
        [(1, "Zed", 1), (2, "Zed", 2), (3, "Abe", 3), (4, "Nil", 0)],
        {"id": "int", "name": "string", "rank": "int"},
    )
    shop.write("stores", [(1, 1), (2, 2), (3, 3)], {"id": "int", "city_id": "int"})
    name = {"expr": "name", "key": "id", "order_by": "rank"}
    shop.model["dimensions"] = {
        "store": {"source": str(shop.folder / "stores"), "key": "id"},
        "city": {"source": str(shop.folder / "cities"), "key": "id", "attributes": {"name": name}},
    }
    links = {
        "city": {"via": "store", "key": "city_id"},
        "store": "store_id",
        "home": {"dimension": "city", "key": "id"},
    }
    shop.group.update(dimensions=links, aggregations=[["city.name"], ["home.name"]])
    shop.insert(
        order(JAN, 10, id=3), order(FEB, 5, store=2, id=3), order(MAR, 1, store=3, id=1), order(MAR, 2, store=7, id=1)
    )
    run = shop.cube.process()
    assert rows(shop.cube.query("revenue", "city.name")) == [("Zed", 10), ("Zed", 5), ("Abe", 1), ("Unknown", 2)]
    assert rows(shop.cube.query("revenue", "home.name")) == [("Zed", 3), ("Abe", 15)]
    assert rows(shop.cube.members("city")) == [("Nil",), ("Zed",), ("Zed",), ("Abe",)]
    assert [(e.dimension, e.rows) for e in run.key_errors] == [("store", 1)]

    shop.sql(f"UPDATE {shop.stores} SET city_id = 3 WHERE id = 1")
    assert actions(shop.cube.process()) == {"2026-01": "update", "2026-02": "skip", "2026-03": "skip"}
    assert rows(shop.cube.query("revenue", "city.name")) == [("Zed", 5), ("Abe", 11), ("Unknown", 2)]


def test_a_type_2_dimension_moves_only_the_facts_after_the_change(shop):
    shop.write(
        "stores",
        [(1, "North", "2020-01-01", None)],
        {"id": "int", "region": "string", "since": "date", "until": "date"},
    )
    store = {"source": str(shop.folder / "stores"), "key": "id", "valid_from": "since", "valid_to": "until"}
    shop.model["dimensions"] = {"store": store | {"attributes": {"region": "region"}}}
    shop.group.update(dimensions={"store": {"key": "store_id", "at": "day"}}, aggregations=[["store.region"]])
    shop.insert(order(JAN, 10), order(FEB, 5), order(date(2019, 1, 1), 1))
    shop.cube.process()
    shop.write("stores", [(1, "South", FEB, None)])
    with pytest.raises(ProcessError, match="the periods of these keys overlap: 1"):
        shop.cube.process()

    shop.sql(f"UPDATE {shop.stores} SET until = '{FEB}' WHERE region = 'North'")
    shop.write("stores", [(1, "Old", "2019-01-01", "2020-01-01")])
    run = shop.cube.process()

    assert actions(run) == {"2019-01": "update", "2026-01": "skip", "2026-02": "update"}
    assert shop.ask(by="store.region") == {"Old": 1, "North": 10, "South": 5}


def test_a_snowflake_is_read_as_it_stood_at_one_moment(shop):
    shop.write("cities", [(1, "North")], {"id": "int", "region": "string"})
    shop.write("stores", [(1, 1)], {"id": "int", "city_id": "int"})
    city = {"source": str(shop.folder / "cities"), "keys": {"city_id": "id"}}
    store = {"source": str(shop.folder / "stores"), "key": "id", "joins": {"city": city}}
    shop.model["dimensions"] = {"store": store | {"attributes": {"region": "city.region"}}}
    shop.group.update(dimensions={"store": "store_id"}, aggregations=[["store.region"]])
    shop.write("orders", [order(JAN, 10)], ORDER_COLUMNS)

    def load():
        shop.write("cities", [(2, "South")], mode="overwrite")
        shop.write("stores", [(1, 2)], mode="overwrite")

    run = shop.cube.process(progress=at("dimension", load))

    assert run.versions == {"orders": 0, "store": 1, "store.city": 1}
    assert shop.ask(by="store.region") == {"South": 10}


def test_a_sister_cube_cannot_accept_a_change_to_a_rigid_attribute(shop):
    shop.with_stores((1, "North", ""))
    shop.insert(order(JAN, 10))
    sister = shop.fresh_cube(name="sister")
    shop.model["dimensions"]["store"]["attributes"]["region"] = {"expr": "region", "rigid": True}
    shop.cube.process()
    shop.sql(f"UPDATE {shop.stores} SET region = 'South'")
    sister.process_dimension("store", "full")

    for dimensions in ("default", "skip"):
        with pytest.raises(ProcessError, match=r"store\.region is rigid"):
            shop.cube.process(dimensions=dimensions)
    shop.model["dimensions"]["store"]["attributes"]["note"] = "note"
    with pytest.raises(ProcessError, match=r"store\.region is rigid"):
        shop.cube.process()  # nor does a new definition, which is stored in another table
    del shop.model["dimensions"]["store"]["attributes"]["note"]

    shop.sql(f"UPDATE {shop.stores} SET region = 'North'")
    assert actions(shop.process()) == {"2026-01": "skip"}
    shop.sql(f"UPDATE {shop.stores} SET region = 'West'")
    shop.cube.process_dimension("store", "full")
    assert actions(shop.process()) == {"2026-01": "update"}


def test_a_widened_varchar_and_a_respelt_attribute_do_not_stop_a_members_change(shop):
    shop.sql(f"CREATE TABLE {shop.stores} (id INT, region VARCHAR(3), note STRING) USING delta")
    shop.with_stores((1, "N", ""))
    shop.insert(order(JAN, 10))
    shop.cube.process()
    [stored] = (shop.folder / "cubes" / "_dimension").glob("d*")
    [column] = [
        name
        for name, type_ in shop.sql(f"SELECT * FROM delta.`{stored}`").dtypes
        if (name[0], type_) == ("a", "string")
    ]
    # As format 1 left it.
    limited = shop.sql(f"SELECT * FROM delta.`{stored}`").withMetadata(
        column, {"__CHAR_VARCHAR_TYPE_STRING": "varchar(3)"}
    )
    limited.write.format("delta").partitionBy("_layer").save(str(stored), mode="overwrite", overwriteSchema=True)
    shop.sql(f"ALTER TABLE {shop.stores} ALTER COLUMN region TYPE VARCHAR(30)")
    shop.sql(f"UPDATE {shop.stores} SET region = 'North by north-west'")
    shop.model["dimensions"]["store"]["attributes"] = {"Region": "region"}

    assert actions(shop.cube.process()) == {"2026-01": "update"}
    assert shop.ask(by="store.region") == {"North by north-west": 10}


def test_a_repeated_key_in_a_joined_table_is_named_with_its_table(shop):
    shop.write("cities", [(7, "North"), (7, "South"), (8, "East"), (8, "West")], {"id": "int", "region": "string"})
    shop.write("stores", [(1, 7)], {"id": "int", "city_id": "int"})
    city = {"source": str(shop.folder / "cities"), "keys": {"city_id": "id"}}
    store = {"source": str(shop.folder / "stores"), "key": "id", "joins": {"city": city}}
    shop.model["dimensions"] = {"store": store | {"attributes": {"region": "city.region"}}}

    with pytest.raises(ProcessError, match=r"joined table city, .*/cities, repeats these keys: 7\."):
        shop.cube.process_dimension("store")
