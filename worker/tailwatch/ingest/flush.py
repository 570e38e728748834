"""Commit one batch: partials, dead letters and input offsets, in one transaction."""

import functools
import logging
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from itertools import chain, repeat, starmap
from typing import Any
from uuid import uuid4

from confluent_kafka import TopicPartition

from tailwatch.accuracy.spot_check import SpotCheck
from tailwatch.config.settings import Settings
from tailwatch.core.windows.fold import WindowFolder
from tailwatch.core.windows.partial import Progress
from tailwatch.history.repairs import ReplacedInput
from tailwatch.ingest.dead_letters import letter_headers
from tailwatch.ingest.open_transactions import TRANSACTION_TIMEOUT_MS, Writer
from tailwatch.ingest.packing import pack
from tailwatch.ingest.unflushed import Batch
from tailwatch.kafka.gaps import announce
from tailwatch.kafka.job import Job
from tailwatch.kafka.partitioning import partition_of_series
from tailwatch.kafka.transactions import OutgoingRecord, Transactions
from tailwatch.model.columns import Flood, Records, Reject

log = logging.getLogger(__name__)


class Flusher:
    def __init__(self, job: Job, transactional_id: str) -> None:
        self._job = job
        settings = job.settings
        self._spot_check = SpotCheck(settings.shape)
        self.use_objectives_of(settings)
        self._warned_reasons: set[str] = set()
        job.writer.compile_letters()  # now, so that no transaction waits
        self.transactions = Transactions(settings, transactional_id, TRANSACTION_TIMEOUT_MS)

    def use_objectives_of(self, settings: Settings) -> None:
        route = functools.partial(partition_of_series, partition_count=self._job.partition_count)
        self._folder = WindowFolder(settings, self._spot_check.observe, destination=route)

    def flush(
        self,
        batch: Batch,
        progress: Progress | None,
        offsets: list[TopicPartition],
        group_metadata: Any,
        extra: Sequence[OutgoingRecord] = (),
        writer: Writer | None = None,
    ) -> None:
        """With no offsets it needs no consumer group. `extra` goes into the same transaction."""
        job, topics = self._job, self._job.settings.topics
        pieces = chain(self._folder.fold_events(batch.events), self._folder.fold_uploads(batch.uploads))
        records = [
            OutgoingRecord(
                topics.partials, partition, writer.key if writer else None, partial.to_bytes(job.layout)
            )
            for partition, partial in pack(pieces, progress, job.partition_count)
        ]
        records += (
            ReplacedInput(start_ms, uuid4().hex).record(job.settings) for start_ms in batch.replaced_ms
        )

        def write() -> None:
            letters = chain.from_iterable(starmap(self._dead_letters, batch.rejects))
            self.transactions.write(chain(records, letters, extra))
            if offsets:
                self.transactions.send_offsets(offsets, group_metadata)

        with job.metrics.commit_seconds.labels("ingest").time(), writer.timing() if writer else nullcontext():
            self.transactions.transact(write)
        self._count(batch)
        if progress:
            self._report_spot_checks(progress)

    def _dead_letters(
        self, records: Records, rejects: list[Reject], floods: Sequence[Flood]
    ) -> Iterable[Any]:
        """OutgoingRecords, as plain tuples: there may be a great many."""
        job, (topic, partition) = self._job, records.source
        place = job.keyed(job.settings.topics.dead_letters, f"{topic}/{partition}", None)[:3]
        rows, letters = job.writer.encode_letters(records, rejects, floods)
        partly = {reject.row: reject for reject in rejects if reject.parts}
        headers = (letter_headers(records, row, partly.get(row)) for row in rows.tolist())
        return zip(
            *map(repeat, place),
            letters,
            headers if partly or records.schema_ids else repeat(None),
            strict=False,
        )

    def _count(self, batch: Batch) -> None:
        metrics = self._job.metrics
        metrics.events.inc(batch.accepted)
        metrics.excluded.inc(batch.excluded)
        for gap in batch.gaps:
            announce(gap, "ingest", metrics)
        for reason, count in batch.reasons.items():
            metrics.rejected.labels(reason).inc(count)
            if reason not in self._warned_reasons:
                self._warned_reasons.add(reason)
                log.warning("Rejecting records as %s; read them with `tailwatch tail dead-letters`", reason)

    def _report_spot_checks(self, progress: Progress) -> None:
        settings, metrics = self._job.settings, self._job.metrics
        active_ms = (report.progress_ms or 0 for report in progress.reports if not report.idle)
        complete_ms = min(active_ms, default=progress.wall_ms) - settings.grace.ms
        for error in self._spot_check.finish(complete_ms - settings.window.ms):
            quantile, value_error, rank_distance = error
            metrics.spot_value_error.labels(f"{quantile * 100:g}").set(value_error)
            metrics.spot_rank_distance.labels(f"{quantile * 100:g}").set(rank_distance)
