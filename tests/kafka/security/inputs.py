"""What the tests give the command line: a login in variables, and some input."""

import json
import time

from confluent_kafka import Producer
from pydantic import SecretStr

from tests.support.job import avro_event


def variables(settings):
    """The variables that give these settings' address and login."""
    env = {"TAILWATCH_BOOTSTRAP": settings.bootstrap}
    for name, value in settings.kafka:
        if value:
            text = value.get_secret_value() if isinstance(value, SecretStr) else value
            env[f"TAILWATCH_KAFKA__{name.upper()}"] = (
                json.dumps(text) if isinstance(text, dict) else str(text)
            )
    return env


def event(service="cart", latency_ms=20.0):
    return avro_event(time.time_ns() // 1_000_000, service, latency_ms)


def produce(bootstrap, topic, values):
    producer = Producer({"bootstrap.servers": bootstrap})
    for value in values:
        producer.produce(topic, value)
    assert producer.flush(60) == 0
