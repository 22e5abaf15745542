"""A cut is what a term is evaluated at: the question's groupings and conditions, as its scopes have changed them."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import NamedTuple, assert_never

from sparkcube.errors import QueryError
from sparkcube.model.fields import DATE_LEVELS, Expr, Field
from sparkcube.model.filters import Filter, in_words
from sparkcube.model.hidden import Purpose
from sparkcube.model.names import reaches
from sparkcube.model.terms import Ignoring, Move, Narrowed, PartOf, Scope, Total, Window
from sparkcube.querying.comparing import settled_expr
from sparkcube.querying.query import Key
from sparkcube.querying.rows import Rows


class Column(NamedTuple):
    name: str
    expr: Expr


@dataclass(frozen=True)
class Grouping:
    key: Key
    columns: tuple[Column, ...]
    """The key's value, and then what tells members of one name apart."""
    orders: tuple[Column, ...]

    @property
    def fields(self) -> tuple[Field, ...]:
        return tuple(dict.fromkeys(field for each in (*self.columns, *self.orders) for field in each.expr.fields))


@dataclass(frozen=True)
class Dropped:
    """Where a total took a step away, before a window that takes its own step from the cell."""

    fields: tuple[Field, ...]


Step = Grouping | Filter | Window | Dropped


@dataclass(frozen=True)
class Cut:
    steps: tuple[Step, ...] = ()
    """The outermost first. The order matters only around a window."""
    whole: "Cut | None" = None
    """The total that it is a part of, in a share."""

    @property
    def groupings(self) -> list[Grouping]:
        return [step for step in self.steps if isinstance(step, Grouping)]

    @property
    def filters(self) -> list[Filter]:
        return [step for step in self.steps if not isinstance(step, Grouping | Window | Dropped)]

    @property
    def windows(self) -> list[Window]:
        return [step for step in self.steps if isinstance(step, Window)]

    @property
    def fields(self) -> list[Field]:
        steps: list[Grouping | Filter] = [*self.groupings, *self.filters]
        return list(dict.fromkeys(field for step in steps for field in step.fields))

    @property
    def keys(self) -> list[str]:
        return [column.name for grouping in self.groupings for column in grouping.columns]

    @property
    def orders(self) -> list[str]:
        return [column.name for grouping in self.groupings for column in grouping.orders]


@dataclass(frozen=True)
class Cutter:
    rows: Rows

    def start(self, by: Iterable[Key], where: Iterable[Filter]) -> Cut:
        return self.split(Cut(tuple(map(self.rows.settled, where))), by)

    def split(self, cut: Cut, keys: Iterable[Key]) -> Cut:
        for key in keys:
            since_window = max((i for i, step in enumerate(cut.steps) if isinstance(step, Window)), default=0)
            present = next((each for each in Cut(cut.steps[since_window:]).groupings if each.key == key), None)
            if present is None:
                cut = _with(cut, self._grouping(key, cut))
            elif cut.whole and present not in cut.whole.steps:
                cut = replace(cut, whole=_with(cut.whole, present))
        return cut

    def down_to(self, cut: Cut, field: Field) -> Cut:
        """Without the groupings below an attribute, each member of which has just one of the attribute's."""
        below = [each for each in cut.groupings if self._is_above(field, each.key.field)]
        return Cut(tuple(step for step in cut.steps if step not in below), cut.whole and self.down_to(cut.whole, field))

    def has_only_rows_of(self, cut: Cut, outer: Cut) -> bool:
        """Whether each cell of a cut is one that the outer cut could show."""
        shown = self._origins(field for grouping in outer.groupings for field in grouping.fields)
        lost = self._origins(field for each in outer.filters if each not in cut.steps for field in each.fields)
        return cut.keys == outer.keys and shown.isdisjoint(lost)

    def _origins(self, fields: Iterable[Field]) -> set[str]:
        """The columns of facts that decide some fields. Fields that share one may decide each other."""
        columns = set()
        for field in fields:
            for group in (each for each in self.rows.layout.model.groups.values() if reaches(each, field)):
                exprs = group.roles[field.role].key if field.role else (group.attributes[field.attribute].expr,)
                columns |= {column.lower() for expr in exprs for _, column in expr.columns}
                columns |= self._origins(each for expr in exprs for each in expr.fields)
        return columns

    def within(self, cut: Cut, scopes: Iterable[Scope]) -> Cut:
        for scope in scopes:
            match scope:
                case Window():
                    cut = _with(cut, scope)
                case Narrowed(filters):
                    cut = _with(cut, *map(self.rows.settled, filters))
                case PartOf(total):
                    cut = replace(cut, whole=self._without(cut.whole or cut, total))
                case Total() | Ignoring():
                    cut = replace(self._without(cut, scope), whole=cut.whole and self._without(cut.whole, scope))
                case _:
                    assert_never(scope)
        return cut

    def _grouping(self, key: Key, cut: Cut) -> Grouping:
        names, field = self.rows.names, key.field
        for each in key.expr.fields:
            self.rows.layout.typed(each)
        number = next(n for n in count() if f"_k{n}" not in cut.keys)

        def companions(purpose: Purpose) -> list[Column]:
            own = names.companions(field, purpose) if field else []
            return [Column(f"_k{number}_{purpose}{i}", Expr.of(each)) for i, each in enumerate(own)]

        value = Column(f"_k{number}", settled_expr(key.expr, self.rows.layout, names))
        return Grouping(key, (value, *companions(Purpose.KEY)), tuple(companions(Purpose.ORDER)))

    def _without(self, cut: Cut, scope: Total | Ignoring) -> Cut:
        gone: list[Step] = [each for each in cut.groupings if _is_covered(each.key.expr, scope.over)]
        if isinstance(scope, Ignoring):
            gone += [each for each in cut.filters if _is_covered(Expr(each.sql, fields=each.fields), scope.over)]
            gone += [each for each in cut.windows if _covers(scope.over, each.time.date or Field(each.time.role, ""))]
        elif scope.one_level:
            gone = list(self._finest([each for each in cut.groupings if each in gone]))
        steps: list[Step] = []
        for i, step in enumerate(cut.steps):
            later = [each for each in Cut(cut.steps[i:]).windows if each not in gone]
            if step not in gone:
                steps.append(step)
            elif not isinstance(step, Window) and any(each.move in (Move.PREVIOUS, Move.ROLLING) for each in later):
                steps.append(Dropped(step.fields))
        return Cut(tuple(steps))

    def _finest(self, groupings: Sequence[Grouping]) -> list[Grouping]:
        finest = [a for a in groupings if not any(self._is_above(a.key.field, b.key.field) for b in groupings)]
        if len({each.key.expr for each in finest}) > 1:
            names = " and ".join(each.key.field.name if each.key.field else each.key.name for each in finest)
            raise QueryError(f"neither of {names} is above the other, so parent must name one, or its hierarchy.")
        return finest

    def _is_above(self, a: Field | None, b: Field | None) -> bool:
        if a is None or b is None or a.role != b.role:
            return False
        if a.base == b.base:
            return (*DATE_LEVELS, "").index(a.level) < (*DATE_LEVELS, "").index(b.level)
        hierarchies = self.rows.names.roles[a.role].hierarchies.values() if a.role else ()
        upper, lower = a._replace(role=""), b._replace(role="")
        return any(lower in levels and upper in levels[: levels.index(lower)] for levels in hierarchies)


def _with(cut: Cut, *steps: Step) -> Cut:
    return Cut((*cut.steps, *steps), cut.whole and _with(cut.whole, *steps))


def _covers(over: Collection[Field] | None, field: Field) -> bool:
    owner = field.owner
    return over is None or any(each in over for each in (owner, owner.base, Field(field.role, "")))


def _is_covered(expr: Expr, over: Collection[Field] | None) -> bool:
    covered = [field for field in expr.fields if _covers(over, field)]
    if covered and len(covered) < len(expr.fields):
        raise QueryError(
            f"{covered[0].owner.name} cannot be left out of {in_words(expr.sql)}, which has other attributes too. "
            "Give it a condition, or an entry in `by`, of its own."
        )
    return bool(covered)
