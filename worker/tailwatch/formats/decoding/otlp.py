"""OpenTelemetry spans, as the Collector's Kafka exporter writes them: otlp_proto or otlp_json."""

from base64 import b64encode
from collections.abc import Iterable, Iterator
from typing import Any

import orjson
from google.protobuf import json_format
from opentelemetry.proto.trace.v1.trace_pb2 import Span, TracesData

from tailwatch.columns import Event
from tailwatch.config.settings import Settings
from tailwatch.formats.mapping import FieldMapping
from tailwatch.formats.quantities import NS_PER_MS
from tailwatch.formats.validity import MAX_LABELS, MAX_NAME_LENGTH, MAX_VALUE_LENGTH, Invalid, shown

_SCALARS = ("string_value", "int_value", "bool_value", "double_value")
_KINDS = {number: name.removeprefix("SPAN_KIND_").lower() for name, number in Span.SpanKind.items()}
_STATUSES = {0: "unset", 1: "ok", 2: "error"}
_TRACE_ID_BYTES = 16


class SpanReader:
    """To the mapping, a span's fields are its attributes, its resource's, and its name, kind and status."""

    def __init__(self, settings: Settings) -> None:
        given = settings.input
        if given.service_field == "service":
            given = given.model_copy(update={"service_field": "service.name"})
        self._mapping = FieldMapping(given, settings.group_by)
        self._kinds = {number for number, name in _KINDS.items() if name in given.span_kinds}
        # The mapping adds the labels that are asked for. The others, only evidence, must fit beside them.
        self._room = max(0, MAX_LABELS - len(self._mapping.wanted_labels) - len(given.label))

    def read(self, value: bytes, latest_ms: int) -> tuple[list[Event], int, Invalid | None]:
        """The good spans' events, how many spans were left out, and what is wrong with the rest."""
        events: list[Event] = []
        excluded = bad = 0
        first: Invalid | None = None
        for span, resource in _spans(_parse(value)):
            try:
                event = self._event(span, resource, latest_ms) if span.kind in self._kinds else None
            except Invalid as fault:
                first = first or Invalid(fault.reason, f"{shown(span.name)}: {fault.detail}")
                bad += 1
                continue
            if event:
                events.append(event)
            else:
                excluded += 1
        if first:
            summary = f"bad spans: {bad}; counted from this record: {len(events)}; the first bad one is"
            first = Invalid(first.reason, f"{summary} {first.detail}")
        return events, excluded, first

    def _event(self, span: Span, resource: "_Resource", latest_ms: int) -> Event | None:
        own = {"span.name": span.name, "span.kind": _KINDS[span.kind]}
        own["span.status"] = _STATUSES.get(span.status.code, "unset")
        own |= _attributes(span.attributes)
        start_ns, end_ns = span.start_time_unix_nano, span.end_time_unix_nano
        labels = _fitting(own, self._room)
        for name, text in resource.labels.items():
            if len(labels) >= self._room:
                break
            if name not in own:
                labels[name] = text
        record = {
            **resource.pick(self._mapping),
            **own,
            "labels": labels,
            "timestamp": end_ns // NS_PER_MS,
            "latency_ms": (end_ns - start_ns) / NS_PER_MS,
            "trace_id": _hex_id(span.trace_id),
        }
        event = self._mapping.event(record, latest_ms)
        if event and not start_ns:
            raise Invalid("bad_time", "the span has no start time")
        return event


class _Resource:
    """Worked out once for all of a resource's spans, so that their cost does not grow with its size."""

    def __init__(self, attributes: dict[str, str]) -> None:
        self._attributes = attributes
        self.labels = _fitting(attributes, MAX_LABELS)
        self.labels.pop("service.name", None)

    def pick(self, mapping: FieldMapping) -> dict[str, str]:
        names = (*mapping.paths, *mapping.wanted_labels)
        # One character too many is enough to be refused.
        return {
            name: self._attributes[name][: MAX_VALUE_LENGTH + 1] for name in names if name in self._attributes
        }


def _parse(value: bytes) -> TracesData:
    try:
        if not value.startswith(b"{"):
            return TracesData.FromString(value)
        document = orjson.loads(value)
        if document and "resourceSpans" not in document and "resource_spans" not in document:
            raise ValueError("it has no resourceSpans")
        return json_format.ParseDict(document, TracesData(), ignore_unknown_fields=True)
    except Exception as error:  # the JSON parser raises all sorts on values of the wrong type
        raise Invalid("unreadable", f"the record is not OTLP trace data: {str(error)[:200]}") from None


def _spans(data: TracesData) -> Iterator[tuple[Span, _Resource]]:
    if not data.resource_spans and data.ByteSize():
        raise Invalid("unreadable", "the record is not OTLP trace data: it has no resource spans")
    for group in data.resource_spans:
        resource = _Resource(_attributes(group.resource.attributes))
        for scope in group.scope_spans:
            for span in scope.spans:
                yield span, resource


def _attributes(pairs: Iterable[Any]) -> dict[str, str]:
    found = {}
    for pair in pairs:
        value = pair.value
        if (kind := value.WhichOneof("value")) == "string_value":
            found[pair.key] = value.string_value
        elif kind in _SCALARS:
            found[pair.key] = str(getattr(value, kind)).lower()
    return found


def _fitting(attributes: dict[str, str], room: int) -> dict[str, str]:
    """A long `db.statement`, or a hundred attributes, is no reason to lose a span."""
    short = [
        (name, text)
        for name, text in attributes.items()
        if len(name) <= MAX_NAME_LENGTH and len(text) <= MAX_VALUE_LENGTH
    ]
    return dict(short[:room])


def _hex_id(trace_id: bytes) -> str:
    # OTLP's JSON spells ids in hex, which protobuf's parser took for base64: undo that.
    return trace_id.hex() if len(trace_id) == _TRACE_ID_BYTES else b64encode(trace_id).decode().lower()
