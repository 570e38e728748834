"""Compiled loops over Kafka's record batches: https://kafka.apache.org/42/implementation/message-format"""

import numpy as np

from tailwatch.digest.arrays import Ints
from tailwatch.model.columns import SCHEMA_ID_HEADER
from tailwatch.native.codecs import CORRUPT, FULL, expand
from tailwatch.native.compiling import Bytes, compiled, inlined
from tailwatch.native.intrinsics import big16, big32, big64, byte, crc32c
from tailwatch.native.scanning import from_zigzag

# Why `split_records` stopped, beside CORRUPT and FULL.
OK, BAD_CRC, OLD_FORMAT = 0, -3, -4

# The columns that it fills. The last three list the records that have a schema id header.
OFFSET, TIMESTAMP, KEY_START, KEY_LENGTH, VALUE_START, VALUE_LENGTH, ID_ROW, ID_START, ID_LENGTH = range(9)
COLUMNS = 9

# Where the fields of a batch lie. Its length counts from the leader epoch, its CRC from the attributes.
_LENGTH, _LEADER_EPOCH, _MAGIC, _CRC, _ATTRIBUTES, _LAST_OFFSET_DELTA = 8, 12, 16, 17, 21, 23
_BASE_TIMESTAMP, _MAX_TIMESTAMP, _PRODUCER_ID, _COUNT, _RECORDS = 27, 35, 43, 57, 61
_CODEC, _LOG_APPEND_TIME, _TRANSACTIONAL, _CONTROL = 0x07, 0x08, 0x10, 0x20
_SMALLEST_RECORD = 7
_SCHEMA_ID = np.frombuffer(SCHEMA_ID_HEADER.encode(), np.uint8).copy()


@inlined
def _read_varint(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """The zigzag varint at `at`, and the position after it. Unlike the walkers' own, it needs no slack.

    If it is cut off by `end` or longer than ten bytes, that position is `end + 1`. So a caller may read
    several in a row and check once.
    """
    if at < end and byte(data, at) < 0x80:
        return from_zigzag(byte(data, at)), at + 1
    if at + 1 < end and byte(data, at + 1) < 0x80:
        return from_zigzag(byte(data, at) & 0x7F | byte(data, at + 1) << 7), at + 2
    bits = shift = 0
    while at < end:
        part = byte(data, at)
        at += 1
        bits |= (part & 0x7F) << (shift & 63)
        if part < 0x80:
            return (from_zigzag(bits), at) if shift < 70 else (0, end + 1)
        shift += 7
    return 0, end + 1


@inlined
def _batch_end(data: Bytes, batch: int) -> int:
    """Where the batch ends; 0 if the fetch cut it off; negative if it cannot be read."""
    if len(data) - batch <= _MAGIC:
        return 0
    magic = byte(data, batch + _MAGIC)
    if magic < 2:
        return OLD_FORMAT
    end = batch + _LEADER_EPOCH + big32(data, batch + _LENGTH)
    if magic > 2 or end < batch + _RECORDS:
        return CORRUPT
    return end if end <= len(data) else 0


@compiled
def measure(data: Bytes) -> tuple[int, int, int]:
    """Find the whole batches that share the first one's leader epoch, from their headers alone.

    Returns their size (negative if the first cannot be read), that epoch, and the offset after them.
    """
    batch, epoch, next_offset = 0, -1, -1
    while True:
        end = _batch_end(data, batch)
        if end <= 0 or (batch > 0 and big32(data, batch + _LEADER_EPOCH) != epoch):
            return batch if batch else end, epoch, next_offset
        epoch = big32(data, batch + _LEADER_EPOCH)
        next_offset = big64(data, batch) + big32(data, batch + _LAST_OFFSET_DELTA) + 1
        batch = end


@inlined
def _is_aborted(data: Bytes, batch: int, aborted: Ints) -> bool:
    """Whether this transactional batch belongs to an aborted transaction. A marker closes its entry."""
    producer, offset = big64(data, batch + _PRODUCER_ID), big64(data, batch)
    low, high = 0, len(aborted)
    while low < high:
        middle = (low + high) >> 1
        if aborted[middle, 0] < producer or (aborted[middle, 0] == producer and aborted[middle, 1] <= offset):
            low = middle + 1
        else:
            high = middle
    if low == 0 or aborted[low - 1, 0] != producer:
        return False
    if big16(data, batch + _ATTRIBUTES) & _CONTROL:
        aborted[low - 1, 2] = 0
    return aborted[low - 1, 2] != 0  # type: ignore[no-any-return]


@inlined
def _field(out: Bytes, at: int, end: int) -> tuple[int, int, int]:
    """Nullable bytes: their start, their length, and the position after them, past `end` if they are bad."""
    length, start = _read_varint(out, at, end)
    if length < -1 or length > end - start:
        return 0, -1, end + 1
    return start, length, start + max(length, 0)


@inlined
def _headers(out: Bytes, at: int, end: int) -> tuple[int, int, int]:
    """The schema id header's start and length (-1 without one), and the position after the headers."""
    id_start, id_length = 0, -1
    count, at = _read_varint(out, at, end)
    while count > 0 and at <= end:
        name, name_length, at = _field(out, at, end)
        start, length, at = _field(out, at, end)
        if name_length < 0:
            return 0, -1, end + 1
        if name_length == len(_SCHEMA_ID) and length >= 0:
            same = 0
            while same < name_length and byte(out, name + same) == _SCHEMA_ID[same]:
                same += 1
            if same == name_length:
                id_start, id_length = start, length
        count -= 1
    return id_start, id_length, at if count == 0 else end + 1


@inlined
def _records(
    data: Bytes, batch: int, position: int, out: Bytes, at: int, end: int, columns: Ints, rows: int, ids: int
) -> tuple[int, int]:
    """Append the records in `out[at:end]`. Returns the new counts of rows and ids; rows may be CORRUPT."""
    base_offset, last_delta = big64(data, batch), big32(data, batch + _LAST_OFFSET_DELTA)
    appended = big16(data, batch + _ATTRIBUTES) & _LOG_APPEND_TIME
    base_time = big64(data, batch + (_MAX_TIMESTAMP if appended else _BASE_TIMESTAMP))
    previous_delta = -1
    for _ in range(big32(data, batch + _COUNT)):
        length, at = _read_varint(out, at, end)
        if not 0 < length <= end - at:
            return CORRUPT, 0
        stop = at + length
        time_delta, at = _read_varint(out, at + 1, stop)  # after a byte of unused attributes
        delta, at = _read_varint(out, at, stop)
        key_start, key_length, at = _field(out, at, stop)
        value_start, value_length, at = _field(out, at, stop)
        id_start, id_length, at = _headers(out, at, stop)
        if at != stop or not previous_delta < delta <= last_delta:
            return CORRUPT, 0
        previous_delta = delta
        if base_offset + delta < position:  # a fetch starts with the whole batch that holds its offset
            continue
        row = np.uint64(rows)
        columns[OFFSET, row] = base_offset + delta
        columns[TIMESTAMP, row] = base_time if appended else base_time + time_delta
        columns[KEY_START, row], columns[KEY_LENGTH, row] = key_start, key_length
        columns[VALUE_START, row], columns[VALUE_LENGTH, row] = value_start, value_length
        if id_length >= 0:
            columns[ID_ROW, ids], columns[ID_START, ids], columns[ID_LENGTH, ids] = rows, id_start, id_length
            ids += 1
        rows += 1
    return rows if at == end else CORRUPT, ids


@compiled
def split_records(
    data: Bytes, position: int, aborted: Ints, check_crcs: bool, context: Ints, out: Bytes, columns: Ints
) -> tuple[int, int, int, int, int, int]:
    """Expand batches into `out` and list their committed records from `position` on, until half full.

    `aborted` holds sorted rows of producer, first offset and 1. Returns why it stopped, and what it did
    before that: bytes of `data` passed, the next offset, bytes of `out` used, rows, and ids.
    """
    status = batch = used = rows = ids = 0
    # Stopping early leaves room for the next batch, whose size shows only once it is expanded.
    while used <= len(out) // 2 and rows <= columns.shape[1] // 2:
        end = _batch_end(data, batch)
        if end <= 0:
            status = end
            break
        if check_crcs and crc32c(data, batch + _ATTRIBUTES, end) != big32(data, batch + _CRC) & 0xFFFFFFFF:
            status = BAD_CRC
            break
        attributes, count = big16(data, batch + _ATTRIBUTES), big32(data, batch + _COUNT)
        dropped = attributes & _TRANSACTIONAL != 0 and _is_aborted(data, batch, aborted)
        if count and not dropped and not attributes & _CONTROL:  # compaction can leave a batch empty
            filled = expand(attributes & _CODEC, data, batch + _RECORDS, end, out, used, context)
            if filled < 0 or not 0 < count <= (filled - used) // _SMALLEST_RECORD:
                status = FULL if filled == FULL else CORRUPT
                break
            if count > columns.shape[1] - rows:
                status = FULL
                break
            new_rows, new_ids = _records(data, batch, position, out, used, filled, columns, rows, ids)
            if new_rows < 0:
                status = CORRUPT
                break
            used, rows, ids = filled, new_rows, new_ids
        position = max(position, big64(data, batch) + big32(data, batch + _LAST_OFFSET_DELTA) + 1)
        batch = end
    return status, batch, position, used, rows, ids
