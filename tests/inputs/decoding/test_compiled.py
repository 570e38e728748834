"""The compiled walks against the plain decoder."""

import ctypes
import json
import mmap
import random
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tailwatch.config.settings import Settings
from tailwatch.inputs.decoding import Decoder
from tailwatch.native import key_table
from tests.inputs.decoding.samples import (
    NOW_MS,
    SCRAPS,
    avro_event,
    event,
    json_event,
    mutate,
    records_of,
    rows_of,
    whole_events,
)

SETTINGS = [
    Settings(),
    Settings(group_by="zone,a-name-longer-than-a-word", input={"exclude": ["host=h1", "service=b"]}),
    Settings(group_by="labels.zone,trace_id", input={"include": "zone=é*"}),
]
NAMES = ["zone", "host", "a-name-longer-than-a-word", "a-name-longer-than-a-wore", "zon", "", "service"]
TEXTS = [
    "a",
    "b",
    "h1",
    "",
    " ",
    "é",
    "é\0",
    "a\0",
    '"',
    "\\",
    "東京🙂",
    "x" * 16,
    "x" * 17,
    "y" * 64,
    "z" * 257,
]


def assert_agree(values, settings):
    records = records_of(values)
    fast, plain = (Decoder(settings, compiled).decode(records, NOW_MS) for compiled in (True, False))
    assert fast.rejects == plain.rejects
    assert fast.excluded == plain.excluded
    assert rows_of(fast) == rows_of(plain)
    assert len(rows_of(fast)) + fast.excluded + len(fast.rejects) == len(values)
    return fast, plain


def random_value(rng):
    fields = event(
        timestamp=rng.choice([NOW_MS - rng.randrange(10**6), rng.getrandbits(rng.randrange(1, 44))]),
        latency_ms=rng.choice([rng.lognormvariate(0, 6), round(rng.random() * 100, 3), rng.randrange(9)]),
        trace_id=rng.choice([None, "0af7" * 8, rng.choice(TEXTS)]),
        service=rng.choice(TEXTS[:3] + TEXTS),
        labels={rng.choice(NAMES): rng.choice(TEXTS) for _ in range(rng.randrange(4))},
    )
    if rng.random() < 0.5:
        return avro_event(rng.choice([None, b""]), **fields)
    for place in (fields, fields["labels"]):
        if rng.random() < 0.3:
            place[rng.choice(NAMES)] = rng.choice([200, 0, -1, 1.5, 10**19, True, False, None, "a", {}])
    members = dict(rng.sample(list(fields.items()), len(fields)))
    separators = rng.choice([(",", ":"), (", ", ": "), ("\n,\t", " :\r")])
    return json.dumps(members, ensure_ascii=False, separators=separators).encode()


def mutated_values(seed, count):
    rng = random.Random(seed)
    values = [random_value(rng) for _ in range(count)]
    for _ in range(2):
        values = [mutate(rng, value) if rng.random() < 0.5 else value for value in values]
    return values


@given(st.lists(st.tuples(st.sampled_from([b"", b"{", avro_event()[:10], avro_event()[:24]]), st.binary())))
def test_both_decoders_agree_on_any_bytes(parts):
    assert_agree([head + rest for head, rest in parts], SETTINGS[1])


@pytest.mark.parametrize("seed", range(len(SETTINGS)))
def test_both_decoders_agree_on_valid_and_damaged_records(seed):
    fast, plain = assert_agree(mutated_values(seed, 5000), SETTINGS[seed])
    assert len(fast.rejects) > 500
    assert len(rows_of(fast)) + fast.excluded > 500
    assert sorted(map(repr, whole_events(fast))) == sorted(map(repr, whole_events(plain)))


def test_both_decoders_agree_on_every_change_of_one_byte():
    fields = {"trace_id": "t", "service": "é東🙂", "labels": {"zone": "a", "host": "b"}}
    for value in (avro_event(**fields), json_event(**fields)):
        changed = [value[:at] + scrap + value[at + 1 :] for at in range(len(value)) for scrap in SCRAPS]
        assert_agree([value, *changed, *(value[:at] for at in range(len(value)))], SETTINGS[1])


def test_the_compiled_walk_is_as_strict_about_utf8():
    edges = [0x7F, 0x80, 0x8F, 0x90, 0x9F, 0xA0, 0xBF, 0xC0]
    texts = [
        bytes([lead, second, *rest])
        for lead in range(0x80, 0x100)
        for second in edges
        for rest in (b"aa", b"\x80a", b"\x80\xbf")
    ]
    assert_agree([avro_event(trace_id="????").replace(b"????", text) for text in texts], Settings())


def test_usual_events_need_the_plain_decoder_only_once_a_series(plain_reads):
    fields = {"trace_id": "0af7" * 8, "labels": {"host": "东", "zone": "eu", "url": "u" * 99}}
    values = [avro_event(), avro_event(**fields), avro_event(b"", **fields), json_event(**fields)]
    values += [json_event(labels={"status": 200}, ok=True, size=-3), json_event().replace(b" ", b"")]
    values += [json.dumps(event(**fields), indent=2, ensure_ascii=False).encode()]
    decoded = Decoder(Settings(group_by="zone")).decode(records_of(values * 2), NOW_MS)
    assert len(rows_of(decoded)) == 2 * len(values)
    assert plain_reads == [0, 1]


def test_json_numbers_come_out_exactly_as_python_reads_them(plain_reads):
    rng = random.Random(1)
    usual = [repr(rng.lognormvariate(3, 3)) for _ in range(20_000)]
    # The nearest that 18 digits come to halfway between two floats, and true ties.
    hard = [f"{(Decimal(x) + Decimal(np.nextafter(x, np.inf))) / 2:.17e}" for x in map(float, usual[:5000])]
    hard += [f"{2**52 + n}.5" for n in range(9)] + [str(2**53 + n) for n in range(9)]
    hard += [
        "0",
        "0.0",
        "0e5",
        "1E+2",
        "1e-22",
        "1e-23",
        "5e-324",
        "1e308",
        "9" * 18,
        "9" * 19,
        "0." + "0" * 40 + "1",
    ]
    numbers = usual + hard
    values = [
        f'{{"timestamp":{n},"service":"a","latency_ms":{text}}}'.encode() for n, text in enumerate(numbers)
    ]
    decoded = Decoder(Settings()).decode(records_of(values), NOW_MS)
    assert [latency_ms for _, latency_ms, _ in rows_of(decoded)] == list(map(float, numbers))
    assert len(plain_reads) < 100


def test_keys_that_collide_stay_apart(monkeypatch):
    monkeypatch.setattr(key_table, "FEW_KEYS", 8)
    splits = [
        ("ab", "c"),
        ("a", "bc"),
        ("abc", ""),
        ("a\0", "bc"),
        ("x" * 32, "x"),
        ("x" * 16, "x" * 17),
        ("x" * 33, ""),
    ]
    values = [avro_event(service=service, labels={"zone": zone}) for service, zone in splits]
    for _ in range(20):  # each table has its own seed
        assert_agree(values * 2, Settings(group_by="zone"))


def test_the_walks_never_read_past_the_buffer():
    size = 2 * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), np.uint8)
    no_access = 0
    assert (
        ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + size), mmap.PAGESIZE, no_access) == 0
    )
    decoder = Decoder(SETTINGS[1])
    for number, value in enumerate(mutated_values(9, 1500)):
        records = records_of([value, b"1" * (number % 3 * 32)])
        guarded = memory[size - len(records.buffer) : size]
        guarded[:] = records.buffer
        decoded = decoder.decode(replace(records, buffer=guarded), NOW_MS)
        assert len(rows_of(decoded)) + decoded.excluded + len(decoded.rejects) == 2
