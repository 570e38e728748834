"""Latencies that wait to be digested, by second and series. Callers add to them without a lock."""

import threading
import weakref
from array import array
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

# A service, or a pair of one and its labels' items, just as the caller gave them.
Spelling = Any
Buffers = dict[Spelling, "array[float]"]


class RecordedSecond:
    """A caller holds a reference to this while it adds a latency. Once none does, its buffers are final."""

    __slots__ = ("__weakref__", "buffers", "end_s", "start_s")

    def __init__(self, start_s: float, length_s: float = 1.0) -> None:
        self.start_s, self.end_s = start_s, start_s + length_s
        self.buffers: Buffers = {}


class RecordedLatencies(NamedTuple):
    start_s: int
    spelling: Spelling
    latencies_ms: "array[float]"


class Backlog:
    def __init__(self) -> None:
        self._seconds: deque[tuple[int, Buffers, weakref.ref[RecordedSecond]]] = deque()
        self._taking = threading.RLock()

    def __len__(self) -> int:
        return len(self._seconds)

    def open(self, start_s: int) -> RecordedSecond:
        second = RecordedSecond(float(start_s))
        self._seconds.append((start_s, second.buffers, weakref.ref(second)))
        return second

    def take(self, except_s: int | None = None) -> list[RecordedLatencies]:
        """Empty every second but one. What a slow caller adds afterwards comes out the next time."""
        batches: list[RecordedLatencies] = []
        with self._taking:
            for _ in range(len(self._seconds)):
                start_s, buffers, second = entry = self._seconds.popleft()
                if start_s == except_s or second() is not None:
                    self._seconds.append(entry)
                if start_s != except_s:
                    batches += _emptied(start_s, buffers)
        return batches


def _emptied(start_s: int, buffers: Buffers) -> Iterator[RecordedLatencies]:
    for spelling, buffer in buffers.copy().items():
        if taken := buffer[:]:
            del buffer[: len(taken)]
            yield RecordedLatencies(start_s, spelling, taken)
