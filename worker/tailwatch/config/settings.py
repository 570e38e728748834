"""Every setting, in one model."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, SecretStr, StringConstraints, field_validator, model_validator
from pydantic_settings import NoDecode

from tailwatch.config.history import HistorySettings
from tailwatch.config.inputs import InputSettings, RegistrySettings
from tailwatch.config.kafka import KafkaSettings
from tailwatch.config.maintenance import Maintenance
from tailwatch.config.notify import NotifySettings, Url
from tailwatch.config.objectives import Objective
from tailwatch.config.section import Section
from tailwatch.config.units import Duration, LatencyMs, PositiveDuration
from tailwatch.digest import Shape
from tailwatch.model.times import parse_time_ms


def _split_commas(value: object) -> object:
    items = [value] if isinstance(value, str) else value
    if not isinstance(items, list | tuple):
        return value
    return list(
        dict.fromkeys(part.strip() for item in items for part in str(item).split(",") if part.strip())
    )


TopicName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9._-]+$", max_length=200)]
Names = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_split_commas)]


@dataclass(frozen=True)
class Topics:
    """The names that one job uses on a cluster."""

    inputs: tuple[str, ...]
    digests: str
    rollups: str | None  # a roll-up job has one tier only
    alerts: str
    dead_letters: str
    status: str
    partials: str
    changelog: str
    journal: str
    redriven: str  # made by the first `tailwatch redrive`

    @classmethod
    @cache
    def named(cls, prefix: str, inputs: tuple[str, ...], digests: str, rollups: str | None) -> "Topics":
        rest = ("alerts", "dead-letters", "status", "partials", "changelog", "journal", "redriven")
        return cls(inputs, digests, rollups, *(f"{prefix}.{name}" for name in rest))


class Settings(Section):
    bootstrap: str = "localhost:9092"
    """Kafka brokers, as HOST:PORT with commas between."""
    prefix: TopicName = "tailwatch"
    """Names the output topics, internal topics, groups and transactions."""
    input_topic: TopicName = "latency-events"
    """The topic that holds the events."""
    origin: str | None = None
    """Names this job in its records and their ids. PREFIX@CLUSTER_ID when unset."""
    start: str = "earliest"
    """Where a new prefix starts reading: earliest, latest or an ISO 8601 time."""
    role: Literal["all", "ingest", "agent"] = "all"
    """The part of the pipeline that this process runs."""
    reader: Literal["batch", "confluent"] = "batch"
    """How ingest reads: whole record batches, or a message at a time through confluent-kafka."""
    partitions: int | None = Field(None, ge=1, le=1024)
    """Partitions of the topics that Tailwatch creates (4 when unset): the most agents that can work."""
    replication: int | None = Field(None, ge=1)
    """Replicas of the topics that Tailwatch creates. The broker's default when unset."""
    session_timeout: PositiveDuration = Duration(6_000)
    """How long a silent worker keeps its partitions. Most brokers allow no less than 6s."""
    output_format: Literal["avro", "json"] = "avro"
    """The encoding of the output topics."""

    window: PositiveDuration = Duration(10_000)
    """Length of a tumbling window, in whole seconds."""
    grace: Duration = Duration(5_000)
    """How far progress must pass a window's end before it closes."""
    idle_timeout: PositiveDuration = Duration(10_000)
    """How long a caught-up partition must be silent to stop holding windows open."""
    stall_timeout: PositiveDuration = Duration(300_000)
    """How long a partition that no ingest reports on holds windows open."""
    max_skew: PositiveDuration = Duration(30_000)
    """How long a partition with nothing more to read may hold windows open while others are live."""
    rollup: PositiveDuration = Duration(3_600_000)
    """Length of a roll-up, a multiple of the window."""
    max_future: PositiveDuration = Duration(300_000)
    """An event further ahead of the clock than this is dead-lettered."""
    group_by: Names = ()
    """Labels that, with the service, name a series."""
    suspects: Names = ()
    """Labels that alerts may name, beside `group_by` and the usual names for a host, version and so on."""
    max_series: int = Field(50_000, ge=1)
    """Open series in one partition. Further ones fold into an overflow series of their service."""
    max_routes: int = Field(200, ge=1)
    """Open routes of one service. Further ones become the route /**, unless `input.routes` lists them."""

    digest_scale: Literal["tail", "k0", "k1", "k2", "k3"] = "tail"
    """The t-digest's scale function."""
    digest_compression: float = Shape().compression
    """More gives larger, finer digests."""
    digest_cells: int = Shape().cells_per_octave
    """Cells an octave in the value grid; more gives tighter guaranteed bounds."""

    threshold: LatencyMs | None = None
    """Adds one p99.9 objective on every service, such as 500ms."""
    lookback: PositiveDuration = Duration(300_000)
    """The longer span that an objective is judged over, unless it sets its own."""
    min_samples: int = Field(100, ge=1)
    """Requests that a verdict needs, unless an objective sets its own."""
    chance: float = Field(1e-5, gt=0, le=1)
    """Fire only if luck would give so many slow requests at most this often; 1 is the literal rule."""
    fire_early: bool = True
    """Fire on an open window once its slow requests are enough to make its close fire."""
    objectives: tuple[Objective, ...] = ()
    maintenance: tuple[Maintenance, ...] = ()
    """Times, once or weekly, that spend no error budget and raise no alert."""
    alertmanager: Annotated[tuple[Url, ...], NoDecode, BeforeValidator(_split_commas)] = ()
    """The URL of each Alertmanager replica."""
    notify: NotifySettings = NotifySettings()

    http: str = "127.0.0.1:8460"
    """HOST:PORT for the metrics, probes, API and page; port 0 takes a free one."""
    http_token: SecretStr | None = None
    """The API and the page ask for it. Required unless `http` is a loopback address."""
    http_token_file: Path | None = None
    """A file that holds the token."""
    http_open: bool = False
    """Serve the API and the page off loopback with no token."""
    max_metric_series: int = Field(500, ge=0)
    """Series of one partition that /metrics shows apart. The counters of the rest are folded together."""
    log_format: Literal["text", "json"] = "text"
    """The form of log lines, on standard error."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """The least that is logged."""

    input: InputSettings = InputSettings()
    registry: RegistrySettings = RegistrySettings()
    kafka: KafkaSettings = KafkaSettings()
    history: HistorySettings = HistorySettings()

    @property
    def topics(self) -> Topics:
        prefix = self.prefix
        return Topics.named(prefix, (self.input_topic,), f"{prefix}.digests", f"{prefix}.rollups")

    @property
    def roles(self) -> tuple[str, ...]:
        return ("ingest", "agent") if self.role == "all" else (self.role,)

    def group_id(self, member: str) -> str:
        """The consumer group of a role or another reader. A role's transactional ids start with it too."""
        return f"{self.prefix}.{member}"

    @property
    def shape(self) -> Shape:
        return Shape(self.digest_scale, self.digest_compression, self.digest_cells)

    @property
    def http_address(self) -> tuple[str, int]:
        host, _, port = self.http.rpartition(":")
        return host.strip("[]") or "127.0.0.1", int(port)

    @field_validator("http")
    @classmethod
    def _check_http(cls, address: str) -> str:
        match = re.fullmatch(r".*:(\d{1,5})", address)
        if not match or int(match[1]) > 65535:
            raise ValueError(f"{address!r} is not HOST:PORT")
        return address

    @field_validator("start", mode="before")
    @classmethod
    def _check_start(cls, value: object) -> str:
        start = str(value)
        if start not in ("earliest", "latest"):
            try:
                parse_time_ms(start)
            except ValueError:
                raise ValueError(f"{start!r} is not earliest, latest or an ISO 8601 time") from None
        return start

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.window.ms % 1000:
            raise ValueError(f"window ({self.window}) must be whole seconds")
        if self.topics.rollups and self.rollup.ms % self.window.ms:
            raise ValueError(f"rollup ({self.rollup}) must be a multiple of window ({self.window})")
        if self.session_timeout.ms < 2000:
            raise ValueError(f"session_timeout ({self.session_timeout}) must be at least 2s")
        own = {name for name in vars(self.topics).values() if isinstance(name, str)}
        if looped := own.intersection(self.topics.inputs):
            raise ValueError(f"{looped.pop()} would be both an input and an output")
        _ = self.shape  # raises on a bad compression or grid
        return self


class RollupSettings(Settings):
    """The same job over digest topics: its window is the period, and its prefix the output topic."""

    sources: tuple[TopicName, ...]

    @property
    def topics(self) -> Topics:
        return Topics.named(self.prefix, self.sources, self.prefix, None)
