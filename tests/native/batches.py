"""Record batches written in plain Python, and read by aiokafka."""

import gzip
import struct

import cramjam
import numpy as np
from aiokafka.codec import snappy_encode
from aiokafka.record.default_records import _DefaultRecordBatchPy
from aiokafka.record.util import calc_crc32c, decode_varint_py, encode_varint_py

SCHEMA_ID = "__value_schema_id"


def lz4(data, **options):
    compressor = cramjam.lz4.Compressor(**options)
    compressor.compress(data)
    return bytes(compressor.finish())


CODECS = {
    "none": (0, bytes),
    "gzip": (1, gzip.compress),
    "gzip in two members": (1, lambda data: gzip.compress(data[:5]) + gzip.compress(data[5:])),
    "bare snappy": (2, lambda data: bytes(cramjam.snappy.compress_raw(data))),
    "Java's snappy": (2, lambda data: snappy_encode(data, xerial_blocksize=700)),
    "lz4": (3, lambda data: lz4(data, content_checksum=False, block_linked=False)),
    "linked lz4": (3, lambda data: lz4(data, content_checksum=True, block_linked=True)),
    "zstd": (4, lambda data: bytes(cramjam.zstd.compress(data))),
}


def varint(number):
    out = bytearray()
    encode_varint_py(number, out.append)
    return bytes(out)


def field(data):
    return varint(-1) if data is None else varint(len(data)) + data


def record(delta, value=b"v", key=None, time_delta=0, headers=()):
    body = b"\0" + varint(time_delta) + varint(delta) + field(key) + field(value) + varint(len(headers))
    return field(body + b"".join(field(name.encode()) + field(content) for name, content in headers))


def batch(offset, records, codec="none", flags=0, span=None, producer=-1, epoch=0):
    number, compress = CODECS[codec]
    last_delta = (span or len(records)) - 1
    body = struct.pack(">hiqqqhii", number | flags, last_delta, 1000, 5000, producer, 0, 0, len(records))
    body += compress(b"".join(records)) if records else b""
    return struct.pack(">qiibI", offset, len(body) + 9, epoch, 2, calc_crc32c(body)) + body


def array(data):
    return np.frombuffer(bytearray(data), np.uint8)


def read_plainly(data):
    return [
        (r.offset, r.timestamp, r.key, r.value, {k: v for k, v in r.headers if v is not None}.get(SCHEMA_ID))
        for r in _DefaultRecordBatchPy(data)
    ]


def aiokafka_finds_the_fields(records):
    """It takes a record's byte of attributes for a varint."""
    at = 0
    while at < len(records):
        length, at = decode_varint_py(records, at)
        if records[at] & 0x80:
            return False
        at += length
    return True
