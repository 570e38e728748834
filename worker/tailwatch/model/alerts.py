"""Alerts and statuses, as dictionaries with the fields of their schemas in schemas/."""

from collections.abc import Mapping
from typing import Any, Literal, TypedDict, cast, get_args

from tailwatch.model.times import format_time, parse_time_ms

Kind = Literal["quantile", "fast_burn", "slow_burn", "no_data"]
Reason = Literal["recovered", "data_returned", "gone", "removed"]
State = Literal["firing", "no_data", "pending", "at_risk", "too_few_samples", "ok"]
STATES: tuple[State, ...] = get_args(State)  # worst first

Identity = tuple[str, str, str, tuple[tuple[str, str], ...]]
_TIMES = ("at", "since", "span_start")


class Suspect(TypedDict):
    label: str
    value: str
    slow_share: float
    all_share: float


class Trace(TypedDict):
    trace_id: str
    latency_ms: float


class Evidence(TypedDict):
    suspects: list[Suspect]
    slowest: list[Trace]
    sampled: list[Trace]


class AlertRecord(TypedDict):
    id: str
    origin: str
    state: Literal["firing", "resolved"]
    objective: str
    kind: Kind
    service: str
    labels: dict[str, str]
    severity: str
    extra_labels: dict[str, str]
    runbook: str | None
    at: int
    since: int
    reason: Reason | None
    quantile: float
    threshold_ms: float
    value_ms: float | None
    value_low_ms: float | None
    value_high_ms: float | None
    span_start: int
    count: int
    slow_count: int
    slow_count_max: int
    burn_rate: float | None
    budget_remaining: float | None
    evidence: Evidence | None


class VerdictRecord(TypedDict):
    objective: str
    labels: dict[str, str]
    quantile: float
    threshold_ms: float
    state: State
    firing: list[Kind]
    last_seen: int
    count: int
    slow_count: int
    min_samples: int
    budget_remaining: float | None


class StatusRecord(TypedDict):
    service: str
    at: int
    verdicts: list[VerdictRecord]
    omitted: int


def alert_identity(record: AlertRecord) -> Identity:
    """For one identity, firing and resolved records strictly alternate."""
    return record["objective"], record["kind"], record["service"], tuple(sorted(record["labels"].items()))


def alert_json(record: AlertRecord) -> dict[str, Any]:
    """The form that `--json`, JSON topics and webhooks use."""
    fields: Mapping[str, Any] = record
    return {"type": "alert", **fields, **{name: format_time(fields[name]) for name in _TIMES}}


def alert_from_json(document: Mapping[str, Any]) -> AlertRecord:
    """Raises KeyError, TypeError or ValueError if the document is not an alert."""
    fields = {name: document[name] for name in AlertRecord.__annotations__}
    return cast(AlertRecord, fields | {name: parse_time_ms(fields[name]) for name in _TIMES})
