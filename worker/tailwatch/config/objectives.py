"""Service level objectives."""

from tailwatch.config.section import Section
from tailwatch.config.units import LatencyMs


class Objective(Section):
    threshold: LatencyMs
    """The latency that the quantile must stay at or below."""
