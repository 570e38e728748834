"""The output records as bytes: single-object Avro, Avro framed for a registry, or JSON."""

from base64 import b64decode, b64encode
from collections.abc import Mapping
from typing import Any, Literal, cast

import orjson
from fastavro.validation import validate

from tailwatch.config.settings import Settings
from tailwatch.config.units import format_time, parse_time_ms
from tailwatch.formats.avro_datums import encode_digest
from tailwatch.formats.avro_input import read_datum
from tailwatch.formats.avro_schemas import SINGLE_OBJECT_MAGIC, load_schema
from tailwatch.formats.registry import FRAME_MAGIC, Registry
from tailwatch.slo.records import AlertRecord, alert_from_json, alert_json

SchemaName = Literal["digest", "alert", "dead-letter", "status"]


def digest_json(kind: str, record: Mapping[str, Any]) -> dict[str, Any]:
    """The one JSON form of a window, a roll-up or a query's answer, on a topic and from `--json`."""
    document = {"type": kind, **record}
    document["start"], document["end"] = format_time(record["start"]), format_time(record["end"])
    if "digest" in record:
        document["digest"] = _to_base64(record["digest"])
    return document


def dead_letter_json(record: Mapping[str, Any]) -> dict[str, Any]:
    payload = {name: _to_base64(record[name]) for name in ("key", "value")}
    return {"type": "dead-letter", **record, "timestamp": format_time(record["timestamp"]), **payload}


class OutputWriter:
    """Encodes records as the settings say. The status topic is internal, and always single-object Avro."""

    def __init__(self, settings: Settings) -> None:
        self._topics = settings.topics
        self._as_json = settings.output_format == "json"
        self._registry = Registry(settings.registry) if settings.registry.url and not self._as_json else None
        self._headers: dict[tuple[SchemaName, str], bytes] = {}

    def register(self) -> None:
        """Register the schemas now, if there is a registry, so that `encode` never needs it. Blocks."""
        topics = self._topics
        self._header("digest", topics.digests)
        self._header("dead-letter", topics.dead_letters)
        self._header("alert", topics.alerts)
        if topics.rollups:
            self._header("digest", topics.rollups)

    def encode(self, schema_name: SchemaName, topic: str, record: Mapping[str, Any]) -> bytes:
        if self._as_json and schema_name != "status":
            return orjson.dumps(self._document(schema_name, topic, record))
        header = self._header(schema_name, topic)
        if schema_name == "digest":
            return encode_digest(header, record)
        return load_schema(schema_name).encode(record, header)

    def _document(self, schema_name: SchemaName, topic: str, record: Mapping[str, Any]) -> Mapping[str, Any]:
        if schema_name == "digest":
            is_window = self._topics.rollups and topic == self._topics.digests
            return digest_json("window" if is_window else "rollup", record)
        return alert_json(cast(AlertRecord, record)) if schema_name == "alert" else dead_letter_json(record)

    def _header(self, schema_name: SchemaName, topic: str) -> bytes:
        if (header := self._headers.get((schema_name, topic))) is None:
            schema = load_schema(schema_name)
            registry = self._registry if schema_name != "status" else None
            header = registry.register(topic, schema) if registry else schema.header
            self._headers[schema_name, topic] = header
        return header


class OutputReader:
    """Decodes any of the three encodings, whatever this process would write."""

    def __init__(self, settings: Settings) -> None:
        self._registry = Registry(settings.registry) if settings.registry.url else None

    def decode(self, schema_name: SchemaName, value: bytes) -> dict[str, Any]:
        """Raises ValueError on a bad record, and RegistryUnavailable if the registry cannot be asked."""
        schema = load_schema(schema_name)
        if value.startswith(schema.header):
            return read_datum(schema.parsed, value, len(schema.header))
        if value.startswith(b"{"):
            return _decode_json(schema_name, value)
        if value.startswith(FRAME_MAGIC):
            if self._registry is None:
                raise ValueError("the record is framed for a schema registry: set registry.url to read it")
            return self._registry.read(value, schema)
        if value.startswith(SINGLE_OBJECT_MAGIC):
            raise ValueError(f"the record's Avro fingerprint is not that of {schema_name}.avsc")
        raise ValueError(f"the record is neither Avro nor JSON: it starts with {value[:10]!r}")


def _decode_json(schema_name: SchemaName, value: bytes) -> dict[str, Any]:
    schema = load_schema(schema_name)
    try:
        record = orjson.loads(value)
        if schema_name == "alert":
            record = alert_from_json(record)
        elif schema_name == "digest":
            record |= {name: parse_time_ms(record[name]) for name in ("start", "end")}
            record["digest"] = _from_base64(record["digest"])
        else:
            record |= {name: _from_base64(record[name]) for name in ("key", "value")}
            record["timestamp"] = parse_time_ms(record["timestamp"])
        record = {field["name"]: record[field["name"]] for field in cast(Any, schema.parsed)["fields"]}
    except KeyError as error:
        raise ValueError(f"the JSON {schema_name} record has no {error}") from None
    except (TypeError, ValueError, AttributeError) as error:
        raise ValueError(f"the JSON {schema_name} record is malformed: {error}") from None
    if not validate(record, schema.parsed, raise_errors=False):
        raise ValueError(f"the JSON {schema_name} record has a field of the wrong type")
    return record


def _to_base64(data: bytes | None) -> str | None:
    return None if data is None else b64encode(data).decode()


def _from_base64(text: str | None) -> bytes | None:
    return None if text is None else b64decode(text, validate=True)
