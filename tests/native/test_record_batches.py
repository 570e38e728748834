"""The compiled walk, against aiokafka's plain Python parser."""

import gzip
import os
import random
import struct
import subprocess
import sys

import cramjam
import numpy as np
import pytest
from aiokafka.codec import snappy_encode
from aiokafka.errors import CorruptRecordException
from aiokafka.record.default_records import _DefaultRecordBatchPy
from aiokafka.record.util import calc_crc32c, decode_varint_py, encode_varint_py
from hypothesis import given
from hypothesis import strategies as st

from tailwatch.kafka.readers import unpack
from tailwatch.kafka.readers.unpack import FetchedBatches, Unpacker, UnreadableBatch, aborted_table
from tailwatch.model.columns import Source
from tailwatch.native import record_batches
from tailwatch.native.codecs import Codecs
from tests.kafka.readers.support import rows_of

APPEND_TIME, TRANSACTIONAL, CONTROL = 0x08, 0x10, 0x20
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


def read(data, position=0, aborted=(), check_crcs=True):
    """The rows, and the next offset."""
    unpacker = Unpacker(check_crcs)
    fetched = FetchedBatches(Source("events", 0), array(data), aborted_table(aborted))
    rows, left = [], None
    while left != len(fetched.data):
        left = len(fetched.data)
        records = unpacker.take(fetched, position)
        rows += rows_of(records)
        position = records.next_offset
    return rows, position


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


repetitive = st.builds(lambda part, times: part * times, st.binary(max_size=40), st.integers(0, 300))
contents = st.none() | st.binary(max_size=80) | repetitive
header_names = st.sampled_from([SCHEMA_ID, "__value_schema_ie", "trace", ""])


@st.composite
def logs(draw):
    """Batches, with the gaps and empty batches that compaction leaves, and the offset after each."""
    batches, offset = [], draw(st.integers(0, 2**40))
    for _ in range(draw(st.integers(1, 4))):
        span = draw(st.integers(1, 200))
        records = [
            record(
                delta,
                draw(contents),
                draw(contents),
                draw(st.integers(-(2**45), 2**45)),
                draw(st.lists(st.tuples(header_names, contents), max_size=3)),
            )
            for delta in sorted(draw(st.sets(st.integers(0, span - 1), max_size=5)))
        ]
        codec = draw(st.sampled_from(list(CODECS))) if records else "none"
        flags = draw(st.sampled_from([0, APPEND_TIME]))
        batches.append((batch(offset, records, codec, flags, span), offset + span))
        offset += span + draw(st.integers(0, 3))
    return batches


@given(logs(), st.data())
def test_any_log_cut_anywhere_reads_as_in_plain_python(log, data):
    position = log[0][1] - data.draw(st.integers(1, 200))
    *whole, (last, _) = log
    cut = data.draw(st.just(len(last)) | st.integers(0, len(last)))
    whole = log if cut == len(last) else whole
    fetched = b"".join(encoded for encoded, _ in log[:-1]) + last[:cut]

    expected = [row for encoded, _ in whole for row in read_plainly(encoded) if row[0] >= position]
    assert read(fetched, position) == (expected, whole[-1][1] if whole else position)
    assert record_batches.measure(array(fetched))[0] == sum(len(encoded) for encoded, _ in whole)


@pytest.mark.parametrize("codec", CODECS)
def test_damaged_bytes_are_refused_or_read_as_in_plain_python_and_never_overrun(codec):
    chance = random.Random(1)
    records = [record(n, b"latency-%d" % n * n, b"key", n, [(SCHEMA_ID, b"id")] * (n % 2)) for n in range(9)]
    original, codecs, accepted = batch(0, records, codec), Codecs(), 0
    for _ in range(1500):
        damaged = bytearray(original)
        for _ in range(chance.randint(1, 3)):
            damaged[chance.randrange(57, len(damaged))] = chance.choice([0, 1, 255, chance.randrange(256)])
        room = chance.choice([chance.randrange(700), 4000])
        out, columns = np.full(room + 64, 0xAA, np.uint8), np.zeros((record_batches.COLUMNS, 20), np.int64)
        status, _, _, used, rows, _ = record_batches.split_records(
            array(damaged), 0, aborted_table([]), False, codecs.context, out[:room], columns
        )
        assert (out[room:] == 0xAA).all()
        assert used <= room
        if status != record_batches.OK or not rows or not aiokafka_finds_the_fields(out[:used].tobytes()):
            continue
        try:
            expected = read_plainly(bytes(damaged))
        except cramjam.DecompressionError:
            # The walk leaves LZ4's checksums and Java's version numbers to the CRC.
            assert "lz4" in codec or (codec == "Java's snappy" and damaged[69:77] != original[69:77])
            continue
        except CorruptRecordException as error:
            assert isinstance(error.__cause__, UnicodeDecodeError)  # noqa: PT017 (the walk decodes no name)
            continue
        assert read(damaged, check_crcs=False)[0] == expected
        accepted += 1
    assert accepted  # or nothing was compared


def test_a_flipped_bit_anywhere_under_the_crc_is_noticed():
    original = batch(7, [record(0, b"some latency")])
    for at in range(17, len(original)):
        damaged = bytearray(original)
        damaged[at] ^= 4
        with pytest.raises(UnreadableBatch, match=r"offset 7 of events\[0\] fails its CRC"):
            read(damaged, 7)


def test_batches_before_a_bad_one_are_handed_on_first():
    fetched = FetchedBatches(
        Source("events", 0), array(batch(0, [record(0)]) + batch(1, [b"\x7f" * 9])), aborted_table([])
    )
    unpacker = Unpacker(check_crcs=True)
    assert unpacker.take(fetched, 0).offset.tolist() == [0]
    with pytest.raises(UnreadableBatch, match="malformed"):
        unpacker.take(fetched, 1)


def test_an_old_message_format_names_the_other_reader():
    with pytest.raises(UnreadableBatch, match="--reader confluent"):
        read(struct.pack(">qiib", 0, 22, 0, 1) + bytes(17))


def test_only_the_aborted_transactions_of_interleaved_producers_are_dropped():
    steps = ["1 lost", "2 kept", "1 lost", "1 end", "1 kept", "2 end", "2 lost", "1 end", "1 lost", "2 end"]
    steps += ["2 kept", "1 lost"]
    log = b""
    for offset, (producer, value) in enumerate(map(str.split, steps)):
        flags = TRANSACTIONAL | (CONTROL if value == "end" else 0)
        log += batch(offset, [record(0, value.encode())], flags=flags, producer=int(producer))
    rows, next_offset = read(log, aborted=[(1, 0), (2, 6), (1, 8)])
    assert [row[0] for row in rows] == [offset for offset, step in enumerate(steps) if "kept" in step]
    assert next_offset == len(steps)


def test_a_fetch_is_measured_up_to_a_change_of_leader_epoch():
    first = batch(0, [record(0)], epoch=3) + batch(1, [record(0)], epoch=3, span=4)
    assert record_batches.measure(array(first + batch(5, [record(0)], epoch=4))) == (len(first), 3, 5)


@pytest.mark.parametrize("codec", ["none", "gzip", "bare snappy", "lz4", "linked lz4", "zstd"])
def test_a_batch_larger_than_the_buffer_comes_whole(codec):
    value = random.Random(1).randbytes(70_000) + b"0123456789abcdefg" * (unpack.BUFFER_BYTES // 16)
    rows, _ = read(batch(0, [record(0)]) + batch(1, [record(0, value)], codec) + batch(2, [record(0)]))
    assert [row[3] for row in rows] == [b"v", value, b"v"]


def test_a_batch_with_more_records_than_the_columns_hold_comes_whole():
    count = unpack.ROWS + 1
    rows, _ = read(batch(0, [record(n, None) for n in range(count)], "lz4"))
    assert [row[0] for row in rows] == list(range(count))


def test_a_fetch_that_expands_a_lot_is_handed_on_in_bounded_parts():
    log = b"".join(batch(n, [record(0, bytes(1 << 20))], "zstd") for n in range(20))
    records = Unpacker(check_crcs=True).take(
        FetchedBatches(Source("events", 0), array(log), aborted_table([])), 0
    )
    assert 0 < len(records.buffer) <= unpack.BUFFER_BYTES


def test_a_batch_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(unpack, "MAX_GROWTH", 4)
    with pytest.raises(UnreadableBatch, match="expands past the limit"):
        read(batch(0, [record(0, bytes(5 * unpack.BUFFER_BYTES))], "zstd"))


def test_records_that_are_kept_are_never_overwritten():
    unpacker, kept = Unpacker(check_crcs=True), []
    for n in range(8):
        fetched = FetchedBatches(
            Source("events", 0), array(batch(n, [record(0, bytes([n]) * 500_000)])), aborted_table([])
        )
        records = unpacker.take(fetched, 0)
        kept.append((records.offset[:1], records.buffer[100:][:1]))
    assert [(offset[0], value[0]) for offset, value in kept] == [(n, n) for n in range(8)]


def test_the_crc_is_right_with_no_crc_instruction_and_no_writable_cache(tmp_path):
    (tmp_path / "check.py").write_text(
        "import numba.core.caching as caching, numpy\n"
        "caching._CacheLocator.ensure_cache_path = lambda self: open('/', 'w')\n"
        "from tailwatch.native.compiling import compiled\n"
        "from tailwatch.native.intrinsics import crc32c\n"
        "print(hex(compiled(crc32c)(numpy.frombuffer(b'123456789', 'u1'), 0, 9)))\n"
    )
    environment = os.environ | {"NUMBA_CPU_NAME": "generic"}
    done = subprocess.run(
        [sys.executable, tmp_path / "check.py"], env=environment, capture_output=True, text=True
    )
    assert done.stdout == "0xe3069283\n", done.stderr
