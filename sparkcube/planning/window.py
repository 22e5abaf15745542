"""Where partitions stand in time, and so which of them `freeze` and `keep_last` reach."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from datetime import date, timedelta
from decimal import Decimal
from itertools import pairwise

from sparkcube.errors import UsageError
from sparkcube.model.fields import DATE_LEVELS
from sparkcube.model.groups import Freeze, MeasureGroup
from sparkcube.model.layout import DATE_TYPES, is_numeric
from sparkcube.store.keys import KeyPart, PartitionKey, as_number
from sparkcube.words import find

Moment = tuple[Decimal, ...]
"""A later partition has a greater one. Partitions of one period, such as a month's channels, have the same."""

_PERIOD = re.compile(r"(\d{4})(?:-q([1-4])|-w(\d\d?)|-(\d\d?)(?:-(\d\d?))?)?", re.I)
_PERIOD_WORD = re.compile("half|semester|quarter|period|month|week|day|hour", re.I)


class Window:
    """The partitions of one measure group. One with no date, or with one in the future, is never reached or counted."""

    def __init__(self, group: MeasureGroup, keys: Mapping[int, PartitionKey], today: date) -> None:
        self.group, self.fields, self.keys = group.name, group.partition_by, keys
        self.dated = next((_dated_part(key.parts) for key in keys.values()), None)
        if self.dated is None:
            self.moments = _without_strays(self._numbered(), today)
        else:
            days = {id_: self._day(key) for id_, key in keys.items()}
            self.moments = {
                id_: (*_moment(day), *_numbers_in((keys[id_].values[self.dated] or "").partition(" ")[2]))
                for id_, day in days.items()
                if day and day <= today
            }

    def all_but_newest(self, count: int, among: Collection[int]) -> set[int]:
        """Those before the newest periods of some partitions."""
        newest = sorted({self.moments[id_] for id_ in among if id_ in self.moments})[-count:]
        if len(newest) < count:
            return set()
        return {id_ for id_, moment in self.moments.items() if moment < newest[0]}

    def frozen_by(self, rule: Freeze | None, among: Collection[int]) -> set[int]:
        if rule is None or not self.moments:
            return set()
        if rule.keep_open:
            return self.all_but_newest(rule.keep_open, among)
        labels = {self.keys[id_].label: moment for id_, moment in self.moments.items()}
        if named := find(rule.before, labels):
            first_open = labels[named]
        else:
            first_open = self._named_numbers(rule.before) if self.dated is None else self._named_period(rule.before)
        return {id_ for id_, moment in self.moments.items() if moment < first_open}

    def _day(self, key: PartitionKey) -> date | None:
        assert self.dated is not None
        return first_day((key.values[self.dated] or "").zfill(4).partition(" ")[0])

    def _named_period(self, text: str) -> Moment:
        """A partition that the date falls within stays open."""
        assert self.dated is not None
        day = (
            next(filter(None, map(first_day, reversed(text.split("/")))), None) if _has_no_slashed_date(text) else None
        )
        if day is None:
            raise self._not_a_name(text)
        level = next(iter(self.keys.values())).parts[self.dated].level
        return _moment(_start_of(day, level))

    def _named_numbers(self, text: str) -> Moment:
        numbers: list[Decimal] = []
        for part in text.split("/"):
            numbers += _numbers_in(" ".join(re.findall(r"\(([^()]*)\)", part)) or part)
        lengths = {len(str(moment[0])) for moment in self.moments.values()}
        is_unlike = bool(numbers) and lengths in ({4}, {6}, {8}) and len(str(numbers[0])) not in lengths
        if not numbers or is_unlike or len(numbers) > max(map(len, self.moments.values())):
            raise self._not_a_name(text)
        return tuple(numbers)

    def _not_a_name(self, text: str) -> UsageError:
        example = self.keys[max(self.moments, key=self.moments.__getitem__)].label
        return UsageError(
            f"{self.group} cannot freeze the partitions before '{text}', as that is not how they are named. "
            f"Write it like {example}. The cube is unchanged."
        )

    def _numbered(self) -> dict[int, Moment]:
        """By the numbers in their values. Text must differ in nothing else, and have any year first."""
        moments, patterns = {}, set()
        for id_, key in self.keys.items():
            own = _ordering_values(key)
            if not own or any(value is None for _, value in own) or not _numbers_in(own[0][1] or ""):
                continue
            numbers: list[Decimal] = []
            for part, value in own:
                found = [as_number(value or "") or Decimal(0)] if is_numeric(part.type) else _numbers_in(value or "")
                if not found or (len(found) > 1 and found[0] < 1000):
                    raise self._no_order(key)
                numbers += found
            patterns.add(tuple(re.sub(r"\d+", "", value or "") for part, value in own if not is_numeric(part.type)))
            if len(patterns) > 1:
                raise self._no_order(key)
            moments[id_] = tuple(numbers)
        if not moments and len(self.keys) > 1:
            raise self._no_order(next(iter(self.keys.values())))
        if moments and not self._is_one_series(moments.values()):
            raise self._no_order(self.keys[next(iter(moments))])
        return moments

    def _is_one_series(self, moments: Collection[Moment]) -> bool:
        """Several attributes are in the order of time only if they are a year and its periods."""
        first, *others = self.fields
        are_periods = all((f.role and f.role == first.role) or _PERIOD_WORD.search(f.attribute) for f in others)
        return not others or (are_periods and _year_length(moments) == 4)

    def _no_order(self, key: PartitionKey) -> UsageError:
        return UsageError(
            f"'freeze' and 'keep_last' need to know which partitions of {self.group} are the newest, and a name such "
            f"as {key.label} does not say. Partition by a date level, by one number, or by a year and then its "
            "periods. Give a text attribute a 'key' that rises with time. The cube is unchanged."
        )


def first_day(text: str) -> date | None:
    """Of a period that is written as 2024, 2024-Q1, 2024-01, 2024-W05 or 2024-01-15."""
    match = _PERIOD.fullmatch(text.strip())
    if not match:
        return None
    year, quarter, week, month, day = (int(number) if number else None for number in match.groups())
    try:
        if week is not None:
            return date.fromisocalendar(year or 0, week, 1)
        return date(year or 0, 3 * quarter - 2 if quarter else 1 if month is None else month, 1 if day is None else day)
    except ValueError:
        return None


def is_period_name(text: str) -> bool:
    """Whether a partition by a date level could have this name."""
    return _has_no_slashed_date(text) and any(map(first_day, text.split("/")))


def _has_no_slashed_date(text: str) -> bool:
    """2024/06 would be taken for the year alone."""
    return not re.fullmatch(r"\d+(/\d\d?)+|(\d\d?/)+\d+", text)


def _dated_part(parts: Iterable[KeyPart]) -> int | None:
    """The finest of those that are a date or a level of one."""
    fineness = (*DATE_LEVELS, "")
    dated = {i: fineness.index(part.level) for i, part in enumerate(parts) if part.level or part.type in DATE_TYPES}
    return max(dated, key=dated.__getitem__, default=None)


def _start_of(day: date, level: str) -> date:
    match level:
        case "year":
            return day.replace(month=1, day=1)
        case "quarter":
            return day.replace(month=(day.month - 1) // 3 * 3 + 1, day=1)
        case "month":
            return day.replace(day=1)
        case "week":
            return day - timedelta(day.weekday())
    return day


def _moment(day: date) -> Moment:
    return (Decimal(day.toordinal()),)


def _ordering_values(key: PartitionKey) -> list[tuple[KeyPart, str | None]]:
    """An attribute that has a key goes by that, and not by its name."""
    pairs = list(zip(key.parts, key.values, strict=True))
    has_key = [not part.hidden and following.hidden for part, following in pairwise(key.parts)]
    return [pair for pair, keyed in zip(pairs, [*has_key, False], strict=False) if not keyed]


def _numbers_in(text: str) -> list[Decimal]:
    return [Decimal(digits) for digits in re.findall(r"[0-9]{1,30}", text)]


def _without_strays(moments: Mapping[int, Moment], today: date) -> dict[int, Moment]:
    """A fiscal year runs ahead of the clock, so a stray must also leap ahead of the period before it."""
    length = _year_length(moments.values())
    if not length:
        return dict(moments)
    alike = {id_: moment for id_, moment in moments.items() if len(str(int(moment[0]))) == length}
    in_a_year = max([12, *(int(moment[1]) for moment in alike.values() if moment[1:])])
    leap = 1 if length == 4 and not any(moment[1:] for moment in alike.values()) else 0.3

    def in_years(moment: Moment) -> float:
        digits = str(int(moment[0]))
        if length > 4:
            return int(digits[:4]) + min(int(digits[4:6]) - 1, 11) / 12
        return int(digits) + ((int(moment[1]) - 1) / in_a_year if moment[1:] else 0)

    for earlier, moment in pairwise(sorted(set(alike.values()))):
        if in_years(moment) > today.year + (today.month - 1) / 12 and in_years(moment) - in_years(earlier) > leap:
            return {id_: own for id_, own in alike.items() if own < moment}
    return alike


def _year_length(moments: Collection[Moment]) -> int:
    """That of the first numbers if at least half are like 2024, 202401 or 20240115; else 0."""
    numbers = [str(int(moment[0])) for moment in moments]
    lengths = Counter(len(each) for each in numbers if len(each) in (4, 6, 8) and "1900" <= each[:4] < "2200")
    return next((length for length, count in lengths.most_common(1) if 2 * count >= len(numbers)), 0)
