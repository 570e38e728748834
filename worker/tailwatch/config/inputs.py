"""How to read the input: field mapping, filters and the schema registry."""

from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self
from urllib.parse import urlsplit

import re2
from pydantic import AfterValidator, BeforeValidator, SecretStr, field_validator, model_validator
from pydantic_settings import NoDecode

from tailwatch.config.section import Section

Unit = Literal["s", "ms", "us", "ns"]
SpanKind = Literal["server", "consumer", "client", "producer", "internal", "unspecified"]


class FieldSpec(NamedTuple):
    path: str
    pattern: Any  # RE2's, or None


class FilterSpec(NamedTuple):
    name: str
    pattern: Any


def compile_pattern(text: str) -> Any:
    """RE2 matches in linear time, so no pattern can stall the worker."""
    options = re2.Options()
    options.log_errors = False
    options.dot_nl = True
    try:
        return re2.compile(text, options)
    except re2.error as error:
        raise ValueError(
            f"{text!r} is not an RE2 pattern: {error.args[0].decode(errors='replace')}"
        ) from None


def parse_field(text: str) -> FieldSpec:
    """PATH, or PATH~PATTERN for what the pattern's one group captures."""
    path, tilde, source = text.partition("~")
    if not path:
        raise ValueError(f"{text!r} names no field")
    pattern = compile_pattern(source) if tilde else None
    if pattern and pattern.groups != 1:
        raise ValueError(f"{source!r} needs exactly one (group) to capture; write others as (?:...)")
    return FieldSpec(path, pattern)


def parse_label(text: str) -> tuple[str, FieldSpec]:
    """NAME=FIELD, or FIELD alone for a label named after it."""
    name, equals, field = text.partition("=")
    if equals and name and "~" not in name:
        return name, parse_field(field)
    spec = parse_field(text)
    return spec.path, spec


def parse_filter(text: str) -> FilterSpec:
    """NAME=VALUE, where * stands for anything, or NAME~PATTERN. Both match the whole value."""
    name = text.partition("=")[0].partition("~")[0]
    if name in ("", text):
        raise ValueError(f"{text!r} is not NAME=VALUE or NAME~PATTERN")
    wanted = text[len(name) + 1 :]
    if text[len(name)] == "=":
        wanted = ".*".join(map(re2.escape, wanted.split("*")))
    return FilterSpec(name, compile_pattern(wanted))


def _checked_by(parse: Any) -> AfterValidator:
    return AfterValidator(lambda text: parse(text) and text)


# Patterns hold commas, so one string is one item.
_ONE_OR_MANY = BeforeValidator(lambda value: value.splitlines() if isinstance(value, str) else value)
_COMMAS = BeforeValidator(
    lambda value: value.replace(" ", "").split(",") if isinstance(value, str) else value
)
FieldText = Annotated[str, _checked_by(parse_field)]
LabelTexts = Annotated[tuple[Annotated[str, _checked_by(parse_label)], ...], NoDecode, _ONE_OR_MANY]
FilterTexts = Annotated[tuple[Annotated[str, _checked_by(parse_filter)], ...], NoDecode, _ONE_OR_MANY]

MAPPING_SETTINGS = (
    *("service_field", "time_field", "start_field", "latency_field", "trace_field"),
    *("time_unit", "latency_unit", "label"),
)
FILTER_SETTINGS = ("include", "exclude")


class InputSettings(Section):
    format: Literal["auto", "otlp"] = "auto"
    """What the input topic holds: Avro and JSON, told apart by their first bytes, or OpenTelemetry spans."""
    schema_file: Path | None = None
    """The .avsc file of your own Avro records, where no registry holds it."""
    span_kinds: Annotated[tuple[SpanKind, ...], NoDecode, _COMMAS] = ("server", "consumer")
    """The kinds of span that count as requests."""

    service_field: FieldText = "service"
    """The field with the service: PATH, or PATH~PATTERN for what its group captures; or kafka:key."""
    time_field: FieldText | None = None
    """The field with the time a request ended (timestamp when unset); or kafka:timestamp."""
    start_field: FieldText | None = None
    """The field with the time a request began, in place of either the time or the latency."""
    latency_field: FieldText | None = None
    """The field with the latency (latency_ms when unset)."""
    trace_field: FieldText = "trace_id"
    """The field with the trace id, if there is one."""
    time_unit: Unit = "ms"
    """The unit of times that are numbers since the epoch: s, ms, us or ns."""
    latency_unit: Unit = "ms"
    """The unit of latencies: s, ms, us or ns."""
    label: LabelTexts = ()
    """Make a label from a field, as NAME=FIELD."""

    include: FilterTexts = ()
    """Keep only events whose service or label matches, as NAME=VALUE (* is a wildcard) or NAME~PATTERN."""
    exclude: FilterTexts = ()
    """Leave out events whose service or label matches, as NAME=VALUE (* is a wildcard) or NAME~PATTERN."""

    @property
    def is_mapped(self) -> bool:
        """Whether fields are read otherwise than event.avsc names them."""
        return any(
            getattr(self, name) != InputSettings.model_fields[name].default for name in MAPPING_SETTINGS
        )

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.start_field and self.time_field and self.latency_field:
            raise ValueError("set at most two of start_field, time_field and latency_field")
        if self.format == "otlp" and self.schema_file:
            raise ValueError("schema_file is for Avro records, but format is otlp")
        if self.format == "otlp" and any(
            (
                self.time_field,
                self.start_field,
                self.latency_field,
                {self.time_unit, self.latency_unit} - {"ms"},
            )
        ):
            raise ValueError("spans bring their own times: with format otlp, map only the service and labels")
        return self


class RegistrySettings(Section):
    url: str | None = None
    """Confluent Schema Registry, with commas between replicas. With it, outputs are framed."""
    username: str | None = None
    """The user or API key, for basic authentication."""
    password: SecretStr | None = None
    """The password or API secret."""
    password_file: Path | None = None
    """A file that holds the password."""
    ca_file: Path | None = None
    """The certificates to trust, as PEM."""
    cert_file: Path | None = None
    """The client's certificate, as PEM."""
    key_file: Path | None = None
    """The key of the client's certificate, as PEM."""

    @field_validator("url")
    @classmethod
    def _check_url(cls, urls: str | None) -> str | None:
        for url in urls.split(",") if urls else ():
            parts = urlsplit(url.strip())
            if parts.scheme not in ("http", "https") or not parts.hostname:
                raise ValueError("must start with http:// or https:// and name a host")
            if parts.username is not None:
                raise ValueError("must not hold a login; use username and password")
        return urls or None

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.password and self.password_file:
            raise ValueError("set password or password_file, not both")
        if bool(self.username) != bool(self.password or self.password_file):
            raise ValueError("username and a password go together")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        return self
