"""The output records as bytes: single-object Avro, Avro framed for a registry, or JSON."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, cast

import orjson

from tailwatch.config.settings import Settings
from tailwatch.core.windows.digest_records import DigestTable
from tailwatch.digest.arrays import Ints
from tailwatch.formats.avro_schemas import load_schema
from tailwatch.formats.earlier_records import complete_alert, complete_status
from tailwatch.formats.record_forms import RecordType, SchemaName, decode_record, record_json
from tailwatch.model.alerts import AlertRecord, StatusRecord
from tailwatch.model.columns import Flood, Records, Reject, Source
from tailwatch.outputs.avro_statuses import encode_status
from tailwatch.registry.client import Registry


class OutputWriter:
    """Encodes records as the settings say. The status topic is internal, and always single-object Avro."""

    def __init__(self, settings: Settings) -> None:
        self._topics = settings.topics
        self._as_json = settings.output_format == "json"
        self._registry = Registry(settings.registry) if settings.registry.url and not self._as_json else None
        self._headers: dict[tuple[SchemaName, str], bytes] = {}

    def register(self) -> None:
        """Register the schemas if there is a registry, so that no transaction waits for it. Blocks."""
        topics = self._topics
        self._header("digest", topics.digests)
        self._header("dead-letter", topics.dead_letters)
        self._header("alert", topics.alerts)
        if topics.rollups:
            self._header("digest", topics.rollups)

    def encode(self, schema_name: SchemaName, topic: str, record: Mapping[str, Any]) -> bytes:
        if schema_name == "status":
            return encode_status(cast(StatusRecord, record))
        if self._as_json:
            tier: RecordType = (
                "window" if self._topics.rollups and topic == self._topics.digests else "rollup"
            )
            return orjson.dumps(record_json(tier if schema_name == "digest" else schema_name, record))
        return load_schema(schema_name).encode(record, self._header(schema_name, topic))

    def encode_digests(self, topic: str, table: DigestTable) -> list[bytes]:
        """What `encode` gives for each of its records."""
        from tailwatch.outputs.avro_digests import encode_digests  # loads Numba

        if self._as_json:
            return [self.encode("digest", topic, record) for record in table.records()]
        return encode_digests(self._header("digest", topic), table)

    def compile_letters(self) -> None:
        self.encode_letters(Records.of(Source("", 0), []), [])

    def encode_letters(
        self, records: Records, rejects: Sequence[Reject], floods: Sequence[Flood] = ()
    ) -> tuple[Ints, Iterable[bytes]]:
        """Their rows in order, and a letter for each."""
        from tailwatch.outputs.avro_letters import encode_letters  # loads Numba

        topic, schema = self._topics.dead_letters, load_schema("dead-letter")
        rows, letters = encode_letters(self._header("dead-letter", topic), records, rejects, floods)
        if self._as_json:
            return rows, [self.encode("dead-letter", topic, schema.decode(letter)) for letter in letters]
        return rows, letters

    def _header(self, schema_name: SchemaName, topic: str) -> bytes:
        if (header := self._headers.get((schema_name, topic))) is None:
            schema = load_schema(schema_name)
            header = self._registry.register(topic, schema) if self._registry else schema.header
            self._headers[schema_name, topic] = header
        return header


class OutputReader:
    """Decodes any of the three encodings, whatever this process would write."""

    def __init__(self, settings: Settings) -> None:
        self._registry = Registry(settings.registry) if settings.registry.url else None

    def read(self, kind: RecordType, value: bytes, headers: Mapping[str, bytes]) -> Mapping[str, Any]:
        if kind == "alert":
            return self.alert(value, headers)
        return self.decode("dead-letter" if kind == "dead-letter" else "digest", value)

    def alert(self, value: bytes, headers: Mapping[str, bytes]) -> AlertRecord:
        """Of any version. Raises as `decode` does."""
        return complete_alert(self.decode("alert", value), headers)

    def status(self, value: bytes, headers: Mapping[str, bytes]) -> StatusRecord:
        return complete_status(self.decode("status", value), headers)

    def decode(self, schema_name: SchemaName, value: bytes) -> dict[str, Any]:
        """Raises ValueError on a bad record, and RegistryUnavailable if the registry cannot be asked."""
        return decode_record(schema_name, value, self._registry.read if self._registry else None)
