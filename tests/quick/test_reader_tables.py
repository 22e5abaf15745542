"""The reader finds a cube wherever it is kept, and notices whatever replaces it."""

import shutil

import pyarrow
import pyarrow.compute
import pytest
from deltalake import DeltaTable, write_deltalake

import sparkcube
from tests.formats import STORED


def unpack(folder, kind="detail"):
    shutil.unpack_archive(STORED / f"format-1-{kind}.zip", folder)
    return folder / "cubes" / "sales"


@pytest.mark.parametrize("name", ["a%20b", "a%2Fb", "a%25b", "100%", "a#b", "a?b", "a b", "été", "é %20#?"])
def test_a_cube_and_its_dimensions_open_in_a_folder_of_any_name(tmp_path, name):
    cube = unpack(tmp_path / name)
    (tmp_path / "link").symlink_to(tmp_path / name)

    for path in (cube, cube.as_uri(), tmp_path / "link" / "cubes" / "sales"):
        reader = sparkcube.open(path)
        assert reader.query("revenue", "store.region")["revenue"].to_pylist() == [12, 5]
        assert reader.members("store")["store_region"].to_pylist() == ["North"]


def test_a_folder_with_an_escape_is_not_taken_for_its_decoded_neighbour(tmp_path):
    unpack(tmp_path / "a b")
    (tmp_path / "a%20b" / "cubes" / "sales").mkdir(parents=True)

    with pytest.raises(sparkcube.StoreError, match=r"there is no cube at .*a%20b"):
        sparkcube.open(tmp_path / "a%20b" / "cubes" / "sales")


def test_a_backup_that_grows_to_the_same_version_is_read_anew(tmp_path):
    cube = unpack(tmp_path)
    shutil.copytree(cube, tmp_path / "backup")
    multiply_revenue(cube, 2)
    reader = sparkcube.open(cube)
    assert reader.query("revenue")["revenue"].to_pylist() == [34]

    shutil.rmtree(cube)
    shutil.copytree(tmp_path / "backup", cube)
    multiply_revenue(cube, 3)

    assert reader.query("revenue")["revenue"].to_pylist() == [51]


def multiply_revenue(cube, times):
    """One commit, which appends copies of the cells."""
    cells = DeltaTable(cube).to_pyarrow_dataset().to_table(filter=pyarrow.compute.field("_layer") == "cells")
    write_deltalake(cube, pyarrow.concat_tables([cells] * (times - 1)), mode="append")
