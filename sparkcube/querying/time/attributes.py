"""Which attributes are computed from a date alone, and their SQL given just that date."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from sqlglot import exp

from sparkcube.model.dimensions import Role
from sparkcube.model.fields import Expr, Field
from sparkcube.model.names import Names, at_level
from sparkcube.sql.comparisons import Use, uses_of
from sparkcube.sql.expressions import parse
from sparkcube.sql.substituting import replace_words

_PLACE = "_sparkcube_date"


class Kind(Enum):
    OTHER = auto()
    """It has nothing to do with the date, or it tells the time of day."""
    DATE = auto()
    INSTANT = auto()
    """A timestamp, of which only the day is known."""
    UNCLEAR = auto()
    """It comes from the same columns as the date, in a way that cannot be followed."""


@dataclass(frozen=True)
class Derived:
    kind: Kind
    expr: Expr = Expr("NULL")  # noqa: RUF009
    """Over a list of days."""


@dataclass(frozen=True)
class Anchor:
    """An expression of a fact or a dimension, whose value a list of days has."""

    owner: str
    """The role of the dimension, or empty for the fact."""
    written: Expr
    value: Expr
    exact: bool = True
    """If not, `value` is only the day of it."""

    def with_its_column(self) -> list["Anchor"]:
        """The day of a column tells that much of the column too."""
        tree = parse(self.written.sql).unnest()
        is_day = isinstance(tree, exp.Cast | exp.TsOrDsToDate | exp.Date) and not tree.args.get("format")
        if not (is_day and isinstance(tree.this, exp.Column) and _uses(self.written, tree.this) == {Use.DAY}):
            return [self]
        return [self, Anchor(self.owner, Expr(tree.this.sql("spark"), self.written.columns), self.value, exact=False)]


def link_of(role: Role, names: Names) -> Anchor | None:
    """What a role is linked by, if that is one expression."""
    if len(role.key) != 1:
        return None
    written = names.attribute(role.key[0].fields[0]).expr if role.via else role.key[0]
    return Anchor(role.via, written, Expr(role.to[0].sql, fields=role.to))


def derive(field: Field, expr: Expr, anchors: Sequence[Anchor]) -> Derived:
    """`expr` is that of the field's attribute."""
    anchors = [anchor for anchor in anchors if reads_only(field.role, expr, anchor)]
    for anchor in anchors:
        sql = replace_words(expr.sql, anchor.written.sql, _PLACE)
        if any(column.name != _PLACE for column in parse(sql).find_all(exp.Column)):
            continue
        sql = at_level(sql if sql == _PLACE else f"({sql})", field.level)
        found = Expr(replace_words(sql, _PLACE, anchor.value.sql), fields=anchor.value.fields)
        uses = {Use.DAY} if anchor.exact else uses_of(sql, _PLACE)
        if uses == {Use.DAY}:
            return Derived(Kind.DATE, found)
        if uses == {Use.CLOCK}:
            return Derived(Kind.OTHER)
        if sql == _PLACE:
            return Derived(Kind.INSTANT, found)
    return Derived(Kind.UNCLEAR if anchors and not tells_the_time(expr) else Kind.OTHER)


def reads_only(owner: str, expr: Expr, anchor: Anchor) -> bool:
    """Whether an expression reads some of the anchor's columns, and no others."""
    ours, its = ({(table, column.lower()) for table, column in each.columns} for each in (expr, anchor.written))
    return owner == anchor.owner and bool(ours) and ours <= its


def tells_the_time(expr: Expr) -> bool:
    return all(_uses(expr, column) == {Use.CLOCK} for column in parse(expr.sql).find_all(exp.Column))


def _uses(expr: Expr, column: exp.Expr) -> set[Use]:
    return uses_of(replace_words(expr.sql, column.sql("spark"), _PLACE), _PLACE)
