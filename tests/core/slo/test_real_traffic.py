"""False pages on simulated weeks, and missed ones on real traces."""

import csv
import gzip
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest

from tailwatch.digest import Digests
from tailwatch.model.series import Series
from tailwatch.model.times import format_time
from tests.core.slo.timeline import Timeline, requests

SERVICES = 168  # for an hour each


def count_pages(rate, windows=360, **settings):
    """Poisson traffic that is slow at random, at half the rate that p99.9 allows."""
    rng, line = np.random.default_rng(1), Timeline(threshold="500ms", **settings)
    series, fast = line.digests({Series(f"s{n}"): requests(1) for n in range(SERVICES)})
    _, slow = line.digests(requests(1, 1))
    pages = 0
    for window in range(windows):
        totals = np.maximum(rng.poisson(rate * 10, SERVICES), 2)
        slow_counts = rng.binomial(totals, 0.0005)
        heads = fast.heads.copy()
        heads["count"] = totals - slow_counts
        owners = np.arange(SERVICES).repeat(slow_counts)
        parts = [replace(fast, heads=heads, weights=totals - slow_counts), slow.take(0 * owners)]
        digests = Digests.merge(parts, [np.arange(SERVICES), owners], SERVICES, line.settings.shape)
        alerts = line.judge.close_window(window * 10_000, window * 10_000 + 10_000, series, digests, {})
        pages += sum(alert["state"] == "firing" for alert in alerts)
    return pages


@pytest.mark.parametrize("rate", [1, 100])
def test_a_week_at_half_the_error_budget_never_pages(rate):
    assert count_pages(rate) == 0


def test_the_same_traffic_pages_all_the_time_under_the_literal_rule():
    assert count_pages(100, windows=20, chance=1) > 100


def test_one_percent_slow_fires_at_the_first_close():
    line = Timeline()
    line.window(requests(1000), times=30)
    assert len(line.window(requests(1000, 10))) == 1


def test_p50_catches_the_cpu_fault_and_p999_the_network_fault(traces):
    minutes = defaultdict(list)
    with gzip.open(traces / "events.csv.gz", "rt") as file:
        for row in csv.DictReader(file):
            if row["service"] == "frontend":
                minutes[int(row["timestamp"]) // 60_000].append(float(row["latency_ms"]))
    median = {"quantile": "p50", "threshold": "50ms"}
    line = Timeline(window="60s", threshold="3000ms", objectives=[median])
    for minute, values in sorted(minutes.items()):
        line.now_ms = minute * 60_000
        line.window(np.array(values))
    first = {alert["objective"]: alert for alert in reversed(line.alerts)}
    assert format_time(first["p50"]["at"]) == "2022-08-22T03:55:00Z"
    assert format_time(first["p99.9"]["at"]) == "2022-08-22T05:28:00Z"
    assert first["p99.9"]["value_ms"] == pytest.approx(6775.7, abs=0.1)
