"""Checks a document against the spec, setting aside each faulty part so that the rest is checked too."""

import typing
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from sparkcube.modelfile.document import Document, Place
from sparkcube.modelfile.spec import CubeSpec, Spec
from sparkcube.words import closest, find, fold, suggest

_RESERVED = {"bridge": "many-to-many dimensions", "parent": "parent-child hierarchies"}
_EXPECTED = {
    "string_type": "expected text here. In [...] or {...}, put quotes around a value that has a comma.",
    "dict_type": "expected a mapping of `name: value` lines here.",
    "model_type": "expected a mapping of `name: value` lines here.",
    "list_type": "expected a list here, such as [a, b].",
    "too_short": "this needs at least one entry.",
    "string_pattern_mismatch": "expected a number of rows, or a share such as 1%.",
}


class _Removed:
    """The faulty parts that were set aside."""

    def __init__(self) -> None:
        self.places: set[Place] = set()
        self.at_or_above: set[Place] = set()
        """An error at one of these follows from a removal, and is not reported again."""

    def add(self, place: Place) -> None:
        self.places.add(place)
        self.at_or_above.update(place[:n] for n in range(len(place) + 1))


def check_shape(document: Document) -> CubeSpec:
    _remove_nulls(document, document.data, ())
    for key, stand_in in (("name", "cube"), ("store", "./cubes")):
        if not isinstance(document.data.get(find(key, document.data)), str | int):
            misspelt = closest(key, document.data)
            if not misspelt and key not in document.broken:
                document.report((), f"'{key}' is missing.")
            document.data.setdefault(key, stand_in)
    removed = _Removed()
    while True:
        try:
            return CubeSpec.model_validate(document.data)
        except ValidationError as failure:
            errors = failure.errors()
        # Misspelt keys first: correcting them cures the "missing" errors that they cause.
        errors = [error for error in errors if error["type"] == "extra_forbidden"] or errors
        for error in reversed(errors):
            if not _set_aside(document, error, removed):
                document.raise_problems()


def _remove_nulls(document: Document, value: Any, place: Place) -> None:
    if not isinstance(value, dict | list):
        return
    items = list(value.items() if isinstance(value, dict) else enumerate(value))
    for key, item in reversed(items):
        if item is None:
            document.report((*place, key), "has no value. If the value starts with #, put it in quotes.")
            document.broken.add(fold(str(key)))
            del value[key]
        else:
            _remove_nulls(document, item, (*place, key))


def _set_aside(document: Document, error: ErrorDetails, removed: _Removed) -> bool:
    """Report an error and take its cause out of the data. False if nothing can be taken out."""
    place, holder = _locate(document.data, error["loc"])
    key = str(error["loc"][-1])
    if error["type"] == "extra_forbidden":
        known = _keys_at(error["loc"][:-1])
        advice = f" sparkcube has no {_RESERVED[key]}." if key in _RESERVED else suggest(key, known)
        document.report(place, f"unknown key '{place[-1]}'.{advice}")
        value, meant = holder.pop(place[-1]), closest(key, known)
        if meant and not find(meant, holder) and key not in _RESERVED:
            holder[meant] = value
        return True
    if place not in removed.at_or_above:
        if error["type"] != "missing":
            document.report(place, _EXPECTED.get(error["type"], error["msg"].replace("Input", "this", 1) + "."))
        elif key not in document.broken:
            document.report(place, f"'{key}' is missing.")
    if place and place not in removed.places and len(place) >= len(error["loc"]) - 2:
        removed.add(place)
        document.broken.add(fold(str(place[-1])))
        del holder[place[-1]]
    return bool(place)


def _locate(data: Any, location: Place) -> tuple[Place, Any]:
    """The deepest written place on the way to a location, and the container that holds it."""
    place: Place = ()
    holder = None
    for part in location:
        key: str | int | None = None
        if isinstance(data, dict):
            key = part if part in data else find(str(part), data)
        elif isinstance(data, list) and isinstance(part, int) and part < len(data):
            key = part
        if key is not None:
            place, holder, data = (*place, key), data, data[key]
    return place, holder


def _keys_at(location: Place) -> list[str]:
    spec: type[Spec] = CubeSpec
    named = False
    for part in location:
        if isinstance(part, str) and not named:
            annotation = spec.model_fields[part].annotation
            spec, named = _spec_in(annotation) or spec, typing.get_origin(annotation) is dict
        else:
            named = False
    return list(spec.model_fields)


def _spec_in(annotation: Any) -> type[Spec] | None:
    if isinstance(annotation, type) and issubclass(annotation, Spec):
        return annotation
    return next(filter(None, map(_spec_in, typing.get_args(annotation))), None)
