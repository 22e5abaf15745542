"""What a dotted name means, in a model or a question."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from sparkcube.model.cube import Model
from sparkcube.model.dimensions import Dimension
from sparkcube.model.fields import DATE_LEVELS, Attribute, Field
from sparkcube.model.groups import MeasureGroup
from sparkcube.model.hidden import KNOWN, Hidden, Purpose, serving
from sparkcube.sql.expressions import ExpressionError
from sparkcube.words import Spellings, find, suggest

DERIVED_LEVELS = {"day": DATE_LEVELS, "month": ("year", "quarter", "month"), "quarter": ("year", "quarter")}


class UnknownNameError(ExpressionError):
    def __init__(self, message: str, name: str) -> None:
        super().__init__(message)
        self.name = name


@dataclass(frozen=True)
class Names:
    """The attributes in sight: those of one measure group, or of the whole cube."""

    owner: str
    roles: Mapping[str, Dimension]
    attributes: Mapping[str, Attribute]

    @classmethod
    def of_group(cls, dimensions: Mapping[str, Dimension], group: MeasureGroup) -> "Names":
        return cls(group.name, {name: dimensions[r.dimension] for name, r in group.roles.items()}, group.attributes)

    @classmethod
    def of_cube(cls, model: Model) -> "Names":
        return cls(model.name, model.roles, {n: a for g in model.groups.values() for n, a in g.attributes.items()})

    def field(self, name: str | list[str]) -> Field:
        """One attribute, without the levels above it."""
        parts = split(name)
        role = find(parts[0], self.roles)
        own = find(parts[0], self._own_names)
        if own and (not role or len(parts) == 1 or (len(parts) == 2 and find(parts[1], DATE_LEVELS))):
            shadowed = role and len(parts) == 2 and find(parts[1], self.roles[role].attribute_names)
            if not shadowed:
                return _with_level(Field("", own), parts[1:])
        if not role:
            everything = [*visible(self.attributes), *self.roles]
            if len(parts) == 1:
                everything += [f"{r}.{a}" for r, d in self.roles.items() for a in visible(d.attributes)]
                everything = [n for n in everything if find(parts[0], n.split(".")[1:])] or everything
            kind = "attribute" if len(parts) == 1 else "dimension or attribute"
            advice = f" Did you mean '{everything[0]}'?" if len(everything) == 1 else suggest(parts[0], everything)
            raise UnknownNameError(f"{self.owner} has no {kind} '{parts[0]}'.{advice}", parts[0])
        return member_field(role, self.roles[role], parts[1:])

    def levels(self, name: str | list[str]) -> tuple[Field, ...]:
        """An attribute after the levels above it, or all the levels of a hierarchy."""
        parts = split(name)
        if hierarchy := self.hierarchy(parts):
            return hierarchy
        field = self.field(parts)
        if not field.role:
            return (field,)
        paths = {
            hierarchy: levels[: levels.index(field) + 1]
            for hierarchy in self.roles[field.role].hierarchies
            if field in (levels := self._levels_of(field.role, hierarchy))
        }
        if len(parts) > 2 and (chosen := find(parts[1], paths)):
            return paths[chosen]
        if len(set(paths.values())) > 1:
            choices = " or ".join(f"'{field.role}.{h}.{field._replace(role='').name}'" for h in paths)
            raise ExpressionError(f"{field.name} has different parents in two hierarchies. Write {choices}.")
        return next(iter(paths.values()), (field,))

    def hierarchy(self, name: str | list[str]) -> tuple[Field, ...] | None:
        parts = split(name)
        role = find(parts[0], self.roles) if len(parts) == 2 else None
        if not role or find(parts[1], self.roles[role].attribute_names):
            return None
        hierarchy = find(parts[1], self.roles[role].hierarchy_names)
        return self._levels_of(role, hierarchy) if hierarchy else None

    def attribute(self, field: Field) -> Attribute:
        return self._attributes(field)[field.attribute]

    def companions(self, field: Field, purpose: Purpose) -> list[Field]:
        """The hidden fields that hold an attribute's key or order."""
        if field.level:
            return []
        return [Field(field.role, name) for name in serving(field.attribute, self._attributes(field), purpose)]

    def sorts_by_order(self, field: Field, types: Mapping[str, str]) -> bool:
        """Whether it is text that sorts by something else, so that `<` on its text would mislead."""
        return types.get(field.alias) == "string" and bool(self.companions(field, Purpose.ORDER))

    def keyed(self, fields: Iterable[Field]) -> tuple[Field, ...]:
        """The fields, each followed by the keys that tell its members apart."""
        return tuple(each for field in fields for each in (field, *self.companions(field, Purpose.KEY)))

    def stored_with(self, fields: Iterable[Field]) -> tuple[Field, ...]:
        """The fields, and all that grouping by them needs."""
        out: list[Field] = []
        for field in fields:
            out += [field, *self.companions(field, Purpose.KEY), *self.companions(field, Purpose.ORDER)]
            if field.role and not self.roles[field.role].unknown_visible:
                out.append(Field(field.role, KNOWN))
        return tuple(dict.fromkeys(out))

    @cached_property
    def _own_names(self) -> Spellings:
        return Spellings(visible(self.attributes))

    def _attributes(self, field: Field) -> Mapping[str, Attribute]:
        return self.roles[field.role].attributes if field.role else self.attributes

    def _levels_of(self, role: str, hierarchy: str) -> tuple[Field, ...]:
        return tuple(level._replace(role=role) for level in self.roles[role].hierarchies[hierarchy])


def member_field(role: str, dimension: Dimension, parts: list[str]) -> Field:
    """An attribute of a dimension, by the name that follows the role's."""
    known = dimension.attribute_names
    if not parts:
        raise ExpressionError(f"{role} is a dimension; name one of its attributes.{suggest('', known)}")
    hierarchy = find(parts[0], dimension.hierarchy_names)
    if hierarchy and len(parts) > 1 and not find(parts[0], known):
        levels = {level.name: level for level in dimension.hierarchies[hierarchy]}
        level = find(".".join(parts[1:]), levels)
        if not level:
            raise ExpressionError(f"{role}.{hierarchy} has no level '{parts[1]}'.{suggest(parts[1], levels)}")
        return levels[level]._replace(role=role)
    attribute = find(parts[0], known)
    if not attribute:
        message = f"{role or dimension.name} has no attribute '{parts[0]}'.{suggest(parts[0], known)}"
        raise UnknownNameError(message, parts[0])
    return _with_level(Field(role, attribute), parts[1:])


def reaches(group: MeasureGroup, field: Field) -> bool:
    if not field.role:
        return field.attribute in group.attributes
    role = group.roles.get(field.role)
    if role is None or role.reach is None or field.attribute == KNOWN:
        return role is not None
    return any(gives(reached, field.owner) for reached in role.reach)


def gives(held: Field, wanted: Field) -> bool:
    """Whether `wanted` can be computed from `held`. Months come from days, but not from weeks."""
    if held.base != wanted.base:
        return False
    return not held.level or wanted.level in DERIVED_LEVELS.get(held.level, (held.level,))


def at_level(sql: str, level: str) -> str:
    if level in ("", "year"):
        return f"year({sql})" if level else sql
    return f"CAST({sql} AS DATE)" if level == "day" else f"trunc(CAST({sql} AS DATE), '{level}')"


def visible(attributes: Iterable[str]) -> list[str]:
    return [name for name in attributes if not isinstance(name, Hidden)]


def split(name: str | list[str]) -> list[str]:
    return name if isinstance(name, list) else [part.strip().strip("`") for part in name.split(".")]


def require_name(name: str, taken: Iterable[str]) -> None:
    """Where there may be many names, pass `taken` as `Spellings`, which needs no search."""
    if not re.fullmatch(r"\w[\w \u0300-\u036f%()/&+-]*", name):
        raise ExpressionError(f"'{name}' cannot be a name. Use letters, digits, spaces and _.")
    if other := find(name, taken):
        raise ExpressionError(f"the name is already used, as '{other}'. Letter case does not tell names apart.")


def _with_level(field: Field, rest: list[str]) -> Field:
    level = find(".".join(rest), DATE_LEVELS) if rest else ""
    if level is None:
        raise ExpressionError(f"{field.name} has no date level '{'.'.join(rest)}'.{suggest(rest[0], DATE_LEVELS)}")
    return field._replace(level=level)
