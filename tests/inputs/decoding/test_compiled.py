"""The compiled decoder against the plain one."""

import json
import logging
import random
from collections import Counter
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData
from opentelemetry.trace import SpanKind

from benchmarks.decoding import DECODED, add_schemas, batch_of, settings_of
from tailwatch.config.settings import Settings
from tailwatch.inputs.decoding import Decoder
from tailwatch.inputs.decoding.otlp import SpanReader
from tailwatch.inputs.decoding.plans import portions
from tailwatch.model.validity import MAX_RECORD_EVENTS
from tailwatch.native import key_table
from tailwatch.runtime.wall_clock import now_ms
from tests.fuzz.cases import WRITERS
from tests.fuzz.decoders import assert_agree, check_decoders, guard_pages
from tests.fuzz.formats import message_field, varint
from tests.inputs.decoding.samples import (
    EXTREME_VARINTS,
    NOW_MS,
    SCRAPS,
    avro_event,
    event,
    json_event,
    records_of,
    rows_of,
    whole_events,
)
from tests.inputs.decoding.spans import as_proto, span
from tests.inputs.test_presets import LINES
from tests.support.registry import MockRegistry


@pytest.fixture(scope="module")
def registry():
    with MockRegistry() as server:
        add_schemas(server)
        yield server


def slow_path_of(values, keys=None, schema_ids=None, **given):
    """Once both decoders have agreed on them."""
    settings = Settings(**given)
    with guard_pages():
        decoder = Decoder(settings)
        assert_agree(decoder, Decoder(settings, compiled=False), records_of(values, keys, schema_ids))
    return decoder.slow_path


@pytest.mark.parametrize("kind", WRITERS)
def test_both_decoders_agree_on_any_plan_and_on_damaged_records(kind, tmp_path, registry):
    counts = sum((check_decoders(kind, seed, tmp_path, registry) for seed in range(20)), Counter())
    assert 0.1 < counts["compiled"] / counts["records"] < 0.9


@given(
    st.lists(st.tuples(st.sampled_from([b"", b"{", b"\n", avro_event()[:24]]), st.binary())), st.booleans()
)
def test_both_decoders_agree_on_any_bytes(parts, are_spans):
    slow_path_of([head + rest for head, rest in parts], input={"format": "otlp" if are_spans else "auto"})


def test_both_decoders_agree_on_every_change_of_one_byte():
    fields = {"trace_id": "t", "service": "é東🙂", "labels": {"zone": "a", "host": "\n"}}
    for value in (avro_event(**fields), json_event(**fields)):
        changed = [value[:at] + scrap + value[at + 1 :] for at in range(len(value)) for scrap in SCRAPS]
        slow_path_of([value, *changed, *(value[:at] for at in range(len(value)))], group_by="zone")


@pytest.mark.parametrize("input_format", ["auto", "otlp"])
def test_both_decoders_agree_on_an_extreme_varint_at_any_place(input_format):
    labels = {"zone": "eu", "host": "a long name, so that there is room"}
    is_span = input_format == "otlp"
    value = as_proto(span("shop", 5, attributes=labels)) if is_span else avro_event(labels=labels)
    changed = [
        value[:at] + extreme + value[at + len(extreme) :]
        for at in range(len(value))
        for extreme in EXTREME_VARINTS
    ]
    assert slow_path_of(changed, group_by="zone", input={"format": input_format}).total() > 0


@pytest.mark.parametrize("unit", ["ms", "s"])
def test_both_decoders_read_minus_zero_as_zero(unit):
    values = [json_event(latency_ms=-0.0), avro_event(latency_ms=-0.0)]
    settings = Settings(input={"latency_unit": unit})
    for compiled in (True, False):
        decoded = Decoder(settings, compiled).decode(records_of(values), NOW_MS)
        assert [repr(event.latency_ms) for event in whole_events(decoded)] == ["0.0", "0.0"]


@pytest.mark.parametrize("name", DECODED)
def test_no_record_of_a_benchmark_load_takes_the_slow_path(name, registry):
    load = DECODED[name]
    settings, records = settings_of(load, registry.url), batch_of(load, 0)
    decoder = Decoder(settings)
    ours, reference = (one.decode(records, now_ms()) for one in (decoder, Decoder(settings, compiled=False)))
    assert (rows_of(ours), ours.excluded, ours.rejects) == (rows_of(reference), reference.excluded, [])
    assert not decoder.slow_path


@pytest.mark.parametrize("case", [case for case in LINES if not case.startswith("otlp")])
def test_a_presets_records_take_the_compiled_path(case):
    line = LINES[case](200)
    value = (line if isinstance(line, str) else json.dumps(line)).encode()
    assert not slow_path_of([value], group_by="route", input={"preset": case.split()[0]})


def test_a_thousand_paths_of_one_route_need_the_plain_decoder_once(plain_reads):
    values = [json_event(url=f"/users/{n}/orders?page={n}", labels={"user": str(n)}) for n in range(1000)]
    values += [json_event(url=f"GET /teams/t{n} HTTP/1.1") for n in range(1000)]
    settings = Settings(group_by="route", input={"route_field": "url", "routes": ["/teams/{name}"]})
    routes = Counter(
        series.labels for *_, series in rows_of(Decoder(settings).decode(records_of(values), NOW_MS))
    )
    assert routes == {(("route", "/users/{id}/orders"),): 1000, (("route", "/teams/{name}"),): 1000}
    assert sorted(plain_reads) == [0, 1000]


def test_evidence_for_one_span_reads_only_that_span(monkeypatch):
    load, sizes, read = DECODED["spans"], [], SpanReader.parts
    monkeypatch.setattr(SpanReader, "parts", lambda *call: sizes.append(len(call[1])) or read(*call))
    (events,) = Decoder(settings_of(load, None)).decode(batch_of(load, 0), now_ms()).events
    sizes.clear()
    whole = events.event(321)
    assert (whole.latency_ms, len(whole.trace_id)) == (events.latency_ms[321], 32)
    assert {"host.name", "http.request.method"} <= whole.labels.keys()
    assert 0 < sum(sizes) < 600


def reversed_fields(message):
    """As the Collector writes a message: its last field first."""
    written = []
    for field, value in reversed(message.ListFields()):
        if field.message_type:
            written += [
                message_field(field.number, reversed_fields(one))
                for one in (value if field.is_repeated else [value])
            ]
        else:
            written.append(type(message)(**{field.name: value}).SerializeToString())
    return b"".join(written)


def test_spans_are_compiled_whatever_the_order_of_their_fields():
    load = DECODED["spans"]
    usual = batch_of(load, 0).value(0)
    backwards = reversed_fields(TracesData.FromString(usual))
    assert backwards != usual
    decoder = Decoder(
        Settings(group_by="route,host.name", input={"preset": "otlp", "route_field": "url.path"})
    )
    one, other = (decoder.decode(records_of([value]), now_ms()) for value in (usual, backwards))
    assert len(rows_of(one)) == 500
    assert (rows_of(one), one.events[0].event(77)) == (rows_of(other), other.events[0].event(77))
    assert not decoder.slow_path


@pytest.mark.parametrize("is_reversed", [False, True])
def test_both_decoders_agree_on_every_change_of_one_bit_among_attributes(is_reversed):
    attributes = {
        "a": "text",
        "size": 300,
        "zone": "eu",
        "list": [1, 2],
        "ok": True,
        "ms": 0.5,
        "b": "x" * 125,
    }
    value = as_proto(span("shop", 5, attributes=attributes))
    value = reversed_fields(TracesData.FromString(value)) if is_reversed else value
    changed = [
        value[:at] + bytes([code ^ 1 << bit]) + value[at + 1 :]
        for at, code in enumerate(value)
        for bit in range(8)
    ]
    settings = {"group_by": "zone", "input": {"format": "otlp"}}
    assert not slow_path_of([value], **settings)
    assert 0 < slow_path_of(changed, **settings).total() < len(changed) / 2


@pytest.mark.parametrize("in_header", [False, True])
def test_each_message_of_a_registered_protobuf_schema_has_its_own_plan(registry, in_header):
    text = """syntax = "proto3";
        message First { int64 timestamp = 1; int64 latency_ms = 2; string service = 3; }
        message Second { int64 latency_ms = 1; int64 timestamp = 2; string service = 3; }"""
    frame, service = registry.add("two", text, schemaType="PROTOBUF"), message_field(3, b"shop")
    first, second = b"\x08" + varint(NOW_MS) + b"\x10\7" + service, b"\x08\7\x10" + varint(NOW_MS) + service
    pairs = [(frame + b"\0", first), (frame + b"\2\2", second), (frame + b"\2\0", first)] * 2
    values = [datum if in_header else prefix + datum for prefix, datum in pairs]
    headers = {row: prefix for row, (prefix, _) in enumerate(pairs) if in_header}
    assert not slow_path_of(values, None, headers, registry={"url": registry.url})


@pytest.mark.parametrize("unit", ["ms", "s", "ns"])
def test_numbers_come_out_exactly_as_python_reads_them(unit):
    rng = random.Random(1)
    usual = [repr(rng.lognormvariate(3, 2)) for _ in range(3000)]
    # The nearest that 18 digits come to halfway between two floats, and true ties.
    hard = [f"{(Decimal(x) + Decimal(np.nextafter(x, np.inf))) / 2:.17e}" for x in map(float, usual[:1000])]
    hard += [f"{2**52 + n}.5" for n in range(9)] + [str(2**53 + n) for n in range(9)]
    hard += ["0", "0.0", "0e5", "1.1", "1E+2", "1e-22", "1e-23", "5e-324", "9" * 19, "0." + "0" * 40 + "1"]
    values = [
        f'{{"timestamp":{n},"service":"a","latency_ms":{text}}}'.encode()
        for n, text in enumerate(usual + hard)
    ]
    assert slow_path_of(values, input={"latency_unit": unit}).total() < 50


def test_local_times_are_compiled_except_in_the_hours_that_clocks_skip_and_repeat():
    days = ("2025-03-30", "2025-10-26")
    values = [
        json_event(timestamp=f"{day} 0{hour}:{rest}")
        for day in days
        for hour in "123"
        for rest in ("00:00", "59:59.999")
    ]
    assert slow_path_of(values, input={"time_zone": "Europe/Paris"}) == {"time": 4}


def test_a_record_of_too_many_events_is_left_for_the_plain_decoder_to_refuse():
    one = json.dumps(event()).encode()
    assert slow_path_of([b"[%b]" % b",".join([one] * (MAX_RECORD_EVENTS + 1))]) == {"invalid": 1}


def test_keys_that_collide_stay_apart(monkeypatch):
    monkeypatch.setattr(key_table, "FEW_KEYS", 8)
    splits = [("ab", "c"), ("a", "bc"), ("abc", ""), ("a\0", "bc"), ("x" * 32, "x"), ("x" * 16, "x" * 17)]
    values = [avro_event(service=service, labels={"zone": zone}) for service, zone in splits]
    for _ in range(20):  # each table has its own seed
        assert not slow_path_of(values * 2, group_by="zone")


@pytest.mark.parametrize("encode", [avro_event, json_event])
def test_keys_that_wait_to_be_looked_up_keep_their_events(encode):
    """They wait once the table is large. New ones, repeats and overlong ones then come in any order."""
    numbers = [number for first in range(3000) for number in (first, first, first * 7 % (first + 1))]
    labels = [{"zone": str(number) * (1 if number % 500 else 9000)} for number in numbers]
    values = [encode(service=f"s{len(one['zone']) % 5}", labels=one) for one in labels]
    settings = Settings(group_by="zone")
    decoded = assert_agree(Decoder(settings), Decoder(settings, compiled=False), records_of(values))
    assert sum(map(len, decoded.events)) == sum(number % 500 > 0 for number in numbers)


def test_a_large_batch_is_read_in_portions(monkeypatch):
    monkeypatch.setattr(portions, "PORTION_BYTES", 1000)
    values = [None, *(json.dumps([event(latency_ms=n)] * 2).encode() for n in range(30)), avro_event()]
    keys = [b"key %d" % (n % 3) for n in range(len(values))]
    assert slow_path_of(values, keys, input={"service_field": "kafka:key"}) == {"invalid": 1}


def test_slow_records_are_counted_by_reason_and_logged_once(caplog):
    slow = {
        "format": b"\xef\xbb\xbf" + json_event(),
        "structure": json_event()[:-1] + b',"service":"again"}',
        "time": json_event(timestamp="Jan 5, 2026 @ 10:00:00.000"),
        "latency": json_event(latency_ms="PT1S"),
        "naming": json_event(labels={"why": "x" * 9000}),
        "invalid": json_event(latency_ms=-1),
    }
    decoder = Decoder(Settings(input={"exclude": "why=canary"}))
    records = records_of([*slow.values(), *[slow["time"]] * 94, *[json_event()] * 300])
    with caplog.at_level(logging.INFO):
        for _ in range(3):
            decoder.decode(records, NOW_MS)
            assert decoder.take_counts() == (400, dict.fromkeys(slow, 1) | {"time": 95})
    (line,) = caplog.messages
    assert line.startswith("25.0% of 400 records took the slow path: 95 because the time is spelled")


def test_more_keys_than_can_be_remembered_count_as_slow(monkeypatch):
    monkeypatch.setattr(key_table, "FEW_KEYS", 16)
    monkeypatch.setattr(key_table, "MANY_KEYS", 16)
    decoder = Decoder(Settings(input={"service_field": "service~^(.)"}))
    for batch in range(3):
        decoder.take_counts()
        decoder.decode(records_of([json_event(service=f"a{batch}-{n}") for n in range(20)]), NOW_MS)
    assert decoder.take_counts() == (20, {"naming": 20})


def test_no_name_is_found_inside_a_value_that_the_plan_has_no_names_for():
    names = [letter * size for letter in "abcdefghijklmnopqrstuvwxyz" for size in range(1, 9)]
    values = [json.dumps({"events": {name: 1}}).encode() for name in names]
    settings = Settings(input={"events_field": "events"})
    with guard_pages():
        decoded = assert_agree(Decoder(settings), Decoder(settings, compiled=False), records_of(values))
    assert len(decoded.rejects) == len(names)


def test_a_datum_that_starts_with_zeros_is_not_taken_for_a_hole_in_a_log(registry):
    types = {"latency_ms": "double", "timestamp": "long", "service": "string"}
    fields = [{"name": name, "type": kind} for name, kind in types.items()]
    schema_id = registry.add("avro", {"type": "record", "name": "Request", "fields": fields})
    records = records_of([bytes(8) + varint(2 * NOW_MS) + b"\2a"], None, {0: schema_id})
    settings = Settings(registry={"url": registry.url})
    decoded = assert_agree(Decoder(settings), Decoder(settings, compiled=False), records)
    assert [(time_ms, latency_ms) for time_ms, latency_ms, _ in rows_of(decoded)] == [(NOW_MS, 0)]


def test_a_line_that_does_not_match_is_rejected_even_where_the_others_are_left_out():
    given = {"line_pattern": r"(?P<timestamp>\d+) (?P<latency_ms>\d+)", "service_field": "kafka:key"}
    values, keys = [b"%d 5" % NOW_MS, b"other"], [b"probe"] * 2
    assert slow_path_of(values, keys, input=given | {"exclude": "service=probe"}) == {"invalid": 1}


@pytest.mark.parametrize(
    ("noise", "text"),
    [
        ("(?:a|aa)*c|a*", b"a" * 200),  # countless ways to fail
        ("(?:ab|c)*", b"ab" * 20_000),  # more choices than the stack holds
        ("(?:a|bc){0,900}", b"a"),  # more code than is worth building
    ],
    ids=["tries", "stack", "size"],
)
def test_a_line_past_a_limit_of_its_matcher_is_still_read(noise, text):
    given = {"line_pattern": rf"^(?:{noise}) (?P<timestamp>\d+) (?P<latency_ms>\d+)", "default_service": "a"}
    decoder = Decoder(Settings(input=given))
    decoded = decoder.decode(records_of([text + b" %d 5" % NOW_MS]), NOW_MS)
    assert [row[:2] for row in rows_of(decoded)] == [(NOW_MS, 5)]
    assert decoder.slow_path.total() == 1


def test_lines_that_lack_their_last_field_are_rejected_as_one_flood():
    line_format = (
        '$remote_addr - $remote_user [$time_local] "$request" $status "$http_user_agent" $request_time'
    )
    line = b'192.0.2.7 - - [05/Jan/2026:10:00:01 +0000] "GET /a/rather/long/path?with=a+query HTTP/1.1" 200 '
    line += b'"Mozilla/5.0 (X11; Linux x86_64) Gecko/20100101 Firefox/128.0"'
    settings = Settings(input={"line_format": line_format, "default_service": "a"})
    decoded = Decoder(settings, gathers_floods=True).decode(records_of([line] * 100), NOW_MS)
    assert (len(decoded.rejects), [len(flood.rows) for flood in decoded.floods]) == (1, [99])


def test_a_group_named_labels_fills_no_cell():
    given = {"line_pattern": r"(?P<timestamp>\d+) (?P<latency_ms>\d+) (?P<labels>.*)", "default_service": "a"}
    with guard_pages(at_start=True):
        assert not slow_path_of([b"%d 5 x" % NOW_MS], group_by="zone", input=given)


def test_paths_share_a_key_only_if_they_share_a_route():
    rng = random.Random(0)
    parts = [
        "",
        "7",
        "42",
        "a",
        "v1",
        "1v",
        "a-b",
        "A",
        *(one * size for one in "a7z" for size in (15, 16, 29, 32)),
    ]
    paths = ["/" + "/".join(rng.choices(parts, k=rng.randint(1, 4))) for _ in range(3000)]
    values = [json_event(url=path + rng.choice(["", "", "?7", "#a/7"])) for path in paths]
    settings = Settings(group_by="route", input={"route_field": "url"})
    fast = Decoder(settings)
    assert_agree(fast, Decoder(settings, compiled=False), records_of(values))
    assert not fast.slow_path


def test_a_span_whose_attribute_is_bytes_gets_its_own_resources_value():
    def record(service):
        data = TracesData.FromString(as_proto(span(service, 20, SpanKind.SERVER)))
        attribute = data.resource_spans[0].scope_spans[0].spans[0].attributes.add(key="service.name")
        attribute.value.bytes_value = b"x"
        return data.SerializeToString()

    decoded = Decoder(Settings(input={"format": "otlp"})).decode(records_of([*map(record, "ab")]), NOW_MS)
    assert sorted(series.service for *_, series in rows_of(decoded)) == ["a", "b"]
