"""From a record's own fields to a valid event that passed the filters. Topics and files share this."""

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

from tailwatch.config.field_syntax import FieldSpec, FilterSpec, parse_field, parse_filter, parse_label
from tailwatch.config.inputs import InputSettings
from tailwatch.inputs.quantities import NS_PER_MS, read_latency_ms, read_time_ns
from tailwatch.model.columns import Event
from tailwatch.model.validity import (
    END_OF_TIME_MS,
    MAX_NAME_LENGTH,
    Invalid,
    RejectReason,
    check_latency,
    check_series,
    check_text,
    check_time,
    shown,
)

# The decoder adds these to a record as if they were its fields.
KAFKA_KEY = "kafka:key"
KAFKA_TIMESTAMP = "kafka:timestamp"

_REMEMBERED_MATCHES = 1 << 14

Record = Mapping[str, Any]
Result = TypeVar("Result")


class _Field(NamedTuple):
    path: str
    capture: Callable[[str], str | None] | None


class Filters:
    """An event passes if, for each name in `include`, one of its patterns matches, and none in `exclude`."""

    def __init__(self, settings: InputSettings) -> None:
        include, exclude = (list(map(parse_filter, texts)) for texts in (settings.include, settings.exclude))
        names = sorted({name for name, _ in include + exclude})
        self._tests = [(name, _test_of(name, include, exclude)) for name in names]
        self.labels = set(names) - {"service"}

    def passes(self, service: str, labels: Mapping[str, str]) -> bool:
        if not self._tests:
            return True
        return all(test(service if name == "service" else labels.get(name, "")) for name, test in self._tests)

    def admit(self, event: Event, latest_ms: int = END_OF_TIME_MS) -> Event | None:
        """The event, or None if a filter leaves it out. Raises Invalid."""
        return _checked(event, latest_ms) if self.passes(event.service, event.labels) else None


class FieldMapping:
    """Reads records that are dictionaries, whose values may be text, as in a CSV row, or typed.

    Labels come from the record's `labels`, from the `label` setting, and from any other field that
    `group_by` or a filter names.
    """

    def __init__(self, settings: InputSettings, group_by: Iterable[str] = ()) -> None:
        self.filters = Filters(settings)
        self._time_unit, self._latency_unit = settings.time_unit, settings.latency_unit
        self._service = _field(parse_field(settings.service_field))
        self._trace = _field(parse_field(settings.trace_field))
        # Any two of start, end and latency give the third.
        start, end, latency = settings.start_field, settings.time_field, settings.latency_field
        self._start = _field(parse_field(start)) if start else None
        self._end = None if start and not end else _field(parse_field(end or "timestamp"))
        self._latency = None if start and end else _field(parse_field(latency or "latency_ms"))
        self._labels = {name: _field(spec) for name, spec in map(parse_label, settings.label)}

        needed = [field for field in (self._service, self._start, self._end, self._latency) if field]
        self.required = tuple(dict.fromkeys(field.path for field in needed))
        """The fields without which no record is valid."""
        self.consumed = {field.path for field in (*needed, self._trace) if not field.capture} | {"labels"}
        """The fields that are taken whole, and so are not labels too."""
        self.wanted_labels = sorted({*group_by, *self.filters.labels})
        """The labels that decide an event's series, or whether it passes."""
        self._label_fields = [name for name in self.wanted_labels if name not in Event._fields]
        self.paths = {*self.required, self._trace.path, *(field.path for field in self._labels.values())}
        """Every field that the settings name."""

    def event(self, record: Record, latest_ms: int = END_OF_TIME_MS) -> Event | None:
        """The record's event, or None if a filter leaves it out. Raises Invalid."""
        service, labels = (
            _text(_read(record, self._service), "no_service", "the service"),
            self._read_labels(record),
        )
        # Filters come first, so that they can leave out records that are not requests at all.
        if not self.filters.passes(service, labels):
            return None
        if not service:
            raise _missing(record, self._service, "no_service", "service_field")
        time_ms, latency_ms = self._read_timing(record)
        trace_id = _text(_read(record, self._trace), "bad_label", "the trace id")
        return _checked(Event(time_ms, latency_ms, trace_id or None, service, labels), latest_ms)

    def _read_labels(self, record: Record) -> dict[str, str]:
        given = record.get("labels") or {}
        if not isinstance(given, dict):
            raise Invalid("bad_label", f"labels must map names to values, but is {shown(given)}")
        found = dict(given)
        for name in self._label_fields:
            if name not in found and (value := _lookup(record, name)) is not None:
                found[name] = value
        for name, field in self._labels.items():
            found[name] = _read(record, field)
        return {
            name: value if isinstance(value, str) else _text(value, "bad_label", f"the label {shown(name)}")
            for name, value in found.items()
            if value is not None
        }

    def _read_timing(self, record: Record) -> tuple[int, float]:
        start_ns = self._read_time_ns(record, self._start, "start_field") if self._start else 0
        end_ns = self._read_time_ns(record, self._end, "time_field") if self._end else 0
        if not self._latency:
            return end_ns // NS_PER_MS, (end_ns - start_ns) / NS_PER_MS
        value = _read(record, self._latency)
        if value is None or value == "":
            raise _missing(record, self._latency, "bad_latency", "latency_field")
        latency_ms = read_latency_ms(value, self._latency_unit)
        if not self._end:
            check_latency(latency_ms)
            end_ns = start_ns + round(min(latency_ms, END_OF_TIME_MS) * NS_PER_MS)
        return end_ns // NS_PER_MS, latency_ms

    def _read_time_ns(self, record: Record, field: _Field, setting: str) -> int:
        value = _read(record, field)
        if value is None or value == "":
            raise _missing(record, field, "bad_time", setting)
        return read_time_ns(value, "ms" if field.path == KAFKA_TIMESTAMP else self._time_unit)


def _checked(event: Event, latest_ms: int) -> Event:
    check_series(event.service, event.labels)
    check_latency(event.latency_ms)
    check_time(event.timestamp, latest_ms)
    if event.trace_id:
        check_text("the trace id", event.trace_id, MAX_NAME_LENGTH)
    return event


def _lookup(record: Record, path: str) -> Any:
    """A dot steps into an object, or is part of a name, as in `attributes.http.route`."""
    if path in record:
        return record[path]
    for dot, character in enumerate(path if "." in path else ""):
        inner = record.get(path[:dot]) if character == "." else None
        if isinstance(inner, dict) and (value := _lookup(inner, path[dot + 1 :])) is not None:
            return value
    return None


def _read(record: Record, field: _Field) -> Any:
    value = _lookup(record, field.path)
    if field.capture is None or value is None:
        return value
    return field.capture(_text(value, "unreadable", "a field with a pattern"))


def _field(spec: FieldSpec) -> _Field:
    def capture(text: bytes) -> str | None:
        match = spec.pattern.search(text)
        return match[1].decode(errors="replace") if match and match[1] else None

    return _Field(spec.path, _remembering(capture) if spec.pattern else None)


def _test_of(name: str, include: list[FilterSpec], exclude: list[FilterSpec]) -> Callable[[str], bool]:
    wanted, unwanted = ([pattern for on, pattern in specs if on == name] for specs in (include, exclude))

    def passes(text: bytes) -> bool:
        is_wanted = not wanted or any(pattern.fullmatch(text) for pattern in wanted)
        return is_wanted and not any(pattern.fullmatch(text) for pattern in unwanted)

    return _remembering(passes)


def _remembering(match: Callable[[bytes], Result]) -> Callable[[str], Result]:
    """A match takes microseconds, and the same short values come again and again."""

    def match_text(text: str) -> Result:
        return match(text.encode(errors="replace"))

    remembered = lru_cache(maxsize=_REMEMBERED_MATCHES)(match_text)
    return lambda text: remembered(text) if len(text) <= MAX_NAME_LENGTH else match_text(text)


def _text(value: object, reason: RejectReason, what: str) -> str:
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            raise Invalid("invalid_utf8", f"{what} is not valid UTF-8") from None
    if isinstance(value, dict | list):
        raise Invalid(reason, f"{what} must be text or a number, but is {shown(value)}")
    return str(value).lower() if isinstance(value, bool) else str(value)


def _missing(record: Record, field: _Field, reason: RejectReason, setting: str) -> Invalid:
    value = _lookup(record, field.path)
    if value and field.capture:
        return Invalid(reason, f"the pattern of {setting} captures nothing in {shown(value)}")
    if value is not None or field.path in record:
        return Invalid(reason, f"the field {field.path!r} is empty")
    return Invalid(reason, f"there is no field {field.path!r} among {shown(list(record))}; set {setting}")
