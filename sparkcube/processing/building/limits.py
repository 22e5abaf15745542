"""The limits on facts whose keys find no member."""

from collections import Counter
from collections.abc import Collection

from sparkcube.compute.frames import aggregate, union
from sparkcube.compute.members import key_text
from sparkcube.errors import ProcessError
from sparkcube.model.dimensions import ErrorRule
from sparkcube.model.links import key_error
from sparkcube.processing.building.batch import GroupBatch
from sparkcube.processing.retries import MembersMissing
from sparkcube.sql.quoting import literal
from sparkcube.store.names import ERRORS
from sparkcube.words import counted


def enforce_limits(
    batch: GroupBatch, postponed: Collection[str], rows_in_run: int, so_far: Counter[str]
) -> Counter[str]:
    """Count key errors before the write, where a rule could stop it. `so_far` has those of earlier batches."""
    group = batch.star.group
    roles = [r for r in group.roles.values() if r.dimension in postponed or any(x.can_fail for x in r.rules.values())]
    reads = [read for read in batch.reads if ERRORS in read.targets and read.sign > 0]
    if not roles or not reads:
        return Counter()
    errors = ", ".join(
        f"struct({literal(role.name)} AS role, {key_error(role)} AS kind, "
        f"{key_text([f'({key.sql})' for key in role.key])} AS key)"
        for role in roles
    )
    rows = union(read.rows(batch.star.every_role).selectExpr(f"inline(array({errors}))") for read in reads)
    found = aggregate(
        rows.where("kind IS NOT NULL"), ["role", "kind"], {"rows": "count(*)", "key": "min(key)"}
    ).collect()
    if late := {group.roles[role].dimension for role, kind, _, _ in found if kind == "key_not_found"} & set(postponed):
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
