"""Drives the walkers over a batch. The plain decoder says what each new key means, so the two agree."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from tailwatch.config.settings import Settings
from tailwatch.digest.arrays import Bools, Ints
from tailwatch.formats.avro_schemas import load_schema
from tailwatch.inputs.decoding.plain import PlainDecoder
from tailwatch.inputs.decoding.plans.event_source import EventSource
from tailwatch.inputs.decoding.plans.plan import AnyPlan, EventPlan, WalkedEvents, Workspace
from tailwatch.inputs.decoding.plans.plan_choice import RecordSorter
from tailwatch.inputs.decoding.plans.portions import portions
from tailwatch.inputs.decoding.series_table import SeriesTable
from tailwatch.inputs.decoding.slow_path import FIRST_FAULT, REASON_CODES
from tailwatch.inputs.mapping import KAFKA_KEY, KAFKA_TIMESTAMP
from tailwatch.model.columns import Decoded, Events, Records, Source
from tailwatch.model.validity import (
    END_OF_TIME_MS,
    MAX_RECORD_BYTES,
    SECONDS_FROM,
    SECONDS_TO,
    Invalid,
    is_valid_time,
)
from tailwatch.native import key_table
from tailwatch.native.cells import MALFORMED, PADDING, RecordValues
from tailwatch.native.compiling import Bytes
from tailwatch.native.key_table import EXCLUDED, NEW, REJECTED, KeyTable
from tailwatch.native.timings import LACKS_LATENCY, LACKS_TIME, NEGATIVE_LATENCY
from tailwatch.native.walkers.avro_walker import walk_avro
from tailwatch.native.walkers.json_walker import walk_json
from tailwatch.native.walkers.protobuf_walker import walk_protobuf

_FORMAT, _STRUCTURE, _TIME, _LATENCY, _NAMING = (
    REASON_CODES[reason] for reason in ("format", "structure", "time", "latency", "naming")
)
_TOMBSTONE, _CUT_SHORT = MALFORMED + 1, MALFORMED + 2
_UNREADABLE = MALFORMED + 3  # and on, one for each cause
_LAST_CODE = 255
_ENDS_JSON = np.isin(range(256), list(b"}] \t\r\n"))


class FastDecoder:
    def __init__(self, settings: Settings, plain: PlainDecoder) -> None:
        self._plain = plain
        self._names_kafka_fields = bool(plain.mapping.paths & {KAFKA_KEY, KAFKA_TIMESTAMP})
        self._sorter = RecordSorter(settings, plain)
        self._workspace = Workspace()
        self._rows = np.arange(0)
        self._table: SeriesTable | None = None
        self._keys = KeyTable.empty(key_table.FEW_KEYS)
        self._has_overflowed = False
        self._costly_keys = 0
        self._unreadable_code = _UNREADABLE
        self._settings = settings

    def compile(self) -> None:
        """Every loop that a record can need under these settings."""
        given, event_header = self._settings.input, load_schema("event").header
        # A newline can start JSON, a line, spans, or a datum of any schema.
        records = Records.of(Source("", 0), [(None, event_header), (None, b"\n")])
        left = np.zeros(2, np.uint8)
        for plan, values in self._sorter.sort(records, self._values(records, np.arange(2), left)):
            if isinstance(plan, AnyPlan):
                plan.read(records, values, self._workspace, self._keys)
        if self._settings.registry.url and given.format != "otlp":
            no_records, table = self._values(records, np.arange(0), left), np.zeros(2, np.int64)
            for walk in (walk_avro, walk_json, walk_protobuf):
                walk(no_records, table, self._workspace.cells(1, 0))

    def decode(self, records: Records, latest_ms: int, table: SeriesTable) -> tuple[list[Decoded], Bytes]:
        """What the walkers could read; and for each row 0, or the code of the reason why it is left.

        Rows that share a code from FIRST_FAULT on have the same fault.
        """
        if self._table not in (None, table) or self._keys.is_full:
            self._has_overflowed |= self._table is not table or self._keys.capacity == key_table.MANY_KEYS
            self._keys = KeyTable.empty(key_table.MANY_KEYS)
        self._table = table
        if len(self._rows) < len(records):
            self._rows = np.arange(2 * len(records))
        rows, left = self._rows[: len(records)], np.zeros(len(records), np.uint8)
        if records.from_file and self._names_kafka_fields:  # which in a file are fields like any other
            return [], left + _FORMAT
        if records.only_parts or len(records.buffer) > MAX_RECORD_BYTES:
            left[records.value_length > MAX_RECORD_BYTES] = left[list(records.only_parts)] = _FORMAT
            rows = rows[left == 0]
        parts, self._unreadable_code = [], _UNREADABLE
        for portion, own in portions(records, rows):
            for plan, values, walked in self._walk(portion, self._values(portion, own, left)):
                source = EventSource.of(self._plain, portion, plan, values, walked)
                if source.record_count < len(values.rows):
                    left[values.rows] = _why_unread(plan, portion, values)
                    left[source.rows] = 0
                if source.record_count:
                    parts.append(self._settle(walked, source, table, left, latest_ms))
        return parts, left

    def take_costly_keys(self) -> int:
        """How many keys were learned since the last call, if there are too many to remember."""
        count, self._costly_keys = self._costly_keys, 0
        return count

    def _values(self, records: Records, rows: Ints, left: Bytes) -> RecordValues:
        has_room = records.spare_bytes >= PADDING
        data = records.buffer if has_room else self._workspace.padded_copy(records.buffer)
        starts, lengths = map(np.ascontiguousarray, (records.value_start, records.value_length))
        return RecordValues(data, rows, starts, lengths, 0, left)

    def _walk(
        self, records: Records, values: RecordValues
    ) -> Iterator[tuple[AnyPlan, RecordValues, WalkedEvents]]:
        if guess := self._sorter.guess(records, values):
            walked = guess[0].read(records, guess[1], self._workspace, self._keys, is_guess=True)
            if len(walked.rows) == len(values.rows):
                yield *guess, walked
                return
        for plan, own in self._sorter.sort(records, values):
            if isinstance(plan, AnyPlan):
                yield plan, own, plan.read(records, own, self._workspace, self._keys)
            elif plan and self._unreadable_code <= _LAST_CODE:
                own.faults[own.rows] = self._unreadable_code
                self._unreadable_code += 1
            else:
                own.faults[own.rows] = np.where(records.value_length[own.rows] < 0, _TOMBSTONE, _FORMAT)

    def _settle(
        self, walked: WalkedEvents, source: EventSource, table: SeriesTable, left: Bytes, latest_ms: int
    ) -> Decoded:
        """Keep the events whose key and time are good, and leave the records of the others."""
        rows, (_, times_ms, latencies_ms, meanings, _) = source.rows, walked
        # From SECONDS_TO on, all times between two valid ones are valid.
        all_are_timed = times_ms.min() >= SECONDS_TO and is_valid_time(int(times_ms.max()), latest_ms)
        least = meanings.min()
        if all_are_timed and least >= 0:
            weights = table.weights(meanings, source.records, rows)
            return Decoded([Events(times_ms, latencies_ms, meanings, table.series, source.whole, weights)])

        is_timed = np.ones(len(rows), bool) if all_are_timed else is_valid_time(times_ms, latest_ms)
        if least <= NEW:
            self._learn(meanings, is_timed, source, table)
        is_kept, is_excluded = is_timed & (meanings >= 0), meanings == EXCLUDED
        if len(unsure := np.flatnonzero(~(is_kept | is_excluded))):
            reasons = np.where(np.isnan(latencies_ms[unsure]), _LATENCY, _TIME)
            reasons = np.where(is_timed[unsure], _NAMING, reasons)
            if source.record_count == len(rows):
                reasons = _faults(times_ms[unsure], meanings[unsure], latest_ms, otherwise=reasons)
            left[rows[unsure]] = reasons
            is_done = left[rows] == 0  # a record is read whole by one decoder or the other
            is_kept, is_excluded = is_kept & is_done, is_excluded & is_done
        kept = np.flatnonzero(is_kept)
        columns = times_ms.take(kept), latencies_ms.take(kept), meanings.take(kept)
        weights = table.weights(columns[-1], source.records, rows.take(kept))
        events = Events(*columns, table.series, lambda index: source.whole(int(kept[index])), weights)
        return Decoded([events], excluded=int(np.count_nonzero(is_excluded)))

    def _learn(
        self, meanings: NDArray[np.int32], is_timed: Bools, source: EventSource, table: SeriesTable
    ) -> None:
        """Ask the plain decoder about one event of each new key, if possible one whose time is good."""
        new = np.flatnonzero(meanings <= NEW)
        new = new[np.argsort(~is_timed[new], kind="stable")]
        keys, firsts = np.unique(meanings[new], return_index=True)
        for key, event in zip(keys.tolist(), new[firsts].tolist(), strict=True):
            try:
                naming = source.name(event)
                self._keys.learn(key, table.index(*naming) if naming else EXCLUDED)
            except Invalid:
                self._keys.learn(key, REJECTED)
            except LookupError:
                continue
            self._costly_keys += self._has_overflowed
        meanings[new] = self._keys.meanings_now(meanings[new])


def _why_unread(plan: AnyPlan, records: Records, values: RecordValues) -> int | Ints:
    """The code for each of these rows, should the walker have passed it by."""
    if isinstance(plan, EventPlan):
        return MALFORMED
    rows = values.rows
    may_be_json = _ENDS_JSON[records.buffer.take(records.value_start[rows] + records.value_length[rows] - 1)]
    walkers_code = np.maximum(values.faults[rows], _STRUCTURE)
    if plan.walk is walk_json:
        return np.where(may_be_json, walkers_code, _CUT_SHORT)
    # Spans as JSON may start with a line break, as their Protobuf does.
    return np.where(may_be_json & bool(plan.lone_event), _STRUCTURE, walkers_code)


def _faults(times_ms: Ints, meanings: NDArray[np.int32], latest_ms: int, otherwise: Ints) -> Ints:
    """The code of each event's fault, where it is sure to have one."""
    faults = [
        meanings == REJECTED,
        *(times_ms == fault for fault in (LACKS_TIME, LACKS_LATENCY, NEGATIVE_LATENCY)),
        times_ms >= END_OF_TIME_MS,
        times_ms > latest_ms,
        (times_ms >= SECONDS_FROM) & (times_ms < SECONDS_TO),
    ]
    passes_filters = (meanings >= 0) | (meanings == REJECTED)
    return np.where(
        passes_filters, np.select(faults, range(FIRST_FAULT, FIRST_FAULT + len(faults)), otherwise), otherwise
    )
