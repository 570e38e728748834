"""Reads Tailwatch's own Avro events straight into columns.

The Avro walker could do it by a plan, but takes three times as long (see `benchmarks/decoding.py`).
"""

import numpy as np
from numpy.typing import NDArray

from tailwatch.digest.arrays import Floats, Ints
from tailwatch.native.cells import ABSENT, KIND_BITS, PADDING, ROOT, TEXT, Cells, RecordValues, clear
from tailwatch.native.compiling import Bytes, compiled, inlined
from tailwatch.native.intrinsics import as_float, byte, count_equal, get, little64, put
from tailwatch.native.key_table import UNREAD, KeyTable, begin_keys, end_key, extend_key, settle_keys
from tailwatch.native.scanning import FAR, find_name, from_zigzag, read_varint
from tailwatch.native.timings import LACKS_LATENCY, NEGATIVE_LATENCY
from tailwatch.native.walkers.avro_walker import read_block_count, read_string

_NULL_BRANCH, _STRING_BRANCH = 0, 2
_LARGEST_FLOAT = 1.7976931348623157e308


@compiled
def walk_events(
    values: RecordValues,
    table: Ints,
    cells: Cells,
    plan: int,
    keys: KeyTable,
    times_ms: Ints,
    latencies_ms: Floats,
    meanings: NDArray[np.int32],
    must_match_first: bool,
) -> None:
    """Fills the columns for each row. The plan lists the wanted labels, each with its cell plus one.

    With `must_match_first` the rows need not be sorted: one whose prefix is not the first row's is UNREAD.
    """
    data, words, labels, prefix_bytes = values.data, cells.words, get(table, ROOT), values.prefix_bytes
    model = get(values.starts, get(values.rows, 0))
    checked, first = prefix_bytes if must_match_first else 0, begin_keys(keys)
    low, high = 0, cells.width  # the words that may hold a label. Of the many wanted, an event has few
    for index in range(len(values.rows)):
        put(meanings, index, UNREAD)
        start, length = (
            get(values.starts, get(values.rows, index)),
            get(values.lengths, get(values.rows, index)),
        )
        if not (prefix_bytes < length and 0 <= start <= len(data) - PADDING - length):
            continue
        if count_equal(data, start, model) < checked:
            continue
        end = start + length
        bits, at = read_varint(data, start + prefix_bytes)
        if at + 9 > end:
            continue
        latency_ms, branch, at = as_float(little64(data, at)), byte(data, at + 8), at + 9
        if branch != _NULL_BRANCH:  # the trace id
            at = read_string(data, at)[1] if branch == _STRING_BRANCH else FAR
        if at > end:
            continue
        service, service_end = read_string(data, at)
        clear(words, low, high)
        at, low, high = _read_labels(data, service_end, end, table, labels, cells)
        if at != end:
            continue

        cell = low
        last, hashed = extend_key(
            keys, first, first, keys.seed, 0, data, _text(service, service_end), service
        )
        while cell < high:
            tag, start, cell = get(words, cell), get(words, cell + 1), cell + 2
            if tag != ABSENT:
                last, hashed = extend_key(keys, first, last, hashed, cell, data, tag, start)
        first = end_key(keys, first, last, hashed, plan, index, meanings)
        put(times_ms, index, from_zigzag(bits))
        if not 0 <= latency_ms <= _LARGEST_FLOAT:
            put(times_ms, index, NEGATIVE_LATENCY if latency_ms < 0 else LACKS_LATENCY)
        put(latencies_ms, index, latency_ms)
    settle_keys(keys, first, meanings)


@inlined
def _text(start: int, end: int) -> int:
    return TEXT | (end - start) << KIND_BITS


@inlined
def _read_labels(
    data: Bytes, at: int, end: int, table: Ints, labels: int, cells: Cells
) -> tuple[int, int, int]:
    """The position after them, or one past `end`; and the range of words that it wrote to."""
    words, left, low, high = cells.words, 0, cells.width, 0
    while at <= end:
        if left == 0:
            left, at = read_block_count(data, at, end)
            if left == 0:
                break
        name, name_end = read_string(data, at)
        if name_end > end:
            return FAR, low, high
        start, at = read_string(data, name_end)
        found = find_name(table, labels, data, name, name_end)
        if found:
            low, high = min(low, found - 1), max(high, found + 1)
            put(words, found - 1, _text(start, at))
            put(words, found, start)
        left -= 1
    return at, low, high
