"""Confluent Schema Registry: the schemas that framed records name, and ids for our own."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from uuid import UUID

from cachetools import LRUCache

from tailwatch.config.inputs import RegistrySettings
from tailwatch.config.secret_files import read_secret
from tailwatch.model.avro_schemas import FRAME_BYTES, FRAME_MAGIC, Schema
from tailwatch.model.errors import TailwatchError
from tailwatch.model.validity import Invalid
from tailwatch.model.writer_schema import WriterSchema

TIMEOUT_S = 2.0
_GUID_MAGIC = b"\x01"
_GUID_BYTES = 17
# The registry's own codes for a subject, version or schema that it lacks. Any other 404 is a wrong URL.
_NOT_FOUND = (40401, 40402, 40403)
_BAD_SCHEMA = (409, 422)
_REMEMBERED_REFUSALS = 1 << 18
_REFUSAL_LIFE_S = 10.0
_MAX_REFERENCES = 100


class RegistryUnavailable(TailwatchError):
    """The registry is down or refused the login. That says nothing about the record: try it again."""


class Registry:
    """Calls block for a few seconds at most, and answers are kept."""

    def __init__(self, settings: RegistrySettings) -> None:
        # Importing the client is slow, and most commands never need it.
        from confluent_kafka import schema_registry

        self._api = schema_registry
        self._url = settings.url
        try:
            self._client = schema_registry.SchemaRegistryClient(_client_config(settings))
        except (OSError, ValueError) as error:
            raise TailwatchError(f"cannot read the registry's certificate files: {error}") from None
        self._writers: dict[bytes, WriterSchema | None] = {}
        self._refusals: LRUCache[bytes, str] = LRUCache(_REMEMBERED_REFUSALS)
        self._refusals_since_s = time.monotonic()

    def register(self, topic: str, schema: Schema) -> bytes:
        """The five bytes that frame `schema` on `topic`. If it is there already, nothing is written."""
        subject, wanted = f"{topic}-value", self._api.Schema(schema.text, "AVRO")
        try:
            try:
                with self._asking(_BAD_SCHEMA):
                    schema_id: Any = self._client.lookup_schema(subject, wanted).schema_id
            except Invalid:
                with self._asking(_BAD_SCHEMA):
                    schema_id = self._client.register_schema(subject, wanted)
        except Invalid as refusal:
            raise TailwatchError(
                f"the registry refused {schema.name}.avsc for {subject}: {refusal}; use another prefix"
            ) from None
        return FRAME_MAGIC + int(schema_id).to_bytes(FRAME_BYTES - 1)

    def read(self, value: bytes, schema: Schema) -> dict[str, Any]:
        """A framed record in the shape of `schema`. Raises ValueError or RegistryUnavailable."""
        writer = self.writer(value[:FRAME_BYTES])
        if writer is None:
            raise Invalid("unknown_schema", "the record's schema is a JSON Schema, not Avro")
        return writer.read_as(schema, value, FRAME_BYTES)

    def writer(self, frame: bytes) -> WriterSchema | None:
        """The schema that a frame or a `__value_schema_id` header names; None for a JSON Schema.

        Raises Invalid if there is none that can be used, or RegistryUnavailable.
        """
        if frame in self._writers:
            return self._writers[frame]
        if (frame[:1], len(frame)) not in ((FRAME_MAGIC, FRAME_BYTES), (_GUID_MAGIC, _GUID_BYTES)):
            raise Invalid("unreadable", f"{frame[:20].hex()!r} is not a schema's id")
        if frame not in self._refusals:
            name = int.from_bytes(frame[1:]) if len(frame) == FRAME_BYTES else str(UUID(bytes=frame[1:]))
            try:
                writer = self._writers[frame] = self._fetch(name)
                return writer
            except Invalid as refusal:
                self._refusals[frame] = f"schema {name} of the registry: {refusal}"
        raise Invalid("unknown_schema", self._refusals[frame])

    def knows(self, frame: bytes) -> bool:
        """Whether `writer` would answer without a request."""
        return frame in self._writers or frame in self._refusals

    def forget_old_refusals(self) -> None:
        """An id that was unknown may have been imported since."""
        if time.monotonic() - self._refusals_since_s > _REFUSAL_LIFE_S:
            self._refusals.clear()
            self._refusals_since_s = time.monotonic()

    def _fetch(self, name: int | str) -> WriterSchema | None:
        with self._asking():
            client: Any = self._client
            found: Any = client.get_schema(name) if isinstance(name, int) else client.get_schema_by_guid(name)
            if not found.schema_str:
                client.clear_caches()
                raise ValueError("its answer holds no schema")
            if found.schema_type == "JSON":
                return None
            if found.schema_type not in (None, "AVRO"):
                raise Invalid(
                    "unknown_schema", f"its type is {found.schema_type}; only Avro and JSON are read"
                )
            referenced = tuple(self._referenced(found, set()))
        return WriterSchema(found.schema_str, referenced)

    def _referenced(self, schema: Any, seen: set[tuple[str, int]]) -> Iterator[str]:
        for reference in schema.references or ():
            if (version := (reference.subject, reference.version)) in seen:
                continue
            seen.add(version)
            if len(seen) > _MAX_REFERENCES:
                raise Invalid("unknown_schema", f"it has more than {_MAX_REFERENCES} references")
            inner: Any = self._client.get_version(*version, deleted=True).schema
            yield from self._referenced(inner, seen)
            yield inner.schema_str

    @contextmanager
    def _asking(self, refusals: tuple[int, ...] = ()) -> Iterator[None]:
        """Raise Invalid where the registry itself says no, and RegistryUnavailable on any other failure."""
        try:
            yield
        except Invalid:
            raise
        except self._api.SchemaRegistryError as error:
            status = error.http_status_code
            if error.error_code in _NOT_FOUND or status in refusals:
                raise Invalid("unknown_schema", " ".join(str(error.error_message).split())[:200]) from None
            advice = (
                "registry.username, the password and their rights" if status in (401, 403) else "registry.url"
            )
            raise RegistryUnavailable(
                f"the schema registry at {self._url} answered HTTP {status}; check {advice}"
            ) from None
        except Exception as error:  # the client passes on whatever its HTTP and JSON libraries raise
            cause = str(error) or type(error).__name__
            raise RegistryUnavailable(f"cannot use the schema registry at {self._url}: {cause}") from None


def _client_config(settings: RegistrySettings) -> dict[str, Any]:
    config: dict[str, Any] = {"url": settings.url, "timeout": TIMEOUT_S, "max.retries": 0}
    if password := read_secret(settings.password, settings.password_file, "registry.password_file"):
        config["basic.auth.user.info"] = f"{settings.username}:{password}"
    files = {"ca": settings.ca_file, "certificate": settings.cert_file, "key": settings.key_file}
    return config | {f"ssl.{name}.location": str(path) for name, path in files.items() if path}
