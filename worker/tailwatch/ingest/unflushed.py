"""What has been read since the last flush."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from tailwatch.digest.arrays import Ints
from tailwatch.kafka.gaps import Gap
from tailwatch.model.columns import (
    SKIPPED_BATCH_REASONS,
    Decoded,
    Events,
    Flood,
    Records,
    Reject,
    Skipped,
    Source,
    Uploads,
)
from tailwatch.model.errors import TailwatchError

# Events and bytes. Each flush has a cost for every series in it, so with many it pays to hold more.
_MOST_HELD, _MOST_HELD_OF_MANY_SERIES = (500_000, 96 << 20), (1_000_000, 144 << 20)
_MANY_SERIES = 1500
_MOST_DEAD_LETTERS = 50_000
_REJECTED_SHARE_TO_REFUSE = 0.95
_FEWEST_RECORDS_TO_REFUSE = 20


class Batch:
    def __init__(self) -> None:
        self.events: list[Events] = []
        self.uploads: list[Uploads] = []
        self.rejects: list[tuple[Records, list[Reject], Sequence[Flood]]] = []
        self.reasons: Counter[str] = Counter()
        self.next_offsets: dict[Source, int] = {}
        self.first_read_at_ms: int | None = None
        self.accepted = 0
        self.excluded = 0
        self.replaced_ms: set[int] = set()
        self.steps: dict[Source, list[Ints | Gap]] = defaultdict(list)  # event times and gaps, as read
        self.new_topic_ids: dict[Source, str] = {}
        self._rows = 0
        self._nbytes = 0

    def add(self, records: Records, decoded: Decoded, now_ms: int) -> None:
        self.next_offsets[records.source] = records.next_offset
        if records.skipped:
            self._add_gap(records.source, records.skipped, records.next_offset, now_ms)
        if len(records) and self.first_read_at_ms is None:
            self.first_read_at_ms = now_ms
        self.events += decoded.events
        self.uploads += decoded.uploads
        self._add_rejects(records, decoded.rejects, decoded.floods)
        times_ms = [events.timestamp_ms for events in decoded.events] + [
            sent.end_ms for sent in decoded.uploads
        ]
        self.steps[records.source] += (times for times in times_ms if len(times))
        self.accepted += sum(map(len, decoded.events))
        self.accepted += sum(int(uploads.digests.count.sum()) for uploads in decoded.uploads)
        self.excluded += decoded.excluded
        self.replaced_ms.update(*(sent.replaced_ms for sent in decoded.uploads))
        self._rows += sum(map(len, times_ms))
        self._nbytes += records.buffer.nbytes

    def _add_gap(self, source: Source, skipped: Skipped, next_offset: int, now_ms: int) -> None:
        cause, first_offset, new_topic_id = skipped
        if new_topic_id:
            self.new_topic_ids[source], next_offset = new_topic_id, first_offset
        gap = Gap(cause, *source, first_offset, next_offset, None, now_ms, now_ms)
        self.steps[source].append(gap)
        if reason := SKIPPED_BATCH_REASONS.get(cause):
            place = Records.of(source, [(None, None)], first_offset, now_ms)
            self._add_rejects(place, [Reject(0, reason, gap.what_happened)])

    def _add_rejects(self, records: Records, rejects: list[Reject], floods: Sequence[Flood] = ()) -> None:
        if rejects or floods:
            self.rejects.append((records, rejects, floods))
            self.reasons.update(reject.reason for reject in rejects)
            for flood in floods:
                self.reasons[flood.reason] += len(flood.rows)

    @property
    def gaps(self) -> list[Gap]:
        """Those that began in this batch, not yet placed in time."""
        return [step for steps in self.steps.values() for step in steps if isinstance(step, Gap)]

    @property
    def full(self) -> bool:
        has_many = self.events and len(self.events[-1].series) >= _MANY_SERIES
        most_events, most_bytes = _MOST_HELD_OF_MANY_SERIES if has_many else _MOST_HELD
        return (
            self._rows >= most_events
            or self._nbytes >= most_bytes
            or self.reasons.total() >= _MOST_DEAD_LETTERS
        )

    def medians(self) -> dict[Source, tuple[int, int]]:
        """Each partition's median event time, and the number of times behind it."""
        found = {}
        for source, steps in self.steps.items():
            if parts := [step for step in steps if not isinstance(step, Gap)]:
                times_ms = np.concatenate(parts)
                middle = (len(times_ms) - 1) // 2
                times_ms.partition(middle)
                found[source] = (int(times_ms[middle]), len(times_ms))
        return found

    @property
    def _seen(self) -> int:
        return self.reasons.total() + self._rows + self.excluded

    @property
    def nearly_all_rejected(self) -> bool:
        rejected = self.reasons.total()
        return rejected > 0 and rejected >= _REJECTED_SHARE_TO_REFUSE * self._seen

    def refuse_if_unreadable(self) -> None:
        """For a new prefix, where a flood of rejects means wrong settings rather than bad data."""
        if self.nearly_all_rejected and self.reasons.total() >= _FEWEST_RECORDS_TO_REFUSE:
            ((reason, _),) = self.reasons.most_common(1)
            topic, detail = next(
                (records.source.topic, reject.detail)
                for records, rejects, _ in self.rejects
                for reject in rejects
                if reject.reason == reason
            )
            raise TailwatchError(
                f"{self.reasons.total()} of the first {self._seen} records of {topic} were "
                f"rejected, most as {reason}: {detail}; nothing was committed; fix the input "
                "settings (try `tailwatch check --connect`), or skip these records with --start"
            )
