"""How soon a lone worker is back after SIGTERM and after kill -9, with 10,000 series in an open hour.

The time runs from the signal until a new process has committed the next window of every series.
"""

import signal
import time
from contextlib import ExitStack

import numpy as np

from benchmarks.harness.cluster import new_parser, open_cluster
from benchmarks.harness.loader import Loader
from benchmarks.harness.process import Process, ingest_group, worker_command
from benchmarks.harness.targets import Target, conclude
from benchmarks.harness.traffic import GRACE_MS, HOUR_MS, SERVICES, WINDOW_MS, Fleet, past_hour_ms

STOPS = (("SIGTERM", signal.SIGTERM, 10), ("kill -9", signal.SIGKILL, 12))
WINDOW_EVENTS_A_SERIES = 20


def main():
    parser = new_parser("recovery", __doc__)
    parser.add_argument("--routes", type=int, default=50, help="series for each of the 200 services")
    parser.add_argument("--history", type=int, default=1000, help="events that each series' hour starts with")
    options = parser.parse_args()
    with open_cluster(options.bootstrap) as cluster, cluster.new_prefix() as prefix:
        targets = measure(cluster, prefix, options.routes, options.history)
    conclude(targets)


def measure(cluster, prefix, routes, history):
    series, topic, hour_ms = routes * len(SERVICES), f"{prefix}-events", past_hour_ms()
    fleet = Fleet(np.ones(len(SERVICES)), routes)
    # Event time moves only when a window is sent, so the hour must not be closed for silence.
    flags = ("--group-by", "route", "--idle-timeout", "10m")
    command = worker_command(cluster.bootstrap, prefix, topic, *flags)
    targets = []

    with Loader(cluster, topic) as loader, ExitStack() as stack:

        def close_before(start_ms):
            """Send the end of the window that starts here, and give the count of all earlier events."""
            earlier = loader.sent
            first_ms = start_ms + GRACE_MS + 1000
            loader.send(fleet.events(series * WINDOW_EVENTS_A_SERIES, first_ms, start_ms + WINDOW_MS))
            return earlier

        def wait_for_output(worker, output, events):
            worker.wait_for(lambda: output.holds(events), f"the output to count {events:,} events", 120)

        digests = stack.enter_context(cluster.output(f"{prefix}.digests"))
        rollups = stack.enter_context(cluster.output(f"{prefix}.rollups"))
        for events in fleet.stream(series * history, hour_ms, WINDOW_MS):
            loader.send(events)
        worker = stack.enter_context(Process("recovery-start", command))
        # Progress is the median time of a flush, so the history must not share one with the next window.
        with cluster.progress(ingest_group(prefix), topic) as committed:
            worker.wait_for(lambda: committed() == loader.sent, "the history to be read", interval_s=0.1)
        wait_for_output(worker, digests, close_before(hour_ms + WINDOW_MS))

        for window, (name, signal_number, limit_s) in enumerate(STOPS, start=2):
            signalled_s = time.monotonic()
            exit_code = worker.stop(signal_number)
            if exit_code and signal_number == signal.SIGTERM:
                raise SystemExit(f"the worker exited with {exit_code} on SIGTERM; see {worker.log}")
            print(f"{name}: the worker exited after {time.monotonic() - signalled_s:.1f} s", flush=True)
            worker = stack.enter_context(Process(f"recovery-after-{signal_number.name}", command))
            wait_for_output(worker, digests, close_before(hour_ms + window * WINDOW_MS))
            elapsed_s = time.monotonic() - signalled_s
            targets.append(
                Target(f"Output after {name}, {series:,} series", elapsed_s, "at most", limit_s, " s")
            )

        # A quick recovery is worth nothing unless the open hour came through it.
        wait_for_output(worker, rollups, close_before(hour_ms + HOUR_MS))
        print(f"The hour counts every event. The last worker peaked at {worker.peak_mb():,.0f} MB.\n")
    return targets


if __name__ == "__main__":
    main()
