"""Read, decode and flush, on one thread."""

import logging
from collections import deque
from contextlib import suppress
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient

from tailwatch.core.windows.partial import Progress, Report
from tailwatch.ingest.batch import Batch
from tailwatch.ingest.flush import Flusher
from tailwatch.ingest.group import Group
from tailwatch.ingest.source import SourceState
from tailwatch.inputs.decoding import Decoder, RegistryUnavailable
from tailwatch.kafka.connection import confluent_config
from tailwatch.kafka.job import Job
from tailwatch.kafka.readers import consumer_config, open_reader
from tailwatch.model.columns import Records, Source
from tailwatch.model.errors import TailwatchError
from tailwatch.runtime.health import Pulse
from tailwatch.runtime.metrics import SourceView
from tailwatch.runtime.wall_clock import now_ms

log = logging.getLogger(__name__)

_FLUSH_MS = 250
_SLOW_FLUSH_MS = 800  # with no input, or a backlog; progress must go out once a second
_BACKLOG_RECORDS = 100_000
_BENEFIT_OF_DOUBT_MS = 3_000
_RETRY_S = 1.0
_FORBIDDEN = (
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.INVALID_TRANSACTION_TIMEOUT,
)


class Ingest:
    """After any failure or rebalance it drops what it has read, and goes on from the committed offsets."""

    def __init__(self, job: Job, admin: AdminClient) -> None:
        self._job = job
        settings = job.settings
        self.pulse = Pulse("ingest")
        membership = {
            "group.id": settings.group_id("ingest"),
            "session.timeout.ms": settings.session_timeout.ms,
            "heartbeat.interval.ms": min(1000, settings.session_timeout.ms // 4),
            "max.poll.interval.ms": max(300_000, settings.session_timeout.ms),
            "partition.assignment.strategy": "roundrobin",
            "topic.metadata.refresh.interval.ms": 5_000,  # notices added partitions
            "reconnect.backoff.max.ms": 1000,
        }
        self._consumer = Consumer(
            confluent_config(settings) | consumer_config(settings, job.check_crcs) | membership
        )
        self._reader = open_reader(settings, self._consumer, job.check_crcs)
        self._group = Group(job, admin, self._consumer)
        self._decoder = Decoder(settings)
        self._flusher = Flusher(job)
        self._assigned: list[Source] | None = None
        self._group_metadata: Any = None
        self._sources: dict[Source, SourceState] | None = None  # None until positions are known
        self._undecoded: deque[Records] = deque()
        self._batch = Batch()
        self._fenced = False
        self._flushed_at_ms = 0

    def run(self) -> None:
        """Until the job stops. Then it commits what it has read."""
        try:
            # Before joining, so that wrong settings disturb no running worker. Joining checks again.
            with suppress(KafkaException):
                self._group.load()
            topics = list(self._job.settings.topics.inputs)
            self._consumer.subscribe(topics, on_assign=self._on_assign, on_revoke=self._on_revoke)
            stopping = False
            while not stopping:
                self.pulse.beat()
                stopping = self._job.stopping.is_set()
                self._step_or_rewind(stopping)
        finally:
            self._consumer.close()
            self._reader.close()
            self._group.close()

    def _on_assign(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        self._drop_work()
        self._assigned = [Source(one.topic, one.partition) for one in partitions]
        # Taken now, so that the broker refuses our offsets once the group has moved on.
        self._group_metadata = self._consumer.consumer_group_metadata()

    def _on_revoke(self, *_: object) -> None:
        self._drop_work()
        self._assigned = None

    def _drop_work(self) -> None:
        self.pulse.ready = False
        self._reader.assign({})
        self._sources = None
        self._undecoded.clear()
        self._batch = Batch()
        self._job.metrics.sources = {}

    def _step_or_rewind(self, stopping: bool) -> None:
        try:
            if not stopping:
                self._prepare()
                self._read()
            if self._sources and self._flush_is_due(stopping):
                self._flush(self._sources)
        except KafkaException as error:
            if error.args[0].code() in _FORBIDDEN:
                raise TailwatchError(f"Kafka refuses ingest: {error.args[0].str()}") from None
            log.warning("Ingest will read again from its last commit: %s", error.args[0].str())
            self._job.metrics.aborts.inc()
            self._fenced = False
            self._drop_work()

    def _prepare(self) -> None:
        if not self._fenced:
            self._flusher.transactions.fence()  # settles a commit whose outcome we do not know
            self._fenced = True
        if self._sources is None and self._assigned is not None:
            self._sources = self._group.resume(self._assigned)
            self._reader.assign({source: state.position for source, state in self._sources.items()})
            self.pulse.ready = True

    def _read(self) -> None:
        fetched = self._reader.read(
            min(max(self._flush_at_ms() - now_ms(), 10), _FLUSH_MS) / 1000 if self._sources else 0.1
        )
        self._undecoded += fetched
        while self._undecoded:
            try:
                decoded = self._decoder.decode(self._undecoded[0], now_ms())
            except RegistryUnavailable as error:
                log.warning("Ingest waits for the schema registry: %s", error)
                self._reader.set_paused(set(self._sources or ()))
                self._job.stopping.wait(_RETRY_S)
                return
            self._batch.add(self._undecoded.popleft(), decoded, now_ms())

    def _flush_at_ms(self) -> int:
        """Small flushes page sooner; large ones cost less an event."""
        behind = sum(view.lag_records or 0 for view in self._job.metrics.sources.values()) > _BACKLOG_RECORDS
        quiet = self._batch.first_read_at_ms is None
        return self._flushed_at_ms + (_SLOW_FLUSH_MS if quiet or behind else _FLUSH_MS)

    def _flush_is_due(self, stopping: bool) -> bool:
        batch = self._batch
        if batch.first_read_at_ms is None:
            return not stopping and now_ms() >= self._flush_at_ms()
        if batch.nearly_all_rejected and not self._has_read_events():
            if now_ms() - batch.first_read_at_ms < _BENEFIT_OF_DOUBT_MS and not batch.full:
                return False
            batch.refuse_if_unreadable()
        return stopping or batch.full or now_ms() >= self._flush_at_ms()

    def _has_read_events(self) -> bool:
        """Whether any worker of this prefix ever has."""
        return any(metadata.progress_ms is not None for metadata in self._group.metadata_by_source.values())

    def _flush(self, sources: dict[Source, SourceState]) -> None:
        batch, self._batch = self._batch, Batch()
        wall_ms = now_ms()
        for source, (median_ms, count) in batch.medians().items():
            sources[source].note_events(median_ms, count, wall_ms)
        waiting = {records.source for records in self._undecoded}
        lags = {source: self._reader.lag(source) for source in sources}
        reports, offsets = [], []
        for source, state in sources.items():
            state.position = batch.next_offsets.get(source, state.position)
            state.note_lag(None if source in waiting else lags[source], wall_ms)
            reports.append(Report(*source, state.metadata.progress_ms, state.metadata.idle, state.keeping_up))
            if self._worth_committing(state):
                offsets.append(TopicPartition(*source, state.position, state.metadata.to_text()))
                state.committed = (state.position, state.metadata)
        progress = Progress(wall_ms, dict(self._group.partition_counts), reports)
        self._flusher.flush(batch, progress, offsets, self._group_metadata)
        self._flushed_at_ms = now_ms()
        self._job.metrics.sources = {
            source: SourceView(lags[source], state.metadata.progress_ms) for source, state in sources.items()
        }
        self._job.metrics.lost.labels("ingest").inc(self._reader.lost.total())
        self._reader.lost.clear()
        self._pace(sources)

    def _worth_committing(self, state: SourceState) -> bool:
        if state.committed is None or state.committed[0] != state.position:
            return True
        # An idle flag alone must not tie a new prefix to its `start` setting.
        return state.committed[1] != state.metadata and self._has_read_events()

    def _pace(self, sources: dict[Source, SourceState]) -> None:
        """Pause the partitions that run far ahead of the group's slowest."""
        everyone = self._group.sources()
        if len(everyone) > len(sources):
            self._group.refresh()
        metadata_by_source = self._group.metadata_by_source
        metadata_by_source.update((source, state.metadata) for source, state in sources.items())
        marks = map(metadata_by_source.get, everyone)
        slowest_ms = min(
            ((mark and mark.progress_ms) or 0 for mark in marks if not (mark and mark.idle)), default=None
        )
        if not self._undecoded:
            ahead = (
                source
                for source, state in sources.items()
                if slowest_ms is not None and state.far_ahead_of(slowest_ms)
            )
            self._reader.set_paused(set(ahead))
