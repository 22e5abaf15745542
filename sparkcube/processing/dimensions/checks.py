"""What must hold of a dimension's members before any fact is joined to them."""

from dataclasses import dataclass

from pyspark.sql import DataFrame

from sparkcube.compute import members as compute
from sparkcube.compute.star import Members
from sparkcube.errors import ProcessError
from sparkcube.model.dimensions import Role
from sparkcube.model.fields import Field
from sparkcube.model.hidden import VALID_FROM, Purpose, serving
from sparkcube.model.links import target
from sparkcube.model.names import visible
from sparkcube.processing.dimensions.tables import DimensionTables
from sparkcube.sql.signals import Signal
from sparkcube.words import counted, some


@dataclass(frozen=True)
class Checked:
    frame: DataFrame
    """One row a member, with `_copies`."""
    members: int
    duplicates: int


def checked_members(tables: DimensionTables, rows: DataFrame) -> Checked:
    """Apply the rule for duplicate keys. Rows that differ only in columns that the model does not read are one."""
    dimension, keys, rule = tables.dimension, tables.identity, tables.dimension.duplicate_key
    members, repeated = compute.key_counts(rows, keys).collect()[0]
    frame, duplicates = rows.selectExpr("*", "1 AS _copies"), 0
    if repeated or not tables.versioned:
        frame = compute.one_per_key(rows, keys)
        conflicts = frame.where("_copies > 1")
        duplicates = conflicts.count() if repeated else 0
        if not rule.allows(duplicates, members):
            named = _keys(conflicts.selectExpr(f"{compute.key_text(keys)} AS key"))
            raise ProcessError(
                f"the dimension {dimension.name} has {counted(duplicates, 'duplicate key')} with different rows: "
                f"{named}.{_repeated_in_joins(tables)} Mend the source, or set errors.duplicate_key. "
                "The cube is unchanged."
            )
        if not rule.allows(1, members):
            frame = frame.where(f"IF(_copies = 1, true, {Signal.COUNTS_DIFFER.sql})")
    return Checked(frame, members, duplicates)


def require_consistent(tables: DimensionTables, frame: DataFrame) -> None:
    """Periods of one key do not overlap, and an attribute's key settles its value."""
    dimension, layout = tables.dimension, tables.layout
    if dimension.is_dated and (named := _keys(compute.overlapping(frame, dimension, layout))):
        raise ProcessError(
            f"in the dimension {dimension.name}, the periods of these keys overlap: {named}. A fact would count "
            "twice. A period runs from valid_from up to, but not including, valid_to."
        )
    identity = set(tables.identity)
    for name in visible(dimension.attributes):
        keys = [layout.columns[key] for key in serving(name, layout.columns, Purpose.KEY)]
        # Over the periods of a type 2 dimension a member may well be renamed.
        doubtful = keys and not identity <= set(keys) and not dimension.is_dated
        if doubtful and (named := _keys(compute.undetermined(frame, keys, [layout.columns[name]]))):
            raise ProcessError(
                f"{dimension.name}.{name} has more than one value for these of its keys: {named}. "
                "Mend the source, or give the attribute a 'key' that tells its members apart."
            )


def require_unique_link(group: str, role: Role, members: Members) -> None:
    """A link to something other than the key must still find one member, or facts would count twice."""
    everything = [Field(role.name, name) for name in members.dimension.attributes]
    reach = role.reach or ()
    fields = [*reach, *(f for f in everything if f.owner in reach)]
    side = members.for_role(role, fields or everything)
    targets = [target(role, i) for i in range(len(role.to))]
    if role.at:
        targets.append(Field(role.name, VALID_FROM).alias)
    if named := _keys(compute.undetermined(side, targets, side.columns)):
        raise ProcessError(
            f"{group} links {role.name} by {some(f.name for f in role.to)}, but these values have several members: "
            f"{named}. Name the finest attribute that they settle with 'grain', or link by the key."
        )


def _repeated_in_joins(tables: DimensionTables) -> str:
    """A key that a joined table repeats makes duplicates of every member that it is joined to."""
    sentences = ""
    for name, join in tables.dimension.joins.items():
        if named := _keys(compute.repeated_in_join(tables.dimension, tables.frames, name)):
            sentences += f" Its joined table {name}, {join.source.location}, repeats these keys: {named}."
    return sentences


def _keys(frame: DataFrame) -> str:
    keys = [row["key"] for row in frame.orderBy("key").limit(6).collect()]
    return ", ".join(f"({key})" if ", " in key else key for key in keys[:5]) + (", ..." if len(keys) > 5 else "")
