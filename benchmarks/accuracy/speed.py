"""The library's two speed targets, in CPU time: a batch add beside fastdigest, and a Recorder call."""

import sys
import time

import fastdigest
import numpy as np
from confluent_kafka import Producer

from tailwatch import Recorder, TDigest

BATCH_VALUES, BATCHES, BATCH_ROUNDS = 10_000, 8, 25
CALLS, ROUNDS = 200_000, 5


def cpu_s(work, *arguments):
    """Of all threads, so that what a recorder does in the background counts."""
    start_s = time.process_time()
    work(*arguments)
    return time.process_time() - start_s


def add_batches(new, add, batches, fresh):
    """Asking for a quantile leaves nothing in a buffer."""
    for group in np.split(batches, len(batches) if fresh else 1):
        digest = new()
        for batch in group:
            add(digest, batch)
        digest.quantile(0.999)


def record_calls(bootstrap, latencies_ms, labels):
    with Recorder(bootstrap, thresholds_ms=[500]) as recorder:
        for latency_ms in latencies_ms:
            recorder.record("checkout", latency_ms, labels)
    if recorder.dropped:
        raise RuntimeError(f"the recorder dropped {recorder.dropped}")


def main():
    random, met = np.random.default_rng(0), True
    batches = random.lognormal(3, 1, (BATCHES, BATCH_VALUES))
    libraries = (TDigest, TDigest.add), (fastdigest.TDigest, fastdigest.TDigest.batch_update)
    for fresh, into in (True, "a new"), (False, "a growing"):
        rounds = [
            [cpu_s(add_batches, *library, batches, fresh) for library in libraries]
            for _ in range(BATCH_ROUNDS)
        ]
        ours_us, theirs_us = np.min(rounds, axis=0) / BATCHES * 1e6
        met &= ours_us <= theirs_us
        print(
            f"Add {BATCH_VALUES:,} values to {into} digest: {ours_us:.0f} µs, "
            f"{ours_us / theirs_us:.2f} of fastdigest's time (target: at most 1)"
        )

    embedded = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    (broker,) = embedded.list_topics("latency-events", timeout=10).brokers.values()
    latencies_ms = random.lognormal(3, 1, CALLS).tolist()
    for labels, kind in (None, "no labels"), ({"route": "/pay"}, "one label"):
        best_s = min(
            cpu_s(record_calls, f"{broker.host}:{broker.port}", latencies_ms, labels) for _ in range(ROUNDS)
        )
        met &= best_s / CALLS < 1e-6
        print(
            f"Recorder.record, {kind}, shipping included: {best_s / CALLS * 1e9:.0f} ns (target: under 1000)"
        )
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
