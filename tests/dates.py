"""Time functions as plain Python over sets of dates, and random questions to hold the product to them."""

import random
from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from functools import cache

ONE = timedelta(1)


def days(first, last):
    return [first + timedelta(n) for n in range((last - first).days + 1)]


@cache
def retail_start(year):
    """The Sunday nearest to 1 February. 2023 has 53 weeks."""
    return next(day for day in days(date(year, 1, 29), date(year, 2, 4)) if day.weekday() == 6)


@cache
def retail(day):
    """The year, quarter, month and week of a 4-5-4 calendar."""
    year = day.year - (day < retail_start(day.year))
    week = (day - retail_start(year)).days // 7
    quarter = min(week // 13, 3)
    month = quarter * 3 + (week - quarter * 13 >= 4) + (week - quarter * 13 >= 9)
    return year, quarter + 1, month + 1, week + 1


def fiscal(day):
    """The year, quarter and month of a calendar that starts in July."""
    month = (day.month + 5) % 12
    return day.year + (day.month > 6), month // 3 + 1, month + 1


@dataclass(frozen=True, eq=False)
class Level:
    kind: str
    names: tuple
    """In `by`, with the levels above it."""
    of: object
    """From a day to its member: a value for each name."""

    @cache  # noqa: B019
    def periods(self):
        own = defaultdict(list)
        for day in EVERY_DAY:
            own[self.of(day)].append(day)
        return list(own.values()), {day: i for i, period in enumerate(own.values()) for day in period}

    def period(self, day, back=0):
        periods, places = self.periods()
        return periods[places[day] - back] if places[day] >= back else []

    def touched(self, dates):
        periods, places = self.periods()
        return [periods[i] for i in sorted({places[day] for day in dates})]


def plain_levels(name):
    return [
        Level("year", (f"{name}.year",), lambda d: (d.year,)),
        Level("quarter", (f"{name}.quarter",), lambda d: (date(d.year, d.month - (d.month - 1) % 3, 1),)),
        Level("month", (f"{name}.month",), lambda d: (d.replace(day=1),)),
        Level("week", (f"{name}.week",), lambda d: (d - timedelta(d.weekday()),)),
        Level("day", (f"{name}.day",), lambda d: (d,)),
    ]


def hierarchy_levels(kinds, names, of):
    def level(n):
        return Level(kinds[n - 1], tuple(f"date.{name}" for name in names[:n]), lambda d: (*of(d), d)[:n])

    return [level(n) for n in range(1, len(kinds) + 1)]


# The names mislead on purpose: a level is known by its length.
FISCAL = ["fy", "third_of_month", "month_of_year", "day"]
RETAIL = ["r52", "season_week", "period", "year_week", "day"]
TIMES = {
    "day": plain_levels("day"),
    "sold": plain_levels("sold"),
    "date.fiscal": hierarchy_levels(["year", "quarter", "month", "day"], FISCAL, fiscal),
    "date.retail": hierarchy_levels(["year", "quarter", "month", "week", "day"], RETAIL, retail),
}
EVERY_DAY = days(date(2012, 1, 1), date(2028, 12, 31))
CALENDAR = days(date(2022, 10, 20), date(2026, 3, 10))
ASKED_DAYS = days(date(2023, 1, 1), date(2025, 12, 31))


@dataclass(frozen=True)
class Dates:
    days: frozenset
    has_start: bool = False
    has_end: bool = False


def moved(part, source, target, finer, clamps):
    """The same part of another period."""
    if len(part) == len(source) or not target:
        return set(target)
    if not finer:
        places = [source.index(day) for day in part]
        return {target[min(i, len(target) - 1)] for i in places if clamps or i < len(target)}
    twins = zip(finer[0].touched(source), finer[0].touched(target), strict=False)
    return {d for a, b in twins if part & set(a) for d in moved(part & set(a), a, b, finer[1:], clamps)}


def shifted(dates, step, count, levels, is_retail):
    below = levels[levels.index(step) + 1 : -1]
    finer = below if is_retail else [level for level in below if level.kind == "month"]
    out = set()
    for first in (day for day in dates if day - ONE not in dates):
        run = [first]
        while run[-1] + ONE in dates:
            run.append(run[-1] + ONE)
        image = set()
        for period in step.touched(run):
            image |= moved(set(run) & set(period), period, step.period(period[0], count), finer, not is_retail)
        # A range stays one range, though it gains a 29 February or a 53rd week.
        out.update(days(min(image), max(image)) if image else ())
    return out


def coarsest(dates, levels):
    def is_whole(period):
        open_end = not dates.has_end and max(dates.days) in period
        open_start = not dates.has_start and min(dates.days) in period
        return all(
            day in dates.days or (open_end and day > last) or (open_start and day < first)
            for first, last in [(min(dates.days), max(dates.days))]
            for day in period
        )

    return next(level for level in levels if all(map(is_whole, level.touched(dates.days))))


def window(dates, functions, time, finest, last_fact, names_weeks):
    """The days that are read, given the functions from the outside in; None where nothing bounds a shift."""
    levels, is_retail, own = TIMES[time], time == "date.retail", None
    by_kind = {level.kind: level for level in levels}
    for name, level, count in functions:
        if name in ("previous", "last_year") and not (dates.has_start or dates.has_end):
            return None
        if not dates.days:
            return set()
        unit = finest or coarsest(dates, levels)
        step, own = level or unit, own or unit
        if not dates.has_end and name != "at":
            dates = replace(dates, days=frozenset(day for day in dates.days if day <= last_fact), has_end=True)
            if not dates.days:
                return set()
        end = max(dates.days)
        if name == "previous":
            dates = replace(dates, days=frozenset(shifted(dates.days, step, count, levels, is_retail)))
        elif name == "last_year":
            by_weeks = own.kind == "week" and (finest or names_weeks) and not is_retail
            step, count = (own, 52) if by_weeks else (by_kind["year"], 1)
            dates = replace(dates, days=frozenset(shifted(dates.days, step, count, levels, is_retail)))
        elif name == "at":
            dates = replace(dates, days=frozenset(day for period in step.touched(dates.days) for day in period))
        elif name == "running":
            dates = Dates(frozenset(days(EVERY_DAY[0], end)), False, True)
        else:
            dates = Dates(frozenset(days(step.period(end, count - 1)[0], end)), True, True)
    return dates.days


@dataclass(frozen=True)
class Condition:
    sql: str
    test: object = None
    """On a day: it selects dates."""
    has_start: bool = True
    has_end: bool = True
    pattern: object = None
    """On a day: it holds wherever the window goes."""
    of_fact: object = None


def some_condition(pick, time):
    levels = TIMES[time]
    column = "date.day" if time.startswith("date") else time + ".day" * (time == "sold")
    a, b = sorted(pick.sample(ASKED_DAYS, 2))
    near, level = min(a + timedelta(pick.randrange(45)), ASKED_DAYS[-1]), pick.choice(levels)
    member, year = level.of(a), levels[0].of(a)[0]
    whole = level.period(a)[0], level.period(near)[-1]
    equals = " AND ".join(f"{name} = '{value}'" for name, value in zip(level.names, member, strict=True))
    choices = [
        Condition(f"{column} BETWEEN '{a}' AND '{b}'", lambda d: a <= d <= b),
        Condition(f"{column} >= '{a}' AND {column} <= '{near}'", lambda d: a <= d <= near),
        Condition(f"{column} BETWEEN '{whole[0]}' AND '{whole[1]}'", lambda d: whole[0] <= d <= whole[1]),
        Condition(f"{column} >= '{a}'", lambda d: d >= a, has_end=False),
        Condition(f"'{b}' > {column}", lambda d: d < b, has_start=False),
        Condition(f"{column} IN ('{a}', '{b}')", lambda d: d in (a, b)),
        Condition(equals, lambda d: level.of(d) == member),
        Condition(f"{levels[0].names[0]} = {year}", lambda d: levels[0].of(d) == (year,)),
        Condition(f"dayofweek({column}) = 2", pattern=lambda d: d.weekday() == 0),
        Condition("channel = 'web'", of_fact=lambda fact: fact.channel == "web"),
    ]
    if time == "day":
        choices.append(Condition(f"yr = {year}", lambda d: d.year == year))
    if time == "sold":
        choices += [
            Condition(f"sold >= '{a} 15:00:00' AND sold < '{b}'", lambda d: a <= d < b),
            Condition(f"sold BETWEEN '{a} 23:00:00' AND '{b} 01:00:00'", lambda d: a <= d <= b),
            Condition("hour(sold) < 12", of_fact=lambda fact: fact.sold.hour < 12),
        ]
    return pick.choice(choices)


def some_function(pick, time):
    """Its name, level and count for `window`, and its text around `{}`."""
    levels = TIMES[time]
    level, count = pick.choice(levels[:-1]), pick.choice([1, 2, 3])
    named = f"{time}.{level.names[-1].rpartition('.')[2]}"
    return pick.choice(
        [
            (("rolling", level, 1), f"{level.kind[0]}td({{}}, {time})"),
            (("rolling", level, 1), f"period_to_date({{}}, {named})"),
            (("previous", None, count), f"previous({{}}, {time}, {count})"),
            (("previous", level, 1), f"previous({{}}, {named})"),
            (("last_year", None, 1), f"last_year({{}}, {time})"),
            (("last_year", None, 1), f"last_year({{}}, {time})"),
            (("rolling", None, count), f"rolling({{}}, {time}, {count})"),
            (("rolling", level, count), f"rolling({{}}, {named}, {count})"),
            (("running", None, 1), f"running({{}}, {time})"),
            (("at", level, 1), f"at({{}}, {named})"),
        ]
    )


@dataclass(frozen=True)
class Fact:
    day: date
    sold: datetime
    channel: str
    buyer: int
    amount: int


def some_facts():
    """With gaps of days, and of all March 2024. Each amount is different, so that no wrong set has the right sum."""
    pick, facts = random.Random(1), []
    for day in days(date(2022, 11, 3), date(2025, 8, 19)):
        for _ in range(pick.choice([0, 1, 1, 2]) if (day.year, day.month) != (2024, 3) else 0):
            sold = datetime(day.year, day.month, day.day, pick.choice([0, 10, 23]), 30)
            facts.append(Fact(day, sold, pick.choice(["web", "shop"]), pick.randrange(300), pick.randrange(10**9)))
    return facts


MEASURES = {"sales": lambda facts: sum(f.amount for f in facts), "buyers": lambda facts: len({f.buyer for f in facts})}


class Question:
    def __init__(self, seed, facts):
        pick, self.facts = random.Random(seed), facts
        self.time = list(TIMES)[seed % len(TIMES)]
        levels = TIMES[self.time]
        self.conditions = [some_condition(pick, self.time) for _ in range(pick.choice([0, 1, 1, 1, 2]))]
        self.level = pick.choice([None, None, *levels[:-1]])
        if pick.random() < 0.15:
            start, column = pick.choice(ASKED_DAYS), levels[-1].names[-1]
            end, self.level = start + timedelta(40), levels[-1]
            self.conditions.append(Condition(f"{column} BETWEEN '{start}' AND '{end}'", lambda d: start <= d <= end))
        self.by_channel, self.subtotals = pick.random() < 0.3, pick.random() < 0.4
        self.values = {}
        for i in range(3):
            measure, chosen = pick.choice(list(MEASURES)), [some_function(pick, self.time) for _ in range(1 + i // 2)]
            text = measure
            for _, around in reversed(chosen):
                text = around.format(text)
            self.values[f"{text} as v{i}"] = measure, [function for function, _ in chosen]

    @property
    def arguments(self):
        name = self.level and self.level.names[-1]
        if self.level and self.time.startswith("date"):
            name = f"{self.time}.{name.partition('.')[2]}"
        by = ["channel"] * self.by_channel + [name] * bool(name)
        where = " AND ".join(condition.sql for condition in self.conditions) or None
        return {"measures": list(self.values), "by": by, "where": where, "subtotals": self.subtotals}

    def found(self, rows):
        """As `expected`, from the rows of an answer."""
        keys, out = self.by_channel + (len(self.level.names) if self.level else 0), {}
        for row in rows:
            kept = keys - (row[-1] if self.subtotals else 0)
            out |= {(row[:kept], i): value for i, value in enumerate(row[keys : keys + 3]) if value}
        return out

    def expected(self):
        """By the members of a row, and the position of the value. Empty values are left out."""
        levels = TIMES[self.time]
        depths = [self.level]
        if self.subtotals and self.level:
            depths += [*(levels[: levels.index(self.level)] if self.time.startswith("date") else ()), None]
        out = {}
        for level in depths:
            for channel in ["web", "shop"] if self.by_channel else [None]:
                out |= self._cells(level, channel)
        return out | (self._cells(None, None) if self.subtotals else {})

    def _cells(self, level, channel):
        of_dates = [each for each in self.conditions if each.test]
        on_pattern = [each.pattern for each in self.conditions if each.pattern]
        universe = days(CALENDAR[0] if self.time.startswith("date") else date(2020, 1, 1), EVERY_DAY[-1])
        selected = {day for day in universe if all(each.test(day) for each in of_dates)}
        last_fact, by_day = max(fact.day for fact in self.facts), defaultdict(list)
        for fact in self.facts:
            if channel in (None, fact.channel) and all(c.of_fact(fact) for c in self.conditions if c.of_fact):
                by_day[fact.day] += [fact] * all(test(fact.day) for test in on_pattern)
        cells = {(): Dates(frozenset(selected), any(c.has_start for c in of_dates), any(c.has_end for c in of_dates))}
        if not any(all(test(day) for test in on_pattern) for day in selected):
            return {}
        if level:
            periods = level.touched(day for day in selected if all(test(day) for test in on_pattern))
            periods = [period for period in periods if period[0] <= last_fact] or periods
            cells = {level.of(p[0]): Dates(frozenset(selected.intersection(p)), True, True) for p in periods}
        out, names_weeks = {}, any(".week =" in each.sql for each in of_dates)
        for member, dates in cells.items():
            for i, (measure, functions) in enumerate(self.values.values()):
                read = window(dates, functions, self.time, level, last_fact, names_weeks) or ()
                if value := MEASURES[measure]([fact for day in by_day.keys() & read for fact in by_day[day]]):
                    out[(*filter(None, [channel]), *member), i] = value
        return out
