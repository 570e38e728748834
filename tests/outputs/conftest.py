from contextlib import contextmanager

import pytest
from confluent_kafka import Producer

from tailwatch.config.settings import Settings
from tailwatch.outputs.encodings import OutputWriter
from tests.support.kafka import create_topic


class Topic:
    """A new topic of two partitions, written in transactions as the worker writes."""

    def __init__(self, settings, name):
        self.name = name
        self._writer = OutputWriter(settings)
        create_topic(settings.bootstrap, name, 2)
        config = {"bootstrap.servers": settings.bootstrap, "transactional.id": name, "retry.backoff.ms": 10}
        self.producer = Producer(config)
        self.producer.init_transactions()

    @contextmanager
    def transaction(self, abort=False):
        self.producer.begin_transaction()
        yield
        self.producer.flush()
        (self.producer.abort_transaction if abort else self.producer.commit_transaction)()

    def write(self, *values, schema="digest", abort=False, partition=0, **options):
        with self.transaction(abort):
            for value in values:
                data = value if isinstance(value, bytes) else self._writer.encode(schema, self.name, value)
                self.producer.produce(self.name, data, partition=partition, **options)


@pytest.fixture
def settings(bootstrap, prefix):
    return Settings(bootstrap=bootstrap, prefix=prefix, input_topic=f"{prefix}.events")


@pytest.fixture
def new_topic(settings):
    return lambda output: Topic(settings, f"{settings.prefix}.{output}")
