"""Reads Tailwatch's own Avro events straight into columns.

The Avro walker could do it by a plan, but takes several times as long (see `benchmarks/decoding.py`).
"""

from tailwatch.digest.arrays import Floats, Ints
from tailwatch.native.avro_walker import read_block_count, read_string
from tailwatch.native.cells import KIND_BITS, ROOT, TEXT, Cells, Values, clear
from tailwatch.native.compiling import Bytes, compiled, inlined
from tailwatch.native.intrinsics import as_float, byte, get, little64, put
from tailwatch.native.key_table import KeyTable, begin_key, end_key, extend_key
from tailwatch.native.scanning import FAR, find_name, from_zigzag, read_varint

_NULL_BRANCH, _STRING_BRANCH = 0, 2
_LARGEST_FLOAT = 1.7976931348623157e308


@compiled
def walk_events(
    values: Values,
    table: Ints,
    cells: Cells,
    plan: int,
    keys: KeyTable,
    times_ms: Ints,
    latencies_ms: Floats,
    numbers: Ints,
) -> int:
    """Returns the number of events. The plan lists the wanted labels, and gives each one's cell plus one."""
    data, words, labels, count = values.data, cells.words, get(table, ROOT), 0
    for index in range(len(values.rows)):
        row = get(values.rows, index)
        at, end = (
            get(values.starts, row) + values.prefix_bytes,
            get(values.starts, row) + get(values.lengths, row),
        )
        bits, at = read_varint(data, at)
        if at + 9 > end:
            continue
        latency_ms, branch, at = as_float(little64(data, at)), byte(data, at + 8), at + 9
        if branch != _NULL_BRANCH:  # the trace id
            at = read_string(data, at)[1] if branch == _STRING_BRANCH else FAR
        if at > end or not 0 <= latency_ms <= _LARGEST_FLOAT:
            continue
        service, service_end = read_string(data, at)
        at, has_labels = _read_labels(data, service_end, end, table, labels, cells)
        if at != end:
            continue

        # Most jobs group by no label, so a key without any is shorter, as if of another plan.
        first, last, hashed = begin_key(keys, plan if has_labels else -plan)
        last, hashed = extend_key(keys, first, last, hashed, data, _text(service, service_end), service)
        cell = 0
        while has_labels and cell < cells.width:
            last, hashed = extend_key(keys, first, last, hashed, data, get(words, cell), get(words, cell + 1))
            cell += 2
        put(numbers, count, end_key(keys, first, last, hashed))
        put(times_ms, count, from_zigzag(bits))
        put(latencies_ms, count, latency_ms)
        put(cells.rows, count, row)
        count += 1
    return count


@inlined
def _text(start: int, end: int) -> int:
    return TEXT | (end - start) << KIND_BITS


@inlined
def _read_labels(data: Bytes, at: int, end: int, table: Ints, labels: int, cells: Cells) -> tuple[int, bool]:
    """The position after them, or one past `end`; and whether any was wanted."""
    words, left, has_labels = cells.words, 0, False
    while at <= end:
        if left == 0:
            left, at = read_block_count(data, at, end)
            if left == 0:
                break
        name, name_end = read_string(data, at)
        if name_end > end:
            return FAR, False
        start, at = read_string(data, name_end)
        found = find_name(table, labels, data, name, name_end)
        if found:
            if not has_labels:
                clear(words, 0, cells.width)
                has_labels = True
            put(words, found - 1, _text(start, at))
            put(words, found, start)
        left -= 1
    return at, has_labels
