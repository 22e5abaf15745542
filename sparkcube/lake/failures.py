"""Spark's errors: their codes, which are all that we act on, and their words, for our messages."""

import contextvars
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.logger import PySparkLogger

from sparkcube.errors import SparkCubeError
from sparkcube.sql.signals import Signal

T = TypeVar("T")

MOST_CONFLICTS = 5
SPARK_ERRORS = (PySparkException, Py4JError)
# Families of codes, whose members differ between versions of Spark and Delta.
_ABSENT = re.compile(r"NOT_FOUND|DOES_NOT_EXIST|MISSING_DELTA_TABLE|ONLY_OPERATION|EXPECT_TABLE|NOT_A_DELTA")
_CONFLICT = re.compile(r"DELTA_(CONCURRENT|METADATA_CHANGED|PROTOCOL_CHANGED)")
_GONE = re.compile(r"FILE_NOT_EXIST|FILE_NOT_FOUND|TIME_TRAVEL|VERSION_NOT_FOUND|TRUNCATED_TRANSACTION_LOG")

_ours = contextvars.ContextVar("sparkcube_call", default=False)


def codes(error: BaseException) -> list[str]:
    """The names of an error and its cause, such as PATH_NOT_FOUND."""
    return re.findall(r"\[([A-Z][A-Z0-9_.]+)\]", cause(error))


def is_absent(error: BaseException) -> bool:
    """There is no such table or folder, or it is not a Delta table."""
    return any(map(_ABSENT.search, codes(error)))


def is_conflict(error: BaseException) -> bool:
    """Another writer's commit came first."""
    return any(map(_CONFLICT.match, codes(error)))


def is_gone(error: BaseException) -> bool:
    """A file or a version that was there when the read began is not any more."""
    return any(map(_GONE.search, codes(error)))


def is_overflow(error: BaseException) -> bool:
    return not {Signal.TOO_LARGE.code, "ARITHMETIC_OVERFLOW"}.isdisjoint(codes(error))


def despite_conflicts(write: Callable[[], T]) -> T:
    """For a write that looks at the table first, and so is right to repeat when another has come before it."""
    for _ in range(MOST_CONFLICTS):
        try:
            return write()
        except SPARK_ERRORS as error:
            if not is_conflict(error):
                raise
    return write()


def cause(error: BaseException) -> str:
    """The line of a Spark error that says what went wrong."""
    text = str(error)
    named = re.findall(r"\[[A-Z][A-Z0-9_.]+\] .*", text)
    plain = re.findall(r"^(?:Caused by)?: (.*)", text, re.M)
    line = next((n for n in named if "TASK_WRITE_FAILED" not in n), None) or (plain[-1] if plain else text.strip())
    line = re.split(r"\s*SQLSTATE|\n", line)[0]
    # Spark's advice to turn ANSI mode off cannot be followed here.
    return re.sub(r"\s*If necessary set .*?to bypass this error[^.]*\.", "", line)[:600].rstrip(". ;") + "."


@contextmanager
def explained(kind: type[SparkCubeError], what: str, secrets: Iterable[str] = (), advice: str = "") -> Iterator[None]:
    """Turn a Spark error into one of ours, with no secret in it."""
    token = _ours.set(True)
    try:
        yield
    except SPARK_ERRORS as error:
        secrets, message = list(secrets), f"{what}: {cause(error)} {advice}".strip()
        for secret in secrets:
            message = message.replace(secret, "***")
        raise kind(message) from None if secrets else error
    finally:
        _ours.reset(token)


# pyspark logs a page of JSON for each failed statement, even one that only asks whether a table exists.
for _name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):
    PySparkLogger.getLogger(_name).addFilter(lambda record: not _ours.get())
