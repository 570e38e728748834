"""Avro that others wrote: schemas are vetted, so that no datum can make the reader stall or crash."""

import io
import json
from typing import Any

import avro.name
import avro.schema
import fastavro
from avro.compatibility import ReaderWriterCompatibilityChecker, SchemaCompatibilityType

from tailwatch.model.avro_schemas import SINGLE_OBJECT_MAGIC, Schema, load_schema
from tailwatch.model.validity import Invalid

# Nulls and empty records take no bytes, so a few bytes could otherwise stand for billions of values.
_VALUES_PER_BYTE = 4
_FREE_VALUES = 1000
_TIME_TYPES = ("timestamp-millis", "timestamp-micros")


def read_datum(parsed: Any, value: bytes, start: int, reader: Any = None) -> dict[str, Any]:
    """The record that fills `value` from `start` on. Raises Invalid, a ValueError."""
    stream = io.BytesIO(value)
    stream.seek(start)
    try:
        record: Any = fastavro.schemaless_reader(stream, parsed, reader)
    except UnicodeDecodeError:
        raise Invalid("invalid_utf8", "a string in the Avro record is not valid UTF-8") from None
    except Exception:  # fastavro has no error of its own for bytes that do not fit
        raise Invalid("unreadable", "the Avro record is cut short, or does not fit its schema") from None
    if left := len(value) - stream.tell():
        raise Invalid("unreadable", f"the Avro record does not fit its schema: {left} bytes are left over")
    return record  # type: ignore[no-any-return]


class WriterSchema:
    """The schema that records were written with. `referenced` are those it builds on, innermost first."""

    def __init__(self, text: str, referenced: tuple[str, ...] = ()) -> None:
        """Raises Invalid."""
        try:
            names = avro.name.Names(validate_names=False)
            for part in (*referenced, text):
                document = json.loads(part, object_hook=_simplify)
                definition = avro.schema.make_avsc_object(document, names, False, validate_names=False)
            if not isinstance(definition, avro.schema.RecordSchema):
                raise ValueError("it is not a record")
            if _surplus(definition, {}) > _FREE_VALUES:
                raise ValueError("it has too many values that take no bytes")
            self.parsed = fastavro.parse_schema(json.loads(str(definition)))
        except Exception as error:  # neither library keeps to its own errors on a malformed schema
            raise Invalid("unknown_schema", f"the Avro schema cannot be used: {error}"[:300]) from None
        self.definition = definition
        self.header = SINGLE_OBJECT_MAGIC + definition.fingerprint()
        self.is_event = _layout(definition) == _layout(load_schema("event").definition)
        self.is_upload = definition.fullname == "tailwatch.Upload"
        self._readable_as: dict[str, bool] = {}

    def read(self, value: bytes, start: int) -> dict[str, Any]:
        return read_datum(self.parsed, value, start)

    def read_as(self, reader: Schema, value: bytes, start: int) -> dict[str, Any]:
        """The record in the shape of one of our schemas, by Avro's rules of evolution."""
        if reader.name not in self._readable_as:
            verdict = ReaderWriterCompatibilityChecker().get_compatibility(reader.definition, self.definition)
            self._readable_as[reader.name] = verdict.compatibility is SchemaCompatibilityType.compatible
        if not self._readable_as[reader.name]:
            written = self.definition.fullname
            raise Invalid(
                "unknown_schema", f"the record's schema, {written!r}, does not fit {reader.name}.avsc"
            )
        return read_datum(self.parsed, value, start, reader.parsed)


def _simplify(node: dict[str, Any]) -> dict[str, Any]:
    """Drop what reading does not need. Of the logical types, a huge decimal would take minutes to convert."""
    node.pop("default", None)
    if node.get("logicalType") not in _TIME_TYPES:
        node.pop("logicalType", None)
    return node


def _layout(record: Any) -> list[tuple[str, str, bool]]:
    return [
        (field.name, field.type.canonical_form, field.type.get_prop("logicalType") == "timestamp-micros")
        for field in record.fields
    ]


def _surplus(schema: Any, known: dict[str, int | None]) -> int:
    """The most by which a datum's values can outnumber those that its bytes pay for."""
    if schema.type == "null":
        return 1
    if schema.type == "fixed":
        return 1 - _VALUES_PER_BYTE * int(schema.size)
    if schema.type == "union":
        return max(_surplus(branch, known) for branch in schema.schemas) - _VALUES_PER_BYTE
    if schema.type in ("array", "map"):
        is_array = schema.type == "array"
        each = (
            _surplus(schema.items, known) if is_array else _surplus(schema.values, known) - _VALUES_PER_BYTE
        )
        if each > 0:
            raise ValueError("it repeats items that take no bytes")
    if isinstance(schema, avro.schema.RecordSchema):
        if schema.fullname not in known:
            known[schema.fullname] = None
            known[schema.fullname] = 1 + sum(_surplus(field.type, known) for field in schema.fields)
        # fastavro recurses in C, where a deep enough datum ends the process.
        if (surplus := known[schema.fullname]) is None:
            raise ValueError(f"{schema.fullname} contains itself")
        return surplus
    return 1 - _VALUES_PER_BYTE
