"""OpenTelemetry spans, as the Collector's Kafka exporter writes them: otlp_proto or otlp_json."""

from base64 import b64encode
from collections.abc import Iterable
from typing import Any

import orjson
from google.protobuf import json_format
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, Span, TracesData

from tailwatch.config.settings import Settings
from tailwatch.inputs.mapping import FieldMapping
from tailwatch.inputs.quantities import NS_PER_MS
from tailwatch.model.columns import Event
from tailwatch.model.validity import MAX_LABELS, MAX_NAME_LENGTH, MAX_VALUE_LENGTH, Invalid, shown

_SCALARS = ("string_value", "int_value", "bool_value", "double_value")
_KINDS = {number: name.removeprefix("SPAN_KIND_").lower() for name, number in Span.SpanKind.items()}
_STATUSES = {0: "unset", 1: "ok", 2: "error"}
_TRACE_ID_BYTES = 16
# More than fit in a record of real spans, but empty ones are far smaller.
MAX_SPANS = 50_000
_MAX_JSON_OBJECTS = 200_000


class SpanReader:
    """To the mapping, a span's fields are its attributes, its resource's, and its name, kind and status."""

    def __init__(self, settings: Settings) -> None:
        given = settings.input
        if given.service_field == "service":
            given = given.model_copy(update={"service_field": "service.name"})
        self._mapping = FieldMapping(given, settings.group_by)
        self._kinds = {number for number, name in _KINDS.items() if name in given.span_kinds}
        self._needed = {*self._mapping.paths, *self._mapping.wanted_labels}

    def read(self, value: bytes, latest_ms: int, whole: bool) -> tuple[list[Event], int, Invalid | None]:
        """The good spans' events, how many spans were left out, and what is wrong with the rest.

        Only with `whole` do the events carry the attributes that no setting names.
        """
        events: list[Event] = []
        excluded = bad = 0
        first: Invalid | None = None
        for group in _resource_spans(value):
            shared = _attributes(group.resource.attributes)
            # One character too many is enough to be refused, and keeps the work for each span small.
            needed = {name: shared[name][: MAX_VALUE_LENGTH + 1] for name in self._needed if name in shared}
            evidence = _fitting(shared) if whole else {}
            for span in (span for scope in group.scope_spans for span in scope.spans):
                try:
                    event = self._event(span, needed, latest_ms) if span.kind in self._kinds else None
                except Invalid as fault:
                    first = first or Invalid(fault.reason, f"{shown(span.name)}: {fault.detail}")
                    bad += 1
                    continue
                if event:
                    events.append(_with_evidence(event, span, evidence) if whole else event)
                else:
                    excluded += 1
        if first:
            summary = f"bad spans: {bad}; counted from this record: {len(events)}; the first bad one is"
            first = Invalid(first.reason, f"{summary} {first.detail}")
        return events, excluded, first

    def _event(self, span: Span, resource: dict[str, str], latest_ms: int) -> Event | None:
        start_ns, end_ns = span.start_time_unix_nano, span.end_time_unix_nano
        record = {
            **resource,
            **_described(span),
            **_attributes(pair for pair in span.attributes if pair.key in self._needed),
            "timestamp": end_ns // NS_PER_MS,
            "latency_ms": (end_ns - start_ns) / NS_PER_MS,
            "trace_id": _hex_id(span.trace_id),
        }
        event = self._mapping.event(record, latest_ms)
        if event and not start_ns:
            raise Invalid("bad_time", "the span has no start time")
        return event


def _resource_spans(value: bytes) -> Iterable[ResourceSpans]:
    try:
        data = _parse_json(value) if value.startswith(b"{") else TracesData.FromString(value)
        if not data.resource_spans and data.ByteSize():
            raise ValueError("it has no resource spans")
    except Exception as error:  # the JSON parser raises all sorts on values of the wrong type
        raise Invalid("unreadable", f"the record is not OTLP trace data: {str(error)[:200]!r}") from None
    groups = data.resource_spans
    if (
        len(groups) > MAX_SPANS
        or sum(len(group.scope_spans) for group in groups) > MAX_SPANS
        or sum(len(scope.spans) for group in groups for scope in group.scope_spans) > MAX_SPANS
    ):
        raise Invalid("over_limit", f"the record has more than {MAX_SPANS} spans")
    return groups


def _parse_json(value: bytes) -> TracesData:
    if value.count(b"{") > _MAX_JSON_OBJECTS:
        raise ValueError(f"it has over {_MAX_JSON_OBJECTS} objects")
    document = orjson.loads(value)
    if document and "resourceSpans" not in document and "resource_spans" not in document:
        raise ValueError("it has no resourceSpans")
    return json_format.ParseDict(document, TracesData(), ignore_unknown_fields=True)


def _described(span: Span) -> dict[str, str]:
    status = _STATUSES.get(span.status.code, "unset")
    return {"span.name": span.name, "span.kind": _KINDS[span.kind], "span.status": status}


def _attributes(pairs: Iterable[Any]) -> dict[str, str]:
    found = {}
    for pair in pairs:
        value = pair.value
        if (kind := value.WhichOneof("value")) == "string_value":
            found[pair.key] = value.string_value
        elif kind in _SCALARS:
            found[pair.key] = str(getattr(value, kind)).lower()
    return found


def _with_evidence(event: Event, span: Span, resource: dict[str, str]) -> Event:
    labels = resource | _fitting(_described(span) | _attributes(span.attributes))
    labels.pop("service.name", None)
    return event._replace(labels=labels | event.labels)


def _fitting(attributes: dict[str, str]) -> dict[str, str]:
    """A long `db.statement`, or a hundred attributes, is no reason to lose a span."""
    short = [
        (name, text)
        for name, text in attributes.items()
        if len(name) <= MAX_NAME_LENGTH and len(text) <= MAX_VALUE_LENGTH
    ]
    return dict(short[:MAX_LABELS])


def _hex_id(trace_id: bytes) -> str:
    # OTLP's JSON spells ids in hex, which protobuf's parser took for base64: undo that.
    return trace_id.hex() if len(trace_id) == _TRACE_ID_BYTES else b64encode(trace_id).decode().lower()
