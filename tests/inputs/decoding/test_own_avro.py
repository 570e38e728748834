"""A user's own Avro records. Apache's `avro` package writes them."""

import io
import json
import random
from datetime import UTC, datetime

import avro.io
import avro.schema
import fastavro
import pytest

from tailwatch.model.errors import TailwatchError
from tailwatch.model.series import Series
from tests.inputs.decoding.samples import (
    NOW_MS,
    avro_event,
    decode,
    event,
    mutate,
    reasons,
    record_schema,
    rows_of,
)

REQUEST = record_schema(
    "Request",
    at={"type": "long", "logicalType": "timestamp-micros"},
    app={"type": "enum", "name": "App", "symbols": ["cart", "ads"]},
    http=["null", record_schema("Http", took="int", zone="string")],
    price={"type": "bytes", "logicalType": "decimal", "precision": 9},
    hops={"type": "array", "items": {"type": "map", "values": "null"}},
)
MAPPING = {
    "service_field": "app",
    "time_field": "at",
    "latency_field": "http.took",
    "label": "zone=http.zone",
}
HUGE = b"\xfe" + b"\xff" * 7 + b"\x7f"


def request(**fields):
    schema = avro.schema.parse(json.dumps(REQUEST).replace("decimal", "unconverted"))
    record = {
        "at": datetime.fromtimestamp(NOW_MS / 1000, UTC),
        "app": "ads",
        "http": {"took": 4, "zone": "eu"},
    }
    buffer = io.BytesIO()
    avro.io.DatumWriter(schema).write(
        record | {"price": b"\1", "hops": []} | fields, avro.io.BinaryEncoder(buffer)
    )
    return buffer.getvalue()


@pytest.fixture
def decode_own(tmp_path):
    def decode_with(values, schema=REQUEST):
        path = tmp_path / "request.avsc"
        path.write_text(json.dumps(schema))
        return decode(values, group_by="zone", input={"schema_file": path, **MAPPING})

    return decode_with


pytestmark = pytest.mark.filterwarnings("ignore::avro.errors.IgnoredLogicalType")


def test_records_are_read_bare_or_under_their_fingerprint_beside_our_own(decode_own):
    header = b"\xc3\x01" + avro.schema.parse(json.dumps(REQUEST)).fingerprint()
    decoded = decode_own([request(), header + request(), avro_event(), request(http=None)])
    theirs = (NOW_MS, 4, Series("ads", (("zone", "eu"),)))
    assert rows_of(decoded) == [theirs, theirs, (NOW_MS, 12.5, Series("checkout"))]
    assert reasons(decoded) == ["bad_latency"]


def test_huge_lengths_counts_and_decimals_are_answered_at_once(decode_own):
    before_price = request()[:-3]
    hostile = [
        before_price + HUGE,
        before_price + b"\x01",
        before_price + b"\0" + HUGE,
        before_price + b"\0\2" + HUGE,
    ]
    decoded = decode_own([*hostile, b"\xff" * 1_000_000, request(price=b"\x7f" * 3_000_000)])
    assert reasons(decoded) == ["unreadable"] * 5
    assert len(rows_of(decoded)) == 1


def test_damaged_records_are_each_read_or_rejected(decode_own):
    rng, value = random.Random(0), request(hops=[{"a": None}, {}])
    decoded = decode_own([mutate(rng, mutate(rng, value)) for _ in range(4000)])
    assert len(rows_of(decoded)) + len(decoded.rejects) == 4000


def write(schema, datum):
    buffer = io.BytesIO()
    without_logic = json.loads(json.dumps(schema).replace("logicalType", "unconverted"))
    fastavro.schemaless_writer(buffer, without_logic, datum)
    return buffer.getvalue()


@pytest.mark.parametrize("is_local", [False, True])
@pytest.mark.parametrize(("unit", "per_ms"), [("millis", 1), ("micros", 10**3), ("nanos", 10**6)])
def test_logical_times_and_decimals_bring_their_own_scale(tmp_path, is_local, unit, per_ms):
    time = {"type": "long", "logicalType": f"{'local-' * is_local}timestamp-{unit}"}
    took = {"type": "fixed", "name": "D", "size": 3, "logicalType": "decimal", "precision": 6, "scale": 4}
    schema = record_schema("R", timestamp=["null", time], latency_ms=took, service="string", unused=time)
    (tmp_path / "r.avsc").write_text(json.dumps(schema))
    written = (NOW_MS + 3_600_000 * is_local) * per_ms
    value = write(schema, event(timestamp=written, latency_ms=(11_000).to_bytes(3), unused=2**63 - 1))
    given = {"schema_file": tmp_path / "r.avsc", "time_zone": "Europe/Paris", "latency_unit": "s"}
    assert rows_of(decode([value], input=given)) == [(NOW_MS, 1100, Series("checkout"))]


def test_a_union_at_the_top_holds_requests_among_other_records(tmp_path):
    common = {"timestamp": "long", "service": "string", "latency_ms": "double"}
    union = [
        record_schema("Http", origin=record_schema("Origin", host="string"), **common),
        record_schema("Start", origin="Origin", kind="string"),
        record_schema("Rpc", method="string", origin="Origin", **common),
    ]
    (tmp_path / "u.avsc").write_text(json.dumps(union))
    fields = event(origin={"host": "h?"}, kind="start", method="Pay")
    values = [write(union, (name, fields)).replace(b"h?", b"h\xff") for name in ("Http", "Start", "Rpc")]
    decoded = decode(values, input={"schema_file": tmp_path / "u.avsc", "exclude": "kind=start"})
    assert (rows_of(decoded), decoded.excluded) == ([(NOW_MS, 12.5, Series("checkout"))] * 2, 1)


def doubling(depth):
    return (
        record_schema(f"R{depth}", a=doubling(depth - 1), b=f"R{depth - 1}") if depth else record_schema("R0")
    )


@pytest.mark.parametrize(
    ("schema", "why"),
    [
        (record_schema("R", a={"type": "array", "items": "null"}), "take no bytes"),
        (record_schema("R", a={"type": "array", "items": record_schema("Empty")}), "take no bytes"),
        (
            record_schema("R", a={"type": "array", "items": {"type": "fixed", "name": "F", "size": 0}}),
            "no bytes",
        ),
        (doubling(40), "take no bytes"),
        (record_schema("R", next=["null", "R"]), "contains itself"),
        (record_schema("R", a="Missing"), "Missing"),
        ("string", "not a record"),
    ],
)
def test_a_schema_whose_records_could_stall_or_crash_the_reader_is_refused(decode_own, schema, why):
    with pytest.raises(TailwatchError, match=f"request.avsc: .*{why}"):
        decode_own([], schema)


def test_a_missing_schema_file_is_named(tmp_path):
    with pytest.raises(TailwatchError, match=r"cannot read .*gone\.avsc"):
        decode([], input={"schema_file": tmp_path / "gone.avsc"})
