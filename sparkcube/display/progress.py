"""Live progress of a run in a notebook."""

import html
import sys
from collections.abc import Callable
from typing import Any

from sparkcube.results.runs import Event
from sparkcube.words import printable


def notebook_progress() -> Callable[[Event], None] | None:
    """A callback that keeps one line of output up to date; None outside a notebook."""
    ipython: Any = sys.modules.get("IPython")
    if ipython is None or not hasattr(ipython.get_ipython(), "kernel"):
        return None
    handle = ipython.display.display(ipython.display.HTML(""), display_id=True)

    def show(event: Event) -> None:
        value = f'value="{event.done}" max="{event.total}"' if event.total else ""
        finished = event.kind in ("planned", "committed") and event.done == event.total
        line = f"<progress {value}></progress> {html.escape(printable(event.message))}"
        handle.update(ipython.display.HTML("" if finished else line))

    return show
