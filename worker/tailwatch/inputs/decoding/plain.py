"""One record at a time, in plain Python. This is the reference, and the one place that gives reasons."""

import codecs
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import orjson

from tailwatch.config.settings import RollupSettings, Settings
from tailwatch.inputs.decoding.uploads import Upload
from tailwatch.inputs.mapping import KAFKA_KEY, KAFKA_TIMESTAMP, FieldMapping
from tailwatch.model.avro_schemas import FRAME_BYTES, FRAME_MAGIC, SINGLE_OBJECT_MAGIC, load_schema
from tailwatch.model.columns import Event, Records
from tailwatch.model.errors import TailwatchError
from tailwatch.model.record_forms import decode_record
from tailwatch.model.validity import MAX_RECORD_BYTES, Invalid, shown
from tailwatch.model.writer_schema import WriterSchema, read_datum
from tailwatch.runtime.registry import Registry, RegistryUnavailable

HEADER_BYTES = 10
LOOKUP_BUDGET_S = 2.0


@dataclass
class Content:
    """What one record holds. With a fault, the rest of it still counts."""

    events: list[Event] = field(default_factory=list)
    upload: Upload | None = None
    excluded: int = 0
    fault: Invalid | None = None


class PlainDecoder:
    def __init__(self, settings: Settings) -> None:
        self.mapping = FieldMapping(settings.input, settings.group_by)
        self.event_frames: list[bytes] = []
        """The registry's five-byte frames that were found to name the event schema."""
        self._event, self._upload = load_schema("event"), load_schema("upload")
        self._own = _load_schema_file(settings.input.schema_file) if settings.input.schema_file else None
        self._registry = Registry(settings.registry) if settings.registry.url else None
        self._reads_digests = isinstance(settings, RollupSettings)
        self._is_mapped = settings.input.is_mapped
        self._lookup_s = 0.0
        self._spans = None
        if settings.input.format == "otlp":
            from tailwatch.inputs.decoding.otlp import SpanReader  # loads protobuf

            self._spans = SpanReader(settings)

    def begin_batch(self, is_retry: bool) -> None:
        self._lookup_s = 0.0
        if self._registry and not is_retry:
            self._registry.forget_old_refusals()

    def read(self, records: Records, row: int, latest_ms: int, whole: bool = False) -> Content:
        """Raises Invalid, or RegistryUnavailable. With `whole`, spans get all their attributes as labels."""
        if (length := records.value_length[row]) > MAX_RECORD_BYTES:
            raise Invalid("over_limit", f"the record has {length} bytes; the limit is {MAX_RECORD_BYTES}")
        value = records.value(row)
        if value is None:
            raise Invalid("tombstone", "the record has no value")
        if self._reads_digests:
            return Content(upload=_read_digest_record(self._registry, value))
        if value.startswith(self._event.header):
            return self._read_event(value, HEADER_BYTES, latest_ms)
        if value.startswith(self._upload.header):
            return Content(upload=Upload.of_host(read_datum(self._upload.parsed, value, HEADER_BYTES)))
        if self._spans:
            events, excluded, fault = self._spans.read(value, latest_ms, whole)
            return Content(events, None, excluded, fault)

        found = self._open(value, records.schema_ids.get(row), latest_ms)
        if isinstance(found, Content):
            return found
        if KAFKA_KEY in self.mapping.paths:
            found[KAFKA_KEY] = records.key(row)
        if KAFKA_TIMESTAMP in self.mapping.paths:
            found[KAFKA_TIMESTAMP] = int(records.timestamp_ms[row])
        return _one(self.mapping.event(found, latest_ms))

    def names_event(self, schema_id: bytes) -> bool:
        """Whether a record with this `__value_schema_id` header is a bare event."""
        try:
            writer = self._writer(schema_id)
        except Invalid:
            return False
        return writer is not None and self._is_event(writer)

    def _is_event(self, writer: WriterSchema) -> bool:
        # Under a name of the user's, the same fields are still theirs to map.
        return writer.is_event and (writer.header == self._event.header or not self._is_mapped)

    def _open(self, value: bytes, schema_id: bytes | None, latest_ms: int) -> Content | dict[str, Any]:
        """The content of one of our own records, or else the fields of the user's."""
        if self._registry and (schema_id or value.startswith(FRAME_MAGIC)):
            start = 0 if schema_id else FRAME_BYTES
            return self._open_framed(schema_id or value[:start], value, start, latest_ms)
        if self._own:
            return self._own.read(value, HEADER_BYTES if value.startswith(self._own.header) else 0)
        # A time since 1970 makes a varint whose first byte is high and even, which starts no other form.
        if value and value[0] & 0x81 == 0x80:
            return self._read_event(value, 0, latest_ms)
        text = value.removeprefix(codecs.BOM_UTF8).lstrip(b" \t\r\n")
        if text.startswith(b"{"):
            return _read_json(text)
        raise _unrecognised(value)

    def _open_framed(
        self, frame: bytes, value: bytes, start: int, latest_ms: int
    ) -> Content | dict[str, Any]:
        writer = self._writer(frame)
        if writer is None:
            return _read_json(value[start:])
        if writer.is_upload:
            return Content(upload=Upload.of_host(writer.read_as(self._upload, value, start)))
        if self._is_event(writer):
            if start and frame not in self.event_frames:
                self.event_frames.append(frame)
            return self._read_event(value, start, latest_ms)
        return writer.read(value, start)

    def _writer(self, frame: bytes) -> WriterSchema | None:
        if self._registry is None:
            raise Invalid("unknown_schema", "there is no registry")
        if self._registry.knows(frame):
            return self._registry.writer(frame)
        # Garbage can name a new id in every record. The answers so far are kept, so a retry gets further.
        if self._lookup_s > LOOKUP_BUDGET_S:
            raise RegistryUnavailable(
                "the schema registry is slow to answer for the many schemas in this batch"
            )
        started_s = time.monotonic()
        try:
            return self._registry.writer(frame)
        finally:
            self._lookup_s += time.monotonic() - started_s

    def _read_event(self, value: bytes, start: int, latest_ms: int) -> Content:
        event = Event(**read_datum(self._event.parsed, value, start))
        return _one(self.mapping.filters.admit(event, latest_ms))


def _read_json(value: bytes) -> dict[str, Any]:
    try:
        record = orjson.loads(value)
    except orjson.JSONDecodeError as error:
        try:
            rest = value.decode()[error.pos :].removeprefix("-")
        except UnicodeDecodeError:
            raise Invalid("invalid_utf8", "the JSON record is not valid UTF-8") from None
        # Python's and Java's writers emit these, though JSON has no such numbers.
        if rest.startswith("NaN"):
            raise Invalid("nan", f"the JSON record has NaN at character {error.pos}") from None
        if rest.startswith("Infinity"):
            raise Invalid("infinite", f"the JSON record has Infinity at character {error.pos}") from None
        raise Invalid("unreadable", f"the record is not valid JSON: {error}") from None
    if not isinstance(record, dict):
        raise Invalid("unreadable", "the JSON record is not an object")
    return record


def _one(event: Event | None) -> Content:
    return Content([event]) if event else Content(excluded=1)


def _read_digest_record(registry: Registry | None, value: bytes) -> Upload:
    try:
        return Upload.of_job(decode_record("digest", value, registry.read if registry else None))
    except Invalid:
        raise
    except ValueError as error:
        raise Invalid("unreadable", f"not a digest record: {error}"[:300]) from None


def _unrecognised(value: bytes) -> Invalid:
    if value.startswith(SINGLE_OBJECT_MAGIC):
        fingerprint = value[2:HEADER_BYTES].hex()
        return Invalid(
            "unknown_schema", f"no known Avro schema has the fingerprint {fingerprint}; set input.schema_file"
        )
    if value.startswith(FRAME_MAGIC):
        return Invalid("unknown_schema", "the record seems framed for a schema registry; set registry.url")
    advice = "for OpenTelemetry spans, set input.format to otlp; for your own Avro, input.schema_file"
    return Invalid(
        "unreadable", f"{shown(value[:20])} starts neither an Avro event nor a JSON object; {advice}"
    )


def _load_schema_file(path: Path) -> WriterSchema:
    try:
        return WriterSchema(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise TailwatchError(f"cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        raise TailwatchError(f"{path}: {error}") from None
