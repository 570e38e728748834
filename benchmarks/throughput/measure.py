"""One run of one contender on a topic that is already full.

The clock starts at the first commit of input offsets past the warm-up, and the events after that commit
are the ones counted. It stops when the committed roll-ups hold every event. So all that a later stage
does for those events is charged, along with whatever it still owed for the warm-up.
"""

import tempfile
import time
from dataclasses import dataclass
from typing import NamedTuple

from benchmarks.harness.foreign import SCHEMAS
from benchmarks.harness.process import Process
from benchmarks.throughput.contenders import Job
from tests.support.registry import MockRegistry

SAMPLE_CPU_S = 8
IDLE_S = 10


@dataclass(frozen=True)
class Run:
    load: str
    contender: str
    events: int  # after the warm-up, as are the seconds
    cpu_s: float
    wall_s: float
    peak_mb: float
    total_cpu_s: float  # with start-up and warm-up
    idle_cores: float | None = None

    @property
    def per_cpu_s(self):
        return self.events / self.cpu_s

    @property
    def per_wall_s(self):
        return self.events / self.wall_s


class Mark(NamedTuple):
    records: int
    wall_s: float
    cpu_s: float


def measure(cluster, contender, load, base_events):
    topic = load.prepare(cluster, base_events)
    cluster.warm(topic)
    with (
        cluster.new_prefix() as prefix,
        tempfile.TemporaryDirectory() as state_directory,
        MockRegistry() as registry,
    ):
        for schema in sorted(SCHEMAS.glob("*.avsc")):
            registry.add(f"{topic}-value", schema.read_text())
        for name in contender.needs_topics:
            cluster.create_topic(f"{prefix}.{name}")
        command = contender.command(
            Job(cluster.bootstrap, prefix, topic, state_directory, load, registry.url)
        )
        with (
            cluster.progress(contender.group(prefix), topic) as committed,
            Process(f"{load.name}-{contender.name}", command) as process,
        ):
            if contender.sample_after_s:
                start, end = _sample(process, committed, load.records(base_events), contender.sample_after_s)
            else:
                start, end = _finish(process, committed, cluster, prefix, load, base_events)
            return Run(
                load=load.name,
                contender=contender.name,
                events=(end.records - start.records) * load.events_a_record,
                cpu_s=end.cpu_s - start.cpu_s,
                wall_s=end.wall_s - start.wall_s,
                peak_mb=process.peak_mb(),
                total_cpu_s=end.cpu_s,
                idle_cores=_idle_cores(process)
                if (load.name, contender.name) == ("base", "tailwatch")
                else None,
            )


def _finish(process, committed, cluster, prefix, load, base_events):
    records = load.records(base_events)
    events = load.counted_events(base_events)
    start = _warm_mark(process, committed, load.warm_up_records(base_events), records)
    read = _mark(process, committed, records, interval_s=0.05)
    with cluster.output(f"{prefix}.rollups") as rollups:
        process.wait_for(lambda: rollups.holds(events), "the roll-ups to count every event")
        cpu_s = process.cpu_s()
    # Of the time after the last input, only the busy part is work. The rest is the idle timeout.
    wall_s = min(time.monotonic(), read.wall_s + cpu_s - read.cpu_s)
    with cluster.output(f"{prefix}.digests") as digests:
        process.wait_for(lambda: digests.holds(events), "the digests to count every event", timeout_s=10)
    return start, Mark(records, wall_s, cpu_s)


def _sample(process, committed, records, warm_up_cpu_s):
    def next_commit_after(cpu_s):
        process.wait_for(lambda: process.cpu_s() > cpu_s or committed() == records, "work", interval_s=0.2)
        return min(committed() + 1, records)

    first = _mark(process, committed, 1)
    start = _warm_mark(process, committed, next_commit_after(first.cpu_s + warm_up_cpu_s), records)
    return start, _mark(process, committed, next_commit_after(start.cpu_s + SAMPLE_CPU_S))


def _warm_mark(process, committed, warm_up_records, records):
    mark = _mark(process, committed, warm_up_records)
    if mark.records == records:
        raise SystemExit(f"{process.name} read the whole topic while it warmed up; raise --events")
    return mark


def _mark(process, committed, records, interval_s=0.005):
    """The moment when at least this many records are committed."""
    reached = process.wait_for(
        lambda: (count := committed()) >= records and count, f"{records:,} records", 900, interval_s
    )
    return Mark(reached, time.monotonic(), process.cpu_s())


def _idle_cores(process):
    before_s = process.cpu_s()
    time.sleep(IDLE_S)
    return (process.cpu_s() - before_s) / IDLE_S
