"""Service level objectives."""

import re
from decimal import Decimal
from typing import Annotated

from pydantic import BeforeValidator, Field, StringConstraints, WithJsonSchema, field_validator

from tailwatch.config.section import Section
from tailwatch.config.units import Duration, LatencyMs, PositiveDuration, Span

# What names an alert in Alertmanager, beside its series' labels.
RESERVED_LABELS = ("alertname", "objective", "service", "kind", "severity", "tailwatch")
_PERCENTILE = r"[pP]\d+(\.\d+)?"


def percentile_name(quantile: float) -> str:
    """`p99.9` for 0.999."""
    return f"p{(Decimal(repr(quantile)) * 100).normalize():f}"


def _parse_quantile(value: object) -> float:
    text = str(value).strip()
    try:
        quantile = float(Decimal(text[1:]) / 100 if re.fullmatch(_PERCENTILE, text) else text)
    except ValueError:
        quantile = 0
    if not 0 < quantile < 1:
        raise ValueError(f"{value!r} is not a quantile between 0 and 1; write it as 0.999 or p99.9")
    return quantile


def _listed(value: object) -> object:
    return [value] if isinstance(value, str | int | float) else value


_Text = Annotated[str, StringConstraints(min_length=1, max_length=200)]
Quantile = Annotated[
    float,
    BeforeValidator(_parse_quantile),
    WithJsonSchema(
        {
            "anyOf": [
                {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1},
                {"type": "string", "pattern": f"^{_PERCENTILE}$"},
            ]
        }
    ),
]
_ONE_OR_MORE = WithJsonSchema({"anyOf": [{"type": "string"}, {"type": "array", "items": {"type": "string"}}]})
Patterns = Annotated[tuple[str, ...], Field(min_length=1), BeforeValidator(_listed), _ONE_OR_MORE]


class Objective(Section):
    name: _Text | None = None
    """Names its alerts and its stored counts. By default the quantile, such as p99.9."""
    service: Patterns = ("*",)
    """The services that it covers: one shell-style pattern, or a list."""
    match: dict[str, Patterns] = Field(default_factory=dict)
    """Patterns that labels from `group_by` must match. An absent label is the empty string."""
    by: Annotated[tuple[str, ...], BeforeValidator(_listed), _ONE_OR_MORE] | None = None
    """The labels from `group_by` that are judged apart; all by default. `[]` pools each service."""
    quantile: Quantile = 0.999
    """Written as 0.999 or p99.9."""
    threshold: LatencyMs
    """The latency that the quantile must stay at or below."""
    lookback: PositiveDuration | None = None
    """Overrides the top-level `lookback`."""
    min_samples: int | None = Field(None, ge=1, le=10**15)
    """Overrides the top-level `min_samples`."""
    chance: float | None = Field(None, gt=0, le=1)
    """Overrides the top-level `chance`."""
    for_: Duration = Field(Span(0), alias="for")
    """How long a breach must last before it fires."""
    keep_firing_for: Duration = Span(0)
    """How long a recovery must last before it resolves."""
    no_data_after: PositiveDuration | None = None
    """Raise a no-data alert when a series has been silent for this long."""
    burn_rates: bool = False
    """Also alert when the 30-day error budget burns too fast."""
    severity: _Text = "page"
    """The `severity` label of its alerts. A slow burn is always `ticket`."""
    labels: dict[str, _Text] = Field(default_factory=dict)
    """Further labels for its alerts, to route them by."""
    runbook: Annotated[str, StringConstraints(pattern=r"^https?://\S+$", max_length=2000)] | None = None
    """An http or https link that its alerts carry."""

    @field_validator("labels")
    @classmethod
    def _check_labels(cls, labels: dict[str, str]) -> dict[str, str]:
        for name in labels:
            if name in RESERVED_LABELS:
                raise ValueError(f"every alert already has the label {name!r}; choose another name")
            if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
                raise ValueError(f"{name!r} is not a label name; use letters, digits and underscores")
        return labels
