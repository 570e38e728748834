"""Each target's position in the alerts topic, kept as the offsets of a group that no one joins."""

from collections.abc import Iterable, Mapping
from functools import cache, partial

from confluent_kafka import Consumer, KafkaException, TopicPartition

from tailwatch.config.settings import Settings
from tailwatch.kafka.connection import onlooker

_TIMEOUT_S = 5


class DeliveryPositions:
    """Every call blocks, and raises KafkaException."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._topic = settings, settings.topics.alerts
        self._onlooker = cache(partial(onlooker, settings))

    def load(self, target: str, partitions: Iterable[int]) -> dict[int, int]:
        """Leaves out the partitions that have none."""
        wanted = [TopicPartition(self._topic, number) for number in partitions]
        places = self._group(target).committed(wanted, _TIMEOUT_S)
        return {place.partition: place.offset for place in _checked(places) if place.offset >= 0}

    def save(self, target: str, positions: Mapping[int, int]) -> None:
        places = [TopicPartition(self._topic, *place) for place in positions.items()]
        self.load(target, positions)  # fails soon without a coordinator, where a commit would wait
        _checked(self._group(target).commit(offsets=places, asynchronous=False))

    def _group(self, target: str) -> Consumer:
        group = self._onlooker(self._settings.group_id(f"notify.{target}"))
        group.poll(0)  # serves its logs and errors
        return group


def _checked(places: list[TopicPartition]) -> list[TopicPartition]:
    for place in places:
        if place.error:
            raise KafkaException(place.error)
    return places
