"""The compiled reader of record batches, against aiokafka's plain Python parser."""

import os
import random
import struct
import subprocess
import sys
from collections import Counter

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from tailwatch.kafka.readers import unpack
from tailwatch.kafka.readers.unpack import FetchedBatches, Unpacker, UnreadableBatch, aborted_table
from tailwatch.model.columns import Source
from tailwatch.native import record_batches
from tests.fuzz.batches import check_batches
from tests.kafka.readers.support import rows_of
from tests.native.batches import CODECS, SCHEMA_ID, array, batch, read_plainly, record
from tests.support.programs import REPOSITORY

APPEND_TIME, TRANSACTIONAL, CONTROL = 0x08, 0x10, 0x20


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
    counts = sum((check_batches(seed, [codec], tries=30) for seed in range(15)), Counter())
    assert counts["compared"] or "gzip" in codec  # whose own checksum finds nearly all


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
    monkeypatch.setattr(unpack, "MAX_BATCH_BYTES", 4 * unpack.BUFFER_BYTES)
    with pytest.raises(UnreadableBatch, match="expands past the limit"):
        read(batch(0, [record(0, bytes(5 * unpack.BUFFER_BYTES))], "zstd"))


def test_the_largest_batch_is_a_small_part_of_what_the_chart_allows_a_pod():
    values = yaml.safe_load((REPOSITORY / "deploy/helm/values.yaml").read_text())
    batch_bytes = unpack.MAX_BATCH_BYTES + 8 * record_batches.COLUMNS * unpack.MAX_BATCH_RECORDS
    for pods in ("workers", "ingest"):
        assert 4 * batch_bytes <= int(values[pods]["resources"]["limits"]["memory"].removesuffix("Gi")) << 30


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
