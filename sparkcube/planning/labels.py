"""Which partitions a user's list picks."""

from collections.abc import Iterable

from sparkcube.errors import UsageError
from sparkcube.store.keys import PartitionKey, as_number, in_order
from sparkcube.words import find, suggest


def select(wanted: Iterable[str], keys: Iterable[PartitionKey]) -> set[str]:
    """The labels picked by names and by ranges, `first..last`, which include both ends and may omit either."""
    known = {key.label: key for key in sorted(keys, key=lambda key: key.order)}
    picked: set[str] = set()
    for text in wanted:
        first, dots, last = (part.strip() for part in text.partition(".."))
        exact = text if text in known else find(text, known)
        if exact:
            picked.add(exact)
        elif dots and (found := [label for label, key in known.items() if _is_between(key, first, last)]):
            picked.update(found)
        else:
            raise UsageError(f"there is no partition '{text}'.{suggest(text, known)}")
    return picked


def _is_between(key: PartitionKey, first: str, last: str) -> bool:
    low, high = as_number(first), as_number(last)
    if key.number is not None and (low is not None or not first) and (high is not None or not last):
        return (low is None or low <= key.number) and (high is None or key.number <= high)
    # The end is compared as a prefix, so that ..2026-03 takes in the days of March.
    own, end = in_order(key.label), in_order(last)[:-1] if last[-1:].isdigit() else in_order(last)
    return in_order(first) <= own and (not last or own[: len(end)] <= end)
