"""Both readers on brokers of their own, which compact eagerly, stop, and lose data."""

import random
from contextlib import ExitStack, suppress

import pytest
from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource

from tailwatch.model.errors import TailwatchError
from tests.kafka.readers.support import READERS, Member, new_source, numbered, produce
from tests.support.kafka import LIGHT_JVM, Broker, new_cluster_id
from tests.support.programs import free_port, wait_for

CODECS = ("none", "gzip", "snappy", "lz4", "zstd")
CLUSTER_ID = new_cluster_id()


@pytest.fixture(scope="module")
def controller():
    return f"127.0.0.1:{free_port()}"


@pytest.fixture(scope="module")
def bootstrap(tmp_path_factory, controller):
    options = {"properties": {"log.cleaner.backoff.ms": 100}, "listeners": {"CONTROLLER": controller}}
    with Broker(tmp_path_factory.mktemp("kafka"), jvm=LIGHT_JVM, cluster_id=CLUSTER_ID, **options) as broker:
        # This puts every group's coordinator here, before there is a second broker.
        consumer = Consumer({"bootstrap.servers": broker.bootstrap, "group.id": "first"})
        with suppress(KafkaException):  # the coordinator may still be loading
            consumer.committed([TopicPartition("none", 0)], 60)
        assert consumer.list_topics(timeout=60).topics["__consumer_offsets"]
        consumer.close()
        yield broker.bootstrap


@pytest.fixture
def second_broker(bootstrap, controller, tmp_path):
    port = free_port()
    properties = {
        "node.id": 2,
        "process.roles": "broker",
        "controller.quorum.voters": f"1@{controller}",
        "listeners": f"PLAINTEXT://127.0.0.1:{port}",
        "broker.heartbeat.interval.ms": 200,
    }
    with Broker(tmp_path, port, jvm=LIGHT_JVM, properties=properties, cluster_id=CLUSTER_ID) as broker:
        yield broker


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


def test_both_readers_follow_a_new_leader_notice_a_truncation_and_stop_at_a_bad_crc(
    bootstrap, second_broker, prefix, caplog
):
    admin = AdminClient({"bootstrap.servers": bootstrap})
    wait_for(lambda: len(admin.list_topics(timeout=10).brokers) == 2, "the second broker")
    moved = new_source(bootstrap, f"{prefix}-moved", replica_assignment=[[2, 1]])
    cut = new_source(bootstrap, f"{prefix}-cut", replica_assignment=[[2]])
    damaged = new_source(bootstrap, f"{prefix}-damaged", replica_assignment=[[2]])

    def segment(source):
        return second_broker.directory / "data" / f"{source.topic}-0" / f"{0:020}.log"

    for source in (moved, cut, damaged):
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

        second_broker.stop()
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

    for kind in READERS:
        with Member(kind, bootstrap, damaged.topic) as member:
            with pytest.raises(TailwatchError, match="CRC"):
                member.read_to(damaged, 3)
            assert member.values(damaged) == []
