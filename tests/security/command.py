"""The command line as a user runs it, with settings in variables."""

import json
import os
import subprocess
import sys
import time

from confluent_kafka import Producer
from pydantic import SecretStr

from tests.support.outputs import encode
from tests.support.programs import REPOSITORY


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


def tailwatch(*arguments, env=()):
    command = [sys.executable, "-m", "tailwatch", *map(str, arguments)]
    env = {**os.environ, "PYTHONPATH": str(REPOSITORY), **dict(env)}
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=120, check=False)


def event(service="cart", **fields):
    now_ms = time.time_ns() // 1_000_000
    whole = {"timestamp": now_ms, "latency_ms": 20.0, "trace_id": None, "service": service, "labels": {}}
    return encode("event", whole | fields)


def produce(bootstrap, topic, values):
    producer = Producer({"bootstrap.servers": bootstrap})
    for value in values:
        producer.produce(topic, value)
    assert producer.flush(60) == 0
