"""A laid-out model and its states, made without Spark."""

from sparkcube.model.laying_out import lay_out_dimension, lay_out_group
from sparkcube.model.layout import Layout, value_id
from sparkcube.modelfile.load import load
from sparkcube.store.keys import PartitionKey, key_parts
from sparkcube.store.state import CubeState, Generation, GroupState, Partition, Reading, Tally

READ = Reading("table", 3, 1000, files=2)


def layout_of(**changes):
    """Orders by month, with a dimension. Every column but the day is a whole number."""
    orders = {
        "source": "/lake/orders",
        "dimensions": {"store": "store_id"},
        "attributes": {"day": "day", "channel": "channel"},
        "partition_by": "day.month",
        "measures": {"revenue": "sum(amount)"},
        "aggregations": [["channel"]],
    }
    store = {"source": "/lake/stores", "key": "id", "attributes": {"region": {"expr": "region", "key": "region_id"}}}
    loaded = load(
        {
            "name": "sales",
            "store": "/cubes",
            "dimensions": {"store": store},
            "measure_groups": {"orders": orders | changes},
        }
    )
    loaded.document.raise_problems()
    model = loaded.model
    dimension, group = model.dimensions["store"], model.groups["orders"]
    dimensions = {"store": lay_out_dimension(dimension, dict.fromkeys(dimension.attributes, "int"), "UTC")}
    values = [value_id(call.value) for call in group.calls.values() if call.value]
    types = dict.fromkeys([*group.states, *values, "@channel"], "bigint") | {"@day": "date"}
    stored = lay_out_group(model, group, dimensions, dict.fromkeys(group.columns, "int"), types)
    return Layout(model, dimensions, {"orders": stored})


def month(layout, number):
    return PartitionKey(key_parts(layout, "orders"), (f"2026-{number:02}-01",))


def built_state(layout, months=3):
    """Each month has ten rows and every aggregation. Its number is its id."""
    aggregations = tuple(sorted(layout.groups["orders"].aggregations))
    partitions = {
        n: Partition(n, month(layout, n), read=READ, tally=Tally(10, n, n), aggregations=aggregations)
        for n in range(1, months + 1)
    }
    generation = Generation(layout.dimensions["store"].table, 1, "token")
    return CubeState(layout, {"store": generation}, {"orders": GroupState(READ, partitions)})
