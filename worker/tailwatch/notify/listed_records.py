"""Reads single records of the alerts topic, and skips the history between them."""

import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing

from confluent_kafka import KafkaError, TopicPartition

from tailwatch.config.settings import Settings
from tailwatch.kafka.follow import FetchedRecord, committed_reader, headers_of
from tailwatch.model.errors import TailwatchError

_WORTH_A_SEEK = 2000  # offsets; fewer are quicker to read through
_PATIENCE_S = 10


def read_listed(settings: Settings, partition: int, offsets: Iterable[int]) -> Iterator[FetchedRecord]:
    """In order, but for those that retention has deleted. Blocks, and raises TailwatchError."""
    topic, wanted = settings.topics.alerts, deque(sorted(offsets))
    if not wanted:
        return
    with closing(committed_reader(settings, fetch_wait_ms=10, queued_kbytes=1024)) as consumer:
        consumer.assign([TopicPartition(topic, partition, wanted[0])])
        heard_at_s = time.monotonic()
        while wanted:
            message = consumer.poll(0.2)
            error = message.error() if message is not None else None
            if error and error.code() == KafkaError._PARTITION_EOF:
                return
            if message is None or error:
                if time.monotonic() - heard_at_s > _PATIENCE_S:
                    raise TailwatchError(f"{topic} partition {partition} gave nothing for {_PATIENCE_S} s")
                continue
            offset, heard_at_s = message.offset() or 0, time.monotonic()
            while wanted and wanted[0] <= offset:
                if wanted.popleft() == offset:
                    content = message.key(), message.value() or b"", headers_of(message)
                    yield FetchedRecord(partition, offset, message.timestamp()[1], *content)
            if wanted and wanted[0] - offset > _WORTH_A_SEEK:
                consumer.seek(TopicPartition(topic, partition, wanted[0]))
