"""How the members in a dimension's source differ from the stored ones."""

from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcube.compute import members as compute
from sparkcube.compute.frames import if_few
from sparkcube.shortcuts import Shortcut


@dataclass(frozen=True)
class Difference:
    identity: Sequence[str]
    keys: DataFrame | None
    """Those that differ, if they are few."""
    added: int
    edited: int
    deleted: int
    repeated: int
    """Keys with several new rows, for which the other counts mean nothing."""

    @classmethod
    def of(cls, old: DataFrame, new: DataFrame, identity: Sequence[str]) -> "Difference":
        differing = compute.differences(old, new, identity)
        few, keys = if_few(differing), None
        if few is not None:
            Shortcut.FEW_MEMBERS.take()
            differing, keys = few, F.broadcast(few.select(*identity))
        kinds = ("_old = 0", "_old > 0 AND _new > 0", "_new = 0", "_new > 1")
        return cls(identity, keys, *differing.selectExpr(*(f"count_if({kind})" for kind in kinds)).collect()[0])

    def applied(self, versions: DataFrame, new: DataFrame, number: int) -> DataFrame:
        """All versions once `new` is generation `number`. Knowing the few keys spares a shuffle of every member."""
        if self.keys is None:
            return compute.next_versions(versions, new, self.identity, number)
        theirs, theirs_now = compute.with_keys(versions, self.keys), compute.with_keys(new, self.keys)
        untouched = compute.with_keys(versions, self.keys, "left_anti")
        return compute.next_versions(theirs, theirs_now, self.identity, number).unionByName(untouched)
