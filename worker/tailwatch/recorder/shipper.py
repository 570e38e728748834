"""Turns a recorder's calls into one upload a series and second, and accounts for any that are lost."""

import ctypes
import logging
import uuid
from collections import Counter, defaultdict, deque
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from itertools import count
from threading import RLock
from typing import Any, Literal, NamedTuple

import numpy as np
from confluent_kafka import KafkaError, KafkaException, Message, Producer

from tailwatch.digest import Cuts, Digests, Shape
from tailwatch.formats.avro_schemas import load_schema
from tailwatch.recorder.calls import CALL
from tailwatch.recorder.numbers import SeriesNumbers
from tailwatch.series import Series

log = logging.getLogger("tailwatch.recorder")

Reason = Literal["invalid", "overloaded", "queue_full", "undelivered", "closed"]

MAX_HELD_DIGESTS = 100_000
# A retry can repeat an upload. The worker counts it once, so the producer need not be idempotent.
PRODUCER_DEFAULTS = {
    "client.id": "tailwatch-recorder",
    "compression.type": "lz4",
    "queue.buffering.max.kbytes": 16_384,
    "logger": log,
}


class _Held(NamedTuple):
    names: list[tuple[int, Series]]  # each row's second and series
    digests: Digests


class Shipper:
    """Any thread may call `hold` and `dropped`. Only one may call `ship` and `close`."""

    def __init__(self, config: Mapping[str, Any], topic: str, shape: Shape, cuts: Cuts) -> None:
        self._config, self._topic, self._shape, self._cuts = (
            {**PRODUCER_DEFAULTS, **config},
            topic,
            shape,
            cuts,
        )
        self._schema = load_schema("upload")
        self.numbers = SeriesNumbers()
        self._closed = False
        # A child forked while a producer looks up its broker inherits a held lock. Servers fork their
        # workers at start-up, so connecting waits for the first upload. This one only checks the settings.
        Producer({**self._config, "bootstrap.servers": ""})
        self._producer: Producer | None = None
        self._forked = False
        self._begin_in_this_process()

    def restart_after_fork(self) -> None:
        _leak(self._producer)
        self._producer, self._forked = None, True
        self._begin_in_this_process()

    def hold(self, packed_calls: bytearray) -> None:
        calls = np.frombuffer(packed_calls, CALL)
        valid = (calls["latency_ms"] >= 0) & (calls["latency_ms"] < np.inf)
        if not valid.all():
            calls = calls[valid]
            self._drop("invalid", len(valid) - len(calls))
        if not len(calls):
            return
        seconds, numbers = calls["time_s"].astype(np.int64), calls["series"]
        first_second, number_count = int(seconds.min()), int(numbers.max()) + 1
        codes = (seconds - first_second) * number_count + numbers
        distinct = np.unique(codes)
        pairs = (divmod(code, number_count) for code in distinct.tolist())
        known = self.numbers.series
        names = [(first_second + second, series) for second, number in pairs if (series := known.get(number))]
        held_count = sum(len(held.names) for held in self._held.copy())
        # Only a flood of series makes a number expire this soon.
        if len(names) < len(distinct) or held_count + len(names) > MAX_HELD_DIGESTS:
            self._drop("overloaded", len(calls))
            return
        rows, cuts = distinct.searchsorted(codes), [self._cuts] * len(names)
        digests = Digests.from_values(calls["latency_ms"], rows, len(names), self._shape, cuts)
        self._held.append(_Held(names, digests))
        if self._closed:
            self._drop_held()

    def ship(self, except_second: int | None = None) -> None:
        """Hand Kafka every digest but those of the second that is still running."""
        if any(second != except_second for held in self._held.copy() for second, _ in held.names):
            parts = [self._held.popleft() for _ in range(len(self._held))]
            rows: defaultdict[tuple[int, Series], int] = defaultdict(count().__next__)
            targets = [[rows[name] for name in part.names] for part in parts]
            merged = Digests.merge([part.digests for part in parts], targets, len(rows), self._shape)
            running = {name: row for name, row in rows.items() if name[0] == except_second}
            if running:
                self._held.append(_Held(list(running), merged.take(list(running.values()))))
            for (second, series), blob, size in zip(
                rows, merged.row_bytes(), merged.count.tolist(), strict=True
            ):
                if second != except_second:
                    self._upload(second, series, blob, size)
        if self._producer is not None:
            self._producer.poll(0)

    def close(self, timeout_s: float) -> None:
        self.ship()
        self._closed = True
        self._drop_held()
        producer, self._producer = self._producer, None
        if producer is not None and producer.flush(timeout_s):
            producer.purge()
            producer.flush(1)  # Serves the failed delivery reports, which count the loss.
            if self._forked:
                _leak(producer)

    def dropped(self) -> dict[str, int]:
        with self._counting:
            return dict(self._dropped)

    def _begin_in_this_process(self) -> None:
        self._sender, self._sequence = uuid.uuid4().hex, count()
        self._held: deque[_Held] = deque()
        self._dropped: Counter[str] = Counter()
        self._counting = RLock()

    def _upload(self, second: int, series: Series, digest: bytes, size: int) -> None:
        upload = {
            "sender": self._sender,
            "sequence": next(self._sequence),
            "service": series.service,
            "labels": dict(series.labels),
            "start": second * 1000,
            "end": (second + 1) * 1000,
            "digest": digest,
        }
        try:
            if self._producer is None:
                self._producer = Producer(self._config)
            report = partial(self._note_delivery, size)
            self._producer.produce(
                self._topic, self._schema.encode(upload), series.service, on_delivery=report
            )
        except BufferError as error:
            self._drop("queue_full", size, error)
        except KafkaException as error:
            self._drop("undelivered", size, error)

    def _note_delivery(self, size: int, error: KafkaError | None, _: Message) -> None:
        if error:
            self._drop("undelivered", size, error)

    def _drop_held(self) -> None:
        with suppress(IndexError):
            while True:
                self._drop("closed", int(self._held.popleft().digests.count.sum()))

    def _drop(self, reason: Reason, size: int, cause: object = None) -> None:
        if size:
            with self._counting:
                first = reason not in self._dropped
                self._dropped[reason] += size
            if first:
                log.warning("dropping latencies (%s); Recorder.dropped counts them", cause or reason)


def _leak(producer: Producer | None) -> None:
    """Freeing a producer waits for its threads, which after a fork are gone or may be stuck on a lock."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(producer))
