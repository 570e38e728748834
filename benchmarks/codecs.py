"""Tailwatch's LZ4 and Snappy decoders beside liblz4 and libsnappy, all called from one compiled loop.

Needs the two libraries: on Debian, the packages liblz4-1 and libsnappy1v5.
"""

import argparse
import ctypes
import time
from ctypes.util import find_library
from statistics import geometric_mean

import cramjam
import numba
import numpy as np
from aiokafka.codec import lz4_encode

from benchmarks.harness import foreign
from benchmarks.harness.rows import Rows
from benchmarks.harness.targets import Target, conclude, table
from benchmarks.harness.traffic import SERVICE_TEXT, Fleet, past_hour_ms
from tailwatch.native.codecs import Codecs, expand

SNAPPY, LZ4 = 2, 3
COMPRESS = {
    LZ4: lambda data: lz4_encode(data, level=1),
    SNAPPY: lambda data: bytes(cramjam.snappy.compress_raw(data)),
}
_LZ4F_VERSION = 100
# Too many for the processor to learn their branches by heart, as it could not on a real topic.
EVENTS = 100_000


def _function(library, name, arguments):
    if not (path := find_library(library)):
        raise SystemExit(__doc__.splitlines()[-1])
    function = getattr(ctypes.CDLL(path), name)
    function.restype, function.argtypes = ctypes.c_int64, [ctypes.c_int64] * arguments
    return function


lz4_context = _function("lz4", "LZ4F_createDecompressionContext", 2)
lz4_frame = _function("lz4", "LZ4F_decompress", 6)
snappy_block = _function("snappy", "snappy_uncompress", 4)


@numba.njit(error_model="numpy")
def expand_all(codec, uses_library, data, edges, out, context, lz4_state):
    to, sizes = 0, np.empty(2, np.int64)
    options = np.array([0, 1, 0, 0], np.int32)  # skip LZ4's checksums, as ours does
    for batch in range(len(edges) - 1):
        at, end = edges[batch], edges[batch + 1]
        if not uses_library:
            to = expand(codec, data, at, end, out, to, context)
            continue
        sizes[0], sizes[1] = len(out) - to, end - at
        source, target, room = data.ctypes.data + at, out.ctypes.data + to, sizes.ctypes.data
        if codec == LZ4:
            lz4_frame(lz4_state, target, room, source, room + 8, options.ctypes.data)
        else:
            snappy_block(source, end - at, target, room)
        to += sizes[0]
    return to


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.codecs", description=__doc__)
    parser.add_argument("--repeats", type=int, default=30, help="the fastest counts")
    repeats = parser.parse_args().repeats
    plain, traced = (
        Fleet(trace_ids=ids).events(EVENTS, past_hour_ms(), past_hour_ms() + EVENTS // 280)
        for ids in (False, True)
    )
    loads = {
        "Avro": (plain, plain.avro(), 1000),
        "Avro with trace ids": (traced, traced.avro(), 1000),
        "Avro in batches of five": (plain, plain.avro(), 5),
        "JSON access logs": (traced, Rows.of(foreign.access_logs(traced)), 1000),
    }
    rows, targets = [], []
    for codec, name in ((LZ4, "LZ4"), (SNAPPY, "Snappy")):
        ratios = []
        for load, (events, values, batch_records) in loads.items():
            ours_ns, library_ns = time_both_ns(codec, events, values, batch_records, repeats)
            ratios.append(library_ns / ours_ns)
            rows.append([f"{name}, {load}", f"{ours_ns:.1f}", f"{library_ns:.1f}", f"{ratios[-1]:.2f}x"])
        # One decoder serves every load, so it is kept or replaced by their mean.
        targets.append(Target(f"{name}: speed against the library", geometric_mean(ratios), "over", 1))
    print(table(["CPU time an event, in ns", "Ours", "Library", "Speed"], rows), end="\n\n")
    conclude(targets)


def time_both_ns(codec, events, values, batch_records, repeats):
    count = len(events.service)
    buffer, starts = values.as_records(SERVICE_TEXT, events.service, np.arange(count) % batch_records)
    whole = bytes(buffer[: starts[count]])
    batches = [
        COMPRESS[codec](whole[starts[first] : starts[first + batch_records]])
        for first in range(0, count, batch_records)
    ]
    data, edges = np.frombuffer(bytearray().join(batches), np.uint8), np.cumsum([0, *map(len, batches)])
    codecs, state = Codecs(), np.zeros(1, np.int64)
    lz4_context(state.ctypes.data, _LZ4F_VERSION)
    out, fastest_ns = np.zeros(len(whole) + (1 << 20), np.uint8), [np.inf, np.inf]
    for uses_library in (False, True) * repeats:
        out[:] = 0
        started_ns = time.thread_time_ns()
        size = expand_all(codec, uses_library, data, edges, out, codecs.context, state[0])
        fastest_ns[uses_library] = min(fastest_ns[uses_library], time.thread_time_ns() - started_ns)
        assert out[:size].tobytes() == whole
    return [spent_ns / count for spent_ns in fastest_ns]


if __name__ == "__main__":
    main()
