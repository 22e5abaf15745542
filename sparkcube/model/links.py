"""The SQL by which a fact finds its members. Every engine that joins them goes by it."""

from collections.abc import Callable, Iterable, Sequence

from sparkcube.model.dimensions import Role
from sparkcube.model.fields import Field
from sparkcube.model.hidden import KNOWN, VALID_FROM, VALID_TO
from sparkcube.sql.quoting import quote


def target(role: Role, i: int) -> str:
    return f"@{role.name}#to{i}"


def matches(role: Role, *, in_period: bool = True) -> str:
    """The join condition between facts and members that have `member_columns`."""
    terms = []
    for i, key in enumerate(role.key):
        ours = f"rtrim({key.sql})" if i in role.padded else f"({key.sql})"
        terms.append(f"{ours} = {quote(target(role, i))}")
    if role.at and in_period:
        start, end, at = Field(role.name, VALID_FROM).sql, Field(role.name, VALID_TO).sql, f"({role.at.sql})"
        terms.append(f"{at} IS NOT NULL AND ({start} IS NULL OR {start} <= {at}) AND ({end} IS NULL OR {at} < {end})")
    return " AND ".join(terms)


def member_columns(role: Role, fields: Iterable[Field], column: Callable[[Field], str]) -> dict[str, str]:
    """What a join needs of the members: the link's targets, and the fields under their aliases."""
    period = [VALID_FROM, VALID_TO] if role.at else []
    fields = [*fields, *(Field(role.name, name) for name in period)]
    columns = {target(role, i): column(field) for i, field in enumerate(role.to)}
    columns |= {target(role, i): f"rtrim({column(role.to[i])})" for i in role.padded}
    return columns | {field.alias: column(field) for field in fields} | {Field(role.name, KNOWN).alias: "true"}


def with_their_links(roles: Sequence[Role], fields: Iterable[Field]) -> set[Field]:
    """The fields, and those by which their roles are reached."""
    needed = set(fields)
    for role in reversed(roles):
        if any(field.role == role.name for field in needed):
            needed.update(field for expr in role.inputs for field in expr.fields)
    return needed


def key_error(role: Role) -> str:
    """The kind of a fact's key error, or NULL. A fact that misses the dimension in between has its error there."""
    fine = Field(role.name, KNOWN).sql + (f" OR {Field(role.via, KNOWN).sql} IS NULL" if role.via else "")
    no_key = " OR ".join(f"({key.sql}) IS NULL" for key in role.key)
    return f"CASE WHEN {fine} THEN NULL WHEN {no_key} THEN 'null_key' ELSE 'key_not_found' END"


def discarded(roles: Iterable[Role]) -> tuple[str, list[Field]]:
    """A condition for the facts that the error rules discard, and the fields that it needs."""
    rules = [(role, kind) for role in roles for kind, rule in role.rules.items() if rule.action == "discard"]
    fields = [Field(name, KNOWN) for role, _ in rules for name in (role.name, role.via) if name]
    return " OR ".join(f"{key_error(role)} <=> '{kind}'" for role, kind in rules) or "false", fields
