"""A sample of the input, decoded as ingest would. Reading it commits no offset."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from functools import cached_property

import numpy as np
from confluent_kafka import IsolationLevel, KafkaError, Message, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]

from tailwatch.config.settings import Settings
from tailwatch.digest.arrays import Floats, Ints
from tailwatch.inputs.decoding import Decoder
from tailwatch.inputs.paths import Fields
from tailwatch.inputs.watch import InputWatch
from tailwatch.kafka.follow import committed_reader
from tailwatch.kafka.readers.confluent import to_records
from tailwatch.kafka.topics import partition_counts
from tailwatch.model.columns import Event, Records, Source
from tailwatch.model.errors import TailwatchError
from tailwatch.model.series import Series
from tailwatch.model.validity import Invalid
from tailwatch.runtime.wall_clock import now_ms

SAMPLED_RECORDS = 10_000
SAMPLED_BYTES = 8 << 20
_EXAMINED_EVENTS = 2000
_TIMEOUT_S = 10


class Sample:
    def __init__(self, settings: Settings, batches: Sequence[Records], compiled: bool = False) -> None:
        self.decoder = Decoder(settings, compiled=compiled)
        parts = [self.decoder.decode(records, now_ms()) for records in batches]
        self._settings, self._parts = settings, parts
        self._batches = batches
        self.record_count = sum(map(len, batches))
        self.rejects = [reject for part in parts for reject in part.rejects]
        self.excluded = sum(part.excluded for part in parts)
        self.uploads = [uploads for part in parts for uploads in part.uploads if len(uploads)]
        self._events = [events for part in parts for events in part.events if len(events)]
        # One item an event.
        self.series = [events.series[at] for events in self._events for at in events.series_index]
        self.times_ms: Ints = np.concatenate([[], *(one.timestamp_ms for one in self._events)]).astype(int)
        self.latencies_ms: Floats = np.concatenate([[], *(one.latency_ms for one in self._events)])

    @cached_property
    def requests(self) -> Counter[Series]:
        """Those in digests too."""
        counts = Counter(self.series)
        for uploads in self.uploads:
            for series, count in zip(uploads.series, uploads.digests.count, strict=True):
                counts[series] += int(count)
        return counts

    def warnings(self) -> list[str]:
        watch = InputWatch(self._settings, self.decoder)
        for records, decoded in zip(self._batches, self._parts, strict=True):
            watch.observe(records, decoded)
        return watch.warnings()

    def fields(self) -> list[Fields]:
        """Of the first events, before any mapping."""
        found: list[Fields] = []
        for records in self._batches:
            goal = len(found) + _EXAMINED_EVENTS // len(self._batches) + 1
            for row in range(len(records)):
                with suppress(Invalid):
                    found += self.decoder.plain.fields(records, row)
                if len(found) >= goal:
                    break
        return found

    def spread_events(self, most: int) -> list[tuple[Event, Series]]:
        """Whole events, from the start of the sample to its end."""
        places = [(events, row) for events in self._events for row in range(len(events))]
        picked = np.unique(np.linspace(0, len(places) - 1, min(most, len(places))).astype(int))
        return [(places[at][0].event(places[at][1]), self.series[at]) for at in picked]


def few_of(names: Iterable[str], shown: int = 5) -> str:
    """`a, b, c and 12 more`."""
    listed = list(names)
    return ", ".join(listed[:shown]) + (f" and {len(listed) - shown:,} more" if len(listed) > shown else "")


def newest_records(admin: AdminClient, settings: Settings) -> list[Records]:
    if not (starts := _sample_starts(admin, settings)):
        return []
    found: dict[Source, list[Message]] = defaultdict(list)
    sizes: Counter[Source] = Counter()
    unfinished, deadline = set(starts), time.monotonic() + _TIMEOUT_S
    with closing(committed_reader(settings, fetch_wait_ms=100, queued_kbytes=SAMPLED_BYTES >> 10)) as reader:
        reader.assign([TopicPartition(*source, offset) for source, offset in starts.items()])
        while unfinished and time.monotonic() < deadline:
            if (message := reader.poll(0.2)) is None:
                continue
            source = Source(message.topic() or "", message.partition() or 0)
            if (error := message.error()) is None:
                found[source].append(message)
                sizes[source] += len(message)
                # Each partition gets its share, as it may hold services that no other does.
                if len(found[source]) >= SAMPLED_RECORDS or sizes[source] * len(starts) > SAMPLED_BYTES:
                    unfinished.discard(source)
                    reader.pause([TopicPartition(*source)])
            elif error.code() == KafkaError._PARTITION_EOF:
                unfinished.discard(source)
            elif error.code() != KafkaError.GROUP_AUTHORIZATION_FAILED:  # it is never joined
                raise TailwatchError(f"cannot read the input: {error.str()}")
    return [to_records(source, messages, 0) for source, messages in found.items()]


def _sample_starts(admin: AdminClient, settings: Settings) -> dict[Source, int]:
    counts = partition_counts(admin)
    sources = [Source(topic, n) for topic in settings.topics.inputs for n in range(counts.get(topic, 0))]
    if not sources:
        return {}

    def offsets(which: OffsetSpec) -> dict[Source, int]:
        asked = {TopicPartition(*source): which for source in sources}
        answers = admin.list_offsets(
            asked, isolation_level=IsolationLevel.READ_COMMITTED, request_timeout=_TIMEOUT_S
        )
        return {Source(at.topic, at.partition): answer.result().offset for at, answer in answers.items()}

    firsts, ends = offsets(OffsetSpec.earliest()), offsets(OffsetSpec.latest())  # type: ignore[no-untyped-call]
    filled = [source for source in sources if firsts[source] < ends[source]]
    each = max(SAMPLED_RECORDS // max(len(filled), 1), 10)  # the last offsets may be only markers
    return {source: max(firsts[source], ends[source] - each) for source in filled}
