"""Alerts and statuses, as dictionaries with the fields of their schemas in schemas/.

Keys marked NotRequired are not in the schemas. They travel in a header: see record_headers.py.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any, Literal, NotRequired, TypedDict, cast, get_args

from tailwatch.model.times import format_time, parse_time_ms

Kind = Literal["quantile", "fast_burn", "slow_burn", "no_data"]
Reason = Literal["recovered", "data_returned", "gone", "removed"]
State = Literal["firing", "no_data", "pending", "at_risk", "too_few_samples", "ok"]
STATES: tuple[State, ...] = get_args(State)  # worst first

Identity = tuple[str, str, str, tuple[tuple[str, str], ...]]
NO_THRESHOLD = math.inf  # of an availability objective, to which no request is slow; null in JSON
_TIMES = ("at", "since", "span_start", "fired_at")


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


class Figures(TypedDict):
    """What was measured from `span_start` to `at`."""

    at: int
    span_start: int
    value_ms: float | None
    value_low_ms: float | None
    value_high_ms: float | None
    count: int
    slow_count: int
    slow_count_max: int
    failed_count: NotRequired[int]  # absent when none failed; these are not in slow_count
    burn_rate: float | None
    budget_remaining: float | None
    budget_remaining_min: NotRequired[float]  # only where the budget is not exact
    evidence: Evidence | None


class AlertRecord(Figures):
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
    since: int
    reason: Reason | None
    quantile: float
    threshold_ms: float
    worst: NotRequired[Figures]  # on a resolved record, and on a firing alert that was brought up to date
    fired_at: NotRequired[int]  # likewise brought up to date: the `at` of the record with the same id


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
    failed_count: NotRequired[int]
    min_samples: int
    budget_remaining: float | None  # also None while the objective's history is being read
    budget_remaining_min: NotRequired[float]
    never_seen: NotRequired[bool]  # the objective names this service, which has sent nothing that it covers


class StatusRecord(TypedDict):
    service: str
    at: int
    verdicts: list[VerdictRecord]
    omitted: int
    alerts: NotRequired[list[AlertRecord]]  # those that are firing, up to date, and as many as fit
    alerts_omitted: NotRequired[int]
    series_counts: NotRequired[dict[str, int]]  # how many of the service's series each objective judges
    maintenance: NotRequired[bool]


def is_availability(record: AlertRecord | VerdictRecord) -> bool:
    """Whether its objective judges failures alone. Its `quantile` is then the share that must succeed."""
    return record["threshold_ms"] == NO_THRESHOLD


def at_its_worst(record: AlertRecord) -> AlertRecord:
    """The alert with the figures of its worst verdict in place of its own."""
    if "worst" not in record:
        return record
    own = {name: value for name, value in record.items() if name not in (*Figures.__annotations__, "worst")}
    return cast(AlertRecord, own | record["worst"])


def alert_identity(record: AlertRecord) -> Identity:
    """For one identity, firing and resolved records strictly alternate."""
    return record["objective"], record["kind"], record["service"], tuple(sorted(record["labels"].items()))


def alert_json(record: AlertRecord) -> dict[str, Any]:
    """The form that `--json`, JSON topics and webhooks use."""
    threshold_ms = None if is_availability(record) else record["threshold_ms"]
    return {"type": "alert", **_with_times(record, format_time), "threshold_ms": threshold_ms}


def alert_from_json(document: Mapping[str, Any]) -> AlertRecord:
    """Raises KeyError, TypeError or ValueError if the document is not an alert."""
    fields = {
        name: document[name]
        for name in AlertRecord.__annotations__
        if name in document or name in AlertRecord.__required_keys__
    }
    if fields["threshold_ms"] is None:
        fields["threshold_ms"] = NO_THRESHOLD
    return cast(AlertRecord, _with_times(fields, parse_time_ms))


def _with_times(fields: Mapping[str, Any], convert: Callable[[Any], Any]) -> dict[str, Any]:
    converted = {**fields, **{name: convert(fields[name]) for name in _TIMES if name in fields}}
    if "worst" in fields:
        converted["worst"] = _with_times(fields["worst"], convert)
    return converted
