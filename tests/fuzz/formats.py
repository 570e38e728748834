"""Records of a shape in JSON, Avro and Protobuf, with the liberties that each format allows its writers."""

import json
import struct
from itertools import count

from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from tests.fuzz.shapes import Shape, leaf_value, random_keys
from tests.inputs.decoding.samples import record_schema

_TIME_UNITS = [("millis", 10**6), ("micros", 1000), ("nanos", 1)]
_PROTOBUF_INTEGERS = ["INT64", "UINT64", "SINT64", "FIXED64", "SFIXED64", "INT64"]
_PROTOBUF_INTEGERS += [name.replace("64", "32") for name in _PROTOBUF_INTEGERS]
_PROTOBUF_TYPES = {
    "text": "STRING",
    "bytes": "BYTES",
    "float": "DOUBLE",
    "single": "FLOAT",
    "boolean": "BOOL",
}
_PROTOBUF_MESSAGES = {
    "instant": "Timestamp",
    "local": "Timestamp",
    "duration": "Duration",
    "decimal": "Int64Value",
}


def encoded(text):
    return text.encode(errors="surrogateescape")


def varint(number):
    number, groups = number % 2**64, []
    while number > 127:
        groups.append(number & 127 | 128)
        number >>= 7
    return bytes([*groups, number])


def zigzag(number):
    return varint(number << 1 ^ number >> 63)


class JsonWriter:
    """`rng` decides a record's outline, and `value_rng` what stands in it."""

    def __init__(self, rng, value_rng, given):
        self.rng, self._value_rng, self._given = rng, value_rng, given

    def write(self, shape):
        rng = self.rng
        if self._value_rng.random() < (0.1 if shape.is_optional else 0.003):
            return self._value_rng.choice([b"null", b"null", b"null", b"{}", b"[]", b"7", b'"a"'])
        if not shape.members:
            return self._leaf(shape)
        inner = shape.members.get("")
        if shape.kind == "list":
            return self.list([self.write(inner) for _ in range(rng.randrange(3))])
        members = (
            shape.members.items() if shape.kind == "record" else [(key, inner) for key in random_keys(rng)]
        )
        if shape.kind == "pairs":
            value_name = rng.choice(["value", "value", "vStr", "other"])
            return self.list(
                [
                    self.object([("key", self.text(key)), (value_name, self.write(inner))])
                    for key, _ in members
                ]
            )
        written = []
        for name, member in members:
            if member.kind == "record" and rng.random() < 0.1:  # flat, with dotted names
                written += [(f"{name}.{last}", self.write(one)) for last, one in member.members.items()]
            elif member.kind in ("record", "map") and rng.random() < 0.1:  # inside a string
                written.append((name, self.text(self.write(member).decode(errors="surrogateescape"))))
            else:
                written += [(name, self.write(member)) for _ in range(rng.choice([1] * 100 + [0, 2]))]
        return self.object(written)

    def object(self, members):
        if self.rng.random() < 0.05:
            members = self.rng.sample(members, len(members) - (len(members) > 0 and self.rng.random() < 0.3))
        return b"{%b}" % self._joined(
            [self.text(name) + self._space() + b":" + self._space() + value for name, value in members]
        )

    def list(self, items):
        return b"[%b]" % self._joined(items)

    def text(self, text):
        spelled = json.dumps(text, ensure_ascii=self.rng.random() < 0.5)
        return encoded(
            spelled.replace("zone", "z\\u006Fne").replace("/", "\\/") if self.rng.random() < 0.1 else spelled
        )

    def _joined(self, parts):
        return self._space() + (b"," + self._space()).join(parts) + self._space()

    def _space(self):
        return self.rng.choice([b""] * 8 + [b" ", b"\r\n\t "])

    def _leaf(self, shape):
        value = leaf_value(self._value_rng, shape, self._given)
        if shape.kind == "decimal":
            return b"%de-%d" % value
        if shape.kind in ("instant", "local", "duration"):
            return (
                b"%.6f" % (value / 10**6)
                if shape.variant % 5
                else b'{"seconds":%d,"nanos":%d}' % divmod(value, 10**9)
            )
        return encoded(json.dumps(value, ensure_ascii=self._value_rng.random() < 0.5))


class AvroWriter:
    def __init__(self, rng, given):
        self._rng, self._given = rng, given
        self._names = (f"T{number}" for number in count())

    def schema(self, shape):
        inner = {name: self.schema(member) for name, member in shape.members.items()}
        name, unit = next(self._names), _TIME_UNITS[shape.variant % 3][0]
        decimal = {"type": "fixed", "name": name, "size": 12} if shape.variant % 2 else {"type": "bytes"}
        own = {
            "record": record_schema(name, **inner),
            "map": {"type": "map", "values": inner.get("")},
            "list": {"type": "array", "items": inner.get("")},
            "pairs": {"type": "array", "items": record_schema(name, key="string", value=inner.get(""))},
            "enum": {"type": "enum", "name": name, "symbols": ["a", "b", "c"]},
            "instant": {"type": "long", "logicalType": f"timestamp-{unit}"},
            "local": {"type": "long", "logicalType": f"local-timestamp-{unit}"},
            "decimal": decimal | {"logicalType": "decimal", "precision": 20, "scale": self._scale(shape)},
            "text": "string",
            "integer": "long",
            "duration": "long",
            "float": "double",
            "single": "float",
        }.get(shape.kind, shape.kind)
        return ["null", own] if shape.is_optional else own

    def write(self, shape):
        if not shape.is_optional:
            return self._value(shape)
        return b"\0" if self._rng.random() < 0.1 else b"\2" + self._value(shape)

    def string(self, text):
        return zigzag(len(encoded(text))) + encoded(text)

    def blocks(self, items):
        """A block's count is negative if its size follows."""
        cut, written = self._rng.choice([0, 0, 0, 1]), b""
        for block in filter(None, (items[:cut], items[cut:])):
            data = b"".join(block)
            has_size = self._rng.random() < 0.2
            written += (zigzag(-len(block)) + zigzag(len(data)) if has_size else zigzag(len(block))) + data
        return written + b"\0"

    def _scale(self, shape):
        return ["ns", "us", "ms", "s"].index(
            self._given["time_unit" if shape.role == "time" else "latency_unit"]
        ) * 3

    def _value(self, shape):
        inner = shape.members.get("")
        if shape.kind == "record":
            return b"".join(map(self.write, shape.members.values()))
        if inner:
            keys = [b"" if shape.kind == "list" else self.string(key) for key in random_keys(self._rng)]
            return self.blocks([key + self.write(inner) for key in keys])
        value = leaf_value(self._rng, shape, self._given)
        if shape.kind == "decimal":
            size = (
                12 if shape.variant % 2 else value[0].bit_length() // 8 + self._rng.choice([1, 1, 1, 2, 40])
            )
            return (b"" if shape.variant % 2 else zigzag(size)) + value[0].to_bytes(size, signed=True)
        if shape.kind in ("instant", "local"):
            return zigzag(value // _TIME_UNITS[shape.variant % 3][1])
        if shape.kind in ("float", "single", "boolean"):
            return struct.pack({"float": "<d", "single": "<f", "boolean": "?"}[shape.kind], value)
        return self.string(value) if isinstance(value, str) else zigzag(value)


def message_field(number, content):
    return varint(number << 3 | 2) + varint(len(content)) + content


class ProtobufWriter:
    def __init__(self, rng, given):
        self._rng, self._given = rng, given
        self._is_proto3 = rng.random() < 0.8

    def schema(self, shape):
        imports = [f"google/protobuf/{name}.proto" for name in ("timestamp", "duration", "wrappers")]
        syntax = "proto3" if self._is_proto3 else "proto2"
        file = FileDescriptorProto(name="fuzz.proto", syntax=syntax, dependency=imports)
        file.enum_type.add(name="E", value=[{"name": "first", "number": 0}, {"name": "second", "number": 1}])
        self._describe(file.message_type.add(name="M"), ".M", shape.members)
        return file

    def _describe(self, message, full_name, members):
        for number, (name, shape) in zip(self._numbers(members), members.items(), strict=False):
            field = message.field.add(name=name, number=number, label=Field.LABEL_OPTIONAL)
            if shape.kind in ("map", "pairs", "list"):
                field.label = Field.LABEL_REPEATED
            elif shape.is_optional and shape.role == "name" and "key" not in members:
                field.oneof_index = 0
                if not message.oneof_decl:
                    message.oneof_decl.add(name="choice")
            if inner_members := self._members(shape):
                inner = message.nested_type.add(name=name.title().replace("_", "") + "Entry")
                field.type, field.type_name = Field.TYPE_MESSAGE, f"{full_name}.{inner.name}"
                inner.options.map_entry = shape.kind == "map" and bool(inner_members["value"].role)
                self._describe(inner, field.type_name, inner_members)
                continue
            shape = shape.members.get("", shape)
            field.type = Field.Type.Value(f"TYPE_{self._type(shape)}")
            if field.type in (Field.TYPE_ENUM, Field.TYPE_MESSAGE):
                field.type_name = (
                    ".E" if shape.kind == "enum" else f".google.protobuf.{_PROTOBUF_MESSAGES[shape.kind]}"
                )
            elif (
                not self._is_proto3
                and shape.variant % 4 == 0
                and field.label == Field.LABEL_OPTIONAL
                and not message.options.map_entry
            ):
                field.default_value = "true" if shape.kind == "boolean" else "500"

    def _members(self, shape):
        """Of the message that stands for a container; none for a leaf or a list of leaves."""
        inner = shape.members.get("")
        if shape.kind in ("map", "pairs"):
            return {"key": Shape("text", "name"), "value": inner}
        return shape.members if not inner else {} if inner.role else {"a": inner}

    def _numbers(self, members):
        return [1, 2, 3, 15, 16, 300, 5, 6, 7, 8, 9, 10, 11, 12][: len(members)]

    def _type(self, shape):
        if shape.kind == "integer":
            return _PROTOBUF_INTEGERS[shape.variant % (6 if shape.role == "time" else 12)]
        return "MESSAGE" if shape.kind in _PROTOBUF_MESSAGES else _PROTOBUF_TYPES.get(shape.kind, "ENUM")

    def write(self, shape):
        return self._message(shape.members)

    def _message(self, members, key=None):
        rng, fields = self._rng, []
        for number, (name, shape) in zip(self._numbers(members), members.items(), strict=False):
            if name == "key" and key is not None:
                fields.append(message_field(number, encoded(key)))
                continue
            times = rng.choice([1] * (8 if shape.is_optional else 60) + [0, 0, 2])
            fields += [self._field(number, shape) for _ in range(times)]
        fields += [message_field(40, b"\xff")] * (rng.random() < 0.05)
        return b"".join(rng.sample(fields, len(fields)) if rng.random() < 0.1 else fields)

    def _field(self, number, shape):
        members = self._members(shape)
        if shape.kind == "record":
            return message_field(number, self._message(members))
        if members:
            keys = [None if shape.kind == "list" else key for key in random_keys(self._rng)]
            return b"".join(message_field(number, self._message(members, key)) for key in keys)
        wire_type, data = self._scalar(shape.members.get("", shape))
        if shape.kind == "list" and wire_type != 2 and self._rng.random() < 0.7:
            return message_field(number, data * self._rng.randrange(3))
        return message_field(number, data) if wire_type == 2 else varint(number << 3 | wire_type) + data

    def _scalar(self, shape):
        value, kind = leaf_value(self._rng, shape, self._given), self._type(shape)
        if kind == "MESSAGE":
            parts = value[:1] if shape.kind == "decimal" else divmod(value, 10**9)
            return 2, b"".join(
                bytes([8 * number]) + varint(part) for number, part in enumerate(parts, 1) if part
            )
        if kind in ("DOUBLE", "FLOAT"):
            return (1, struct.pack("<d", value)) if kind == "DOUBLE" else (5, struct.pack("<f", value))
        if "FIXED" in kind:
            bits = int(kind[-2:])
            return 1 if bits == 64 else 5, (value % 2**bits).to_bytes(bits // 8, "little")
        if isinstance(value, str):
            return 2, encoded(value)
        return 0, zigzag(value) if kind.startswith("SINT") else varint(value)
