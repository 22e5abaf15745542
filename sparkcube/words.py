"""Names as text: how they are compared, their fingerprints, and wording for messages."""

import difflib
import hashlib
import json
import unicodedata
from collections.abc import Collection, Iterable


def fingerprint(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:12]


def fold(name: str) -> str:
    """The form in which names are compared: letter case and the encoding of accents do not count."""
    return unicodedata.normalize("NFC", name).lower()


def find(name: str, known: Iterable[str]) -> str | None:
    """The known spelling of a name."""
    return next((candidate for candidate in known if fold(candidate) == fold(name)), None)


def closest(name: str, known: Iterable[str]) -> str | None:
    spellings = {fold(candidate): candidate for candidate in known}
    matches = difflib.get_close_matches(fold(name), spellings, n=1)
    return spellings[matches[0]] if matches else None


def suggest(name: str, known: Iterable[str]) -> str:
    """The sentence that follows "there is no such name"."""
    known = list(known)
    if match := closest(name, known):
        return f" Did you mean '{match}'?"
    return f" Choose from: {some(known, 12)}." if known else ""


def unknown_option(given: Iterable[str], known: Collection[str]) -> str:
    """What to say of a keyword that is not known; empty if all are."""
    name = min(set(given).difference(known), default="")
    return name and f"there is no option '{name}'.{suggest(name, known)}"


def some(items: Iterable[str], most: int = 3) -> str:
    items = list(items)
    return ", ".join(items[:most]) + (f" and {len(items) - most:,} more" if len(items) > most else "")


def counted(number: int, noun: str) -> str:
    plural = noun + ("es" if noun.endswith("ch") else "s")
    return f"{number:,} {noun if number == 1 else plural}"
