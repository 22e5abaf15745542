"""How the members in a dimension's source differ from the stored ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcube.compute import members as compute
from sparkcube.compute.frames import if_few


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
    moved: dict[str, str]
    """A member's key, for each rigid attribute that changed."""

    @classmethod
    def of(cls, old: DataFrame, new: DataFrame, identity: Sequence[str], rigid: Mapping[str, str]) -> "Difference":
        """`rigid` has the column of each attribute that must not change."""
        differing = compute.differences(old, new, identity, list(rigid.values()))
        few = if_few(differing)
        added, edited, deleted, repeated, *examples = (
            (few or differing)
            .selectExpr(
                "count_if(_old = 0)",
                "count_if(_old > 0 AND _new > 0)",
                "count_if(_new = 0)",
                "count_if(_new > 1)",
                *(f"min({compute.key_text(identity)}) FILTER (WHERE _moved{i})" for i in range(len(rigid))),
            )
            .collect()[0]
        )
        moved = {name: key for name, key in zip(rigid, examples, strict=True) if key is not None}
        return cls(identity, few and F.broadcast(few.select(*identity)), added, edited, deleted, repeated, moved)

    def applied(self, versions: DataFrame, new: DataFrame, number: int) -> DataFrame:
        """All versions once `new` is generation `number`. Knowing the few keys spares a shuffle of every member."""
        if self.keys is None:
            return compute.next_versions(versions, new, self.identity, number)
        theirs, theirs_now = compute.with_keys(versions, self.keys), compute.with_keys(new, self.keys)
        untouched = compute.with_keys(versions, self.keys, "left_anti")
        return compute.next_versions(theirs, theirs_now, self.identity, number).unionByName(untouched)
