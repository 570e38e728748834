"""Brokers hear of a new topic one by one, and a client may put its next question to any of them."""

import asyncio
from collections.abc import Set
from contextlib import closing, suppress
from typing import Any

from aiokafka.conn import AIOKafkaConnection
from aiokafka.errors import KafkaError
from aiokafka.protocol.metadata import MetadataRequest
from confluent_kafka.admin import AdminClient
from tenacity import RetryError, retry, retry_if_result, stop_after_delay, wait_fixed

from tailwatch.config.settings import Settings
from tailwatch.kafka.connection import aiokafka_config
from tailwatch.model.errors import TailwatchError

_TIMEOUT_S = 20
_ANSWER_MS = 3000


def wait_until_known(admin: AdminClient, settings: Settings, topics: Set[str]) -> None:
    """To every broker that answers."""
    login = aiokafka_config(settings)
    del login["bootstrap_servers"]

    @retry(retry=retry_if_result(bool), wait=wait_fixed(0.2), stop=stop_after_delay(_TIMEOUT_S))
    async def unknown() -> Set[str]:
        cluster = admin.list_topics(timeout=_TIMEOUT_S)
        if unseen := topics - {name for name, topic in cluster.topics.items() if topic.partitions}:
            return unseen
        asked = (_unknown_to(broker, login, topics) for broker in cluster.brokers.values())
        return set().union(*await asyncio.gather(*asked))

    try:
        asyncio.run(unknown())
    except RetryError as error:
        name = min(error.last_attempt.result())
        raise TailwatchError(
            f"topic {name} was created, but this login cannot see it on every broker"
        ) from None


async def _unknown_to(broker: Any, login: dict[str, Any], topics: Set[str]) -> Set[str]:
    """Through aiokafka, as librdkafka chooses the broker itself."""
    connection = AIOKafkaConnection(broker.host, broker.port, request_timeout_ms=_ANSWER_MS, **login)
    with suppress(OSError, KafkaError), closing(connection):
        await connection.connect()
        answer = await connection.send(MetadataRequest(list(topics), allow_auto_topic_creation=False))
        return topics - {name for _, name, *_, partitions in answer.topics if partitions}
    return set()
