"""A source with no versions is looked at once more before a run publishes, in case it was read in mid-reload."""

from collections.abc import Mapping

from sparkcube.compute.tally import tallies
from sparkcube.processing.context import Context
from sparkcube.processing.observing.group import Observation
from sparkcube.processing.retries import SourceMoved


def require_unmoved_sources(context: Context, observations: Mapping[str, Observation]) -> None:
    """The guard of a batch sees only the partitions that it builds, not those that it drops or skips."""
    for name, observation in observations.items():
        source, star = observation.source, observation.facts.star
        if source is None or source.read is None or source.read.version is not None:
            continue
        if all(finding.is_unchanged for finding in source.findings.values()):
            continue
        # Later batch ids are new facts, for the next run. In a source that shrank, they are the rest of a reload.
        ceiling = None if observation.shrank else source.read.ceiling
        rows = star.rows(star.narrow(context.afresh(observation.facts.pinned()).frame, ceiling))
        if tallies(star, rows) != {id_: each.tally for id_, each in source.findings.items() if each.tally.rows}:
            raise SourceMoved([name])
