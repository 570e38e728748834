"""Each target's position in the alerts topic, kept as the offsets of a group that no one joins."""

from collections.abc import Iterable, Mapping
from functools import cached_property

from confluent_kafka import ConsumerGroupTopicPartitions, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient

from tailwatch.config.settings import Settings
from tailwatch.stream.connection import connect

_TIMEOUT_S = 5


class Positions:
    """Every call blocks, and raises KafkaException or TailwatchError."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._topic = settings, settings.topics.alerts

    @cached_property
    def _admin(self) -> AdminClient:
        return connect(self._settings)

    def load(self, target: str, partitions: Iterable[int]) -> dict[int, int]:
        """Leaves out the partitions that have none."""
        request = self._request(target, [TopicPartition(self._topic, number) for number in partitions])
        [answer] = self._admin.list_consumer_group_offsets([request], request_timeout=_TIMEOUT_S).values()
        return {place.partition: place.offset for place in _checked(answer.result()) if place.offset >= 0}

    def save(self, target: str, positions: Mapping[int, int]) -> None:
        request = self._request(target, [TopicPartition(self._topic, *place) for place in positions.items()])
        [answer] = self._admin.alter_consumer_group_offsets([request], request_timeout=_TIMEOUT_S).values()
        self._admin.poll(0)
        _checked(answer.result())

    def _request(self, target: str, places: list[TopicPartition]) -> ConsumerGroupTopicPartitions:
        return ConsumerGroupTopicPartitions(f"{self._settings.prefix}.notify.{target}", places)


def _checked(answer: ConsumerGroupTopicPartitions) -> list[TopicPartition]:
    places: list[TopicPartition] = answer.topic_partitions or []
    for place in places:
        if place.error:
            raise KafkaException(place.error)
    return places
