"""The faster ways that a run takes where sizes allow. None changes a cell, and each is logged when it is taken."""

import logging
from enum import Enum

log = logging.getLogger("sparkcube.shortcuts")


class Shortcut(Enum):
    WHOLE_NUMBERS = "decimal sums run on 64-bit integers"
    CODES = "facts are grouped by a code for each dimension's attributes"
    SEVERAL_PARENTS = "unrelated aggregations are rolled up from parents of their own"
    PICKED_MEMBERS = "only the members that the new facts use are broadcast"
    ONE_TASK = "one task aggregates a few facts"
    ONE_TASK_MERGE = "one task merges and writes a small folder"
    FEW_MEMBERS = "the keys of a few changed members pass through the driver"
    FETCHED_FACTS = "the facts of a few changed members pass through the driver"
    KEY_BITS = "whole-number keys are counted as bits"
    FILE_SKIPPING = "the files of other partitions are passed over"
    PROBE = "the names of log files replace DESCRIBE HISTORY"
    CHECKSUM_FILE = "a version's checksum file replaces DESCRIBE DETAIL"

    def take(self) -> None:
        log.debug("%s", self.value, extra={"shortcut": self})
