"""Writes the two records that come by the ten thousand directly as Avro, since fastavro is far slower.

Tests hold these bytes equal to what the `avro` package writes from the schemas.
"""

import struct
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from tailwatch.model.columns import Event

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


def _labels(labels: Mapping[str, str]) -> bytes:
    if not labels:
        return _END_OF_BLOCKS
    parts = [_long(len(labels))]
    for name, value in labels.items():
        parts += _name(name), _name(value)
    return b"".join(parts) + _END_OF_BLOCKS


def _map_of_doubles(values: Mapping[str, float]) -> bytes:
    fields, pack = _map_layout(tuple(values))
    fields = fields.copy()
    fields[1::2] = values.values()
    return pack(*fields)


@lru_cache(maxsize=16)
def _map_layout(keys: tuple[str, ...]) -> tuple[list[Any], Callable[..., bytes]]:
    """The bytes between a map's values, with a place for each value, and a function that packs them."""
    between = [*map(_name, keys), _END_OF_BLOCKS]
    if keys:
        between[0] = _long(len(keys)) + between[0]
    fields: list[Any] = [None] * (2 * len(keys) + 1)
    fields[::2] = between
    return fields, struct.Struct("<" + "d".join(f"{len(part)}s" for part in between)).pack


def encode_event(header: bytes, event: Event) -> bytes:
    # A union starts with the number of its branch.
    trace_id = _long(0) if event.trace_id is None else _long(1) + _name(event.trace_id)
    timing = _long(event.timestamp) + _DOUBLE(event.latency_ms)
    return b"".join((header, timing, trace_id, _name(event.service), _labels(event.labels)))


def encode_digest(header: bytes, record: Mapping[str, Any]) -> bytes:
    record_id = record["id"].encode()
    parts = [header, _long(len(record_id)), record_id, _name(record["origin"]), _name(record["service"])]
    parts += (
        _labels(record["labels"]),
        _long(record["start"]),
        _long(record["end"]),
        b"\1" if record["late"] else b"\0",
        _long(record["count"]),
        _THREE_DOUBLES(record["sum_ms"], record["min_ms"], record["max_ms"]),
    )
    parts.append(_map_of_doubles(record["quantiles"]))
    if over := record["over"]:
        parts.append(_long(len(over)))
        for cut in over:
            parts += _DOUBLE(cut["threshold_ms"]), _long(cut["count"])
    parts += _END_OF_BLOCKS, _long(len(record["digest"])), record["digest"]
    return b"".join(parts)
