"""The requests of 500 hosts. Pure: the caller brings the time, and says whether the bad deploy is out."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tailwatch.digest.arrays import Bools, Floats, Ints
from tailwatch.model.columns import Event
from tailwatch.model.series import FAILED

HOSTS = 500
HOSTS_A_RACK = 20
BAD_SERVICE = "checkout"
BAD_HOSTS = range(140, 160)  # one rack
GOOD_VERSION, BAD_VERSION = "v1.41", "v1.42"

_P999_DEVIATIONS = 3.09
# The deploy stalls this share of its hosts' requests, and some hosts' far more than others'.
_STALLED_SHARE = 0.15
_STALL_CHANCES = 1 / np.arange(1, len(BAD_HOSTS) + 1)
_STALL_CHANCES *= _STALLED_SHARE / _STALL_CHANCES.mean()
_STALL_MS, _STALL_SPREAD = 3300, 0.2
_FAILURES_A_STALL = 0.3
_FAILURE = dict([FAILED])


class Service(NamedTuple):
    name: str
    requests_per_s: int
    p50_ms: float
    p999_ms: float
    failing_share: float = 0


SERVICES = (
    Service(BAD_SERVICE, 2500, 42, 300),
    Service("search", 600, 65, 420),
    Service("catalog", 500, 12, 110),
    Service("cart", 400, 8, 70),
    Service("payments", 200, 120, 520, 0.0002),
)


def host_name(host: int) -> str:
    return f"host-{host:03}"


def _labels(host: int, version: str) -> dict[str, str]:
    return {"host": host_name(host), "rack": f"rack-{host // HOSTS_A_RACK:02}", "version": version}


class Fleet:
    def __init__(self, seed: int | None = None) -> None:
        self._rng = np.random.default_rng(seed)
        self._healthy = [_labels(host, GOOD_VERSION) for host in range(HOSTS)]
        self._deployed = [
            _labels(host, BAD_VERSION if host in BAD_HOSTS else GOOD_VERSION) for host in range(HOSTS)
        ]

    def requests(self, start_ms: int, end_ms: int, deployed: bool) -> Iterator[Event]:
        """Those that end in this span."""
        rng = self._rng
        for service in SERVICES:
            count = rng.poisson(service.requests_per_s * (end_ms - start_ms) / 1000)
            hosts = rng.integers(HOSTS, size=count)
            spread = np.log(service.p999_ms / service.p50_ms) / _P999_DEVIATIONS
            latencies = service.p50_ms * rng.lognormal(0, spread, count)
            labels, failed = self._healthy, rng.random(count) < service.failing_share
            if deployed and service.name == BAD_SERVICE:
                labels = self._deployed
                failed |= self._stall_or_fail(hosts, latencies)
            times = rng.integers(start_ms, end_ms, count).tolist()
            trace_ids = rng.bytes(16 * count).hex(" ", 16).split()
            for time_ms, latency_ms, trace_id, host, fails in zip(
                times, latencies.round(3).tolist(), trace_ids, hosts.tolist(), failed.tolist(), strict=False
            ):
                own = labels[host] | _FAILURE if fails else labels[host]
                yield Event(time_ms, latency_ms, trace_id, service.name, own)

    def _stall_or_fail(self, hosts: Ints, latencies: Floats) -> Bools:
        """Slows some requests in place. Returns which others failed."""
        chances = np.zeros(HOSTS)
        chances[BAD_HOSTS] = _STALL_CHANCES
        stalled = self._rng.random(len(hosts)) < chances[hosts]
        latencies[stalled] = _STALL_MS * self._rng.lognormal(0, _STALL_SPREAD, stalled.sum())
        return ~stalled & (self._rng.random(len(hosts)) < _FAILURES_A_STALL * chances[hosts])
