"""The way back from a walked event to its record, for the plain decoder to read it."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Self, cast

import numpy as np
from numpy.typing import NDArray

from tailwatch.digest.arrays import Floats, Ints
from tailwatch.inputs.decoding.plain import PlainDecoder
from tailwatch.inputs.decoding.plans.plan import AnyPlan, LoneEvent, WalkedEvents
from tailwatch.inputs.decoding.table_records import TableRecords
from tailwatch.inputs.fields import as_text
from tailwatch.inputs.mapping import Naming, trace_text
from tailwatch.inputs.paths import roots_of
from tailwatch.model.columns import Event, Records
from tailwatch.model.validity import Invalid
from tailwatch.native.cells import EXTENT_WORDS, RecordValues


@dataclass
class EventSource:
    plain: PlainDecoder
    records: Records
    rows: Ints  # by event, as are the next two
    times_ms: Ints
    latencies_ms: Floats
    record_count: int
    prefix_bytes: int
    # Where records hold several events:
    lone_event: LoneEvent | None = None
    extents: NDArray[np.int32] | None = None

    @classmethod
    def of(
        cls,
        plain: PlainDecoder,
        records: Records,
        plan: AnyPlan,
        values: RecordValues,
        walked: WalkedEvents,
    ) -> Self:
        """Keeps nothing that the next walk overwrites."""
        rows = walked.rows
        count = len(rows) - (int(np.count_nonzero(rows[1:] == rows[:-1])) if plan.lone_event else 0)
        rows = values.rows if len(rows) == count == len(values.rows) else rows.copy()
        source = cls(plain, records, rows, walked.times_ms, walked.latencies_ms, count, values.prefix_bytes)
        if count < len(rows):
            source.lone_event = plan.lone_event
            source.extents = walked.extents.reshape(-1, EXTENT_WORDS).astype(np.int32)
        return source

    def whole(self, event: int) -> Event:
        if self.plain.mapping.passes_on and isinstance(self.records, TableRecords):
            return self._all_of_table[event]
        return self._complete(event)

    def _complete(self, event: int) -> Event:
        time_ms, latency_ms = self.times_ms.item(event), abs(self.latencies_ms.item(event))  # -0.0 is 0.0
        return self.plain.complete(
            self.records, self.rows.item(event), self._alone(event), time_ms, latency_ms
        )

    @cached_property
    def _all_of_table(self) -> dict[int, Event]:
        """By column, which is far quicker. Of the rows with the same labelling cells, one is read."""
        records, mapping = cast(TableRecords, self.records), self.plain.mapping
        keys = records.cells(mapping.labelling_names(tuple(records.edges)), self.rows)
        examples: dict[tuple[bytes, ...], Event] = {}
        for key, event in {key: event for event, key in enumerate(keys)}.items():
            with suppress(Invalid, LookupError):  # those rows do not count
                examples[key] = self._complete(event)
        names = [
            name for name in records.edges if any(name in roots_of(path) for path in mapping.trace.paths)
        ]
        traces = (
            trace_text(mapping.trace.read(dict(zip(names, map(as_text, cells), strict=True))))
            if cells
            else None
            for cells in records.cells(names, self.rows)
        )
        rows = zip(keys, self.times_ms.tolist(), np.abs(self.latencies_ms).tolist(), traces, strict=True)
        return {
            event: Event(time_ms, latency_ms, trace_id, example.service, example.labels)
            for event, (key, time_ms, latency_ms, trace_id) in enumerate(rows)
            if (example := examples.get(key))
        }

    def name(self, event: int) -> Naming | None:
        return self.plain.name(self.records, self.rows.item(event), self._alone(event))

    def _alone(self, event: int) -> bytes | None:
        """A value with only this event, if hundreds may share its record."""
        if self.lone_event is None or self.extents is None:
            return None
        data, start = self.records.buffer.data, self.records.value_start.item(self.rows.item(event))
        prefix = data[start : start + self.prefix_bytes].tobytes()
        return prefix + self.lone_event(data, self.extents[event].tolist())
