"""A question as data: frozen, with every name resolved. An engine takes nothing else."""

from dataclasses import dataclass

from sparkcube.errors import QueryError
from sparkcube.model.fields import Expr, Field
from sparkcube.model.filters import Filter
from sparkcube.model.formulas import Formula
from sparkcube.words import fold

SUBTOTAL = "subtotal"


@dataclass(frozen=True)
class Key:
    """What rows are grouped by: an attribute, or an expression over attributes."""

    name: str
    expr: Expr

    @classmethod
    def of(cls, field: Field) -> "Key":
        return cls(field.name.replace(".", "_"), Expr.of(field))

    @property
    def field(self) -> Field | None:
        """The attribute, if it is no more than that."""
        return next((field for field in self.expr.fields if field.sql == self.expr.sql), None)


@dataclass(frozen=True)
class Value:
    name: str
    formula: Formula


@dataclass(frozen=True)
class Order:
    by: Key | Formula
    descending: bool = False


@dataclass(frozen=True)
class Query:
    """docs/querying.md explains each part."""

    values: tuple[Value, ...] = ()
    by: tuple[Key, ...] = ()
    where: tuple[Filter, ...] = ()
    having: Formula | None = None
    order: tuple[Order, ...] = ()
    limit: int | None = None
    per: tuple[Key, ...] = ()
    subtotals: bool = False
    empty: bool = False
    columns: tuple[Key, ...] = ()
    """Those whose members become columns."""
    using: str | None = None

    def __post_init__(self) -> None:
        names = (
            [key.name for key in self.by]
            + [value.name for value in self.values]
            + ([SUBTOTAL] if self.subtotals else [])
        )
        require_distinct(names)
        require_limit(self.limit)
        if self.per and (self.limit is None or not self.order):
            raise QueryError("`per` keeps the first rows of each group, so it needs `order` and `limit`.")
        if outside := [key.name for key in self.per if key not in self.by]:
            raise QueryError(f"`per` takes attributes that are in `by`, and {outside[0]} is not.")
        if outside := [each.by.name for each in self.order if isinstance(each.by, Key) and each.by not in self.by]:
            raise QueryError(f"cannot order by '{outside[0]}', which is not in the answer.")
        if not self.values and (self.columns or not (self.empty and self.by)):
            raise QueryError("name at least one measure. To list members, use `members`.")

    @property
    def formulas(self) -> list[Formula]:
        """Those that are shown, and then those that only `order` and `having` use."""
        hidden = [each.by for each in self.order if not isinstance(each.by, Key)]
        hidden += [self.having] if self.having else []
        shown = [value.formula for value in self.values]
        return [*shown, *(formula for formula in dict.fromkeys(hidden) if formula not in shown)]


@dataclass(frozen=True)
class Drill:
    """The facts behind some cells."""

    group: str
    where: tuple[Filter, ...] = ()
    attributes: tuple[Key, ...] = ()
    limit: int | None = None

    def __post_init__(self) -> None:
        require_limit(self.limit)


def require_distinct(names: list[str]) -> None:
    seen = set()
    for name in names:
        if fold(name) in seen:
            raise QueryError(f"two columns would be called {name}. Rename the measure: 'measure as other_name'.")
        seen.add(fold(name))


def require_limit(limit: int | None) -> None:
    if limit is not None and not (isinstance(limit, int) and 0 <= limit < 2**31):
        raise QueryError(f"`limit` is a number of rows, not {limit!r}.")
