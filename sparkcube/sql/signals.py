"""Errors that our own SQL raises inside a Spark job. Each has a code, as Spark's have, for the driver to act on."""

from enum import Enum

from sparkcube.sql.quoting import literal


class Signal(Enum):
    COUNTS_DIFFER = "the source changed while it was being read"
    TOO_LARGE = "a value is too large for whole-number arithmetic"
    OVERFLOW = "a measure is too large for its type"

    @property
    def code(self) -> str:
        return f"SPARKCUBE_{self.name}"

    @property
    def sql(self) -> str:
        return self.saying(self.value)

    def saying(self, message: str) -> str:
        return f"raise_error({literal(f'[{self.code}] {message}')})"
