"""A calendar's hierarchies as levels of time, found from its members."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median

from sparkcube.model.fields import Field
from sparkcube.querying.time.dates import EVERY_DAY, Known, Run, date_of
from sparkcube.querying.time.levels import (
    OF_A_DATE,
    YEAR_LENGTH,
    Days,
    Level,
    Listed,
    by_rule,
    is_daily,
    kind_of,
    length_of,
)

MOST_STRAY_DATES = 5

Path = tuple[tuple[Hashable, ...], ...]
"""For each level from the top, the name of a member and then its keys."""


@dataclass(frozen=True)
class Hierarchy:
    name: str
    fields: tuple[Field, ...]
    levels: tuple[Level, ...] = ()
    fault: str = ""
    """Why no time function can follow it."""

    def level_of(self, kind: str) -> Level | None:
        return next((level for level in reversed(self.levels) if kind_of(level.length) == kind), None)

    def below(self, level: Level) -> tuple[Level, ...]:
        """But for the days."""
        return tuple(each for each in self.levels[self.levels.index(level) + 1 :] if not is_daily(each))


GREGORIAN = Hierarchy("a date", (), tuple(OF_A_DATE.values()))


@dataclass(frozen=True)
class Calendar:
    known: Known = EVERY_DAY
    hierarchies: Mapping[str, Hierarchy] = field(default_factory=dict)
    dated: bool = True
    """If not, its days are the places of one hierarchy's lowest members."""

    @property
    def sound(self) -> list[Hierarchy]:
        return [each for each in self.hierarchies.values() if not each.fault]

    @property
    def levels(self) -> list[Level]:
        return [level for each in (*self.sound, *([GREGORIAN] if self.dated else [])) for level in each.levels]


def without_strays(days: Sequence[int]) -> Sequence[int]:
    """Leaves out the few dates, years away from the rest, that stand for "unknown" or "never"."""
    cuts = [0, *(i for i in range(1, len(days)) if days[i] - days[i - 1] > 2 * YEAR_LENGTH), len(days)]
    kept = [(start, end) for start, end in pairwise(cuts) if end - start > MOST_STRAY_DATES]
    return days[kept[0][0] : kept[-1][1]] if kept else days


def known_days(days: Sequence[int]) -> Known:
    gaps = [after - before for before, after in pairwise(days)] or [1]
    # A weekend and a holiday or two are a rule, and a longer gap is a hole.
    return Known(days, min(max(gaps), int(median(gaps)) + 3) - 1)


def is_regular(days: Sequence[int]) -> bool:
    """Whether dates follow each other as those of a calendar do: by the day, by the week or by the month."""
    gaps = [after - before for before, after in pairwise(without_strays(days))]
    usual = median(gaps or [0])
    return len(days) >= 12 and sum(abs(gap - usual) > 3 for gap in gaps) <= len(gaps) / 20


def read_hierarchy(
    name: str, fields: Sequence[Field], rows: Sequence[tuple[int, Path]], known: Known, *, dated: bool
) -> Hierarchy:
    """`rows` are in the order of their days."""
    spans: list[dict[Path, Run]] = []
    for depth in range(1, len(fields) + 1):
        own: dict[Path, Run] = {}
        for day, path in rows:
            own[path[:depth]] = own.get(path[:depth], (day, day))[0], day
        if overlap := next(((a, b) for a, b in pairwise(own) if own[a][1] >= own[b][0]), None):
            if spans and all(first == last for first, last in own.values()):
                break  # this level and those below it divide the day
            fault = " and ".join(_described(path, own[path], dated) for path in overlap)
            return Hierarchy(
                name, tuple(fields), fault=f"the periods of {name} overlap in {fields[depth - 1].name}: {fault}"
            )
        spans.append(own)
    lengths = _lengths(spans, known) if dated else _lengths_without_dates(spans)
    levels: list[Level] = []
    for depth in reversed(range(len(spans))):
        periods = list(spans[depth].values())
        rule = by_rule(periods, lengths[depth]) if dated and not _hides_weeks(periods, levels) else None
        below = spans[depth + 1] if levels else {}
        levels.insert(0, rule or Listed(_completed(periods, below), lengths[depth]))
    return Hierarchy(name, tuple(fields[: len(spans)]), tuple(levels))


def level_from(periods: Sequence[Run], calendar: Calendar) -> Level | None:
    """Of an attribute that is in no hierarchy, if its members are periods of much the same length."""
    length = length_of(periods, calendar.known)
    if calendar.dated and periods[1:] and (rule := by_rule(periods, length)):
        return rule
    sizes = [after[0] - period[0] for period, after in pairwise(periods)] + [periods[-1][1] - periods[-1][0] + 1]
    spread = max(length / 3, calendar.known.slack)
    short = sum(size < length - spread for size in sizes[1:-1])  # as a week is at the turn of the year
    if len(periods) < 4 or max(sizes) > length + spread or short > len(periods) / 10:
        return None
    return Listed(_completed(periods, {}), length * (1 if calendar.dated else calendar.levels[-1].length))


def _lengths(spans: Sequence[Mapping[Path, Run]], known: Known) -> list[float]:
    lengths = [length_of(list(own.values()), known) for own in spans]
    top = list(spans[0].values())
    kinds = {kind_of(length_of([period], known)) for period in top}
    is_shorter = len(top) == 2 and len(kinds) == 1 and not kinds & {"", *map(kind_of, lengths[1:])}
    if len(top) <= 2 and not is_shorter:
        lengths[0] = max(lengths[0], YEAR_LENGTH)  # a short calendar has no whole year to measure
    return lengths


def _lengths_without_dates(spans: Sequence[Mapping[Path, Run]]) -> list[float]:
    """The top is taken for the year, which the other levels share out."""
    return [YEAR_LENGTH / max(sum(path[:1] == top for path in own) for top in spans[0]) for own in spans]


def _hides_weeks(periods: Sequence[Run], below: Sequence[Level]) -> bool:
    """Two years of whole weeks can meet at the start of a month by chance."""
    of_weeks = (isinstance(each, Days | Listed) and each.length >= 7 for each in below)
    return len(periods) <= 2 and any(of_weeks)


def _completed(periods: Sequence[Run], below: Mapping[Path, Run]) -> tuple[Run, ...]:
    """With the first and the last as long as they would be, had the calendar not cut them short."""
    if len(periods) < 2:
        return tuple(periods)
    sizes = [last - first + 1 for first, last in periods]
    usual = min(sizes[1:-1] or [max(sizes)])
    least = usual if sizes[2:] else usual * 0.97  # of two years, one may have a 53rd week
    (start, first_end), (last_start, end) = periods[0], periods[-1]
    opening = next(iter(below), None)
    twins = [run for path, run in below.items() if opening and path[-1] == opening[-1] and run[0] > first_end]
    if opening and twins and twins[0][1] <= periods[1][1]:
        # Its first member comes again in the next period, which shows how far into the first it is.
        start = min(start, below[opening][1] - (twins[0][1] - periods[1][0]))
    elif sizes[0] < least:
        start = first_end - usual + 1
    if sizes[-1] < least:
        end = last_start + usual - 1
    return ((start, first_end), *periods[1:-1], (last_start, end))


def _described(path: Path, run: Run, dated: bool) -> str:
    name = " ".join(str(member[0]) for member in path)
    return f"{name} runs from {date_of(run[0])} to {date_of(run[1])}" if dated else name
