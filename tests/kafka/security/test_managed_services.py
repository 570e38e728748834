"""What Confluent Cloud and Amazon MSK do otherwise than Apache Kafka, on a broker set up to do the same."""

import asyncio

import pytest
from aiokafka import AIOKafkaClient
from confluent_kafka import Producer
from confluent_kafka.admin import ConfigResource

from tailwatch.check.cluster import inspect_cluster
from tailwatch.config.settings import Settings
from tailwatch.kafka.connection import (
    aiokafka_config,
    connect,
    producer_config,
    raise_if_refused,
    through_passing_faults,
)
from tailwatch.kafka.topics import ensure_topics
from tailwatch.model.errors import TailwatchError
from tests.support.programs import wait_for


@pytest.mark.parametrize(
    ("service", "tuning"),
    [
        ("apache", {"segment.bytes": "16777216", "segment.ms": "60000", "min.cleanable.dirty.ratio": "0.1"}),
        ("cloud", {"segment.bytes": "52428800"}),
        ("serverless", {}),
    ],
)
def test_topics_get_the_best_tuning_that_the_broker_takes(broker, prefix, topic, service, tuning):
    settings = Settings(bootstrap=broker.bootstrap, prefix=f"{prefix}-{service}", input_topic=topic)
    assert [one for one in inspect_cluster(broker.admin, settings) if one.status != "ok"] == []
    assert settings.topics.status in ensure_topics(broker.admin, settings)
    changelog = ConfigResource("topic", settings.topics.changelog)
    entries = broker.admin.describe_configs([changelog])[changelog].result(60).values()
    assert {one.name: one.value for one in entries if not one.is_default and one.source == 1} == {
        "cleanup.policy": "compact",
        **tuning,
    }


def test_refused_retention_is_an_error_since_it_is_not_tuning(broker, prefix, topic):
    settings = Settings(bootstrap=broker.bootstrap, prefix=f"{prefix}-brief", input_topic=topic)
    with pytest.raises(TailwatchError, match=r"cannot create topic .* retention\.ms cannot be set"):
        ensure_topics(broker.admin, settings)


def test_both_clients_get_through_a_limit_on_logins(broker, login):
    async def bootstrap_often():
        for _ in range(4):
            client = AIOKafkaClient(**aiokafka_config(login("OAUTHBEARER")))
            try:
                await through_passing_faults(client.bootstrap)()
            finally:
                await client.close()

    with broker.limiting_logins(refused_in_a_row=2):
        for _ in range(4):
            assert connect(login("OAUTHBEARER"), timeout_s=60).list_topics(timeout=60).brokers
        asyncio.run(bootstrap_often())
    raise_if_refused()


def test_a_limit_that_does_not_lift_is_named(broker, login):
    with broker.limiting_logins(refused_in_a_row=10**6), pytest.raises(TailwatchError, match="limiting new"):
        connect(login("OAUTHBEARER"), timeout_s=4)


def test_a_session_that_is_renewed_under_another_name_only_reconnects(broker, login, topic):
    broker.allow("*", [("TOPIC", topic, "LITERAL", "WRITE")])
    config = producer_config(login("OAUTHBEARER", token_hook="tests.kafka.security.tokens:renamed_each_time"))
    seen, delivered = [], []
    producer = Producer(
        config | {"error_cb": lambda error: (seen.append(error.str()), config["error_cb"](error))}
    )

    def write():
        producer.produce(topic, b"hello", on_delivery=lambda error, _: delivered.append(error))
        producer.flush(60)

    wait_for(lambda: write() or any("Cannot change principals" in text for text in seen), "a renewal")
    write()
    assert not any(delivered)
    raise_if_refused()
