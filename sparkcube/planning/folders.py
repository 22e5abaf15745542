"""Which folder of the cube's table each partition is stored in."""

from collections.abc import Mapping
from dataclasses import replace

from sparkcube.errors import ProcessError
from sparkcube.model.layout import Layout
from sparkcube.planning.changes import Finding
from sparkcube.store.state import GroupState, Partition

MAX_PARTITIONS = 20_000

# Partitions share files, as a query pays for each file; a change rewrites its whole folder, which these bound.
FOLDER_PARTITIONS = 64
FOLDER_ROWS = 4_000_000
FOLDER_ROWS_WITH_LARGE_LAYERS = 250_000


def placed(layout: Layout, name: str, group: GroupState, findings: Mapping[int, Finding]) -> list[Partition]:
    """The recorded partitions and the new ones, in order, each new one given a folder."""
    require_few(name, sum(found.tally.rows > 0 for found in findings.values()))
    large = layout.model.groups[name].keeps_detail or any(a.value for a in layout.groups[name].aggregations.values())
    most_rows = FOLDER_ROWS_WITH_LARGE_LAYERS if large else FOLDER_ROWS
    # An id can outlive an edit of `partition_by`: the month of January becomes the day 1 January.
    out = [replace(p, key=findings[p.id].key) for p in group.partitions.values()]
    folder = max((p.folder for p in out), default=0)
    sharing = [findings[p.id].tally.rows for p in out if p.folder == folder]
    for id_ in sorted(findings.keys() - group.partitions.keys(), key=lambda id_: findings[id_].key.order):
        rows = findings[id_].tally.rows
        if sharing and (len(sharing) >= FOLDER_PARTITIONS or sum(sharing) + rows > most_rows):
            folder, sharing = folder + 1, []
        sharing.append(rows)
        out.append(Partition(id_, findings[id_].key, folder))
    return sorted(out, key=lambda p: p.key.order)


def require_few(group: str, partitions: int) -> None:
    if partitions > MAX_PARTITIONS:
        raise ProcessError(
            f"{group} would have over {MAX_PARTITIONS:,} partitions, which is the limit. "
            "Choose a coarser 'partition_by', such as a month."
        )
