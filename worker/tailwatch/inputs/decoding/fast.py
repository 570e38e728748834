"""Drives the walkers over a batch. The plain decoder says what each new key means, so the two agree."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from tailwatch.config.settings import Settings
from tailwatch.digest.arrays import Ints
from tailwatch.inputs.decoding.plain import Content, PlainDecoder
from tailwatch.inputs.decoding.plans.plan import EventPlan, Plan, Walked, Workspace
from tailwatch.inputs.decoding.plans.sorting import Sorter
from tailwatch.inputs.decoding.series_table import SeriesTable
from tailwatch.inputs.decoding.slow_path import REASON_CODES
from tailwatch.inputs.mapping import KAFKA_KEY, KAFKA_TIMESTAMP
from tailwatch.model.avro_schemas import load_schema
from tailwatch.model.columns import Decoded, Events, Records, Source
from tailwatch.model.validity import MAX_RECORD_BYTES, Invalid, is_valid_time
from tailwatch.native import key_table
from tailwatch.native.cells import EXTENT_WORDS, PADDING, Values

# What a key can mean, in place of a series' index.
_EXCLUDED, _PLAIN, _NEW = -1, -2, -3
# A larger batch is read in portions, as the walkers need a copy of it and cells for it.
PORTION_BYTES = 8 << 20
_BYTES_A_ROW = 100


class FastDecoder:
    def __init__(self, settings: Settings, plain: PlainDecoder) -> None:
        self._costly_keys = 0
        self._plain = plain
        self._names_kafka_fields = bool(plain.mapping.paths & {KAFKA_KEY, KAFKA_TIMESTAMP})
        self._sorter = Sorter(settings, plain)
        self._workspace = Workspace()
        self._data = np.empty(0, np.uint8)
        self._rows = np.arange(0)
        self._table: SeriesTable | None = None
        self._has_overflowed = False
        self._start_over(key_table.FEW_KEYS)
        self._compile(settings)

    def _compile(self, settings: Settings) -> None:
        """Now, and not while the group waits for this member. A walker that may not be needed comes later."""
        given = settings.input
        is_json = given.is_mapped and not settings.registry.url
        is_foreign = is_json or given.format == "otlp" or given.schema_file or given.line_pattern
        # A newline can start JSON, spans, or a datum of any schema.
        records = Records.of(Source("", 0), [(None, b"\n" if is_foreign else load_schema("event").header)])
        for plan, values in self._sorter.sort(records, self._values(records, np.arange(1))):
            if plan:
                plan.read(records, values, self._workspace, self._keys)

    def _start_over(self, capacity: int) -> None:
        self._keys = key_table.KeyTable.empty(capacity)
        self._meanings = np.full(capacity, _NEW, np.int32)  # by a key's number
        self._meanings[key_table.NO_KEY] = _PLAIN

    def decode(
        self, records: Records, latest_ms: int, table: SeriesTable
    ) -> tuple[list[Decoded], NDArray[np.uint8]]:
        """What the walkers could read; and for each row 0, or the code of the reason why it is left."""
        if self._table not in (None, table) or self._keys.is_full:
            self._has_overflowed |= self._table is not table or len(self._meanings) == key_table.MANY_KEYS
            self._start_over(key_table.MANY_KEYS)
        self._table = table
        if len(self._rows) < len(records):
            self._rows = np.arange(2 * len(records))
        rows, left = self._rows[: len(records)], np.zeros(len(records), np.uint8)
        if records.from_file and self._names_kafka_fields:  # which in a file are fields like any other
            return [], left + REASON_CODES["format"]
        if records.only_parts or len(records.buffer) > MAX_RECORD_BYTES:
            left[records.value_length > MAX_RECORD_BYTES] = left[list(records.only_parts)] = REASON_CODES[
                "format"
            ]
            rows = rows[left == 0]
        parts = []
        for portion, portion_rows in _portions(records, rows):
            for plan, values in self._sorter.sort(portion, self._values(portion, portion_rows)):
                if plan:
                    parts.append(self._read(plan, portion, values, latest_ms, table, left))
                else:
                    left[values.rows] = REASON_CODES["format"]
        return parts, left

    def take_costly_keys(self) -> int:
        """How many keys were learned since the last call, if there are too many to remember."""
        count, self._costly_keys = self._costly_keys, 0
        return count

    def _values(self, records: Records, rows: Ints) -> Values:
        size = len(records.buffer)
        if len(self._data) < size + PADDING:
            self._data = np.zeros(2 * size + PADDING, np.uint8)
        self._data[:size] = records.buffer
        starts, lengths = (
            np.require(one, np.int64, ["C", "W"]) for one in (records.value_start, records.value_length)
        )
        return Values(self._data[: size + PADDING], rows, starts, lengths, 0)

    def _read(
        self,
        plan: Plan | EventPlan,
        records: Records,
        values: Values,
        latest_ms: int,
        table: SeriesTable,
        left: NDArray[np.uint8],
    ) -> Decoded:
        walked = plan.read(records, values, self._workspace, self._keys)
        rows, times_ms, latencies_ms = walked[:3]
        record_count = len(rows) - np.count_nonzero(rows[1:] == rows[:-1]) if plan.lone_event else len(rows)
        if record_count < len(values.rows):
            left[values.rows] = REASON_CODES["structure"]
            left[rows] = 0
        if not len(rows):
            return Decoded()
        rows = values.rows if len(rows) == record_count == len(values.rows) else rows.copy()
        is_shared = bool(record_count < len(rows))
        content = self._reader(plan, records, values.prefix_bytes, rows, walked.extents, is_shared, latest_ms)

        is_timed = is_valid_time(times_ms, latest_ms)
        indexes = self._meanings.take(walked.keys)
        if indexes.min() == _NEW:
            self._learn(walked, indexes, is_timed, content, table)
            indexes = self._meanings.take(walked.keys)
        is_kept = is_timed & (indexes >= 0)
        if is_kept.all():
            return Decoded(
                [Events(times_ms, latencies_ms, indexes, table.series, lambda n: content(n, True).events[0])]
            )

        is_excluded = indexes == _EXCLUDED
        if len(unsure := np.flatnonzero(~(is_kept | is_excluded))):
            reasons = np.where(np.isnan(latencies_ms[unsure]), REASON_CODES["latency"], REASON_CODES["time"])
            left[rows[unsure]] = np.where(is_timed[unsure], REASON_CODES["naming"], reasons)
            is_done = left[rows] == 0  # a record is read whole by one decoder or the other
            is_kept, is_excluded = is_kept & is_done, is_excluded & is_done
        kept = np.flatnonzero(is_kept)
        columns = times_ms[kept], latencies_ms[kept], indexes[kept]
        events = Events(*columns, table.series, lambda n: content(int(kept[n]), True).events[0])
        return Decoded([events], excluded=int(np.count_nonzero(is_excluded)))

    def _reader(
        self,
        plan: Plan | EventPlan,
        records: Records,
        prefix_bytes: int,
        rows: Ints,
        extents: Ints,
        is_shared: bool,
        latest_ms: int,
    ) -> Callable[[int, bool], Content]:
        """Reads one event plainly, without the hundreds that may share its record."""
        read, lone_event = self._plain.read, plan.lone_event
        if not (is_shared and lone_event):
            return lambda event, whole: read(records, int(rows[event]), latest_ms, whole)
        places = extents.reshape(-1, EXTENT_WORDS).astype(np.int32)

        def read_alone(event: int, whole: bool) -> Content:
            row, data = int(rows[event]), records.buffer.data
            prefix = data[records.value_start[row] :][:prefix_bytes].tobytes()
            pair = records.key(row), prefix + lone_event(data, places[event].tolist())
            alone = Records.of(records.source, [pair], records.offset[row], records.timestamp_ms[row])
            headers = {0: records.schema_ids[row]} if row in records.schema_ids else {}
            return read(replace(alone, schema_ids=headers, from_file=records.from_file), 0, latest_ms, whole)

        return read_alone

    def _learn(
        self,
        walked: Walked,
        indexes: NDArray[np.int32],
        is_timed: NDArray[np.bool_],
        content: Callable[[int, bool], Content],
        table: SeriesTable,
    ) -> None:
        """Ask the plain decoder about one event of each new key, if possible one whose time is good."""
        new = np.flatnonzero(indexes == _NEW)
        new = new[np.argsort(~is_timed[new], kind="stable")]
        keys, firsts = np.unique(walked.keys[new], return_index=True)
        for key, event in zip(keys.tolist(), new[firsts].tolist(), strict=True):
            try:
                found = content(event, False)
            except Invalid:
                found = Content()
            if found.events:
                self._meanings[key] = table.index(found.events[0].service, found.events[0].labels)
            elif found.excluded or is_timed[event]:
                self._meanings[key] = _EXCLUDED if found.excluded else _PLAIN
            self._costly_keys += self._has_overflowed and bool(self._meanings[key] >= _EXCLUDED)


def _portions(records: Records, rows: Ints) -> Iterator[tuple[Records, Ints]]:
    """Each has all the rows' numbers, but only the part of the buffer that its own rows need."""
    if len(records.buffer) + _BYTES_A_ROW * len(rows) <= PORTION_BYTES:
        yield records, rows
        return
    starts, lengths = (
        np.array([records.key_start, records.value_start]),
        np.array([records.key_length, records.value_length]),
    )
    portion_numbers = np.cumsum(lengths[:, rows].sum(axis=0) + _BYTES_A_ROW) // PORTION_BYTES
    for own in np.split(rows, np.flatnonzero(np.diff(portion_numbers)) + 1):
        is_there = lengths[:, own] >= 0
        first = int(starts[:, own].min(where=is_there, initial=len(records.buffer)))
        end = int((starts[:, own] + lengths[:, own]).max(where=is_there, initial=0))
        key_start, value_start = starts - first
        yield (
            replace(records, buffer=records.buffer[first:end], key_start=key_start, value_start=value_start),
            own,
        )
