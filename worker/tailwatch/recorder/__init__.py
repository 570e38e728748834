"""Records latencies on a host, and ships digests of them in place of events."""

import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from time import perf_counter, time
from typing import Any, Self
from weakref import WeakSet

from tailwatch.digest import Shape
from tailwatch.digest.shape import as_cuts
from tailwatch.recorder.calls import CALL, INVALID_CALL, pack_call

_TICK_S = 0.25
_CLOSE_TIMEOUT_S = 5.0
# Callers that outrun the background thread digest their own calls, which bounds memory and drops nothing.
_MAX_WAITING_CALLS = 1 << 16


class Recorder:
    """Ships one digest a series each second to the worker's input topic. Thread-safe and fork-safe.

    Counts above each of `thresholds_ms` stay exact. `kafka_config` holds further librdkafka settings.
    Only the constructor raises; whatever cannot be shipped is counted in `dropped`.
    """

    def __init__(
        self,
        bootstrap: str,
        topic: str = "latency-events",
        kafka_config: Mapping[str, Any] | None = None,
        *,
        thresholds_ms: Iterable[float] = (),
        compression: float = Shape.compression,
        cells_per_octave: int = Shape.cells_per_octave,
    ) -> None:
        # Imported here so that users of TDigest alone never load Kafka.
        from tailwatch.recorder.shipper import Shipper

        config = {"bootstrap.servers": bootstrap, **(kafka_config or {})}
        shape = Shape(compression=compression, cells_per_octave=cells_per_octave)
        self._shipper = Shipper(config, topic, shape, as_cuts(thresholds_ms))
        self._numbers = self._shipper.numbers
        self._closing = threading.Event()
        self._close_timeout_s = _CLOSE_TIMEOUT_S
        self._begin_in_this_process()
        _RECORDERS.add(self)

    def record(self, service: str, latency_ms: float, labels: Mapping[str, object] | None = None) -> None:
        """Note a request that has just ended. Never waits for Kafka, and never raises."""
        calls = self._calls
        # Appending is atomic, so no lock is needed.
        try:
            series = self._numbers[(service, *labels.items()) if labels else service]
            calls += pack_call(time(), series, latency_ms)
        except Exception:
            calls += INVALID_CALL
        if len(calls) > self._attend_at:
            self._attend()

    @contextmanager
    def timer(self, service: str, labels: Mapping[str, object] | None = None) -> Iterator[None]:
        """Record how long the block takes, also when it raises. `labels` is read at its end."""
        start_s = perf_counter()
        try:
            yield
        finally:
            self.record(service, (perf_counter() - start_s) * 1000, labels)

    @property
    def dropped(self) -> dict[str, int]:
        """How many of this process's latencies will not be counted, by reason."""
        self._digest_calls()
        return self._shipper.dropped()

    def close(self, timeout_s: float = _CLOSE_TIMEOUT_S) -> None:
        """Ship what is held, and wait this long for Kafka to take it. Also happens when the process ends."""
        self._close_timeout_s = timeout_s
        self._closing.set()
        if self._unstarted.acquire(blocking=False):
            self._finish()
        self._finished.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _begin_in_this_process(self) -> None:
        self._calls = bytearray()
        self._attend_at = 0  # The first call starts the thread, so a fork that records nothing has none.
        self._unstarted = threading.Lock()
        self._taking_calls = threading.Lock()
        self._finished = threading.Event()

    def _restart_after_fork(self) -> None:
        """What was recorded so far is the parent's to ship, and its locks may be held for ever."""
        closed, self._closing = self._closing.is_set(), threading.Event()
        if closed:
            self._closing.set()
        self._shipper.restart_after_fork()
        self._begin_in_this_process()

    def _attend(self) -> None:
        if self._attend_at:
            self._digest_calls(wait=False)
        elif self._unstarted.acquire(blocking=False):
            try:
                _ShippingThread(target=self._run, name="tailwatch-recorder", daemon=False).start()
            except RuntimeError:  # No thread is to be had. `close` can still ship what is held.
                self._unstarted.release()
        self._attend_at = CALL.itemsize * _MAX_WAITING_CALLS

    def _digest_calls(self, wait: bool = True) -> None:
        if self._taking_calls.acquire(blocking=wait):
            try:
                taken = self._calls[:]
                del self._calls[: len(taken)]
            finally:
                self._taking_calls.release()
            self._shipper.hold(taken)

    def _run(self) -> None:
        try:
            while not self._closing.wait(_TICK_S) and not _process_is_ending():
                second = int(time())
                self._digest_calls()
                self._shipper.ship(except_second=second)
        finally:
            self._finish()

    def _finish(self) -> None:
        try:
            self._digest_calls()
            self._shipper.close(self._close_timeout_s)
        finally:
            self._finished.set()


class _ShippingThread(threading.Thread):
    """Not a daemon, so that even a multiprocessing child, which skips `atexit`, waits for its last upload."""


def _process_is_ending() -> bool:
    return not threading.main_thread().is_alive() and not any(
        thread.is_alive() and not thread.daemon and not isinstance(thread, _ShippingThread)
        for thread in threading.enumerate()
    )


def _restart_all_after_fork() -> None:
    for recorder in _RECORDERS:
        recorder._restart_after_fork()


_RECORDERS: WeakSet[Recorder] = WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_restart_all_after_fork)
