"""Decodes the newest input as ingest would, and says what it holds. It commits no offset."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing

import numpy as np
from confluent_kafka import IsolationLevel, KafkaError, Message, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]

from tailwatch.check.finding import Finding
from tailwatch.config.settings import Settings
from tailwatch.inputs.decoding import Decoder
from tailwatch.kafka.follow import committed_reader
from tailwatch.kafka.readers.confluent import to_records
from tailwatch.kafka.topics import partition_counts
from tailwatch.model.columns import Decoded, Records, Source
from tailwatch.model.errors import TailwatchError
from tailwatch.model.times import format_time, parse_time_ms
from tailwatch.runtime.wall_clock import now_ms

_SAMPLED_OFFSETS = 1000
_MOST_BYTES = 16 << 20
_TIMEOUT_S = 10
_SHOWN_SERVICES = 5
# A time that is read in too small a unit falls in January 1970.
_OLDEST_PLAUSIBLE_MS = parse_time_ms("2000-01-01")


def inspect_input(admin: AdminClient, settings: Settings, decoder: Decoder) -> Iterator[Finding]:
    try:
        batches = _read_newest(admin, settings)
        parts = [decoder.decode(records, now_ms()) for records in batches]
    except TailwatchError as error:
        yield Finding("error", "input", str(error))
        return
    if not batches:
        yield Finding("warning", "input", "no committed records to sample")
        return
    decoded = Decoded(
        [events for part in parts for events in part.events],
        [uploads for part in parts for uploads in part.uploads if len(uploads)],
        [reject for part in parts for reject in part.rejects],
        sum(part.excluded for part in parts),
    )
    yield from _describe(decoded, sum(map(len, batches)))


def _describe(decoded: Decoded, record_count: int) -> Iterator[Finding]:
    counts = {
        "records": record_count,
        "events": sum(map(len, decoded.events)),
        "digests": sum(map(len, decoded.uploads)),
        "filtered out": decoded.excluded,
        "rejected": len(decoded.rejects),
    }
    tally = ", ".join(f"{name}: {count:,}" for name, count in counts.items())
    if counts["events"] or counts["digests"]:
        yield Finding("ok", "input", tally)
        yield from _describe_accepted(decoded)
    elif decoded.excluded:
        yield Finding("warning", "input", f"{tally}; the filters let nothing through")
    elif decoded.rejects:
        yield Finding("error", "input", f"{tally}; check --input-format and the field flags")
    else:
        yield Finding("warning", "input", f"{tally}; these records hold no request")
    details = {reject.reason: reject.detail for reject in decoded.rejects}
    for reason, count in Counter(reject.reason for reject in decoded.rejects).most_common():
        yield Finding("warning", "rejected", f"{count:,} as {reason}, such as: {details[reason]}")


def _describe_accepted(decoded: Decoded) -> Iterator[Finding]:
    services = Counter(events.series[row].service for events in decoded.events for row in events.series_index)
    services.update(series.service for uploads in decoded.uploads for series in uploads.series)
    names = ", ".join(name for name, _ in services.most_common(_SHOWN_SERVICES))
    others = len(services) - _SHOWN_SERVICES
    yield Finding("ok", "services", f"{names} and {others:,} more" if others > 0 else names)

    times_ms = np.concatenate(
        [events.timestamp_ms for events in decoded.events] + [uploads.start_ms for uploads in decoded.uploads]
    )
    span = f"{format_time(int(times_ms.min()))} to {format_time(int(times_ms.max()))}"
    if times_ms.min() < _OLDEST_PLAUSIBLE_MS:
        yield Finding("warning", "times", f"{span}; so early a time suggests a wrong unit; check --time-unit")
    else:
        yield Finding("ok", "times", span)

    if decoded.events:
        latencies_ms = np.concatenate([events.latency_ms for events in decoded.events])
        least, median, most = np.quantile(latencies_ms, [0, 0.5, 1], method="inverted_cdf")
        yield Finding("ok", "latencies", f"min {least:g} ms, median {median:g} ms, max {most:g} ms")


def _read_newest(admin: AdminClient, settings: Settings) -> list[Records]:
    if not (starts := _sample_starts(admin, settings)):
        return []
    found: dict[Source, list[Message]] = defaultdict(list)
    unfinished, size, deadline = set(starts), 0, time.monotonic() + _TIMEOUT_S
    with closing(committed_reader(settings, fetch_wait_ms=100, queued_kbytes=_MOST_BYTES >> 10)) as consumer:
        consumer.assign([TopicPartition(*source, offset) for source, offset in starts.items()])
        while unfinished and size < _MOST_BYTES and time.monotonic() < deadline:
            if (message := consumer.poll(0.2)) is None:
                continue
            source = Source(message.topic() or "", message.partition() or 0)
            if (error := message.error()) is None:
                found[source].append(message)
                size += len(message)
                if len(found[source]) == _SAMPLED_OFFSETS:  # a busy partition may never reach its end
                    break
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
    each = max(_SAMPLED_OFFSETS // max(len(filled), 1), 10)  # the last offsets may be only markers
    return {source: max(firsts[source], ends[source] - each) for source in filled}
