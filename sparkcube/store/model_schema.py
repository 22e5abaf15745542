"""The resolved model in a cube's state document, key by key. A change here is a change of format."""

from typing import NotRequired

from typing_extensions import TypedDict

Field = tuple[str, str, str]
"""A role, an attribute and a date level."""


class Location(TypedDict):
    name: str
    is_path: bool


class Inbox(TypedDict):
    cube: str
    name: str


class Source(TypedDict):
    location: Location
    format: str
    identity: str
    pushed: bool
    inbox: Inbox | None


class Expr(TypedDict):
    sql: str
    columns: list[tuple[str, str]]
    fields: list[Field]


class Attribute(TypedDict):
    expr: Expr
    description: str
    format: str
    rigid: bool


class ErrorRule(TypedDict):
    action: str
    most_rows: int | None
    most_share: float | None


class Join(TypedDict):
    source: Source
    on: list[tuple[Expr, str]]


class Dimension(TypedDict):
    name: str
    source: Source
    key: list[str]
    joins: dict[str, Join]
    attributes: dict[str, Attribute]
    hierarchies: dict[str, list[Field]]
    duplicate_key: ErrorRule
    unknown_name: str
    unknown_visible: bool
    rising_key: bool
    interval_minutes: float
    description: str


class Role(TypedDict):
    name: str
    dimension: str
    key: list[Expr]
    to: list[Field]
    reach: list[Field] | None
    at: Expr | None
    via: str
    key_not_found: ErrorRule
    null_key: ErrorRule
    padded: list[int]


class MeasureState(TypedDict):
    id: str
    merge: str
    sql: str
    partners: list[str]


class Call(TypedDict):
    id: str
    function: str
    expr: Expr
    states: list[MeasureState]
    value: Expr | None
    argument: str


class Measure(TypedDict):
    formula: str
    calls: list[Call]
    over_time: str
    time: Field | None
    description: str
    format: str


class Freeze(TypedDict):
    before: str
    keep_open: int


class MeasureGroup(TypedDict):
    name: str
    source: Source
    roles: dict[str, Role]
    attributes: dict[str, Attribute]
    measures: dict[str, Measure]
    filter: Expr | None
    partition_by: list[Field]
    aggregations: list[list[Field]] | None
    inserted: Expr | None
    updated: Expr | None
    keeps_detail: bool
    description: str
    # Each comes with the feature of its name.
    freeze: NotRequired[Freeze]
    keep_last: NotRequired[int]


class Calculation(TypedDict):
    sql: str
    description: str
    format: str


class Check(TypedDict):
    expect: str
    by: list[str]
    where: str
    on_failure: str
    description: str


class Model(TypedDict):
    name: str
    store: Location
    time_zone: str
    dimensions: dict[str, Dimension]
    groups: dict[str, MeasureGroup]
    calculations: dict[str, Calculation]
    description: str
    checks: NotRequired[dict[str, Check]]


class Aggregation(TypedDict):
    id: str
    name: str
    fields: list[Field]
    value: str


class DimensionLayout(TypedDict):
    table: str
    types: dict[str, str]
    columns: dict[str, str]


class GroupLayout(TypedDict):
    types: dict[str, str]
    columns: dict[str, str]
    source_types: dict[str, str]
    aggregations: dict[str, Aggregation]
    definition: dict[str, str]
    # Each comes with the feature of its name.
    inputs: NotRequired[dict[str, str]]
    padded: NotRequired[list[str]]


class Layout(TypedDict):
    model: Model
    dimensions: dict[str, DimensionLayout]
    groups: dict[str, GroupLayout]
