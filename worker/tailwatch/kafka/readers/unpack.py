"""From the bytes that a fetch brought for one partition to `Records`."""

import struct
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from tailwatch.digest.arrays import Ints
from tailwatch.kafka.readers.pool import BufferPool
from tailwatch.model.columns import Records, Source
from tailwatch.model.errors import TailwatchError
from tailwatch.native import record_batches
from tailwatch.native.cells import PADDING
from tailwatch.native.codecs import CORRUPT, FULL, Codecs
from tailwatch.native.compiling import Bytes
from tailwatch.native.record_batches import BAD_CRC, COLUMNS, ID_ROW, OLD_FORMAT

# Room for one `Records`. It grows only for a single batch that needs more.
BUFFER_BYTES = 6 << 20
ROWS = 50_000
# The largest batch, with all that ingest makes of it, must fit in the chart's ingest pod of 1 GiB.
MAX_BATCH_BYTES = 192 << 20
MAX_BATCH_RECORDS = 800_000
_BLOCKS_A_FLUSH = 64  # ingest seldom holds more, and then frees them together
_HEADER = struct.Struct(">qi11xi")  # a batch's base offset, length and last offset delta
_LENGTH_COUNTS_FROM = 12

_FAULTS = {
    BAD_CRC: "fails its CRC",
    CORRUPT: "is malformed",
    OLD_FORMAT: "is in the format of Kafka 0.10 or earlier, which only --reader confluent reads",
    FULL: f"expands past the limit of {MAX_BATCH_BYTES >> 20} MiB or {MAX_BATCH_RECORDS:,} records",
}


class UnreadableBatch(TailwatchError):
    """`data` starts with the batch, and is empty if the broker would not hand it over."""

    def __init__(self, source: Source, offset: int, fault: int, data: Bytes) -> None:
        super().__init__(
            f"The record batch at offset {offset} of {source.topic}[{source.partition}] {_FAULTS[fault]}."
        )
        self.fault = fault
        self.next_offset = _offset_after(data)


def _offset_after(data: Bytes) -> int | None:
    """The header may be what is damaged, so the batch that follows has a say too."""
    if len(data) < _HEADER.size:
        return None
    base_offset, length, last_offset_delta = _HEADER.unpack_from(data.data)
    claims = [base_offset + last_offset_delta + 1]
    if len(following := data[_LENGTH_COUNTS_FROM + max(length, 0) :]) >= _HEADER.size:
        claims.append(_HEADER.unpack_from(following.data)[0])
    return min((int(offset) for offset in claims if offset > base_offset), default=None)


@dataclass
class FetchedBatches:
    """The batches that are still to be unpacked."""

    source: Source
    data: Bytes
    aborted: Ints


def aborted_table(transactions: Iterable[tuple[int, int]]) -> Ints:
    """A fetch's aborted transactions (producer, first offset), as `split_records` wants them."""
    return np.array([(*transaction, 1) for transaction in sorted(transactions)], np.int64).reshape(-1, 3)


class Unpacker:
    def __init__(self, check_crcs: bool) -> None:
        self._check_crcs = check_crcs
        self._codecs = Codecs()
        self._buffers = BufferPool(BUFFER_BYTES, _BLOCKS_A_FLUSH)
        self._columns = BufferPool(8 * COLUMNS * ROWS, _BLOCKS_A_FLUSH)
        # Compile now, and not while the group waits for this member.
        nothing = np.empty(0, np.uint8)
        record_batches.measure(nothing)
        self.take(FetchedBatches(Source("", 0), nothing, aborted_table([])), 0)

    def take(self, fetched: FetchedBatches, position: int) -> Records:
        """Take some batches off the front. A bad one raises only once those before it have been taken."""
        size_bytes, most_rows = BUFFER_BYTES, ROWS
        while True:
            buffer = self._buffers.take(size_bytes)
            columns = self._columns.take(8 * COLUMNS * most_rows).view(np.int64).reshape(COLUMNS, -1)
            status, passed, next_offset, used, rows, ids = record_batches.split_records(
                fetched.data,
                position,
                fetched.aborted,
                self._check_crcs,
                self._codecs.context,
                buffer,
                columns,
            )
            if passed or status == record_batches.OK:
                break
            if status != FULL or size_bytes >= MAX_BATCH_BYTES:
                raise UnreadableBatch(fetched.source, position, status, fetched.data)
            size_bytes, most_rows = (
                min(4 * size_bytes, MAX_BATCH_BYTES),
                min(4 * most_rows, MAX_BATCH_RECORDS),
            )
        fetched.data = fetched.data[passed:]
        schema_ids = _schema_ids(buffer, columns[ID_ROW:, :ids])
        buffer, columns = buffer[: used + PADDING], columns[:ID_ROW, :rows]
        if used < BUFFER_BYTES // 32:  # so that a holder of few records does not keep whole blocks
            buffer, columns = buffer[:used].copy(), columns.copy()
        offset, timestamp_ms, key_start, key_length, value_start, value_length = columns
        return Records(
            source=fetched.source,
            buffer=buffer,
            offset=offset,
            timestamp_ms=timestamp_ms,
            key_start=key_start,
            key_length=key_length,
            value_start=value_start,
            value_length=value_length,
            schema_ids=schema_ids,
            next_offset=next_offset,
            spare_bytes=len(buffer) - used,
        )


def _schema_ids(buffer: Bytes, found: Ints) -> dict[int, bytes]:
    view = buffer.data
    return {row: bytes(view[at : at + length]) for row, at, length in zip(*found.tolist(), strict=True)}
