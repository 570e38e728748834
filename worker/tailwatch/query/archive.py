"""One service's digest records by event time, from topics that are in order of writing.

A shelf notes where in the partition each box of neighbouring spans lies. The boxes' contents share one
cache of a fixed size, and a box that has fallen out of it is read again.
"""

import math
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from cachetools import LRUCache

from tailwatch.config.settings import Settings
from tailwatch.kafka.routing import partition_of
from tailwatch.model.errors import TailwatchError
from tailwatch.outputs.encodings import OutputReader
from tailwatch.query.log import Entry, Log, OutputPartition

CACHE_BYTES = 64 << 20
MAX_QUERY_BYTES = 256 << 20
_INDEXED_BOXES = 50_000
_SPANS_A_BOX = 30
_RECORD_OVERHEAD_BYTES = 500


class TooLarge(TailwatchError):
    """The question needs more records than one query may merge."""


class StillReading(TailwatchError):
    """Time ran out. What was read is kept, so asking again gets further."""


class Stored(NamedTuple):
    start: int
    end: int
    id: str
    labels: dict[str, str]
    events: int
    digest: bytes


@dataclass(eq=False)
class _Box:
    start: int
    end: int
    offsets: range
    nbytes: int = 0


class _Contents(NamedTuple):
    by_id: dict[str, Stored]  # which drops repeats
    nbytes: int


@dataclass
class Shelf:
    """What has been read of one service in one topic."""

    partition: OutputPartition
    key: bytes
    offsets: range
    boxes: dict[tuple[int, int], _Box] = field(default_factory=dict)
    newest_end: int = 0
    unreadable: int = 0
    clipped: bool = False  # whether retention has deleted records that the last request may have wanted


class Archive:
    """For one thread. Every request reads on to the end of the log, so no answer depends on the cache."""

    def __init__(self, settings: Settings, log: Log) -> None:
        self.topics = settings.topics
        self._log = log
        self._reader = OutputReader(settings)
        self._max_future_ms = settings.max_future.ms
        self._shelves: LRUCache[tuple[str, str], Shelf] = LRUCache(
            _INDEXED_BOXES, lambda shelf: min(len(shelf.boxes) + 10, _INDEXED_BOXES)
        )
        self._cache: LRUCache[_Box, _Contents] = LRUCache(CACHE_BYTES, lambda contents: contents.nbytes)

    def shelf(self, topic: str, service: str, since_ms: int, deadline: float = math.inf) -> Shelf:
        """Index every record that ends after `since_ms`. The deadline is on the monotonic clock."""
        partitions = self._log.partitions(topic)
        partition = partitions[partition_of(service, len(partitions))]
        extent = self._log.extent(partition)
        # A record is written at most `max_future` before its end, but any time after it.
        first = self._log.written_since(partition, since_ms - self._max_future_ms, extent)
        shelf = self._shelves.get((topic, service))
        if not shelf or not extent.start <= shelf.offsets.start <= first <= shelf.offsets.stop <= extent.stop:
            shelf = Shelf(partition, service.encode(), range(first, first))
        shelf.clipped = 0 < first <= extent.start
        try:
            for entries, position in self._log.read(
                partition, range(shelf.offsets.stop, extent.stop), shelf.key
            ):
                self._index(shelf, entries)
                shelf.offsets = range(shelf.offsets.start, position)
                if position < extent.stop and time.monotonic() > deadline:
                    raise StillReading(
                        f"still reading {topic}, with {extent.stop - position:,} records to go: ask again"
                    )
        finally:
            self._shelves[topic, service] = shelf
        return shelf

    def records(self, shelf: Shelf, start: int, end: int) -> Iterator[Stored]:
        """Those that overlap the span, each id once, in an order that depends on the records alone."""
        boxes = [box for _, box in sorted(shelf.boxes.items()) if box.start < end and start < box.end]
        sizes = [box.nbytes for box in boxes]
        if sum(sizes) > MAX_QUERY_BYTES:
            raise TooLarge(
                f"the range needs {sum(sizes) >> 20} MiB of {shelf.partition.topic}, and the limit is "
                f"{MAX_QUERY_BYTES >> 20} MiB: ask for a shorter one"
            )
        if max(sizes, default=0) > CACHE_BYTES:
            raise TooLarge(
                f"the service has too many series to query: {_SPANS_A_BOX} spans of {shelf.partition.topic} "
                f"hold {max(sizes) >> 20} MiB, and the limit is {CACHE_BYTES >> 20} MiB"
            )
        return (
            record
            for box in boxes
            for record in sorted(self._contents(shelf, box).values(), key=lambda record: record[:3])
            if record.start < end and start < record.end
        )

    def _index(self, shelf: Shelf, entries: list[Entry]) -> None:
        grouped = self._by_box(entries)
        shelf.unreadable += len(entries) - sum(map(len, grouped.values()))
        for span, records in grouped.items():
            if (box := shelf.boxes.get(span)) is None:
                box = shelf.boxes[span] = _Box(*span, range(min(records), 0))
                self._cache[box] = _Contents({}, 0)
            box.offsets = range(box.offsets.start, max(records) + 1)
            box.nbytes += sum(len(record.digest) + _RECORD_OVERHEAD_BYTES for record in records.values())
            shelf.newest_end = max(shelf.newest_end, *(record.end for record in records.values()))
            if (cached := self._cache.pop(box, None)) and box.nbytes <= CACHE_BYTES:
                self._store(box, cached.by_id, records.values())

    def _contents(self, shelf: Shelf, box: _Box) -> dict[str, Stored]:
        if cached := self._cache.get(box):
            return cached.by_id
        records = [
            record
            for entries, _ in self._log.read(shelf.partition, box.offsets, shelf.key)
            for record in self._by_box(entries)[box.start, box.end].values()
        ]
        return self._store(box, {}, records)

    def _store(self, box: _Box, by_id: dict[str, Stored], records: Iterable[Stored]) -> dict[str, Stored]:
        by_id.update((record.id, record) for record in records)
        self._cache[box] = _Contents(by_id, box.nbytes)
        return by_id

    def _by_box(self, entries: list[Entry]) -> defaultdict[tuple[int, int], dict[int, Stored]]:
        """The readable records, by their box's span and then by offset."""
        grouped: defaultdict[tuple[int, int], dict[int, Stored]] = defaultdict(dict)
        for entry in entries:
            try:
                fields = self._reader.decode("digest", entry.value)
            except ValueError:
                continue
            record = Stored(*(fields[name] for name in ("start", "end", "id", "labels", "count", "digest")))
            if (length := (record.end - record.start) * _SPANS_A_BOX) > 0:
                start = record.start - record.start % length
                grouped[start, start + length][entry.offset] = record
        return grouped
