"""Brings a state document from each released format to the next.

A migration edits plain JSON and uses no working class, so that it means the same for ever. It leaves keys that it does
not know in place, for the schema to refuse. The table itself changes only with the next commit.
"""

from collections.abc import Callable
from typing import Any

Document = dict[str, Any]


def _cube_1_to_2(cube: Document) -> None:
    cube |= {"reader_features": [], "writer_features": []}
    _model_1_to_2(cube["layout"]["model"])
    earlier = cube["shared"]
    shared = cube["shared"] = {"parts": [], "readings": [], "aggregations": []}

    def position(kind: str, value: object) -> int:
        if value not in shared[kind]:
            shared[kind].append(value)
        return int(shared[kind].index(value))

    for name, group in cube["groups"].items():
        parts = _key_parts_in_1(cube["layout"], name)
        group["read"] = _reading_1_to_2(group["read"])
        group["partitions"] = list(group["partitions"].values())
        for partition in group["partitions"]:
            label, own, read = partition.pop("label"), parts, _reading_1_to_2(earlier[partition["read"]])
            if parts is None or len(parts) != len(partition["values"]):
                # It is left from an earlier model and waits to be dropped, so its name is all that is needed.
                own, partition["values"] = [{"column": "", "type": "string", "level": "", "hidden": False}], [label]
            partition["parts"] = position("parts", own)
            partition["read"] = None if read is None else position("readings", read)
            partition["aggregations"] = position("aggregations", earlier[partition["aggregations"]])
            partition["errors"] = [
                {"kind": key.partition(" ")[0], "role": key.partition(" ")[2], "rows": rows}
                for key, rows in partition["errors"].items()
            ]


def _model_1_to_2(model: Document) -> None:
    for group in model["groups"].values():
        group["source"]["inbox"] = None
        for role in group["roles"].values():
            role["padded"] = []
    for dimension in model["dimensions"].values():
        for table in (dimension, *dimension["joins"].values()):
            table["source"]["inbox"] = None


def _key_parts_in_1(layout: Document, name: str) -> list[Document] | None:
    """Each field of `partition_by`, followed by its keys. None for a group that has left the model."""
    if name not in layout["groups"]:
        return None
    group, stored, parts = layout["model"]["groups"][name], layout["groups"][name], []
    for role, attribute, level in group["partition_by"]:
        owner = layout["model"]["dimensions"][group["roles"][role]["dimension"]] if role else group
        keys = [key for key in owner["attributes"] if key.startswith(f"{attribute}#key") and not level]
        for each in (attribute, *keys):
            alias = "@" + ".".join(filter(None, (role, each, level)))
            column, type_ = stored["columns"][alias], stored["types"][alias]
            parts.append({"column": column, "type": type_, "level": level, "hidden": each != attribute})
    return parts


def _dimension_1_to_2(dimension: Document) -> None:
    dimension |= {"reader_features": [], "writer_features": [], "accepted": {}}
    dimension["read"] = {join: _reading_1_to_2(reading) for join, reading in dimension["read"].items()}


def _reading_1_to_2(reading: Document | None) -> Document | None:
    return None if reading is None else reading | {"files": None}


Migrations = dict[int, Callable[[Document], None]]
"""By the format that each starts from."""

CUBE: Migrations = {1: _cube_1_to_2}
DIMENSION: Migrations = {1: _dimension_1_to_2}
