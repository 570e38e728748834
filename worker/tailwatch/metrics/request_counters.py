"""Exact counters and a histogram of requests, taken from the windows that a partition commits."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from tailwatch.config.settings import Settings
from tailwatch.core.catalog import numbered
from tailwatch.core.objectives.counting import BAD, count_table
from tailwatch.core.objectives.rules import Objectives
from tailwatch.core.windows.tier import ClosedInterval
from tailwatch.digest import Digests
from tailwatch.digest.arrays import Bools, Floats, Ints
from tailwatch.metrics.counter_table import CounterTable
from tailwatch.metrics.label_names import MetricLabels, label_text
from tailwatch.metrics.slots import MetricSlots
from tailwatch.runtime.throttle import Throttle

IDLE_S = 3600.0  # without a request, after which a series gives up its slot
_OCTAVES = range(-2, 16)  # from 0.25 ms to 65.5 s
_HISTOGRAM = "tailwatch_request_duration_seconds"


class _Histogram(NamedTuple):
    edges_ms: tuple[float, ...]
    table: CounterTable  # the requests in each bucket alone, and then the sum of their latencies


class RequestCounters:
    """One partition's. They outlast its move to another worker, so that their last growth is scraped."""

    def __init__(self, settings: Settings, partition: int) -> None:
        self._slots = MetricSlots(settings.max_metric_series, partition, MetricLabels(settings.group_by))
        self.requests = CounterTable(3)  # all, the failed, and those that are estimates
        self.objective_requests = CounterTable(2)  # all, and the bad
        self.histogram = _Histogram((), CounterTable(0))
        self.grew_at_s, self._sweeps = -float("inf"), Throttle(every_s=300, starts_due=False)
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        """Count by these objectives from now on. The histogram starts again if its edges change."""
        self._objectives = Objectives(settings)
        self._slots.set_rules(rules := self._objectives.rules)
        steps = (1, 1.5) if settings.shape.cells_per_octave > 1 else (1,)
        grid_ms = {step * 2.0**octave for octave in _OCTAVES for step in steps} | {2.0**_OCTAVES.stop}
        edges_ms = tuple(sorted(grid_ms | {rule.threshold_ms for rule in rules if not rule.is_availability}))
        if edges_ms != self.histogram.edges_ms:
            self.histogram = _Histogram(edges_ms, CounterTable(len(edges_ms) + 2))

    def add(self, window: ClosedInterval) -> None:
        """A window or a supplement, once it is committed."""
        if self._sweeps.allows():
            self.forget_idle()
            self._slots.keep(self.requests.__contains__)
        digests = window.block.digests
        numbers = self._slots.tally_numbers(numbered(window.block.series), digests.count)
        # From here on, only the tallies that this window adds to are numbered.
        is_used = np.bincount(numbers) > 0
        numbers = (is_used.cumsum() - 1)[numbers]
        tallies = list(compress(self._slots.tallies, is_used.tolist()))
        labels, failed = [tally.labels for tally in tallies], np.array([tally.failed for tally in tallies])

        totals = np.bincount(numbers, digests.count)
        estimates = np.bincount(numbers, digests.count * digests.estimated)
        self.requests.add(labels, np.column_stack([totals, totals * failed, estimates]))
        buckets = self._buckets(digests, numbers, len(tallies))
        self.histogram.table.add(list(compress(labels, ~failed)), buckets[~failed])

        covered: dict[int, list[int]] = defaultdict(list)
        for number, tally in enumerate(tallies):
            for place in tally.objectives:
                covered[place].append(number)
        counts = self._outside_maintenance(window)
        judged = np.bincount(numbers, digests.count * counts)
        for place, rows in covered.items():
            rule = self._objectives.rules[place]
            bad = np.bincount(numbers, count_table(rule, digests, failed[numbers])[BAD] * counts)
            objective, increments = label_text("objective", rule.name), np.column_stack([judged, bad])
            self.objective_requests.add([f"{labels[row]},{objective}" for row in rows], increments[rows])
        self.grew_at_s = time.monotonic()

    def _buckets(self, digests: Digests, numbers: Ints, tally_count: int) -> Floats:
        """No centroid spans an edge of the grid or a cut, so its mean says where all its values belong."""
        from tailwatch.native.histogram import bucket_counts  # loads Numba

        counts = bucket_counts(digests, numbers, tally_count, np.array(self.histogram.edges_ms))
        return np.column_stack([counts, np.bincount(numbers, digests.sum)])

    def _outside_maintenance(self, window: ClosedInterval) -> Bools | bool:
        schedule, span = self._objectives.schedule, (window.start_ms, window.end_ms)
        if not schedule.touches(*span):
            return True
        services = [series.service for series in window.block.series]
        outside = {service: not schedule.covers(service, *span) for service in set(services)}
        return np.array([outside[service] for service in services])

    def forget_idle(self) -> None:
        for table in (self.requests, self.objective_requests, self.histogram.table):
            table.forget_idle(time.monotonic() - IDLE_S)


def request_text(partitions: Sequence[RequestCounters], known_until_s: float) -> Iterator[str]:
    """In Prometheus' text format. A counter that began after that time reads as 0."""
    for partition in partitions:
        partition.forget_idle()
    requests = [row for counters in partitions for row in counters.requests.read(known_until_s)]
    sampled = [(labels, values) for labels, values in requests if values[2]]
    judged = [row for counters in partitions for row in counters.objective_requests.read(known_until_s)]
    for name, meaning, rows, column in (
        ("requests", "Requests in committed windows and supplements.", requests, 0),
        ("failed_requests", "Requests that failed.", requests, 1),
        ("estimated_requests", "Those of requests_total that are estimates from sampled input.", sampled, 2),
        ("objective_requests", "Requests that count towards an objective.", judged, 0),
        ("objective_bad_requests", "Requests that an objective counts as slow or failed.", judged, 1),
    ):
        yield f"# HELP tailwatch_{name}_total {meaning}\n# TYPE tailwatch_{name}_total counter\n"
        yield from (f"tailwatch_{name}_total{{{labels}}} {values[column]:.0f}\n" for labels, values in rows)
    yield f"# HELP {_HISTOGRAM} Latency of requests that did not fail.\n# TYPE {_HISTOGRAM} histogram\n"
    for partition in partitions:
        yield from _histogram_text(partition.histogram, known_until_s)


def _histogram_text(histogram: _Histogram, known_until_s: float) -> Iterator[str]:
    # Rounded, as 1.1 / 1000 is 0.0011000000000000001.
    edges = [*(repr(float(f"{edge_ms / 1000:.15g}")) for edge_ms in histogram.edges_ms), "+Inf"]
    for labels, values in histogram.table.read(known_until_s):
        counts, start = values[:-1].cumsum().astype(np.int64).tolist(), f'{_HISTOGRAM}_bucket{{{labels},le="'
        yield "".join([f'{start}{edge}"}} {count}\n' for edge, count in zip(edges, counts, strict=True)])
        yield f"{_HISTOGRAM}_sum{{{labels}}} {values[-1] / 1000}\n"
        yield f"{_HISTOGRAM}_count{{{labels}}} {counts[-1]}\n"
