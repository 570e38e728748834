"""For each kind of input: random settings, and a function that writes a record for them."""

import json
import random
import struct

from google.protobuf.descriptor_pb2 import FileDescriptorSet

from tailwatch.formats.avro_schemas import load_schema
from tailwatch.formats.writer_schema import WriterSchema
from tests.fuzz.formats import AvroWriter, JsonWriter, ProtobufWriter, encoded, message_field, varint, zigzag
from tests.fuzz.shapes import (
    KEYS,
    TRACE_STATES,
    Shape,
    leaf,
    leaf_value,
    random_keys,
    random_mapping,
    random_naming,
    random_path,
    random_shape,
    random_text,
    random_time_ns,
)
from tests.inputs.test_line_formats import FORMATS
from tests.inputs.test_presets import LINES


def own_events(rng, _folder, _registry):
    settings, writer = random_naming(rng, lambda: rng.choice(KEYS[:9]), "url"), AvroWriter(rng, {})

    def write():
        latency_ms = rng.choice(
            [rng.lognormvariate(0, 6)] * 20 + [0.0, -0.0, -1.0, float("nan"), float("inf")]
        )
        labels = [writer.string(key) + writer.string(random_text(rng)) for key in random_keys(rng)]
        parts = (
            rng.choice([load_schema("event").header, b""]),
            zigzag(random_time_ns(rng) // 10**6) + struct.pack("<d", latency_ms),
            rng.choice([b"\0", b"\2" + writer.string(random_text(rng))]),
            writer.string(random_text(rng)) + writer.blocks(labels),
        )
        return b"".join(parts)

    return settings, write


def json_records(rng, _folder, registry):
    shape = random_shape(rng)
    settings = random_mapping(rng, shape)
    writer, frame = JsonWriter(random.Random(), rng, settings["input"]), b""
    path = settings["input"]["events_field"] = rng.choice([None, None, None, None, "events", "b.events"])
    if rng.random() < 0.1:
        settings["registry"], frame = {"url": registry.url}, registry.add("json", {}, schemaType="JSON")

    def above(steps):
        if not steps:
            return writer.list([writer.write(shape) for _ in range(rng.choice([1, 2, 2, 3, 0]))])
        taken = rng.randint(1, len(steps))
        members = [(".".join(steps[:taken]), above(steps[taken:]))]
        members += [(rng.choice(["other"] * 8 + [*KEYS, "app", "events"]), writer.text(random_text(rng)))]
        return writer.list([writer.object(members)] * 2) if rng.random() < 0.2 else writer.object(members)

    outlines = [rng.random()]

    def write():
        """Mostly with the same members and spacing as the record before."""
        outlines.extend([rng.random()] * (rng.random() < 0.3))
        writer.rng.seed(outlines[-1])
        is_list = path or rng.random() < 0.1
        return frame + (above(path.split(".") if path else []) if is_list else writer.write(shape))

    return settings, write


def avro_records(rng, folder, registry):
    shape = random_shape(rng)
    settings = random_mapping(rng, shape)
    writer = AvroWriter(rng, settings["input"])
    newer = Shape("record", "", {"added": leaf(rng, "name"), **shape.members})
    versions = [(one, writer.schema(one)) for one in (shape, newer)]
    if rng.random() < 0.3:
        settings["registry"] = {"url": registry.url}
        prefixes = [(registry.add("avro", schema), one) for one, schema in versions]
    else:
        is_union = rng.random() < 0.3
        text = json.dumps([schema for _, schema in versions] if is_union else versions[0][1])
        (folder / "schema").write_text(text)
        settings["input"]["schema_file"] = folder / "schema"
        branches = [(b"\0", shape), (b"\2", newer)] if is_union else [(b"", shape)]
        prefixes = [
            (head + branch, one) for head in (b"", WriterSchema(text).header) for branch, one in branches
        ]

    def write():
        prefix, one = rng.choice(prefixes)
        return prefix + writer.write(one)

    return settings, write


def protobuf_records(rng, folder, _registry):
    shape = random_shape(rng)
    settings = random_mapping(rng, shape)
    writer = ProtobufWriter(rng, settings["input"])
    (folder / "schema").write_bytes(FileDescriptorSet(file=[writer.schema(shape)]).SerializeToString())
    settings["input"]["schema_file"] = folder / "schema"
    return settings, lambda: writer.write(shape)


def spans(rng, _folder, _registry):
    names = ["service.name", "span.name", "span.status", "span.kind", "zone", "a", "a.b", "service"]
    settings = random_naming(rng, lambda: rng.choice(names), "url")
    settings["input"]["format"] = "otlp"

    order = rng.choice([1, -1])  # the Collector writes a message's last field first

    def joined(fields):
        if rng.random() < 0.02:
            fields = rng.sample([*fields, *fields[:1]], len(fields))
        return b"".join(fields[::order])

    def attributes(number):
        pairs = []
        for name in rng.sample([*names, "url", "url", "SampleRate"], rng.randrange(5)):
            text = message_field(1, encoded(random_path(rng) if name == "url" else random_text(rng)))
            others = [
                b"\x18" + varint(500),
                b"\x10\1",
                b"\x21" + struct.pack("<d", 500),
                b"",
                b"\x2a\0",
                b"\x3a\1a",
            ]
            value = joined([rng.choice([text] * 20 + others)])
            pairs.append(
                message_field(number, joined([message_field(1, encoded(name)), message_field(2, value)]))
            )
        return pairs

    def span():
        end_ns = (
            max(0, random_time_ns(rng))
            if rng.random() < 0.1
            else 1_767_607_000 * 10**9 + rng.randrange(10**11)
        )
        start_ns = rng.choice([max(0, end_ns - int(rng.lognormvariate(16, 3)))] * 50 + [0, end_ns + 1])
        fields = [message_field(1, rng.randbytes(16)), message_field(5, encoded(random_text(rng)))]
        fields += [b"\x30" + varint(rng.choice([2, 2, 2, 3, 5, 9])), *attributes(9)]
        fields += [b"\x39" + struct.pack("<Q", start_ns), b"\x41" + struct.pack("<Q", end_ns)]
        fields += [message_field(3, encoded(rng.choice(TRACE_STATES)))] * (rng.random() < 0.5)
        return joined([*fields, rng.choice([b"", b"\x7a\0", b"\x7a\2\x18\2", b"\x5a\2\x12\0"])])

    def group():
        scopes = [
            message_field(1, joined(attributes(3))) * (rng.random() < 0.1)
            + b"".join(message_field(2, span()) for _ in range(rng.randrange(3)))
            for _ in range(rng.randint(1, 2))
        ]
        listed = [message_field(rng.choice([2] * 30 + [1000]), scope) for scope in scopes]
        return joined([message_field(1, joined(attributes(1)))] * (rng.random() < 0.9) + listed)

    return settings, lambda: b"".join(message_field(1, group()) for _ in range(rng.randint(1, 2)))


def lines(rng, _folder, _registry):
    shape = Shape("record", "", {name: leaf(rng, "name", "text") for name in rng.sample(KEYS[:5], 2)})
    settings = random_mapping(rng, shape)
    given, fields = (
        settings["input"],
        [Shape("text", one.role, variant=one.variant) for one in shape.members.values()],
    )
    groups = (rng.choice(["(?P<%s>[^|]*)", "(?P<%s>[^|]+)?"]) % name for name in shape.members)
    given["line_pattern"] = rng.choice(["^", ""]) + r"\|".join(groups) + rng.choice(["$", ""])

    def line():
        return encoded("|".join(leaf_value(rng, one, given) for one in fields))

    return settings, lambda: line() + rng.choice([b""] * 9 + [b"\n", b"\r\n", b"\r", b"\n\n", b"\n" + line()])


def patterns(rng, _folder, _registry):
    """Choices, repeats and groups at random. What the groups capture makes the series."""
    names = ["service", "a", "b"]

    def part(depth):
        if depth > 2 or rng.random() < 0.6:
            one = rng.choice(
                ["a", "b", " ", ".", "[ab]", "[^a]", r"\S", r"\w", r"\d", "[^ 1]", "(?:b|$)", "(?:^|a)"]
            )
        else:
            start = f"(?P<{names.pop()}>" if names and rng.random() < 0.7 else "(?:"
            one = start + "|".join(sequence(depth + 1) for _ in range(rng.choice([1, 1, 2, 3]))) + ")"
        return one + rng.choice(["", "", "", "?", "??", "*", "*?", "+", "+?", "{2}", "{1,3}", "{0,2}?"])

    def sequence(depth):
        return "".join(part(depth) for _ in range(rng.randint(1, 3)))

    pattern = rng.choice(["^", ""]) + sequence(0) + r"[ab 1]*?(?P<latency_ms>\d+)" + rng.choice(["$", ""])
    given = {"line_pattern": pattern, "time_field": "kafka:timestamp", "default_service": "shop"}
    settings = {"input": given, "group_by": "a,b"}
    return settings, lambda: bytes(rng.choices(b"aab 1", k=rng.choice([3, 8, 20, 70]))) + b"7"


def log_lines(rng, _folder, _registry):
    """The text presets and pasted formats, on lines with words added, left out and swapped."""
    case = rng.choice([*FORMATS, *(case for case, line in LINES.items() if '"GET ' in str(line(200)))])
    line_format, line = FORMATS.get(case) or (None, LINES[case](200))
    given = {"line_format": line_format} if line_format else {"preset": case.split()[0]}

    def write():
        words = line.split(" ")
        for _ in range(rng.choice([0, 1, 1, 2])):
            at, other = rng.randrange(len(words) + 1), rng.choice([*words, "0.250", "rt=3.000", '"', "-", ""])
            words[at : at + rng.randrange(2)] = [other] * rng.randrange(2)
        return " ".join(words).encode()

    return {"input": given, "group_by": "route,user_agent"}, write


_KINDS = (own_events, json_records, avro_records, protobuf_records, spans, lines, patterns, log_lines)
WRITERS = {one.__name__: one for one in _KINDS}
