"""Both readers on brokers of their own, which compact, throttle, stand in racks, stop and lose data."""

import asyncio
import random
import time
from contextlib import ExitStack, closing, suppress
from itertools import pairwise

import aiokafka
import pytest
from aiokafka.conn import create_conn
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.record import MemoryRecords
from aiokafka.record.util import calc_crc32c
from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource

import tailwatch.agent.faust_overrides  # noqa: F401
from tailwatch.check.cluster import inspect_cluster
from tailwatch.config.settings import Settings
from tailwatch.kafka.readers.broker_connection import BrokerConnection
from tailwatch.kafka.topics import Topic, ensure_topics, partition_counts, request_topics, wanted_topics
from tailwatch.model.errors import TailwatchError
from tests.kafka.readers.support import READERS, Member, new_source, numbered, produce
from tests.support.kafka import LIGHT_JVM, Broker, new_cluster_id
from tests.support.programs import free_port, wait_for
from tests.support.slow_link import SlowLink

pytestmark = pytest.mark.kafka

CODECS = ("none", "gzip", "snappy", "lz4", "zstd")
CLUSTER_ID = new_cluster_id()


@pytest.fixture(scope="module")
def controller():
    return f"127.0.0.1:{free_port()}"


@pytest.fixture(scope="module")
def first_broker(tmp_path_factory, controller):
    properties = {
        "log.cleaner.backoff.ms": 100,
        "broker.rack": "far",
        "replica.selector.class": "org.apache.kafka.common.replica.RackAwareReplicaSelector",
        "quota.window.num": 2,
    }
    options = {"properties": properties, "listeners": {"CONTROLLER": controller}}
    with Broker(tmp_path_factory.mktemp("kafka"), jvm=LIGHT_JVM, cluster_id=CLUSTER_ID, **options) as broker:
        # This puts every group's coordinator here, before there is a second broker.
        consumer = Consumer({"bootstrap.servers": broker.bootstrap, "group.id": "first"})
        with suppress(KafkaException):  # the coordinator may still be loading
            consumer.committed([TopicPartition("none", 0)], 60)
        assert consumer.list_topics(timeout=60).topics["__consumer_offsets"]
        consumer.close()
        yield broker


@pytest.fixture(scope="module")
def bootstrap(first_broker):
    return first_broker.bootstrap


@pytest.fixture(scope="module")
def link_to_controller(controller):
    with SlowLink(controller) as link:
        yield link


@pytest.fixture(scope="module")
def second_broker(bootstrap, link_to_controller, tmp_path_factory):
    port = free_port()
    properties = {
        "node.id": 2,
        "process.roles": "broker",
        "controller.quorum.voters": f"1@{link_to_controller.address}",
        "listeners": f"PLAINTEXT://127.0.0.1:{port}",
        "broker.heartbeat.interval.ms": 200,
        "broker.rack": "near",
    }
    directory, admin = tmp_path_factory.mktemp("second"), AdminClient({"bootstrap.servers": bootstrap})
    with Broker(directory, port, jvm=LIGHT_JVM, properties=properties, cluster_id=CLUSTER_ID) as broker:
        wait_for(lambda: len(admin.list_topics(timeout=10).brokers) == 2, "the second broker")
        yield broker


def segment_of(broker, source):
    return broker.directory / "data" / f"{source.topic}-0" / f"{0:020}.log"


def write_compacted(bootstrap, topic):
    """Batches in every codec that have lost their first, middle and last records. Returns what is left."""
    eager = {"cleanup.policy": "compact", "segment.ms": "1", "min.cleanable.dirty.ratio": "0"}
    source = new_source(bootstrap, topic, config=eager)
    kept = []
    for codec in CODECS:
        producer = Producer({"bootstrap.servers": bootstrap, "compression.type": codec, "linger.ms": 1000})
        producer.list_topics(topic)
        for number in range(9):
            key, value = f"{codec} {number}" if number % 2 else "replaced", f"{codec} {number}".encode() * 20
            producer.produce(topic, value, key)
            kept += [value] * (number % 2)
        producer.flush()
    for key in ("replaced", "rolls the segment"):
        producer.produce(topic, b"last", key)
        producer.flush()
    kept += [b"last"] * 2
    with Member("confluent", bootstrap, topic) as member:
        member.read_until(lambda: member.positions)

        def compacted():
            member.assign({source: 0})
            member.read_to(source, 9 * len(CODECS) + 2)
            return member.values(source) == kept

        wait_for(compacted, "compaction")
    return source, kept


def test_both_readers_give_the_same_records_of_a_topic_with_everything_in_it(bootstrap, prefix):
    source, expected = write_compacted(bootstrap, prefix)
    changes = {"cleanup.policy": "delete", "segment.ms": "600000", "message.timestamp.type": "LogAppendTime"}
    changes["max.message.bytes"] = "9000000"
    entries = [
        ConfigEntry(*change, incremental_operation=AlterConfigOpType.SET) for change in changes.items()
    ]
    admin, topic = AdminClient({"bootstrap.servers": bootstrap}), ConfigResource("topic", prefix)
    for change in admin.incremental_alter_configs(
        [ConfigResource("topic", prefix, incremental_configs=entries)]
    ).values():
        change.result()
    wait_for(
        lambda: admin.describe_configs([topic])[topic].result()["cleanup.policy"].value == "delete",
        "the change",
    )

    noise = random.Random(1).randbytes
    # Fetches end inside these batches, and one batch is larger than a whole fetch.
    large = [noise(size) for size in [300_000] * 6 + [4_000_000, 300_000]]
    produce(bootstrap, source, large, **{"message.max.bytes": 9_000_000, "batch.num.messages": 1})
    expected += large
    producers = [
        Producer({"bootstrap.servers": bootstrap, "transactional.id": codec, "compression.type": codec})
        for codec in CODECS
    ]
    for producer in producers:
        producer.init_transactions()
    for turn in range(2):  # five transactions are open at once, and span several fetches
        for producer in producers:
            producer.begin_transaction()
        for number, producer in enumerate(producers):
            values = [noise(300_000).hex()[:400_000].encode(), b"", None]
            for value in values:
                headers = [("trace", None), ("__value_schema_id", b"guid")] if value else None
                producer.produce(prefix, value, b"" if value else None, headers=headers, timestamp=1)
            producer.flush()
            expected += values * ((number + turn) % 2)
        for number, producer in enumerate(producers):
            (producer.commit_transaction if (number + turn) % 2 else producer.abort_transaction)()
    end = 9 * len(CODECS) + 2 + len(large) + 2 * len(CODECS) * 4

    rows = {}
    for kind in READERS:
        with Member(kind, bootstrap, prefix) as member:
            member.read_to(source, end)
            assert member.values(source) == expected
            rows[kind] = member.rows[source]
    assert rows["batch"] == rows["confluent"]
    assert [row[4] for row in rows["batch"]].count(b"guid") == len(CODECS)
    assert all(row[1] > 1 for row in rows["batch"])  # the broker's time, not the producer's


def test_a_control_batch_that_compaction_has_emptied_stops_neither_reader_nor_the_agent(
    first_broker, bootstrap, prefix
):
    eager = {"segment.ms": "1", "min.cleanable.dirty.ratio": "0", "delete.retention.ms": "0"}
    source = new_source(
        bootstrap, prefix, replica_assignment=[[1]], config=eager | {"cleanup.policy": "compact"}
    )
    # Fencing leaves a marker of a new epoch, as a takeover does. The cleaner keeps its batch for that epoch.
    fenced, successor = (
        Producer({"bootstrap.servers": bootstrap, "transactional.id": prefix}) for _ in range(2)
    )
    fenced.init_transactions(60)
    fenced.begin_transaction()
    fenced.produce(prefix, b"aborted", b"key")
    fenced.flush(60)
    successor.init_transactions(60)
    plain, written = Producer({"bootstrap.servers": bootstrap}), []

    def has_an_emptied_marker():
        written.append(b"%d" % len(written))
        plain.produce(prefix, written[-1], written[-1])
        plain.flush(60)
        with suppress(FileNotFoundError):  # the cleaner is swapping it
            batches = MemoryRecords(segment_of(first_broker, source).read_bytes())
            return any(batch.is_control_batch and not list(batch) for batch in iter(batches.next_batch, None))

    wait_for(has_an_emptied_marker, "compaction", 40)
    for kind in READERS:
        with Member(kind, bootstrap, prefix) as member:
            member.read_to(source, 2 + len(written))
            assert member.values(source) == written

    async def read_as_the_agent_does():
        options = {"isolation_level": "read_committed", "auto_offset_reset": "earliest"}
        async with aiokafka.AIOKafkaConsumer(prefix, bootstrap_servers=bootstrap, **options) as consumer:
            return [(await consumer.getone()).value for _ in written]

    assert asyncio.run(asyncio.wait_for(read_as_the_agent_does(), 60)) == written


def test_the_batch_reader_asks_for_nothing_while_a_quota_holds_it_back(
    first_broker, bootstrap, prefix, monkeypatch, caplog
):
    source = new_source(bootstrap, prefix, replica_assignment=[[1]])
    values = [random.Random(number).randbytes(50_000) for number in range(16)]
    produce(bootstrap, source, values, **{"batch.num.messages": 1})
    first_broker.set_quota(prefix, "consumer_byte_rate=200000")
    exchanges, plain_send = [], BrokerConnection.send

    async def timed_send(connection, request):
        sent_at = time.monotonic()
        response = await plain_send(connection, request)
        exchanges.append((sent_at, time.monotonic() + getattr(response, "throttle_time_ms", 0) / 1000))
        return response

    monkeypatch.setattr(BrokerConnection, "send", timed_send)
    with Member("batch", bootstrap, prefix, client_id=prefix) as member:
        member.read_to(source, len(values))
        assert member.values(source) == values
    assert caplog.text.count("over a quota") == 1
    assert all(sent_at >= free_at for (_, free_at), (sent_at, _) in pairwise(exchanges))


@pytest.mark.parametrize("kind", READERS)
def test_a_reader_in_a_followers_rack_reads_the_followers_copy(kind, bootstrap, second_broker, prefix):
    source = new_source(bootstrap, prefix, replica_assignment=[[1, 2]])
    produce(bootstrap, source, [b"leader's"], acks="all")
    copy = segment_of(second_broker, source)
    batch = copy.read_bytes().replace(b"leader's", b"follower")
    copy.write_bytes(batch[:17] + calc_crc32c(batch[21:]).to_bytes(4) + batch[21:])
    with Member(kind, bootstrap, prefix, client_rack="near") as member:
        member.read_until(lambda: member.positions)

        def read_again():  # the leader names a follower only once it has heard how far that has come
            member.assign({source: 0})
            member.read_to(source, 1)
            return member.values(source) == [b"follower"]

        wait_for(read_again, "a read from the follower", 20)
    with Member(kind, bootstrap, prefix, client_rack="elsewhere") as member:
        member.read_to(source, 1)
        assert member.values(source) == [b"leader's"]


def test_both_readers_follow_a_new_leader_notice_a_truncation_and_count_nothing_of_a_damaged_batch(
    bootstrap, second_broker, prefix, caplog
):
    moved = new_source(bootstrap, f"{prefix}-moved", replica_assignment=[[2, 1]])
    cut = new_source(bootstrap, f"{prefix}-cut", replica_assignment=[[2]])
    damaged = new_source(bootstrap, f"{prefix}-damaged", replica_assignment=[[2]])
    near = new_source(bootstrap, f"{prefix}-near", replica_assignment=[[1, 2]])

    def segment(source):
        return segment_of(second_broker, source)

    for source in (moved, cut, damaged, near):
        produce(bootstrap, source, numbered("old", 3))
    surviving_bytes = segment(cut).stat().st_size
    produce(bootstrap, cut, numbered("lost", 2))

    with ExitStack() as stack:
        following, rewinding = (
            [stack.enter_context(Member(kind, bootstrap, source.topic)) for kind in READERS]
            for source in (moved, cut)
        )
        for follower, rewinder in zip(following, rewinding, strict=True):
            follower.read_to(moved, 3)
            rewinder.read_to(cut, 5)
        in_rack = [
            stack.enter_context(Member(kind, bootstrap, near.topic, client_rack="near")) for kind in READERS
        ]
        for member in in_rack:
            member.read_to(near, 3)

        second_broker.stop()
        produce(bootstrap, near, numbered("new", 4))
        for member in in_rack:  # back to the leader
            member.read_to(near, 7)
        produce(bootstrap, moved, numbered("new", 4))
        for member in following:
            member.read_to(moved, 7)
            assert member.values(moved) == numbered("old", 3) + numbered("new", 4)
        for member in rewinding:
            member.read_until(lambda member=member: member.lag(cut) is None)

        segment(cut).write_bytes(segment(cut).read_bytes()[:surviving_bytes])
        segment(damaged).write_bytes(segment(damaged).read_bytes().replace(b"old 0", b"odd 0"))
        second_broker.launch()
        # The log grows past the readers' position again, so only its leader epochs show the truncation.
        produce(bootstrap, cut, numbered("new", 4))
        for member in rewinding:
            member.read_to(cut, 7)
            assert member.values(cut) == numbered("old", 3) + numbered("lost", 2) + numbered("new", 4)
        assert caplog.text.count("truncated to offset 3, behind position 5") == len(READERS)

    produce(bootstrap, damaged, numbered("new", 4))
    with Member("batch", bootstrap, damaged.topic) as member:
        member.read_to(damaged, 7)
        assert member.values(damaged) == numbered("new", 4)
        assert member.skips == [("damaged", 0, 3)]
    with (
        Member("confluent", bootstrap, damaged.topic) as member,
        pytest.raises(TailwatchError, match=r"CRC.*--reader batch"),
    ):
        member.read_to(damaged, 7)


@pytest.mark.parametrize("maker", ["this worker", "another"])
def test_a_start_waits_until_a_lagging_broker_knows_the_new_topics(
    maker, bootstrap, second_broker, link_to_controller, prefix
):
    settings = Settings(bootstrap=bootstrap, prefix=prefix, input_topic=prefix)
    admin = AdminClient({"bootstrap.servers": bootstrap})
    link_to_controller.hold_fetches(seconds=3)
    if maker == "another":
        assert not request_topics(admin, settings, [Topic(prefix, 1, {}), *wanted_topics(settings, 4)])
        wait_for(lambda: settings.topics.journal in partition_counts(admin), "one broker to hear of them")
    counts = ensure_topics(admin, settings)

    async def known_to_second_broker():
        with closing(await create_conn("127.0.0.1", second_broker.port)) as connection:
            return {name for _, name, *_ in (await connection.send(MetadataRequest())).topics}

    wanted = {prefix, *(topic.name for topic in wanted_topics(settings, 4))}
    assert wanted <= asyncio.run(known_to_second_broker()) & counts.keys()


def test_check_names_the_topics_that_one_brokers_failure_would_lose(bootstrap, second_broker, prefix):
    settings = Settings(bootstrap=bootstrap, prefix=prefix, input_topic=prefix)
    new_source(bootstrap, f"{prefix}.alerts", 4, replication_factor=1)
    admin = AdminClient({"bootstrap.servers": bootstrap})
    ensure_topics(admin, settings)
    assert len(admin.list_topics(timeout=20).topics[f"{prefix}.digests"].partitions[0].replicas) == 2
    assert [finding[1:] for finding in inspect_cluster(admin, settings) if finding.status != "ok"] == [
        (f"topic {prefix}.alerts", "one broker's failure can lose its data; give it 2 replicas")
    ]
