"""A finished plan, which turns records of one layout into columns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tailwatch.digest.arrays import Floats, Ints
from tailwatch.inputs.decoding.plans.table import NO_CELL
from tailwatch.model.columns import Records
from tailwatch.native import cells as kinds
from tailwatch.native.cells import EXTENT_WORDS, KIND_BITS, STACK_SIZE, Cells, Values
from tailwatch.native.event_walker import walk_events
from tailwatch.native.key_table import KeyTable, number_keys
from tailwatch.native.timings import MS_DIGITS, Timing, read_timings

_SMALLEST_EVENT_BYTES = 32  # a record of several events that are smaller still may be left over

Walker = Callable[[Values, Ints, Cells], int]
# From a buffer and an event's extents in it to a datum that holds only that event.
LoneEvent = Callable[[memoryview, list[int]], bytes]


class Walked(NamedTuple):
    """The events of the records that a walker was sure of."""

    rows: Ints
    times_ms: Ints  # negative where it is unsure of the time or the latency
    latencies_ms: Floats  # NaN where it is unsure of the latency
    keys: Ints
    extents: Ints  # only where the plan has `lone_event`. This and `rows` last until the next walk


class Workspace:
    """Memory that each walk uses again. Pages that no walk has reached take none."""

    def __init__(self) -> None:
        self._words = np.empty(0, np.int64)
        self._stack = np.zeros(STACK_SIZE, np.int64)

    def cells(self, capacity: int, width: int, word_count: int) -> Cells:
        rows_end, extents_end = capacity, capacity * (1 + EXTENT_WORDS)
        if len(self._words) < extents_end + word_count:
            self._words = np.empty(2 * (extents_end + word_count), np.int64)
        words = self._words[extents_end : extents_end + word_count]
        return Cells(words, width, self._words[:rows_end], self._words[rows_end:extents_end], self._stack)


@dataclass(frozen=True, eq=False)
class EventPlan:
    """For Tailwatch's own Avro events."""

    number: int  # the same key means different things in different plans
    table: Ints
    width: int
    lone_event = None

    def read(self, _: Records, values: Values, workspace: Workspace, keys: KeyTable) -> Walked:
        size = len(values.rows)
        cells = workspace.cells(size, self.width, self.width)
        times_ms, latencies_ms, numbers = np.empty(size, np.int64), np.empty(size), cells.extents[:size]
        count = walk_events(values, self.table, cells, self.number, keys, times_ms, latencies_ms, numbers)
        return Walked(
            cells.rows[:count], times_ms[:count], latencies_ms[:count], numbers[:count], numbers[:0]
        )


@dataclass(frozen=True, eq=False)
class Plan:
    number: int
    table: Ints
    width: int
    walk: Walker
    timing: Timing
    key_parts: Ints  # for `number_keys`
    kafka_key_cell: int = NO_CELL
    kafka_time_cell: int = NO_CELL
    lone_event: LoneEvent | None = None  # where a record can hold several

    def read(self, records: Records, values: Values, workspace: Workspace, keys: KeyTable) -> Walked:
        capacity = (
            1 + len(values.rows) + (len(values.data) // _SMALLEST_EVENT_BYTES if self.lone_event else 0)
        )
        cells = workspace.cells(capacity, self.width, capacity * self.width)
        count = self.walk(values, self.table, cells)
        rows = cells.rows[:count]
        words = cells.words[: count * self.width].reshape(count, self.width)
        if (cell := self.kafka_key_cell) != NO_CELL:
            lengths = records.key_length[rows]
            words[:, cell] = np.where(lengths < 0, kinds.ABSENT, kinds.BYTES | lengths << KIND_BITS)
            words[:, cell + 1] = records.key_start[rows]
        if (cell := self.kafka_time_cell) != NO_CELL:
            words[:, cell] = kinds.INSTANT | MS_DIGITS << KIND_BITS
            words[:, cell + 1] = records.timestamp_ms[rows]
        times_ms, latencies_ms, numbers = (
            np.empty(count, np.int64),
            np.empty(count),
            np.empty(count, np.int64),
        )
        read_timings(values.data, cells, self.timing, times_ms, latencies_ms)
        number_keys(values.data, cells, self.key_parts, self.table, self.number, keys, numbers)
        return Walked(rows, times_ms, latencies_ms, numbers, cells.extents[: count * EXTENT_WORDS])
