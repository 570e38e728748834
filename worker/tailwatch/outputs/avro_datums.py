"""Writes events, and the parts of other records, directly as Avro, since fastavro is far slower.

Tests hold these bytes equal to what the `avro` package writes from the schemas.
"""

import struct
from collections.abc import Iterable
from functools import lru_cache
from itertools import chain

from tailwatch.model.columns import Event
from tailwatch.model.series import Labels

double_datum = struct.Struct("<d").pack
END_OF_BLOCKS = b"\0"


@lru_cache(maxsize=1 << 14)
def long_datum(number: int) -> bytes:
    return _varint((number << 1) ^ (number >> 63))


@lru_cache(maxsize=1 << 8)
def _varint(rest: int) -> bytes:
    groups = bytearray()
    while rest > 0x7F:
        groups.append(rest & 0x7F | 0x80)
        rest >>= 7
    groups.append(rest)
    return bytes(groups)


@lru_cache(maxsize=1 << 16)
def text_datum(text: str) -> bytes:
    data = text.encode()
    return long_datum(len(data)) + data


def _time_datum(time_ms: int) -> bytes:
    """Times seldom repeat, but all except their lowest bits do."""
    if time_ms < 1 << 14:
        return long_datum(time_ms)
    return bytes((time_ms << 1 & 0x7F | 0x80, time_ms >> 6 & 0x7F | 0x80)) + _varint(time_ms >> 13)


@lru_cache(maxsize=1 << 12)
def labels_datum(labels: Labels) -> bytes:
    return texts_datum(len(labels), chain.from_iterable(labels))


def texts_datum(count: int, texts: Iterable[str]) -> bytes:
    """An array of texts, or a map of them with `count` pairs."""
    return b"".join([long_datum(count), *map(text_datum, texts), END_OF_BLOCKS]) if count else END_OF_BLOCKS


def encode_event(header: bytes, event: Event) -> bytes:
    time_ms, latency_ms, trace_id, service, labels = event
    # A union starts with the number of its branch.
    trace = long_datum(0) if trace_id is None else long_datum(1) + text_datum(trace_id)
    naming = text_datum(service) + labels_datum(tuple(labels.items()))
    return b"".join((header, _time_datum(time_ms), double_datum(latency_ms), trace, naming))
