"""Errors that our own SQL raises inside a Spark job. Each has a code, as Spark's have, for the driver to act on."""

from enum import Enum


class Signal(Enum):
    COUNTS_DIFFER = "the source changed while it was being read"
    TOO_LARGE = "a value is too large for whole-number arithmetic"

    @property
    def code(self) -> str:
        return f"SPARKCUBE_{self.name}"

    @property
    def sql(self) -> str:
        return f"raise_error('[{self.code}] {self.value}')"
