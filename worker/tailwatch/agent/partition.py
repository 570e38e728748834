"""A recovered partition: apply each partial exactly once, and commit state and outputs together."""

import logging
import threading
import time
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import SupportsBytes

from tailwatch.agent.checkpoint import Changes, Checkpoint, owner_key
from tailwatch.agent.claim import Claim
from tailwatch.agent.commit_pace import QUIET_COMMIT_S, commit_pause_s
from tailwatch.agent.outputs import alert_output, digest_output, status_output
from tailwatch.agent.refilling import Refiller, belongs_to
from tailwatch.agent.reporting import Reporter
from tailwatch.config.settings import Settings
from tailwatch.core.engine import Engine, EngineOutput
from tailwatch.core.windows.partial import Partial
from tailwatch.kafka.gaps import Gap, announce
from tailwatch.kafka.job import Job
from tailwatch.kafka.transactions import OutgoingRecord
from tailwatch.model.alerts import AlertRecord, StatusRecord
from tailwatch.model.columns import GapCause
from tailwatch.model.errors import TailwatchError
from tailwatch.runtime.wall_clock import now_ms

log = logging.getLogger(__name__)

_FIRST_COMMIT_S = 1.0
_STATUS_S = 10.0
# Partitions commit on threads to wait for the brokers together. Computing together, they would only pass
# the GIL back and forth at each NumPy call.
_ONE_AT_A_TIME = threading.Lock()


class Partition:
    def __init__(self, job: Job, claim: Claim, entries: Mapping[bytes, SupportsBytes]) -> None:
        self._job = job
        self.number = claim.partition
        if entries.get(owner_key(self.number)) != claim.token:
            raise TailwatchError(
                f"another worker claimed partition {self.number} during recovery; restart to rejoin"
            )
        self._transactions = claim.transactions
        self._checkpoint = Checkpoint(self.number, job.layout, entries)
        owns = partial(belongs_to, self.number, job.partition_count)
        self.engine = Engine(job.settings, job.origin, self.number, self._checkpoint.blobs, owns)
        self._refiller = Refiller(job, self.number, self._checkpoint.blobs)
        self.refreshed: list[AlertRecord] = []  # firing alerts that the last commit brought up to date
        self.reporter = Reporter(job, self.number)
        self.next_offset = self.committed_offset = self._checkpoint.next_offset
        self._open_gap: Gap | None = None  # it reaches to the present until a partial follows it
        self._unwritten_gaps: dict[str, Gap] = {}
        topic_id = job.topic_ids[job.settings.topics.partials]
        if self._checkpoint.topic_id not in ("", topic_id):
            self._note_gap("recreated", self.next_offset)
            self.next_offset = self.committed_offset = 0
        self._checkpoint.topic_id = topic_id
        self.off_course = False  # the fetcher is not where the state is
        # What waited for this owner is applied first, so that no commit without output holds it up.
        self._committed_at_s = time.monotonic() - QUIET_COMMIT_S + _FIRST_COMMIT_S
        self._status_at_s = 0.0

    def offer(self, value: bytes, offset: int, follows: int) -> None:
        """Apply the partial only if it is provably the next one."""
        self.off_course = not follows <= self.next_offset <= offset
        if not self.off_course:
            received = Partial.from_bytes(value, self._job.layout)
            if received.progress and (gap := self._open_gap):
                self._unwritten_gaps[gap.name] = gap.ending_at(received.progress.wall_ms)
                self._open_gap = None
            self.engine.apply(received, offset)
            self.engine.fire_early(now_ms())
            self.next_offset = offset + 1

    def reload(self, settings: Settings) -> None:
        """Judge by these settings' objectives and maintenance from now on. Call it between commits."""
        self.close()
        self._job = replace(self._job, settings=settings)
        self.engine.reload(settings)
        self.reporter.reload(settings)
        self._refiller, self._status_at_s = Refiller(self._job, self.number, self._refiller.snapshot()), 0.0

    def close(self) -> None:
        """Stop reading history. Does not block."""
        self._refiller.close()

    def reconcile(self, log_start: int, log_end: int) -> None:
        """Account for a partials log that no longer holds the next offset."""
        self.off_course = False
        if log_end < self.committed_offset:
            raise TailwatchError(
                f"{self._job.settings.topics.partials} partition {self.number} ends before the state's "
                "offset, so it was truncated; start a new --prefix"
            )
        if log_start > self.next_offset + 1:  # the first offset after a partial is only its commit marker
            self._note_gap("retention", log_start)
        self.next_offset = max(self.next_offset, log_start)

    def _note_gap(self, cause: GapCause, next_offset: int) -> None:
        place = self._job.settings.topics.partials, self.number, self.next_offset, next_offset
        gap = Gap(cause, *place, self.engine.clock.watermark_ms or None, now_ms(), now_ms())
        self._open_gap = self._unwritten_gaps[gap.name] = gap
        announce(gap, "agent", self._job.metrics)

    @property
    def dirty(self) -> bool:
        return self.next_offset != self.committed_offset

    @property
    def commit_is_due(self) -> bool:
        pause_s = commit_pause_s(self.engine, now_ms(), self._refiller.has_filled)
        return self.dirty and time.monotonic() - self._committed_at_s >= pause_s

    def commit(self) -> Mapping[bytes, SupportsBytes | None]:
        """Blocks. After a failure the state in memory is ahead of the changelog, and must not be used."""
        job, engine = self._job, self.engine
        with _ONE_AT_A_TIME:
            output = engine.take_output()
            has_new_ledgers = self._refiller.before_commit(engine, output.closed)
            routine = has_new_ledgers or self._routine_status_is_due(output)
            statuses = engine.judge.status_records(routine) if routine or output.alerts else []
            blobs = engine.snapshot() | self._refiller.snapshot()
            changes = self._checkpoint.advance(blobs, self.next_offset)
        began_s = time.monotonic()
        self._transactions.transact(partial(self._write, output, statuses, changes))
        self._unwritten_gaps.clear()
        self.committed_offset, self._committed_at_s = self.next_offset, time.monotonic()
        job.metrics.commit_seconds.labels("agent").observe(self._committed_at_s - began_s)
        self.refreshed = [alert for status in statuses for alert in status["alerts"]]
        self._refiller.after_commit(engine)
        if routine:
            self._status_at_s = time.monotonic()
        with _ONE_AT_A_TIME:
            if routine or output.alerts:
                self.reporter.verdicts = engine.judge.statuses.worst_verdicts(job.settings.max_metric_series)
            self.reporter.note_commit(output, engine, sum(map(len, blobs.values())))
        return self._checkpoint.without_copies(changes)

    def _write(self, output: EngineOutput, statuses: list[StatusRecord], changes: Changes) -> None:
        job, write = self._job, self._transactions.write
        changelog = job.settings.topics.changelog
        with _ONE_AT_A_TIME:
            write(digest_output(job, output.closed))
            write(alert_output(job, self.number, output.alerts))
            write(status_output(job, statuses))
            write(gap.record(job.settings) for gap in self._unwritten_gaps.values())
            write(OutgoingRecord(changelog, self.number, *entry) for entry in changes.items())

    def _routine_status_is_due(self, output: EngineOutput) -> bool:
        """With each live close. A backlog closes windows far faster than anyone reads statuses."""
        pause_s = min(self._job.settings.window.seconds, _STATUS_S) / 2 if output.closed else _STATUS_S
        return time.monotonic() - self._status_at_s >= pause_s
