"""The state document: what is written is read back, and what is not understood is never dropped."""

import json
import shutil
from dataclasses import replace

import pytest

from sparkcube import StoreError
from sparkcube.engines.duckdb.tables import latest
from sparkcube.model.hidden import Hidden, Purpose
from sparkcube.store.documents import StateLayer, read_cube, read_dimension, write_cube, write_dimension
from sparkcube.store.protocol import require_writable
from sparkcube.store.state import DimensionState, Folder, KeyErrorKind, Staged, Tally
from tests.formats import archives
from tests.layouts import READ, built_state, layout_of

STATE = built_state(layout_of(measures={"buyers": "count(distinct buyer)", "mean": "avg(amount)"}, filter="id > 0"))


def read(document, counts=()):
    return read_cube(StateLayer(1, "token", json.dumps(document), counts), "the cube")


@pytest.fixture
def document():
    return json.loads(write_cube(STATE))


@pytest.fixture
def format_1(tmp_path):
    shutil.unpack_archive(archives("staged")[0], tmp_path)
    return json.loads(latest(str(tmp_path / "cubes/_staging/sales"), None).state.document)


def test_a_cube_and_a_dimension_come_back_as_they_were_written():
    partitions = STATE.groups["orders"].partitions
    busy = replace(
        partitions[1], errors={KeyErrorKind("a role", "null_key"): 2}, rebuild="why", blocks=True, inserted=4
    )
    groups = {"orders": replace(STATE.groups["orders"], partitions=partitions | {1: busy})}
    state = replace(STATE, groups=groups, retired=("old",), staged=Staged("base", (Folder("cells", "g", 1),)))
    dimension = DimensionState(2, {1: "a", 2: "b"}, {"": READ}, 5, 1, True, 99, ("sales",), {"sales.store": 1})

    found = read(json.loads(write_cube(state)))

    assert (found, found.staged, found.groups["orders"].read.files) == (state, state.staged, 2)
    assert read_dimension(StateLayer(1, "token", write_dimension(dimension)), "") == dimension
    hidden = [name for name in found.layout.model.dimensions["store"].attributes if isinstance(name, Hidden)]
    assert [(name.purpose, name.owner) for name in hidden] == [
        (Purpose.KNOWN, ""),
        (Purpose.KEY, ""),
        (Purpose.KEY, "region"),
    ]


def test_what_a_commit_counted_is_added_to_its_document(document):
    row = {"_group": next(iter(document["ready"])), "_partition": 1, "_rows": 2}
    tally = row | {"_aggregation": "tally", "_high": 5, "_low": -5, "_inserted": 7, "_updated": None}
    error = row | {"_aggregation": "errors", "_role": "store", "_kind": "null_key"}

    partition = read(document, [tally, error]).groups["orders"].partitions[1]

    assert (partition.tally, partition.watermark, partition.errors) == (Tally(12, 6, -4), 7, {("store", "null_key"): 2})


@pytest.mark.parametrize(
    "place",
    [(), ("groups", "orders", "partitions", 0), ("layout", "model", "groups", "orders", "roles", "store")],
    ids=["top", "partition", "model"],
)
def test_an_unknown_key_is_refused_by_name(document, place):
    holder = document
    for step in place:
        holder = holder[step]
    holder["access"] = "none"

    with pytest.raises(StoreError, match=r"does not know: .*access\. Upgrade"):
        read(document)


def test_a_migration_does_not_drop_an_unknown_key(format_1):
    next(iter(format_1["groups"]["orders"]["partitions"].values()))["unheard_of"] = True

    with pytest.raises(StoreError, match=r"does not know: .*unheard_of"):
        read(format_1)


def test_a_migration_keeps_the_name_of_a_partition_from_an_earlier_partition_by(format_1):
    first, second = format_1["groups"]["orders"]["partitions"].values()
    first |= {"values": ["web", "2026"], "label": "web/2026"}

    partitions = read(format_1).groups["orders"].partitions.values()

    assert [p.label for p in partitions] == ["web/2026", second["label"]]


def test_a_reader_feature_that_is_lacking_refuses_the_cube(document):
    with pytest.raises(StoreError, match="uses access, which this sparkcube cannot read"):
        read(document | {"reader_features": ["access"]})


def test_a_writer_feature_that_is_lacking_leaves_the_cube_to_be_read_only(document):
    state = read(document | {"writer_features": ["bridges"], "unheard_of": [1]})

    assert state.groups == STATE.groups
    with pytest.raises(StoreError, match="uses bridges, which this sparkcube can read but not keep up"):
        require_writable(state, "the cube")


@pytest.mark.parametrize("damage", [{"groups": 3}, {"format_version": None}, {"format_version": 0}])
def test_a_damaged_document_says_so(document, damage):
    with pytest.raises(StoreError, match="is damaged"):
        read(document | damage)


def test_a_number_format_that_is_now_refused_is_still_read(document):
    earlier = json.loads(json.dumps(document).replace('"format": ""', '"format": "0 units"'))

    assert read(earlier).layout.model.groups["orders"].measures["mean"].format == "0 units"
