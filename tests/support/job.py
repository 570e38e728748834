"""One prefix on real Kafka, as a test drives it."""

import json
import subprocess
import sys
import time

from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient
from prometheus_client.parser import text_string_to_metric_families

from tests.support.kafka import create_topic
from tests.support.outputs import encode, read_output
from tests.support.programs import wait_for
from tests.support.worker import QUICK_FLAGS, Worker


def tailwatch(*arguments, **options):
    command = [sys.executable, "-m", "tailwatch", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=180, **options)


def json_lines(result):
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def avro_event(timestamp_ms, service="shop", latency_ms=10.0, **labels):
    record = {"timestamp": timestamp_ms, "latency_ms": latency_ms, "service": service, "labels": labels}
    return encode("event", record)


def metric(worker, name, **labels):
    """The sum of a metric's samples that have these labels."""
    families = text_string_to_metric_families(worker.get("/metrics")[1])
    samples = [sample for family in families for sample in family.samples if sample.name == name]
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


def total(records, **fields):
    return sum(record["count"] for record in records if fields.items() <= record.items())


class Job:
    def __init__(self, bootstrap, prefix, directory):
        self.bootstrap, self.prefix, self.directory = bootstrap, prefix, directory
        self.input = f"{prefix}-in"
        self.flags = ("--bootstrap", bootstrap, "--prefix", prefix, "--input-topic", self.input)
        self.admin = AdminClient({"bootstrap.servers": bootstrap})
        # A whole hour that has passed, so that silence closes everything.
        self.past_ms = (time.time_ns() // 1_000_000 // 3_600_000 - 3) * 3_600_000
        self.create(self.input)

    def create(self, topic, partitions=4, **config):
        settings = {name.replace("_", "."): value for name, value in config.items()}
        create_topic(self.bootstrap, topic, partitions, config=settings)

    def worker(self, *flags, name="worker", **options):
        return Worker(self.directory / name, *self.flags, *QUICK_FLAGS, *flags, **options)

    def run_to_exit(self, *flags):
        return tailwatch("run", *self.flags, *QUICK_FLAGS, "--http", "127.0.0.1:0", *flags)

    def send(self, values, topic=None, partitioner="consistent_random", **where):
        producer = Producer({"bootstrap.servers": self.bootstrap, "partitioner": partitioner})
        failures = []
        for value in values:
            producer.produce(topic or self.input, value, on_delivery=lambda e, _: failures.append(e), **where)
        assert producer.flush(60) == 0
        assert not any(failures)

    def read(self, output):
        return read_output(self.bootstrap, self.prefix, output)

    def wait_for_total(self, output, count):
        """The records of `digests` or `rollups`, once they count at least so many events."""

        def enough():
            records = self.read(output)
            return total(records) >= count and records

        return wait_for(enough, f"{count} events in {output}")

    def committed(self, role, topic):
        consumer = Consumer({"bootstrap.servers": self.bootstrap, "group.id": f"{self.prefix}.{role}"})
        try:
            return consumer.committed([TopicPartition(topic, number) for number in range(4)], 30)
        finally:
            consumer.close()
