"""Gives the text of a question its meaning in one cube."""

import re
from collections.abc import Iterator, Sequence

from sqlglot import exp

from sparkcube.errors import QueryError
from sparkcube.model.fields import Expr, Field
from sparkcube.model.filters import Filter, over_attributes, parse_filters
from sparkcube.model.formula_parser import FormulaParser
from sparkcube.model.hidden import VALID_FROM, Purpose
from sparkcube.model.layout import Layout
from sparkcube.model.names import Names, reaches, visible
from sparkcube.querying.query import Drill, Key, Order, Query, Value
from sparkcube.querying.question import (
    FactsQuestion,
    Many,
    MembersQuestion,
    Parameters,
    Question,
    as_query_error,
    listed,
    sort_key,
    split_alias,
    unquoted,
)
from sparkcube.sql.expressions import ExpressionError, fill_parameters, parse
from sparkcube.sql.values import value_sql
from sparkcube.words import find, some, suggest

Asked = Question | MembersQuestion | FactsQuestion | Query | Drill


def resolve(layout: Layout, asked: Asked) -> Query | Drill:
    if isinstance(asked, Query | Drill):
        return asked
    resolver = Resolver(layout, asked.parameters)
    with as_query_error():
        if isinstance(asked, MembersQuestion):
            return resolver.members(asked)
        return resolver.drill(asked) if isinstance(asked, FactsQuestion) else resolver.query(asked)


def _is_a_name(text: str) -> bool:
    """Rather than an expression made of words, such as `not flag`."""
    if not re.fullmatch(r"[\w .`]+", text):
        return False
    try:
        return isinstance(parse(text), exp.Column)
    except ExpressionError:
        return True


class Resolver:
    def __init__(self, layout: Layout, parameters: Parameters = None) -> None:
        self.layout, self.model, self._parameters = layout, layout.model, parameters or {}
        self.names, self.parser = Names.of_cube(layout.model), FormulaParser(layout.model)

    def query(self, question: Question) -> Query:
        by, values = self.keys(question.by), tuple(dict.fromkeys(map(self.value, listed(question.measures))))
        if not values and not by:
            known = [*self.model.measures, *self.model.calculations]
            raise QueryError(f"name at least one measure.{suggest('', known)}")
        columns = tuple(key for key in self.keys(question.columns) if key not in by)
        if question.columns and not columns:
            raise QueryError("an attribute goes in `by` or in `columns`, and not in both.")
        formulas = {value.name: value.formula for value in values}
        return Query(
            values=values,
            by=by,
            where=self.where(question.where),
            having=self.parser.parse(self._filled(question.having), formulas) if question.having else None,
            order=tuple(self._order(text, values, by) for text in listed(question.order)),
            limit=question.limit,
            per=tuple(dict.fromkeys(key for text in listed(question.per) for key in self._among(text, by))),
            subtotals=question.subtotals,
            empty=question.empty,
            columns=columns,
            using=question.using,
        )

    def members(self, question: MembersQuestion) -> Query:
        by: list[Key] = []
        roles = []
        for name in listed(question.attributes):
            role = find(name, self.model.roles)
            if role and not find(name, self.names.attributes):
                roles.append(role)
                by += self.keys(self._all_of(role))
            else:
                by += self.keys(name)
        if not by:
            raise QueryError("name an attribute, a hierarchy or a dimension.")
        if question.keys:
            by += self._member_keys(list(dict.fromkeys(by)), roles)
        return Query(by=tuple(dict.fromkeys(by)), where=self.where(question.where), empty=True)

    def drill(self, question: FactsQuestion) -> Drill:
        groups, written = self.model.groups, question.measure_group
        if written is None and len(groups) > 1:
            raise QueryError(f"say which measure group's facts to show: {some(groups, 9)}.")
        group = next(iter(groups)) if written is None else find(written, groups)
        if group is None:
            raise QueryError(f"there is no measure group '{written}'.{suggest(written or '', groups)}")
        where, attributes = self.where(question.where), self.keys(question.attributes)
        fields = [field for each in (*where, *(key.expr for key in attributes)) for field in each.fields]
        if unreached := [field.name for field in dict.fromkeys(fields) if not reaches(groups[group], field)]:
            raise QueryError(f"{group} does not reach {some(unreached)}.")
        return Drill(group, where, attributes, question.limit)

    def keys(self, texts: Many | None) -> tuple[Key, ...]:
        return tuple(dict.fromkeys(key for text in listed(texts) for key in self._keys(text)))

    def where(self, text: str | None) -> tuple[Filter, ...]:
        return parse_filters(self._filled(text), self._field) if text and text.strip() else ()

    def value(self, text: str) -> Value:
        formula, alias = split_alias(text)
        known = find(unquoted(text), [*self.model.measures, *self.model.calculations])
        if known or (alias is None and re.fullmatch(r"[\w ]+|`[^`]+`", text.strip())):
            name = self.parser.name(unquoted(text))
            return Value(name.name, name)
        return Value(alias or text, self.parser.parse(self._filled(formula)))

    def _keys(self, text: str) -> list[Key]:
        """An attribute with the levels above it, the levels of a hierarchy, or one expression."""
        try:
            levels = self.names.levels(text)
        except ExpressionError:
            written, alias = split_alias(text)
            if alias is None and _is_a_name(text):
                raise
            expr = over_attributes(self._filled(written), self._field)
            if not expr.fields:
                raise ExpressionError(f"'{written}' has no attribute to group by.") from None
            key = Key(alias or text.strip(), expr)
            return [*self.keys(written)[:-1], key] if key.field and _is_a_name(written) else [key]
        return [Key.of(self.layout.typed(field)) for field in levels]

    def _among(self, text: str, by: Sequence[Key]) -> list[Key]:
        """As `_keys`, under the names that they have in `by`."""
        named, meant = {key.name: key for key in by}, {key.expr: key for key in by}
        if found := find(unquoted(text), named):
            return [named[found]]
        return [meant.get(key.expr, key) for key in self._keys(text)]

    def _order(self, text: str, values: Sequence[Value], by: Sequence[Key]) -> Order:
        name, descending = sort_key(text)
        formulas, keys = {value.name: value.formula for value in values}, {key.name: key for key in by}
        if found := find(name, formulas):
            return Order(formulas[found], descending)
        if find(name, [*self.model.measures, *self.model.calculations]):
            return Order(self.parser.name(name), descending)
        if found := find(name, keys):
            return Order(keys[found], descending)
        field = self.names.field(name) if "." in name or find(name, self.names.attributes) else None
        key = next((key for key in by if field and key.field == field), None)
        if key is None:
            raise QueryError(
                f"cannot order by '{name}', which is not in the answer.{suggest(name, [*formulas, *keys])}"
            )
        return Order(key, descending)

    def _all_of(self, role: str) -> list[str]:
        dimension = self.model.roles[role]
        levels = {level.name for hierarchy in dimension.hierarchies.values() for level in hierarchy}
        return [f"{role}.{n}" for n in (*dimension.hierarchies, *visible(dimension.attributes)) if n not in levels]

    def _member_keys(self, by: Sequence[Key], roles: Sequence[str]) -> Iterator[Key]:
        """Those of the attributes that have a `key`, and of whole dimensions."""
        owners = [(key.name, self.names.companions(key.field, Purpose.KEY)) for key in by if key.field]
        owners += [(role, [Field(role, name) for name in self.model.roles[role].key]) for role in roles]
        for name, fields in owners:
            for i, field in enumerate(fields, 1):
                yield Key(f"{name}_key{i if fields[1:] else ''}", Expr.of(field))
        for role in roles:
            if self.model.roles[role].is_dated:
                yield Key(f"{role}_valid_from", Expr.of(Field(role, VALID_FROM)))

    def _field(self, parts: list[str]) -> Field:
        return self.layout.typed(self.names.field(parts))

    def _filled(self, text: str) -> str:
        def value(name: str) -> str:
            if name not in self._parameters:
                raise ExpressionError(f"the parameter :{name} has no value.{suggest(name, self._parameters)}")
            return value_sql(self._parameters[name])

        return fill_parameters(text, value)
