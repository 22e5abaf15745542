"""Names as text: how they are compared, their fingerprints, and wording for messages."""

import difflib
import hashlib
import heapq
import json
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from itertools import pairwise

# Comparing two names closely is slow, so only this many of the likeliest are.
_MOST_COMPARED = 100


def fingerprint(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:12]


def fold(name: str) -> str:
    """The form in which names are compared: letter case and the encoding of accents do not count."""
    return unicodedata.normalize("NFC", name).lower()


class Spellings:
    """Names among which `find` needs no search. Of two that fold alike, the first is kept."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self.by_fold: dict[str, str] = {}
        self.update(names)

    def __iter__(self) -> Iterator[str]:
        return iter(self.by_fold.values())

    def __len__(self) -> int:
        return len(self.by_fold)

    def add(self, name: str) -> None:
        self.by_fold.setdefault(fold(name), name)

    def update(self, names: Iterable[str]) -> None:
        for name in names:
            self.add(name)


def find(name: str, known: Iterable[str]) -> str | None:
    """The known spelling of a name. To look up many, pass `Spellings`."""
    wanted = fold(name)
    if isinstance(known, Spellings):
        return known.by_fold.get(wanted)
    return next((candidate for candidate in known if fold(candidate) == wanted), None)


def closest(name: str, known: Iterable[str]) -> str | None:
    spellings = {fold(candidate): candidate for candidate in known}
    wanted = fold(name)
    pairs = set(pairwise(wanted))
    likeliest = heapq.nsmallest(_MOST_COMPARED, spellings, key=lambda other: len(pairs ^ set(pairwise(other))))
    matches = difflib.get_close_matches(wanted, likeliest, n=1)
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
    if not name:
        return ""
    return f"there is no option '{name}'.{suggest(name, known)}"


def printable(text: str) -> str:
    """One line, with escapes for what would move the cursor or colour a terminal."""
    return "".join(c if c.isprintable() or c == "\xa0" else repr(c)[1:-1] for c in text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def some(items: Iterable[str], most: int = 3) -> str:
    items = list(items)
    return ", ".join(items[:most]) + (f" and {len(items) - most:,} more" if len(items) > most else "")


def counted(number: int, noun: str) -> str:
    plural = noun + ("es" if noun.endswith("ch") else "s")
    return f"{number:,} {noun if number == 1 else plural}"
