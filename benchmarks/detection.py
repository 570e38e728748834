"""How long after a window's end plus the grace its alert is in Alertmanager, under live traffic.

In each window, 2% of one more service's requests turn slow. The worst delay is held to the target.
"""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import numpy as np

from benchmarks.harness.cluster import new_parser, open_cluster
from benchmarks.harness.loader import Loader
from benchmarks.harness.process import Process, ingest_group, worker_command
from benchmarks.harness.targets import Target, conclude
from benchmarks.harness.traffic import GRACE_MS, SERVICES, THRESHOLD_MS, WINDOW_MS, Fleet
from tailwatch.runtime.wall_clock import now_ms
from tests.support.alertmanager import Alertmanager

TICK_MS = 50


class LiveTraffic:
    def __init__(self, loader, events_a_second):
        self.loader = loader
        self.events_a_second = events_a_second
        self.slow_from_ms = np.full(len(SERVICES), np.inf)
        self.stopped = Event()

    def run(self):
        """Events carry the wall clock's time, so a sender that falls behind counts against the worker."""
        fleet = Fleet()
        fleet.events(1, 0, 1).avro()  # compile before the clock starts
        sent_until_ms = now_ms()
        while not self.stopped.wait(max(sent_until_ms + TICK_MS - now_ms(), 0) / 1000):
            count = self.events_a_second * TICK_MS // 1000
            events = fleet.events(count, sent_until_ms, sent_until_ms + TICK_MS)
            in_trouble = events.timestamp_ms >= self.slow_from_ms[events.service]
            events.latency_ms[in_trouble & (events.host % 50 == 0)] = 4 * THRESHOLD_MS
            self.loader.send(events)
            sent_until_ms += TICK_MS


def main():
    parser = new_parser("detection", __doc__)
    parser.add_argument("--rate", type=int, default=100_000, help="events a second")
    parser.add_argument("--windows", type=int, default=5, help="windows to time")
    options = parser.parse_args()
    with (
        open_cluster(options.bootstrap) as cluster,
        cluster.new_prefix() as prefix,
        tempfile.TemporaryDirectory() as directory,
        Alertmanager(Path(directory)) as alertmanager,
    ):
        delays_s = measure(cluster, prefix, alertmanager, options.rate, options.windows)
    name = f"Worst delay of {len(delays_s)} alerts at {options.rate:,} events a second"
    conclude([Target(name, max(delays_s), "at most", 2, " s")])


def measure(cluster, prefix, alertmanager, rate, windows):
    topic = f"{prefix}-events"
    command = worker_command(cluster.bootstrap, prefix, topic, "--alertmanager", alertmanager.url)
    with (
        Loader(cluster, topic) as loader,
        cluster.progress(ingest_group(prefix), topic) as committed,
        Process("detection", command) as worker,
        ThreadPoolExecutor(1) as pool,
    ):
        traffic = LiveTraffic(loader, rate)
        sending = pool.submit(traffic.run)
        try:
            worker.wait_for(lambda: committed() > max(loader.sent - 2 * rate, 0), "the worker to catch up")
            starts_ms = (now_ms() // WINDOW_MS + 1 + np.arange(windows)) * WINDOW_MS
            traffic.slow_from_ms[:windows] = starts_ms
            return [
                _delay_s(worker, alertmanager, service, start_ms + WINDOW_MS + GRACE_MS)
                for service, start_ms in zip(SERVICES, starts_ms.tolist(), strict=False)
            ]
        finally:
            traffic.stopped.set()
            sending.result()


def _delay_s(worker, alertmanager, service, due_ms):
    time.sleep(max(due_ms - 1000 - now_ms(), 0) / 1000)
    worker.wait_for(lambda: alertmanager.active(service=service), f"an alert on {service}", 60)
    delay_s = (now_ms() - due_ms) / 1000
    if delay_s < 0:
        raise SystemExit(f"{service} had an alert before its slow window could close")
    print(f"{service}: {delay_s:.2f} s", flush=True)
    return delay_s


if __name__ == "__main__":
    main()
