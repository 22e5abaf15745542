"""Checks that each format is one for the kind of value that it stands on."""

from datetime import datetime

from sparkcube.formatting.values import excel_code
from sparkcube.model.layout import DATE_TYPES, is_numeric
from sparkcube.modelfile.document import Document, Place


def require_suited(document: Document, place: Place, format_: str, type_: str | None) -> None:
    """Otherwise it would be passed over in silence. An unknown type has been reported already."""
    examples = {"date": datetime(2000, 1, 1, 1), "string": "text", "number": 1}
    kind = "date" if type_ in DATE_TYPES else "number" if type_ == "boolean" or is_numeric(type_ or "") else type_
    suited = [name for name, example in examples.items() if excel_code(example, format_)]
    # One that suits nothing has been reported too.
    if suited and kind in examples and kind not in suited:
        document.report((*place, "format"), f"'{format_}' is no format for {type_}. Choose another, or cast the value.")
