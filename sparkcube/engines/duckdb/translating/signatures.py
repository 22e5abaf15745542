"""How the translation of a function says which arguments it takes."""

import inspect
from collections.abc import Callable, Sequence
from functools import cache

from sparkcube.engines.duckdb.translating.casts import convert
from sparkcube.engines.duckdb.translating.values import Typed, UnfitArgumentsError, fill, refuse, require
from sparkcube.model.layout import DATE_TYPES, INTEGER_TYPES, is_numeric, is_plain

Translation = Callable[..., Typed]
"""Takes a `Typed` for each argument, and raises `UnfitArgumentsError` for those that it cannot translate."""


def apply(name: str, translation: Translation, arguments: Sequence[Typed], *context: object) -> Typed:
    """The translation of a call, or a refusal that names the function. `context` goes before the arguments."""
    try:
        require(_takes(translation, len(context) + len(arguments)))
        return translation(*context, *arguments)._replace(literal=None)
    except UnfitArgumentsError:
        shown = (each.type if each.literal is None else repr(each.literal)[:40] for each in arguments)
        refuse(f"the function {name} of ({', '.join(shown)})")


def implicit(value: Typed, type_: str) -> Typed:
    """An argument as the type that its function wants, where Spark converts it unasked."""
    if value.type not in (type_, "void"):
        is_time = value.type in DATE_TYPES or isinstance(value.literal, str)
        require(
            (type_ == "double" and is_numeric(value.type))
            or (type_ in INTEGER_TYPES and value.type in INTEGER_TYPES)
            or (type_ in DATE_TYPES and is_time)
            or (type_ == "string" and is_plain(value.type) and value.type != "binary")
        )
    return convert(value, type_)


def whole_number(value: Typed) -> int:
    """An argument that must be written out."""
    if not isinstance(value.literal, int):
        raise UnfitArgumentsError
    return value.literal


def quoted_text(value: Typed) -> str:
    """An argument that must be written out."""
    if not isinstance(value.literal, str):
        raise UnfitArgumentsError
    return value.literal


def form(sql: str, parameters: str, result: str) -> Translation:
    """A translation that only fills in `sql`. `parameters` has the types, with spaces between them."""
    types = parameters.split()

    def translation(*arguments: Typed) -> Typed:
        require(len(arguments) == len(types))
        return Typed(fill(sql, *map(implicit, arguments, types)), result)

    return translation


@cache
def _takes(translation: Translation, count: int) -> bool:
    try:
        inspect.signature(translation).bind(*range(count))
    except TypeError:
        return False
    return True
