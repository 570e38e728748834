"""Drives the compiled walks. The plain decoder says what each new key means, so the two agree on that."""

from collections.abc import Sequence

import numpy as np

from tailwatch.config.settings import Settings
from tailwatch.digest.arrays import Bools, Ints
from tailwatch.inputs.decoding.plain import PlainDecoder
from tailwatch.inputs.decoding.series_table import SeriesTable
from tailwatch.model.avro_schemas import SINGLE_OBJECT_MAGIC, load_schema
from tailwatch.model.columns import Decoded, Event, Events, Records
from tailwatch.model.validity import Invalid
from tailwatch.native import key_table
from tailwatch.native.avro_walker import walk_avro
from tailwatch.native.compiling import Bytes
from tailwatch.native.json_walker import walk_json

# In place of a series' index.
_PLAIN, _EXCLUDED = -1, -2
_SPARE_BYTES = 4096


class FastDecoder:
    def __init__(self, settings: Settings, plain: PlainDecoder) -> None:
        self._plain = plain
        self._wanted_labels = plain.mapping.wanted_labels
        self._fingerprint = np.frombuffer(
            load_schema("event").header, "<u8", offset=len(SINGLE_OBJECT_MAGIC)
        )[0]
        self._has_registry = bool(settings.registry.url)
        self._bare_is_event = settings.input.schema_file is None
        self._reads_json = (
            self._bare_is_event
            and not settings.input.is_mapped
            and not any(name.startswith("labels.") for name in self._wanted_labels)
        )
        self._spare = np.zeros(_SPARE_BYTES, np.uint8)
        self._table: SeriesTable | None = None
        self._start_over(key_table.FEW_KEYS)
        # Load or compile the Avro walk now. The JSON one takes as long again, so it waits to be needed.
        nothing = np.empty(0, np.int64)
        self._walk(self._spare, nothing, nothing, np.empty(0, np.bool_), 0)

    def _start_over(self, capacity: int) -> None:
        self._keys = key_table.new_keys(self._wanted_labels, capacity)
        self._meanings = np.empty(capacity, np.int32)  # by a key's number
        self._meanings[key_table.DEFERRED] = _PLAIN
        self._resolved = key_table.DEFERRED + 1

    def decode(self, records: Records, latest_ms: int, table: SeriesTable) -> tuple[Decoded, Sequence[int]]:
        """What the walks could read, and the rows that are left."""
        if self._table not in (None, table) or key_table.is_full(self._keys):
            self._start_over(key_table.MANY_KEYS)
        self._table = table
        walked = self._walk(records.buffer, records.value_start, *self._apply_headers(records), latest_ms)
        self._resolve_new_keys(records, latest_ms, table)
        indexes = self._meanings.take(walked.key, mode="clip")

        def event(row: int) -> Event:
            return self._plain.read(records, row, latest_ms, whole=True).events[0]

        if indexes.min(initial=0) >= 0:
            return Decoded([Events(walked.timestamp_ms, walked.latency_ms, indexes, table.series, event)]), ()
        kept = np.flatnonzero(indexes >= 0)
        columns = walked.timestamp_ms[kept], walked.latency_ms[kept], indexes[kept]
        events = Events(*columns, table.series, lambda index: event(int(kept[index])))
        left = np.flatnonzero(indexes == _PLAIN).tolist()
        return Decoded([events], excluded=len(indexes) - len(kept) - len(left)), left

    def _walk(
        self, data: Bytes, starts: Ints, lengths: Ints, is_bare: Bools, latest_ms: int
    ) -> key_table.Rows:
        count = len(starts)
        columns = np.empty(count, np.int64), np.empty(count, np.float64), np.zeros(count, np.int32)
        rows = key_table.Rows(data, starts, lengths, self._spare, int(latest_ms), *columns)
        frames = np.array([int.from_bytes(frame, "little") for frame in self._plain.event_frames], np.int64)
        json_rows = walk_avro(rows, self._keys, self._fingerprint, frames, is_bare)
        if self._reads_json and json_rows:
            walk_json(rows, self._keys)
        return rows

    def _apply_headers(self, records: Records) -> tuple[Ints, Bools]:
        """Each value's length, or -1 to hide it from the walks; and where one with no prefix is an event."""
        is_bare = np.full(len(records), self._bare_is_event)
        headers = records.schema_ids
        if not (headers and self._has_registry and len(records.buffer)):
            return records.value_length, is_bare
        names_event = {header: self._plain.names_event(header) for header in set(headers.values())}
        rows = np.fromiter(headers, np.int64, len(headers))
        is_event = np.fromiter(map(names_event.__getitem__, headers.values()), np.bool_, len(headers))
        # The header outranks whatever else the value may look like.
        is_event &= records.buffer.take(records.value_start[rows], mode="clip") & 0x81 == 0x80
        is_bare[rows] = is_event
        lengths = records.value_length.copy()
        lengths[rows[~is_event]] = -1
        return lengths, is_bare

    def _resolve_new_keys(self, records: Records, latest_ms: int, table: SeriesTable) -> None:
        used = int(self._keys.used[key_table.KEYS_USED])
        for number, row in enumerate(self._keys.first_rows[self._resolved : used].tolist(), self._resolved):
            try:
                events = self._plain.read(records, row, latest_ms).events
                self._meanings[number] = (
                    table.index(events[0].service, events[0].labels) if events else _EXCLUDED
                )
            except Invalid:
                self._meanings[number] = _PLAIN
        self._resolved = used
