"""What an edit of the model costs."""

from sparkcube.model.fields import Field
from sparkcube.model.layout import Layout, evaluated_inputs, value_id
from sparkcube.words import some


def redefinition(old: Layout, new: Layout, group: str) -> str:
    """Why the stored partitions of a group are of no use under the new model; empty if they still are."""
    if group not in old.groups:
        return "never processed"
    before, after = old.groups[group], new.groups[group]
    changed = [k for k in after.definition | before.definition if before.definition.get(k) != after.definition.get(k)]
    retyped = [
        f"column {name} changed from {before.source_types[name]} to {type_}"
        for name, type_ in after.source_types.items()
        if before.source_types.get(name, type_) != type_
    ]
    if retyped:
        return some(retyped)
    if not changed:
        return ""
    if "measures" in changed:
        changed[changed.index("measures")] = _measures(old, new, group)
    if changed == ["columns"]:
        columns = sorted(before.source_types.keys() ^ after.source_types.keys())
        return f"the model changed: the columns that it reads, and so checksums ({some(columns)})"
    return "the model changed: " + some(part for part in changed if part != "columns")


def _measures(old: Layout, new: Layout, group: str) -> str:
    def stored(layout: Layout) -> dict[str, set[str]]:
        columns = layout.groups[group].columns
        measures = layout.model.groups[group].measures.items()
        return {name: {columns[s.id] for call in m.calls for s in call.states} for name, m in measures}

    before, after = stored(old), stored(new)
    return "measure " + some(name for name in after | before if before.get(name) != after.get(name))


def stored_fields(old: Layout, new: Layout, name: str) -> set[Field]:
    """The fields whose values are in stored rows that the new model keeps."""
    group, kept = new.model.groups[name], old.groups[name].aggregations.keys()
    fields = {f for id_, each in new.groups[name].aggregations.items() if id_ in kept for f in each.fields}
    values = {each.value for id_, each in new.groups[name].aggregations.items() if id_ in kept}
    calls = [call for call in group.calls.values() if call.states or (call.value and value_id(call.value) in values)]
    fields.update(f for call in calls for f in call.expr.fields)
    fields.update(f for role in group.roles.values() for expr in role.inputs for f in expr.fields)
    for column, expr in evaluated_inputs(group, new.groups[name]).items():
        if column in old.groups[name].inputs.values():
            fields.update(expr.fields)
    return fields | set(group.placing) | set(new.partition_fields(name))
