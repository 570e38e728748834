"""How long a running worker takes to answer for a day of one service: `python -m benchmarks.query`."""

import json
import statistics
import time
from urllib.parse import urlencode
from urllib.request import urlopen

import numpy as np
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient

from benchmarks.harness.cluster import new_parser, open_cluster
from benchmarks.harness.process import Process, tailwatch_command
from benchmarks.harness.targets import Target, conclude, table
from benchmarks.harness.traffic import HOUR_MS, WINDOW_MS
from tailwatch.config.settings import Settings
from tailwatch.digest import Digests
from tailwatch.kafka.topics import ensure_topics
from tailwatch.model.times import format_time
from tailwatch.outputs.encodings import OutputWriter
from tailwatch.runtime.wall_clock import now_ms
from tests.support.programs import free_port

WINDOWS_AN_HOUR = HOUR_MS // WINDOW_MS
HOURS = 26
EVENTS_A_WINDOW = 1000
NEIGHBOURS = 4  # other services in the same partition
WARM_QUERIES = 20


def publish(settings, start_ms, series):
    """Windows for every hour, and roll-ups for all but the last."""
    producer, writer = Producer({"bootstrap.servers": settings.bootstrap}), OutputWriter(settings)
    rng = np.random.default_rng(0)
    owners = [("asked", {"route": str(number)}) for number in range(series)]
    owners += [(f"other-{number}", {}) for number in range(NEIGHBOURS)]

    def write(topic, digests, start_ms, length_ms):
        for row, digest in enumerate(digests.row_bytes()):
            start = start_ms + row * length_ms
            figures = {f"{name}_ms": getattr(digests, name)[row] for name in ("sum", "min", "max")}
            record = {"origin": "benchmark", "late": False, "quantiles": {}, "over": [], **figures}
            record |= {"start": start, "end": start + length_ms, "count": int(digests.count[row])}
            for number, (service, labels) in enumerate(owners):
                record |= {"id": f"{start}/{number}", "service": service, "labels": labels, "digest": digest}
                producer.produce(topic, writer.encode("digest", topic, record), service)
        producer.flush()

    rows = np.arange(WINDOWS_AN_HOUR).repeat(EVENTS_A_WINDOW)
    for hour in range(HOURS):
        values, hour_ms = rng.lognormal(4, 1, len(rows)), start_ms + hour * HOUR_MS
        windows = Digests.from_values(values, rows, WINDOWS_AN_HOUR, settings.shape, [()] * WINDOWS_AN_HOUR)
        write(settings.topics.digests, windows, hour_ms, WINDOW_MS)
        if hour < HOURS - 1:
            rollup = Digests.merge([windows], [[0] * WINDOWS_AN_HOUR], 1, settings.shape)
            write(settings.topics.rollups, rollup, hour_ms, HOUR_MS)


def ask_for_a_day(url, from_ms, series):
    """Seconds until the answer, or None if the worker is not listening or says to ask again."""
    question = {"service": "asked", "from": format_time(from_ms), "to": format_time(from_ms + 24 * HOUR_MS)}
    began = time.perf_counter()
    try:
        with urlopen(f"{url}/api/v1/query?{urlencode(question)}") as reply:
            count = json.load(reply)["count"]
    except OSError:
        return None
    if count != 24 * WINDOWS_AN_HOUR * EVENTS_A_WINDOW * series:
        raise SystemExit(f"the answer counts {count:,} events, which is wrong")
    return time.perf_counter() - began


def is_ready(url):
    try:
        with urlopen(f"{url}/readyz"):
            return True
    except OSError:
        return False


def measure(cluster, series):
    """The first answer's seconds, the later ones', and how many megabytes they added to the worker's peak."""
    with cluster.new_prefix() as prefix:
        settings = Settings(bootstrap=cluster.bootstrap, prefix=prefix, input_topic=prefix, partitions=1)
        ensure_topics(AdminClient({"bootstrap.servers": cluster.bootstrap}), settings)
        start_ms = (now_ms() // HOUR_MS - HOURS) * HOUR_MS
        publish(settings, start_ms, series)
        address = f"127.0.0.1:{free_port()}"
        url, where = f"http://{address}", ("--bootstrap", cluster.bootstrap, "--prefix", prefix)
        command = tailwatch_command("run", *where, "--input-topic", prefix, "--http", address)
        with Process("query", command) as worker:
            worker.wait_for(lambda: is_ready(url), "readiness")
            idle_mb, began = worker.peak_mb(), time.perf_counter()
            worker.wait_for(lambda: ask_for_a_day(url, start_ms + WINDOW_MS, series), "the first answer")
            cold_s = time.perf_counter() - began
            # No two ranges are alike, and each has windows at both ends.
            shifts = np.linspace(2, 2 * WINDOWS_AN_HOUR - 1, WARM_QUERIES).astype(int).tolist()
            warm_s = [ask_for_a_day(url, start_ms + shift * WINDOW_MS, series) for shift in shifts]
            return cold_s, warm_s, worker.peak_mb() - idle_mb


def main():
    parser = new_parser("query", __doc__)
    parser.add_argument("--series", type=int, nargs="+", default=[1, 10], help="series in the service")
    arguments = parser.parse_args()
    rows, targets = [], []
    with open_cluster(arguments.bootstrap) as cluster:
        for series in arguments.series:
            cold_s, warm_s, added_mb = measure(cluster, series)
            seconds = (cold_s, statistics.median(warm_s), max(warm_s))
            rows.append([str(series), *(f"{value:.2f} s" for value in seconds), f"{added_mb:.0f} MB"])
            targets.append(Target(f"A day of {series} series, warm, slowest", max(warm_s), "under", 1, " s"))
    print(table(["Series", "Cold", "Warm, median", "Warm, slowest", "Added peak memory"], rows), end="\n\n")
    conclude(targets)


if __name__ == "__main__":
    main()
