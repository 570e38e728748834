"""Writes a digest record's Avro datum directly: a window has tens of thousands, and fastavro is far slower.

A test holds these bytes equal to what the `avro` package writes from digest.avsc.
"""

import struct
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

_DOUBLE = struct.Struct("<d").pack
_THREE_DOUBLES = struct.Struct("<3d").pack
_END_OF_BLOCKS = b"\0"


@lru_cache(maxsize=1 << 14)
def _long(number: int) -> bytes:
    rest = (number << 1) ^ (number >> 63)
    groups = bytearray()
    while rest > 0x7F:
        groups.append(rest & 0x7F | 0x80)
        rest >>= 7
    groups.append(rest)
    return bytes(groups)


@lru_cache(maxsize=1 << 16)
def _name(text: str) -> bytes:
    data = text.encode()
    return _long(len(data)) + data


def encode_digest(header: bytes, record: Mapping[str, Any]) -> bytes:
    record_id = record["id"].encode()
    parts = [header, _long(len(record_id)), record_id, _name(record["origin"]), _name(record["service"])]
    if labels := record["labels"]:
        parts.append(_long(len(labels)))
        for name, value in labels.items():
            parts += _name(name), _name(value)
    parts += (
        _END_OF_BLOCKS,
        _long(record["start"]),
        _long(record["end"]),
        b"\1" if record["late"] else b"\0",
        _long(record["count"]),
        _THREE_DOUBLES(record["sum_ms"], record["min_ms"], record["max_ms"]),
    )
    if quantiles := record["quantiles"]:
        parts.append(_long(len(quantiles)))
        for name, value in quantiles.items():
            parts += _name(name), _DOUBLE(value)
    parts.append(_END_OF_BLOCKS)
    if over := record["over"]:
        parts.append(_long(len(over)))
        for cut in over:
            parts += _DOUBLE(cut["threshold_ms"]), _long(cut["count"])
    parts += _END_OF_BLOCKS, _long(len(record["digest"])), record["digest"]
    return b"".join(parts)
