"""The ingest group's committed offsets: where to resume, and how the other workers' partitions stand."""

from collections.abc import Iterable
from contextlib import suppress

from confluent_kafka import (
    OFFSET_BEGINNING,
    OFFSET_END,
    Consumer,
    KafkaException,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient

from tailwatch.core.windows.partial import require_layout
from tailwatch.ingest.source import SourceState
from tailwatch.kafka.connection import onlooker
from tailwatch.kafka.job import Job
from tailwatch.kafka.offset_metadata import OffsetMetadata
from tailwatch.model.columns import Source
from tailwatch.model.times import parse_time_ms
from tailwatch.runtime.wall_clock import now_ms

_TIMEOUT_S = 20
_REFRESH_MS = 500
_REFRESH_TIMEOUT_S = 0.5


class Group:
    """Methods that wait for a broker raise KafkaException if it does not answer."""

    def __init__(self, job: Job, admin: AdminClient, consumer: Consumer) -> None:
        self._job = job
        self._admin = admin
        self._consumer = consumer
        self._onlooker = onlooker(job.settings, job.settings.group_id("ingest"))
        self._refreshed_at_ms = 0
        self.partition_counts = {topic: job.partition_counts[topic] for topic in job.settings.topics.inputs}
        self.metadata_by_source: dict[Source, OffsetMetadata] = {}

    def sources(self) -> list[Source]:
        return [Source(topic, n) for topic, count in self.partition_counts.items() for n in range(count)]

    @property
    def has_read_events(self) -> bool:
        """Whether any worker of this prefix ever has."""
        return any(metadata.progress_ms is not None for metadata in self.metadata_by_source.values())

    def load(self) -> None:
        """Read the partition counts and all offset metadata. Refuses settings that do not fit stored data."""
        for topic in self.partition_counts:
            count = len(self._admin.list_topics(topic, _TIMEOUT_S).topics[topic].partitions)
            self.partition_counts[topic] = max(self.partition_counts[topic], count)
        self._read_metadata(_TIMEOUT_S)

    def refresh(self) -> None:
        """Keep the metadata recent. Old metadata only makes others wait longer, so a failure is let pass."""
        if now_ms() - self._refreshed_at_ms >= _REFRESH_MS:
            with suppress(KafkaException):
                self._read_metadata(_REFRESH_TIMEOUT_S)
            self._refreshed_at_ms = now_ms()

    def close(self) -> None:
        self._onlooker.close()

    def resume(self, sources: Iterable[Source]) -> dict[Source, SourceState]:
        """Waits until any transaction that holds these offsets is settled."""
        for topic, partition in (sources := list(sources)):
            self.partition_counts[topic] = max(self.partition_counts[topic], partition + 1)
        self.load()
        wanted = [TopicPartition(*source) for source in sources]
        states = {}
        for committed in self._consumer.committed(wanted, _TIMEOUT_S) if wanted else ():
            source = Source(committed.topic, committed.partition)
            metadata = OffsetMetadata.of(committed) or self._new_metadata(source.topic)
            require_layout(metadata.layout, self._job.layout)
            position = committed.offset if committed.offset >= 0 else self._first_position(source, metadata)
            state = states[source] = SourceState(self._job.settings, position, metadata, now_ms())
            # Any other `start` is committed at once, or `latest` would move with every restart.
            if committed.offset >= 0 or self._job.settings.start == "earliest":
                state.committed = (position, metadata)
        return states

    def _new_metadata(self, topic: str) -> OffsetMetadata:
        counts = (
            mark.first_partition_count
            for source, mark in self.metadata_by_source.items()
            if source.topic == topic
        )
        return OffsetMetadata(self._job.layout, min(counts, default=self.partition_counts[topic]))

    def _first_position(self, source: Source, metadata: OffsetMetadata) -> int:
        start = "earliest" if source.partition >= metadata.first_partition_count else self._job.settings.start
        target = {"earliest": OFFSET_BEGINNING, "latest": OFFSET_END}.get(start) or max(
            parse_time_ms(start), 0
        )
        for moment in (target, OFFSET_END):  # a time after the last record has no offset
            (found,) = self._consumer.offsets_for_times([TopicPartition(*source, moment)], _TIMEOUT_S)
            if found.offset >= 0:
                break
        return int(found.offset)

    def _read_metadata(self, timeout_s: float) -> None:
        self._onlooker.poll(0)  # serves its logs and errors
        for committed in self._onlooker.committed(
            [TopicPartition(*one) for one in self.sources()], timeout_s
        ):
            if metadata := OffsetMetadata.of(committed):
                require_layout(metadata.layout, self._job.layout)
                self.metadata_by_source[Source(committed.topic, committed.partition)] = metadata
