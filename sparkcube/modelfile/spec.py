"""The shape of a model file. `load` gives the names in it their meaning."""

from datetime import date
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, model_validator
from pydantic_core import PydanticCustomError


def _short(key: str, written: Any) -> BeforeValidator:
    """Lets a mapping be written as the value of its main key."""
    return BeforeValidator(lambda v: v if isinstance(v, dict) else {key: v}, json_schema_input_type=written)


def _word() -> BeforeValidator:
    return BeforeValidator(lambda v: v.strip().lower() if isinstance(v, str) else v)


Names = Annotated[
    list[str], BeforeValidator(lambda v: v if isinstance(v, list) else [v], json_schema_input_type=str | list[str])
]


class Spec(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, str_strip_whitespace=True)

    @model_validator(mode="before")
    @classmethod
    def _ignore_case(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        folded = {str(key).lower(): value for key, value in data.items()}
        return folded if len(folded) == len(data) else data


class SourceSpec(Spec):
    """A path (it has a slash), a catalog name, or a mapping."""

    location: str = ""
    path: str = ""
    table: str = ""
    format: Annotated[str, _word()] = "delta"
    options: dict[str, str | bool] = {}
    push: bool = False
    pushed_as: str = ""


SourceLike = Annotated[SourceSpec, _short("location", str | SourceSpec)]


class RuleSpec(Spec):
    """What to do about one kind of key error. The limit is a number of rows or a share such as 1%."""

    action: Annotated[Literal["convert", "discard", "fail"], _word()] = "convert"
    limit: Annotated[
        str,
        Field(pattern=r"^(\d+|\d+(\.\d+)? ?%)?$"),
        BeforeValidator(lambda v: v, json_schema_input_type=int | str),
    ] = ""


RuleLike = Annotated[RuleSpec, _short("action", Literal["convert", "discard", "fail"] | RuleSpec)]


class ErrorsSpec(Spec):
    """Error configuration. The nearest one to a link counts: link, measure group, dimension, cube."""

    key_not_found: RuleLike | None = None
    null_key: RuleLike | None = None
    duplicate_key: RuleLike | None = None


def _not_a_number(value: Any) -> Any:
    if isinstance(value, int | float):
        raise PydanticCustomError("unquoted_format", 'YAML reads this as a number. Put it in quotes, as in "0.00"')
    return value


# A space at its end can count, as in `0.00_ `.
Format = Annotated[str, StringConstraints(strip_whitespace=False), BeforeValidator(_not_a_number)]


class Described(Spec):
    """A Spark SQL expression."""

    expr: str
    description: str = ""
    format: Format = Field("", description="An Excel format such as #,##0.00, or a name such as Currency.")


class AttributeSpec(Described):
    key: Names = []
    order_by: Names = []
    rigid: bool = False


class MeasureSpec(Described):
    over_time: Annotated[Literal["", "first", "last", "average"], _word()] = ""
    time: str = ""


AttributeLike = Annotated[AttributeSpec, _short("expr", str | AttributeSpec)]


class JoinSpec(Spec):
    """An outer table of a snowflake. `keys` maps our column to its column."""

    source: SourceLike
    keys: Annotated[dict[str, str], Field(min_length=1)]


class UnknownSpec(Spec):
    name: str = "Unknown"
    visible: bool = True


class DimensionSpec(Spec):
    source: SourceLike
    key: Annotated[Names, Field(min_length=1)]
    joins: dict[str, JoinSpec] = {}
    attributes: dict[str, AttributeLike] = {}
    hierarchies: dict[str, Annotated[list[str], Field(min_length=1)]] = {}
    valid_from: str = ""
    valid_to: str = ""
    errors: ErrorsSpec = ErrorsSpec()
    unknown: Annotated[UnknownSpec, _short("name", str | UnknownSpec)] = UnknownSpec()
    rising_key: bool = False
    interval_minutes: Annotated[float, Field(ge=0)] = 0
    description: str = ""


class LinkSpec(Spec):
    """The foreign key, as a column or a list, or a mapping."""

    key: Annotated[Names, Field(min_length=1)]
    dimension: str = ""
    via: str = ""
    to: Names = []
    grain: Names = []
    at: str = ""
    errors: ErrorsSpec = ErrorsSpec()


class BatchIdsSpec(Spec):
    inserted: str
    updated: str = ""


class AggregationSpec(Spec):
    """A list of attributes, or every subset (`cube`) or prefix (`rollup`) of one."""

    attributes: Names = []
    cube: Names = []
    rollup: Names = []


class FreezeSpec(Spec):
    """The partitions that keep their cells: those before a partition's name, or all but the newest few."""

    before: Annotated[
        str, BeforeValidator(lambda v: str(v) if isinstance(v, date) else v, json_schema_input_type=str | int)
    ] = ""
    keep_open: Annotated[int, Field(ge=1, strict=True)] | None = None


class GroupSpec(Spec):
    source: SourceLike
    filter: str = ""
    dimensions: dict[str, Annotated[LinkSpec, _short("key", str | list[str] | LinkSpec)]] = {}
    attributes: dict[str, AttributeLike] = {}
    partition_by: Names = []
    batch_ids: Annotated[BatchIdsSpec, _short("inserted", str | BatchIdsSpec)] | None = None
    measures: dict[str, Annotated[MeasureSpec, _short("expr", str | MeasureSpec)]] = {}
    aggregations: list[Annotated[AggregationSpec, _short("attributes", str | list[str] | AggregationSpec)]] | None = (
        None
    )
    storage: Annotated[Literal["aggregates", "detail"], _word()] = "aggregates"
    freeze: FreezeSpec | None = None
    keep_last: Annotated[int, Field(ge=1, strict=True)] | None = Field(
        None, description="Only this many of the newest partitions are kept."
    )
    errors: ErrorsSpec = ErrorsSpec()
    description: str = ""


class CheckSpec(Spec):
    """A condition on measures that every row of `by` must meet before the cube is published."""

    expect: str
    by: Names = []
    where: str = ""
    on_failure: Annotated[Literal["fail", "warn"], _word()] = "fail"
    description: str = ""


class CubeSpec(Spec):
    """A sparkcube model."""

    version: Literal[1] = 1
    name: str
    store: str
    one_driver: bool = False
    time_zone: str = "UTC"
    description: str = ""
    dimensions: dict[str, Annotated[DimensionSpec, BeforeValidator(lambda v: v, str | DimensionSpec)]] = {}
    measure_groups: dict[str, GroupSpec] = {}
    calculations: dict[str, Annotated[Described, _short("expr", str | Described)]] = {}
    checks: dict[str, Annotated[CheckSpec, _short("expect", str | CheckSpec)]] = {}
    errors: ErrorsSpec = ErrorsSpec()
