import io
import json
import subprocess
from base64 import b64encode
from pathlib import Path

import avro.io
import numpy as np
import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import SerializationContext
from hypothesis import given
from hypothesis import strategies as st

from tailwatch.config.settings import RollupSettings, Settings
from tailwatch.core.windows.block import Block
from tailwatch.core.windows.digest_records import digest_tables
from tailwatch.core.windows.tier import ClosedInterval
from tailwatch.digest import Digests, Shape, TDigest
from tailwatch.formats.avro_schemas import load_schema
from tailwatch.model.columns import Event
from tailwatch.model.series import Series
from tailwatch.outputs.avro_datums import encode_event
from tailwatch.outputs.avro_digests import encode_digests
from tailwatch.outputs.encodings import OutputReader, OutputWriter
from tests.outputs.samples import RECORDS, digest_record
from tests.support.maven import classpath
from tests.support.programs import REPOSITORY, require
from tests.support.registry import MockRegistry

AVRO, JSON = OutputWriter(Settings()), OutputWriter(Settings(output_format="json"))
READER = OutputReader(Settings())
FIXTURES = REPOSITORY / "tests" / "fixtures" / "v1"

LONGS = st.integers(-(2**63), 2**63 - 1)
DOUBLES = st.floats(allow_nan=False)
TEXT = st.text("aé\0😀", max_size=80)
LABELS = st.dictionaries(TEXT, TEXT, max_size=3)


def reference_datum(schema_name, record):
    buffer = io.BytesIO()
    avro.io.DatumWriter(load_schema(schema_name).definition).write(record, avro.io.BinaryEncoder(buffer))
    return buffer.getvalue()


LATENCIES = st.lists(st.floats(0, 1e300), min_size=1, max_size=70)
ROWS = st.tuples(
    TEXT, LABELS, st.sampled_from([1, 1, 300]), LATENCIES, st.sampled_from([(), (5.0,), (0.5, 1e9)])
)


@given(TEXT, LONGS, st.booleans(), st.lists(ROWS, min_size=1, max_size=3))
def test_digest_records_are_written_as_the_avro_package_writes_them(origin, start_ms, late, rows):
    series = [Series.of(service, labels, labels) for service, labels, *_ in rows]
    digests = Digests.concatenate(
        [
            Digests.from_values(values, [0] * len(values), 1, Shape(), [cuts], np.full(len(values), weight))
            for *_, weight, values, cuts in rows
        ]
    )
    block = Block(series, digests, np.arange(len(rows)))
    (table,) = digest_tables(ClosedInterval("window", start_ms, 1, late, block), origin)
    records = list(table.records())
    assert encode_digests(b"", table) == [reference_datum("digest", record) for record in records]
    assert [record["over"] for record in records] == [
        [{"threshold_ms": cut, "count": weight * sum(value > cut for value in values)} for cut in cuts]
        for *_, weight, values, cuts in rows
    ]


FIGURES = DOUBLES.map(lambda number: number + 0.0)  # a status may give -0.0 as 0.0, which it equals
VERDICTS = st.fixed_dictionaries(
    {
        **dict.fromkeys(("objective", "state"), TEXT),
        **dict.fromkeys(("labels", "extra_labels"), LABELS),
        **dict.fromkeys(("quantile", "threshold_ms"), FIGURES),
        **dict.fromkeys(("last_seen", "count", "slow_count", "failed_count", "min_samples"), LONGS),
        **dict.fromkeys(
            ("budget_remaining", "budget_remaining_min", "burn_rate", "target"), st.none() | FIGURES
        ),
        "firing": st.lists(TEXT, max_size=2),
        "estimated": st.booleans(),
        "description": st.none() | TEXT,
    }
)


@given(TEXT, LONGS, st.lists(VERDICTS, max_size=3))
def test_a_status_is_written_as_the_avro_package_writes_it(service, at_ms, verdicts):
    status = RECORDS["status"] | {"service": service, "at": at_ms, "verdicts": verdicts}
    expected = load_schema("status").header + reference_datum("status", status)
    assert AVRO.encode("status", "topic", status) == expected


@given(st.builds(Event, LONGS, DOUBLES, st.none() | TEXT, TEXT, LABELS))
def test_an_event_is_written_as_the_avro_package_writes_it(event):
    assert encode_event(b"", event) == reference_datum("event", event._asdict())


@pytest.mark.parametrize("writer", [AVRO, JSON], ids=["avro", "json"])
@pytest.mark.parametrize("name", RECORDS)
def test_every_record_is_read_back_unchanged(writer, name):
    assert READER.decode(name, writer.encode(name, "topic", RECORDS[name])) == RECORDS[name]


def test_json_has_iso_times_and_names_the_tier():
    def document(writer, topic):
        return json.loads(writer.encode("digest", topic, RECORDS["digest"]))

    window = document(JSON, "tailwatch.digests")
    assert (window["type"], window["start"], window["quantiles"]["0.999"]) == (
        "window",
        "2026-01-05T10:00:00Z",
        900,
    )
    assert document(JSON, "tailwatch.rollups")["type"] == "rollup"
    job = OutputWriter(RollupSettings(prefix="daily", sources=["hours"], output_format="json"))
    assert document(job, "daily")["type"] == "rollup"


@pytest.mark.parametrize(
    "file",
    [
        "digest.avro",
        "digest.json",
        "alert.avro",
        "alert.json",
        "dead-letter.avro",
        "dead-letter.json",
        "status.avro",
    ],
)
def test_records_of_version_1_stay_readable(file):
    name = Path(file).stem
    value = (FIXTURES / f"output-{file}").read_bytes()
    record = READER.status(value, {}) if name == "status" else READER.decode(name, value)
    expected = dict(RECORDS[name])
    if name == "digest":
        del expected["digest"]
        assert TDigest.from_bytes(record["digest"]).centroids()[0].tolist() == [1, 2, 900]
    assert {field: record[field] for field in expected} == expected


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (b"", "neither Avro nor JSON"),
        (AVRO.encode("digest", "topic", digest_record())[:-5], "cut short"),
        (AVRO.encode("alert", "topic", RECORDS["alert"]), "not that of digest.avsc"),
        (b"\0\0\0\0\7abc", "set registry.url"),
        (b'{"start": ', "malformed"),
        (b'{"service": "a"}', "has no 'start'"),
        (JSON.encode("digest", "topic", digest_record(count="many")), "wrong type"),
    ],
    ids=lambda part: part if isinstance(part, str) else "",
)
def test_a_bad_record_raises_an_error_that_names_the_cause(value, cause):
    with pytest.raises(ValueError, match=cause):
        READER.decode("digest", value)


def test_with_a_registry_outputs_are_framed_for_confluents_deserializer_even_in_an_outage():
    topics = {
        "digest": "tailwatch.rollups",
        "alert": "tailwatch.alerts",
        "dead-letter": "tailwatch.dead-letters",
    }
    with MockRegistry() as registry:
        settings = Settings(registry={"url": registry.url})
        writer = OutputWriter(settings)
        writer.register()
        registry.failure = "drop"
        values = {name: writer.encode(name, topic, RECORDS[name]) for name, topic in topics.items()}
        assert writer.encode("status", "tailwatch.status", RECORDS["status"]).startswith(b"\xc3\x01")
        registry.failure = None

        assert {f"{topic}-value" for topic in topics.values()} < registry.subjects.keys()
        deserialize = AvroDeserializer(SchemaRegistryClient({"url": registry.url}))
        for name, value in values.items():
            assert deserialize(value, SerializationContext(topics[name], "value")) == RECORDS[name]
            assert OutputReader(settings).decode(name, value) == RECORDS[name]


def test_javas_avro_reads_every_output():
    lines = [
        f"{REPOSITORY / 'schemas' / name}.avsc\t{b64encode(AVRO.encode(name, 'topic', record)).decode()}"
        for name, record in RECORDS.items()
    ]
    program = Path(__file__).with_name("AvroToJson.java")
    command = [require("java"), "-cp", classpath("org.apache.avro:avro:1.12.2"), program]
    printed = subprocess.check_output(command, input="\n".join(lines).encode())
    # Java prints bytes as Latin-1 text.
    expected = json.loads(json.dumps([*RECORDS.values()], default=lambda data: data.decode("latin-1")))
    assert [json.loads(line) for line in printed.splitlines()] == expected
