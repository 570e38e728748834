"""Fills a partition's ledgers from history in the background: when they are new, and when history changes.

History has changed when the roll-ups topic holds more of this partition's records than its agents wrote,
as after a repair, or after roll-ups were restored.
"""

import logging
import threading
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from typing import Any

from tailwatch.core.engine import Engine
from tailwatch.core.ledger.fill import Fill
from tailwatch.core.windows.tier import ClosedInterval
from tailwatch.formats.blobs import BlobFormat
from tailwatch.history.archive import Archive, output_ends
from tailwatch.history.stored_counts import counts_between
from tailwatch.kafka.job import Job
from tailwatch.kafka.log import LogPartition, TopicLog, unread
from tailwatch.kafka.partitioning import partition_of
from tailwatch.model.errors import TailwatchError
from tailwatch.model.series import OVERFLOW, Series

log = logging.getLogger(__name__)

_POSITION, _BLOB = BlobFormat("position in the roll-ups", 1), "rollups-read"
_LOOK_EVERY_S, _RETRY_S = 5.0, 10.0


def belongs_to(partition: int, partition_count: int, service: str) -> bool:
    return partition_of(service, partition_count) == partition


class Refiller:
    """Call `before_commit` and `after_commit` around every commit, with nothing applied between them."""

    def __init__(self, job: Job, partition: int, blobs: Mapping[str, bytes]) -> None:
        self._job, self._partition = job, partition
        self._own_unread: int  # roll-up records that were written here, and lie past the offsets
        offsets, self._own_unread = _POSITION.unpack(blobs[_BLOB])[0] if _BLOB in blobs else ([], 0)
        self._offsets: dict[int, int] = dict(offsets)  # by partition of the roll-ups topic
        self._thread, self._closed = ThreadPoolExecutor(1, "history"), threading.Event()
        self._filling: Future[Fill] | None = None
        self._looking: Future[tuple[dict[int, int], int]] | None = None
        self._next_at_s = 0.0

    @property
    def has_filled(self) -> bool:
        return bool(self._filling and self._filling.done())

    def before_commit(self, engine: Engine, closed: Iterable[ClosedInterval]) -> bool:
        """Returns whether the engine has new ledgers."""
        rollups = (interval.block.series for interval in closed if interval.kind == "rollup")
        self._own_unread += sum(series.service != OVERFLOW for listed in rollups for series in listed)
        if (filling := self._filling) and filling.done():
            self._filling = None
            if self._has_succeeded(filling):
                engine.judge.adopt(filling.result())
                log.info("Error budgets of partition %d were counted again from history", self._partition)
                return True
        elif (looking := self._looking) and looking.done():
            self._looking = None
            if self._has_succeeded(looking):
                self._offsets, found = looking.result()
                if found > self._own_unread:
                    engine.judge.want_fill()
                self._own_unread = max(self._own_unread - found, 0)
        return False

    def snapshot(self) -> dict[str, bytes]:
        return {_BLOB: _POSITION.pack([list(self._offsets.items()), self._own_unread])}

    def after_commit(self, engine: Engine) -> None:
        """Blocks for a moment if a fill begins."""
        topic = self._job.settings.topics.rollups
        if not (topic and engine.judge.ledgers) or self._filling or time.monotonic() < self._next_at_s:
            return
        if fill := engine.begin_fill():
            try:
                with TopicLog(self._job.settings) as topics:
                    ends = output_ends(topics, self._job.settings)
            except TailwatchError as error:
                self._wait_after(error)
                return
            self._offsets = {place.number: end for place, end in ends.items() if place.topic == topic}
            self._own_unread, self._looking = 0, None
            self._filling = self._thread.submit(self._fill, fill, ends)
        elif not self._looking:
            self._next_at_s = time.monotonic() + _LOOK_EVERY_S
            self._looking = self._thread.submit(self._look, topic, dict(self._offsets))

    def close(self) -> None:
        """Does not block."""
        if not self._closed.is_set():
            self._closed.set()
            self._thread.submit(lambda: self._topics.close() if "_topics" in vars(self) else None)
            self._thread.shutdown(wait=False)

    @cached_property
    def _topics(self) -> TopicLog:
        return TopicLog(self._job.settings)

    def _has_succeeded(self, work: Future[Any]) -> bool:
        """Whatever is wrong with history, pages must go on."""
        if error := work.exception():
            self._wait_after(error)
        return not error

    def _wait_after(self, error: BaseException) -> None:
        log.warning("Error budgets of partition %d wait for their history: %s", self._partition, error)
        self._next_at_s = time.monotonic() + _RETRY_S

    def _fill(self, fill: Fill, ends: Mapping[LogPartition, int]) -> Fill:
        archive = Archive(self._job.settings, self._topics, paced=True, stopping=self._closed)
        count = self._job.partition_count
        if all(place.number < count for place in ends) and len(ends) == 2 * count:  # no partitions were added
            own = (self._partition, partition_of(OVERFLOW, count))
            ends = {place: end for place, end in ends.items() if place.number in own}
        times = fill.start_ms, fill.windows_from_ms, fill.edges_ms
        counts_between(archive, fill.rules, *times, self._owns, ends, fill.add)
        return fill

    def _look(self, topic: str, offsets: dict[int, int]) -> tuple[dict[int, int], int]:
        """The next offsets, and how many records of this partition's services lay before them."""
        places, found = self._topics.partitions(topic), 0
        for place in places[self._partition :][:1] if len(places) == self._job.partition_count else places:
            stretch = unread(self._topics.extent(place), offsets.get(place.number, 0))
            for messages, offset in self._topics.messages(place, stretch):
                offsets[place.number] = offset
                for key, count in Counter(message.key() or b"" for message in messages).items():
                    service = key.decode(errors="replace")
                    found += count * (service != OVERFLOW and self._owns(Series(service)))
                if self._closed.is_set():
                    break
        return offsets, found

    def _owns(self, series: Series) -> bool:
        # Every partition has its own series of the overflow service, named by its number.
        if series.service == OVERFLOW:
            return (OVERFLOW, str(self._partition)) in series.labels
        return belongs_to(self._partition, self._job.partition_count, series.service)
