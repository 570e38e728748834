"""The columns that pass from a reader to a decoder, and from a decoder to the fold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tailwatch.digest import Digests
from tailwatch.digest.arrays import Floats, Ints
from tailwatch.model.series import Series

SCHEMA_ID_HEADER = "__value_schema_id"


class Source(NamedTuple):
    """An input partition."""

    topic: str
    partition: int


@dataclass(frozen=True)
class Records:
    """Committed records of one partition, in order: one buffer, and where each part lies in it.

    A length of -1 means null. There are no rows when only markers or aborted records were passed.
    The buffer is never reused, so a holder may keep it.
    """

    source: Source
    buffer: NDArray[np.uint8]
    offset: Ints
    timestamp_ms: Ints
    key_start: Ints
    key_length: Ints
    value_start: Ints
    value_length: Ints
    schema_ids: dict[int, bytes]  # row -> its `__value_schema_id` header, where it has one
    next_offset: int  # where reading resumes

    def __len__(self) -> int:
        return len(self.offset)

    def key(self, row: int) -> bytes | None:
        return self._slice(self.key_start[row], self.key_length[row])

    def value(self, row: int) -> bytes | None:
        return self._slice(self.value_start[row], self.value_length[row])

    def _slice(self, start: int, length: int) -> bytes | None:
        return None if length < 0 else self.buffer[start : start + length].tobytes()


class Event(NamedTuple):
    """One request, whole. The fields are those of event.avsc."""

    timestamp: int
    latency_ms: float
    trace_id: str | None
    service: str
    labels: dict[str, str]


@dataclass(frozen=True)
class Events:
    """Valid events that passed the filters."""

    timestamp_ms: Ints
    latency_ms: Floats
    series_index: NDArray[np.int32]
    # May hold series that no row uses, and one series twice. A decoder hands on the same list with
    # every batch and only appends to it; to forget series, it starts a new list.
    series: Sequence[Series]
    # The slow path, for evidence: a few microseconds a row.
    event: Callable[[int], Event]

    def __len__(self) -> int:
        return len(self.timestamp_ms)


@dataclass(frozen=True)
class Uploads:
    """Valid digests made elsewhere, by hosts or by another job. Each lies within one window."""

    start_ms: Ints
    end_ms: Ints
    series: Sequence[Series]  # one a row
    digests: Digests
    # One a row, and equal for a repeat: a host's sender and sequence, or a digest record's id.
    identity: Sequence[str]

    def __len__(self) -> int:
        return len(self.start_ms)


class Reject(NamedTuple):
    row: int  # in `Records`; a line number for a file
    reason: str  # from a small fixed set, as it is a metric label
    detail: str


@dataclass(frozen=True)
class Decoded:
    events: list[Events] = field(default_factory=list)
    uploads: list[Uploads] = field(default_factory=list)
    rejects: list[Reject] = field(default_factory=list)
    excluded: int = 0  # events that a filter left out
