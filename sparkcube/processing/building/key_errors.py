"""Facts whose keys find no member: the limits on them, their totals, and the table of them."""

from collections import Counter
from collections.abc import Collection, Mapping

from pyspark.sql import DataFrame

from sparkcube.compute.frames import aggregate, union, values_table
from sparkcube.compute.members import identity_of, key_text
from sparkcube.compute.star import key_error
from sparkcube.errors import ProcessError
from sparkcube.lake.cube_table import Stored
from sparkcube.model.dimensions import ErrorRule
from sparkcube.processing.building.batch import GroupBatch
from sparkcube.processing.context import Context
from sparkcube.processing.observing.members import recorded_members
from sparkcube.results.runs import KeyErrorCount
from sparkcube.sql.quoting import literal
from sparkcube.store.names import ERRORS
from sparkcube.store.state import CubeState
from sparkcube.words import counted


class MembersMissing(Exception):
    """Facts have keys that a dimension, skipped for its interval, may have by now."""

    def __init__(self, dimensions: set[str]) -> None:
        self.dimensions = dimensions


def enforce_limits(batch: GroupBatch, resting: Collection[str], rows_in_run: int, so_far: Counter[str]) -> Counter[str]:
    """Count key errors before the write, where a rule could stop it. `so_far` has those of earlier batches."""
    group = batch.star.group
    roles = [r for r in group.roles.values() if r.dimension in resting or any(x.can_fail for x in r.rules.values())]
    jobs = [job for job in batch.jobs if ERRORS in job.targets and job.sign > 0]
    if not roles or not jobs:
        return Counter()
    errors = ", ".join(
        f"struct({literal(role.name)} AS role, {key_error(role)} AS kind, "
        f"{key_text([f'({key.sql})' for key in role.key])} AS key)"
        for role in roles
    )
    rows = union(job.rows(batch.star.every_role).selectExpr(f"inline(array({errors}))") for job in jobs)
    found = aggregate(
        rows.where("kind IS NOT NULL"), ["role", "kind"], {"rows": "count(*)", "key": "min(key)"}
    ).collect()
    if late := {group.roles[role].dimension for role, kind, _, _ in found if kind == "key_not_found"} & set(resting):
        raise MembersMissing(late)
    for role, kind, count, key in found:
        rule, total = group.roles[role].rules[kind], count + so_far[f"{group.name} {role} {kind}"]
        if not rule.allows(total, rows_in_run):
            what = "a NULL key" if kind == "null_key" else f"a key that is not in the dimension, such as {key}"
            raise ProcessError(
                f"{group.name} has {counted(total, 'row')} whose {role} is {what}; "
                f"errors.{kind} allows {_limit(rule)}. Load the members, mend the facts, or relax the rule."
            )
    return Counter({f"{group.name} {role} {kind}": count for role, kind, count, _ in found})


def _limit(rule: ErrorRule) -> str:
    if rule.most_share is not None:
        return f"{rule.most_share * 100:g}% of the rows that a run reads"
    return counted(rule.most_rows, "row") if rule.most_rows else "none"


def totals(state: CubeState, duplicates: Mapping[str, int]) -> list[KeyErrorCount]:
    """Of the whole cube. `duplicates` has the number of duplicate keys of each dimension."""
    model, out = state.layout.model, []
    for name, group in model.groups.items():
        rows = sum((Counter(p.errors) for p in state.groups[name].partitions.values()), Counter[str]())
        for role in group.roles.values():
            found = {kind: rows[f"{kind} {role.name}"] for kind in role.rules}
            out += [KeyErrorCount(name, role.name, kind, n, role.rules[kind].action) for kind, n in found.items() if n]
    repeated = {name: n for name, n in duplicates.items() if n and name in model.dimensions}
    return out + [
        KeyErrorCount("", d, "duplicate_key", n, model.dimensions[d].duplicate_key.action) for d, n in repeated.items()
    ]


def table(context: Context, stored: Stored) -> DataFrame:
    """Columns: dimension, key, partition, rows, kind, measure_group."""
    state, spark = stored.built, context.spark
    parts = [
        spark.createDataFrame(
            [], "dimension string, key string, partition string, rows long, kind string, measure_group string"
        )
    ]
    for name, group in state.groups.items():
        if labels := [(f"{p.id}L", literal(p.label)) for p in group.partitions.values() if p.errors]:
            rows = stored.layer(ERRORS, name).join(values_table(spark, ["_partition", "label"], labels), "_partition")
            key = "IF(_key = '[null]', NULL, array_join(from_json(_key, 'array<string>'), ', ', 'NULL')) AS key"
            columns = ["_role AS dimension", key, "label AS partition", "_rows AS rows", "_kind AS kind"]
            parts.append(rows.selectExpr(*columns, f"{literal(name)} AS measure_group"))
    for name in state.dimensions:
        tolerant = state.layout.model.dimensions[name].duplicate_key != ErrorRule("fail")
        if tolerant and (members := recorded_members(context, state, name)):
            key = key_text(identity_of(members.dimension, members.layout))
            columns = [f"{literal(name)} AS dimension", f"{key} AS key", "_copies AS rows", "'duplicate_key' AS kind"]
            parts.append(members.frame.where("_copies > 1").selectExpr(*columns))
    return union(parts)
