import time
import uuid

import pytest
from confluent_kafka import Producer
from prometheus_client import CollectorRegistry

from tailwatch.config.settings import Settings
from tailwatch.model.avro_schemas import load_schema
from tailwatch.notify.notifier import Notifier
from tests.core.slo.timeline import Timeline, requests
from tests.support.alertmanager import Receiver
from tests.support.kafka import create_topic


class Agent:
    """Stands where the agent does: commits alerts, and runs notifiers."""

    def __init__(self, bootstrap, prefix):
        self.bootstrap, self.prefix, self.topic = bootstrap, prefix, f"{prefix}.alerts"
        create_topic(bootstrap, self.topic, 2)
        self.producer = Producer({"bootstrap.servers": bootstrap, "transactional.id": prefix})
        self.producer.init_transactions()
        [self._template] = Timeline().window(requests(10_000, 100))
        self.notifiers = []

    def alert(self, service, state="firing", age_s=0, **fields):
        at = int(time.time() - age_s) * 1000
        reason = "recovered" if state == "resolved" else None
        times = {"at": at, "since": at - 10_000, "span_start": at - 10_000}
        own = {"id": uuid.uuid4().hex, "service": service, "state": state, "reason": reason}
        return self._template | times | own | fields

    def write(self, *alerts, partition=0, commit=True):
        self.producer.begin_transaction()
        for alert in alerts:
            value = alert if isinstance(alert, bytes) else load_schema("alert").encode(alert)
            self.producer.produce(self.topic, value, partition=partition)
        self.producer.flush()
        (self.producer.commit_transaction if commit else self.producer.abort_transaction)()

    def commit(self, *alerts, partition=0, caught_up=True):
        self.write(*alerts, partition=partition)
        self.notifiers[-1].report(partition, caught_up)

    def start(self, **settings):
        """Start a notifier on both partitions, in place of the last."""
        self.stop()
        self.registry = CollectorRegistry()
        notifier = Notifier(Settings(bootstrap=self.bootstrap, prefix=self.prefix, **settings), self.registry)
        self.notifiers.append(notifier)
        notifier.start()
        notifier.assign({0, 1})
        return notifier

    def stop(self):
        for notifier in self.notifiers:
            notifier.stop()
            notifier.join(30)

    def metric(self, name, **labels):
        return self.registry.get_sample_value(f"tailwatch_notify_{name}", labels)


@pytest.fixture
def agent(bootstrap, prefix):
    agent = Agent(bootstrap, prefix)
    yield agent
    agent.stop()


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver
