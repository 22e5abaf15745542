import shutil

import pytest

import sparkcube
from sparkcube.store.schema import FORMAT_VERSION
from tests.formats import KINDS, SINCE, archives


def test_every_format_has_a_stored_cube_of_each_kind():
    wanted = {f"format-{n}-{kind}" for kind in KINDS for n in range(SINCE.get(kind, 1), FORMAT_VERSION + 1)}

    assert {archive.stem for archive in archives()} == wanted


@pytest.mark.parametrize("archive", archives(), ids=lambda archive: archive.stem)
def test_a_cube_in_any_format_opens(archive, tmp_path):
    shutil.unpack_archive(archive, tmp_path)
    cube = sparkcube.open(tmp_path / "cubes" / "sales")

    assert cube.query(["revenue", "buyers", "mean"], "store.region").to_pydict() == {
        "store_region": ["North", "Unknown"],
        "revenue": [12, 5],
        "buyers": [2, 1],
        "mean": [6, 5],
    }
    assert cube.query("so_far", "day.month")["so_far"].to_pylist() == [12, 17]
    assert cube.members("store")["store_region"].to_pylist() == ["North"]


@pytest.mark.parametrize("archive", archives("frozen"), ids=lambda archive: archive.stem)
def test_held_work_opens_over_a_frozen_partition(archive, tmp_path):
    shutil.unpack_archive(archive, tmp_path)

    held = sparkcube.open(tmp_path / "cubes" / "sales").held().query("revenue", "store.region")

    assert held.to_pydict() == {"store_region": ["North", "South", "Unknown"], "revenue": [12, 200, 5]}
