"""What every result can do: print in a terminal, display in a notebook and convert to JSON."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from pydantic import TypeAdapter

if TYPE_CHECKING:
    from sparkcube.display.view import View

adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)
"""What converts a dataclass to and from JSON."""


class Shown:
    def as_dict(self) -> dict[str, Any]:
        data: dict[str, Any] = adapter(type(self)).dump_python(self, mode="json")
        return data

    def __str__(self) -> str:
        return "\n".join(filter(None, (view.text() for view in self._views())))

    def _repr_html_(self) -> str:
        return "".join(view.html() for view in self._views())

    def _views(self) -> Sequence["View"]:
        # Imported late, as `display` draws these values and so imports them.
        from sparkcube.display.results import views

        return views(self)
