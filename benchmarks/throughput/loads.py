"""The input topics. One that is already whole on the broker is used again."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from confluent_kafka import Producer

from benchmarks.harness import foreign, traffic
from benchmarks.harness.loader import Loader, write_segments
from benchmarks.harness.rows import Rows
from benchmarks.harness.traffic import HOUR_MS, PARTITIONS, WINDOW_MS, Fleet
from tailwatch.digest import TDigest
from tailwatch.formats.avro_schemas import load_schema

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
    target: float | None = 3  # Tailwatch's speed against Kafka Streams; None where that does not run
    # For a team's own format: what writes it, the flags that map it, and the Java class that parses it.
    writer: Callable | None = None
    flags: tuple[str, ...] = ()
    parser: str = ""
    registry: bool = False
    excludes_health_checks: bool = False
    sampled: bool = False

    def records(self, base_events):
        return round(base_events * self.size) // self.events_a_record

    def counted_events(self, base_events):
        events = self.records(base_events) * self.events_a_record
        if self.sampled:
            whole = events // foreign.KEPT_WHOLE_EVERY
            return whole + (events - whole) * foreign.SAMPLED_WEIGHT
        return events - len(range(0, events, foreign.HEALTH_CHECK_EVERY)) * self.excludes_health_checks

    def warm_up_records(self, base_events):
        """A fifth of the base load, as a JIT needs the same whatever follows; a third of a short load."""
        events = (
            base_events // 5 if self.events_a_record < REQUESTS_AN_UPLOAD else base_events * self.size // 5
        )
        return min(int(events) // self.events_a_record, self.records(base_events) // 3)

    def prepare(self, cluster, base_events):
        """Fill the topic if need be, and give its name."""
        records = self.records(base_events)
        topic = f"bench-{self.name}-{records}"
        size = cluster.size(topic)
        if size != records:
            print(f"Loading {topic}", flush=True)
            cluster.delete_topics([] if size is None else [topic])
            span_ms = records * self.events_a_record * HOUR_MS // EVENTS_AN_HOUR
            send = {1: self._send_events, REQUESTS_AN_UPLOAD: _send_uploads}.get(
                self.events_a_record, partial(_send_spans, are_sampled=self.sampled)
            )
            send(cluster, topic, records, span_ms)
        return topic

    def _send_events(self, cluster, topic, count, span_ms):
        fleet = Fleet(routes=self.routes, trace_ids=self.trace_ids or bool(self.writer))
        stream = fleet.stream(count, traffic.past_hour_ms(), span_ms)
        if self.small_batches:
            write_segments(cluster, topic, stream, batch_records=5)
            return
        with Loader(cluster, topic) as loader:
            for events in stream:
                if self.writer:
                    loader.send(events, Rows.of(self.writer(events)))
                else:
                    loader.send(events, events.json() if self.json else events.avro())


def _producer(cluster, topic, batch_records):
    cluster.create_topic(topic)
    return Producer(
        {
            "bootstrap.servers": cluster.bootstrap,
            "compression.type": "lz4",
            "batch.num.messages": batch_records,
            "queue.buffering.max.messages": 0,
            "enable.idempotence": True,
        }
    )


def _send_spans(cluster, topic, count, span_ms, are_sampled):
    producer = _producer(cluster, topic, batch_records=4)
    for events in Fleet(trace_ids=True).stream(
        count * foreign.SPANS_A_RECORD, traffic.past_hour_ms(), span_ms
    ):
        for number, value in enumerate(foreign.spans(events, are_sampled)):
            producer.produce(topic, value, partition=number % PARTITIONS)
        producer.flush()


def _send_uploads(cluster, topic, count, span_ms):
    fleet = Fleet()
    digests = [
        TDigest(fleet.latencies_ms(REQUESTS_AN_UPLOAD), cuts=[traffic.THRESHOLD_MS]).to_bytes()
        for _ in range(1000)
    ]
    producer = _producer(cluster, topic, batch_records=5)  # a host has only a few digests to send at a time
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


_FRAMES = (b"\0\0\0\0\1", b"\0\0\0\0\2")
_AVRO_FILE = ("--schema-file", str(foreign.SCHEMAS / "request-v1.avsc"))
LOADS = {
    load.name: load
    for load in (
        Load("base", "Avro", size=1, target=4),
        Load("traces", "With trace ids", trace_ids=True),
        Load("small", "Batches of five", small_batches=True),
        Load("json", "JSON", json=True),
        Load("2k", "2,000 series", routes=10, flags=("--group-by", "route")),
        Load("20k", "20,000 series", routes=100, flags=("--group-by", "route")),
        Load(
            "logs",
            "JSON access logs",
            writer=foreign.access_logs,
            flags=foreign.PLAIN_LOG_FLAGS,
            parser="log",
        ),
        Load(
            "routes",
            "Logs by route",
            writer=foreign.access_logs,
            flags=foreign.ROUTED_LOG_FLAGS,
            parser="routed-log",
            excludes_health_checks=True,
        ),
        Load("text", "Text lines", writer=foreign.text_lines, flags=foreign.TEXT_FLAGS, parser="line"),
        Load(
            "text-routes",
            "Text lines by route",
            writer=foreign.text_lines,
            flags=foreign.ROUTED_TEXT_FLAGS,
            parser="routed-line",
            excludes_health_checks=True,
        ),
        Load(
            "avro-file",
            "Own Avro, schema file",
            writer=foreign.own_avro,
            flags=(*foreign.AVRO_FLAGS, *_AVRO_FILE),
            parser="avro",
        ),
        Load(
            "avro-registry",
            "Own Avro, two versions",
            writer=partial(foreign.own_avro, frames=_FRAMES),
            flags=foreign.AVRO_FLAGS,
            parser="avro",
            registry=True,
        ),
        Load(
            "protobuf",
            "Own Protobuf",
            writer=foreign.own_protobuf,
            flags=foreign.PROTOBUF_FLAGS,
            parser="protobuf",
        ),
        Load(
            "spans",
            "OTLP spans",
            events_a_record=foreign.SPANS_A_RECORD,
            flags=foreign.SPAN_FLAGS,
            parser="spans",
        ),
        Load(
            "sampled",
            "Sampled OTLP spans",
            events_a_record=foreign.SPANS_A_RECORD,
            flags=foreign.SPAN_FLAGS,
            parser="spans",
            sampled=True,
        ),
        Load("uploads", "Host digests", size=25, events_a_record=REQUESTS_AN_UPLOAD, target=None),
        Load("tenfold", "Ten times the events", size=10, target=None),
    )
}
