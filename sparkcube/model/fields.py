"""What can be grouped by, and the expressions that give it."""

from dataclasses import dataclass
from typing import NamedTuple

from sparkcube.model.hidden import AttributeName, Hidden, visible_name
from sparkcube.sql.quoting import quote

DATE_LEVELS = ("year", "quarter", "month", "week", "day")


class Field(NamedTuple):
    """Something to group by: an attribute of a role, or of the fact (no role), perhaps at a date level."""

    role: str
    attribute: AttributeName
    level: str = ""

    @property
    def name(self) -> str:
        return ".".join(part for part in self if part)

    @property
    def alias(self) -> str:
        """Its column in a joined star. The `@` keeps it apart from the fact's own columns."""
        return "@" + self.name

    @property
    def sql(self) -> str:
        return quote(self.alias)

    @property
    def base(self) -> "Field":
        return self._replace(level="")

    @property
    def hidden(self) -> bool:
        return isinstance(self.attribute, Hidden)

    @property
    def owner(self) -> "Field":
        """The visible field that a hidden key or order serves; any other field is its own owner."""
        return self._replace(attribute=visible_name(self.attribute) or self.attribute)


@dataclass(frozen=True)
class Expr:
    sql: str
    columns: tuple[tuple[str, str], ...] = ()
    """(join, column) of each column read; the join is empty for the main table."""
    fields: tuple[Field, ...] = ()

    @classmethod
    def of(cls, field: Field) -> "Expr":
        return cls(field.sql, fields=(field,))


@dataclass(frozen=True)
class Attribute:
    expr: Expr
    description: str = ""
    format: str = ""
    rigid: bool = False
