import gc
import weakref
from functools import partial
from itertools import count

import pytest
from confluent_kafka import OFFSET_INVALID, Consumer, KafkaError, KafkaException, TopicPartition

from tailwatch.config.settings import Settings
from tailwatch.kafka import transactions
from tailwatch.kafka.connection import group_offsets
from tests.support.job import Job
from tests.support.kafka import LIGHT_JVM, Broker
from tests.support.outputs import read_committed


@pytest.mark.kafka
def test_a_groups_offsets_are_read_while_a_new_cluster_sets_up_its_coordinator(tmp_path):
    """Until it has made all these partitions, the broker that it names answers "Not coordinator"."""
    with Broker(tmp_path, jvm=LIGHT_JVM, properties={"offsets.topic.num.partitions": 500}) as broker:
        job = Job(broker.bootstrap, "first", tmp_path)
        (found,) = group_offsets(Settings(bootstrap=broker.bootstrap), "ingest", [(job.input, 0)], 20)
        assert (found.topic, found.offset) == (job.input, OFFSET_INVALID)


@pytest.mark.kafka
def test_offsets_for_a_group_with_no_coordinator_fail_in_time_and_the_next_transaction_works(tmp_path):
    """librdkafka alone would wait for ever."""
    never_created = {"offsets.topic.replication.factor": 2}
    with Broker(tmp_path, jvm=LIGHT_JVM, properties=never_created) as broker:
        job = Job(broker.bootstrap, "stuck", tmp_path)
        producer = transactions.Transactions(Settings(bootstrap=broker.bootstrap), "stuck", 60_000)
        producer.fence()
        producer.begin()
        producer.write([transactions.OutgoingRecord(job.input, 0, None, b"abandoned")])
        group = Consumer({"group.id": "stuck"}).consumer_group_metadata()
        with pytest.raises(KafkaException, match="coordinator does not answer"):
            producer.send_offsets([TopicPartition(job.input, 0, 1)], group)

        producer.fence()
        producer.begin()
        producer.write([transactions.OutgoingRecord(job.input, 0, None, b"kept")])
        producer.commit()
        assert [message.value() for message in read_committed(job.bootstrap, job.input)] == [b"kept"]


@pytest.mark.kafka
def test_a_transaction_whose_commit_meets_a_limit_on_logins_is_made_again_and_counts_once(job, monkeypatch):
    producer = transactions.Transactions(Settings(bootstrap=job.bootstrap), job.prefix, 60_000)
    producer.fence()
    tries = count()

    def refused_once():
        """As librdkafka fails it, with the records already on the broker."""
        monkeypatch.undo()
        producer._producer.flush()
        raise KafkaException(KafkaError(KafkaError._AUTHENTICATION, "EndTxn commit failed"))

    monkeypatch.setattr(producer, "commit", refused_once)
    producer.transact(
        lambda: producer.write([transactions.OutgoingRecord(job.input, 0, None, b"try %d" % next(tries))])
    )
    assert [message.value() for message in read_committed(job.bootstrap, job.input)] == [b"try 1"]


@pytest.mark.kafka
def test_what_a_transaction_wrote_is_freed_at_once(job, request):
    """A worker seldom looks for cycles, and one that held a batch would take gigabytes in a backlog."""
    producer = transactions.Transactions(Settings(bootstrap=job.bootstrap), job.prefix, 60_000)
    producer.fence()
    request.addfinalizer(gc.enable)
    gc.disable()
    write = partial(producer.write, [transactions.OutgoingRecord(job.input, 0, None, b"a batch")])
    held = weakref.ref(write)
    producer.transact(write)
    del write
    assert held() is None
