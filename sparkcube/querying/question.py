"""A question as it is asked, in text."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NotRequired, TypedDict

from sparkcube.errors import QueryError
from sparkcube.model.names import UnknownNameError
from sparkcube.sql.expressions import ExpressionError
from sparkcube.words import fold, unknown_option

Many = str | Sequence[str]
Parameters = Mapping[str, object] | None


class Options(TypedDict):
    """The keywords that `query` and `explain` take after `limit`; docs/querying.md explains them."""

    having: NotRequired[str | None]
    per: NotRequired[Many | None]
    subtotals: NotRequired[bool]
    empty: NotRequired[bool]
    columns: NotRequired[Many | None]
    parameters: NotRequired[Parameters]
    using: NotRequired[str | None]


@dataclass(frozen=True)
class Question:
    measures: Many
    by: Many | None = None
    where: str | None = None
    order: Many | None = None
    limit: int | None = None
    having: str | None = None
    per: Many | None = None
    subtotals: bool = False
    empty: bool = False
    columns: Many | None = None
    parameters: Parameters = None
    using: str | None = None

    def __post_init__(self) -> None:
        names = (self.measures, self.by, self.order, self.per, self.columns)
        _require_text(*(name for each in names for name in listed(each)), self.where, self.having)

    @classmethod
    def asked(
        cls, measures: Many, by: Many | None, where: str | None, order: Many | None, limit: int | None, options: Options
    ) -> "Question":
        if problem := unknown_option(options, Options.__annotations__):
            raise QueryError(problem)
        return cls(measures, by, where, order, limit, **options)


@dataclass(frozen=True)
class MembersQuestion:
    attributes: Many
    """A role's name stands for all its attributes."""
    where: str | None = None
    parameters: Parameters = None
    keys: bool = False

    def __post_init__(self) -> None:
        _require_text(*listed(self.attributes), self.where)


@dataclass(frozen=True)
class FactsQuestion:
    where: str | None = None
    measure_group: str | None = None
    attributes: Many | None = None
    parameters: Parameters = None
    limit: int | None = None

    def __post_init__(self) -> None:
        _require_text(*listed(self.attributes), self.where, self.measure_group)


class NotInCubeError(QueryError):
    """A question has a name that the stored cube lacks."""

    name = ""


def listed(names: Many | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def split_alias(text: str) -> tuple[str, str | None]:
    """The expression in `expression as name`, and the name if there is one."""
    named = re.fullmatch(r"(.+)\s+as\s+(\w+|`(?:[^`]|``)+`)\s*", text, re.I | re.S)
    return (named[1], unquoted(named[2])) if named else (text, None)


def unquoted(name: str) -> str:
    name = name.strip()
    return name[1:-1].replace("``", "`") if re.fullmatch(r"`(?:[^`]|``)+`", name) else name


def sort_key(text: str) -> tuple[str, bool]:
    """The name in `name`, `name desc` or `-name`, and whether it descends."""
    match = re.fullmatch(r"\s*(-\s*)?(.*?)(?:\s+(asc|desc))?\s*", text, re.I | re.S)
    assert match is not None
    return unquoted(match[2]), bool(match[1]) or fold(match[3] or "") == "desc"


@contextmanager
def as_query_error() -> Iterator[None]:
    try:
        yield
    except UnknownNameError as error:
        unknown = NotInCubeError(str(error))
        unknown.name = error.name
        raise unknown from None
    except ExpressionError as error:
        raise QueryError(str(error)) from None


def _require_text(*texts: object) -> None:
    if wrong := [text for text in texts if not isinstance(text, str | None)]:
        raise QueryError(f"names and conditions are text, and {wrong[0]!r} is not. Join conditions with AND.")
