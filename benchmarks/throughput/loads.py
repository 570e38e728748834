"""The input topics. One that is already whole on the broker is used again."""

from dataclasses import dataclass

from confluent_kafka import Producer

from benchmarks.harness import traffic
from benchmarks.harness.loader import Loader, write_segments
from benchmarks.harness.traffic import HOUR_MS, WINDOW_MS, Fleet
from tailwatch.digest import TDigest
from tailwatch.model.avro_schemas import load_schema

EVENTS_AN_HOUR = 10**9
REQUESTS_AN_UPLOAD = 10_000


@dataclass(frozen=True)
class Load:
    name: str
    title: str
    size: float = 0.6  # in base loads
    trace_ids: bool = False
    json: bool = False
    small_batches: bool = False
    routes: int = 0
    events_a_record: int = 1

    def records(self, base_events):
        return round(base_events * self.size) // self.events_a_record

    def warm_up_records(self, base_events):
        """A fifth of the base load, as a JIT needs the same whatever follows; uploads are far fewer."""
        return (base_events if self.events_a_record == 1 else self.records(base_events)) // 5

    def prepare(self, cluster, base_events):
        """Fill the topic if need be, and give its name."""
        records = self.records(base_events)
        topic = f"bench-{self.name}-{records}"
        size = cluster.size(topic)
        if size != records:
            print(f"Loading {topic}", flush=True)
            cluster.delete_topics([] if size is None else [topic])
            span_ms = records * self.events_a_record * HOUR_MS // EVENTS_AN_HOUR
            send = self._send_events if self.events_a_record == 1 else _send_uploads
            send(cluster, topic, records, span_ms)
        return topic

    def _send_events(self, cluster, topic, count, span_ms):
        fleet = Fleet(routes=self.routes, trace_ids=self.trace_ids)
        stream = fleet.stream(count, traffic.past_hour_ms(), span_ms)
        if self.small_batches:
            write_segments(cluster, topic, stream, batch_records=5)
            return
        with Loader(cluster, topic) as loader:
            for events in stream:
                loader.send(events, events.json() if self.json else events.avro())


def _send_uploads(cluster, topic, count, span_ms):
    fleet = Fleet()
    digests = [
        TDigest(fleet.latencies_ms(REQUESTS_AN_UPLOAD), cuts=[traffic.THRESHOLD_MS]).to_bytes()
        for _ in range(1000)
    ]
    cluster.create_topic(topic)
    producer = Producer(
        {
            "bootstrap.servers": cluster.bootstrap,
            "compression.type": "lz4",
            "batch.num.messages": 5,  # a host has only a few digests to send at a time
            "queue.buffering.max.messages": 0,
            "enable.idempotence": True,
        }
    )
    first_ms = traffic.past_hour_ms()
    for number, service in enumerate(fleet.services(count).tolist()):
        sequence, host = divmod(number, len(traffic.HOSTS))
        start_ms = first_ms + number * span_ms // count // WINDOW_MS * WINDOW_MS
        upload = {
            "sender": traffic.HOSTS[host],
            "sequence": sequence,
            "service": traffic.SERVICES[service],
            "labels": {"host": traffic.HOSTS[host]},
            "start": start_ms,
            "end": start_ms + WINDOW_MS,
            "digest": digests[number % len(digests)],
        }
        partition = int(traffic.PARTITION_OF_SERVICE[service])
        producer.produce(topic, load_schema("upload").encode(upload), upload["service"], partition=partition)
    producer.flush()


LOADS = {
    load.name: load
    for load in (
        Load("base", "Avro", size=1),
        Load("traces", "With trace ids", trace_ids=True),
        Load("small", "Batches of five", small_batches=True),
        Load("json", "JSON", json=True),
        Load("2k", "2,000 series", routes=10),
        Load("20k", "20,000 series", routes=100),
        Load("uploads", "Host digests", size=25, events_a_record=REQUESTS_AN_UPLOAD),
        Load("tenfold", "Ten times the events", size=10),
    )
}
