"""Where alerts are delivered, beyond `alertmanager`."""

import re
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr, StringConstraints, model_validator

from tailwatch.config.section import Section

PAGERDUTY_URL = "https://events.pagerduty.com/v2/enqueue"


def check_url(url: str) -> str:
    """Raises ValueError, which does not quote the URL: it may hold a secret."""
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise ValueError("must be a URL such as http://HOST:PORT or https://HOST/PATH")
    return url


def _check_secret_url(url: SecretStr) -> SecretStr:
    return SecretStr(check_url(url.get_secret_value().strip()))


def _check_header(value: SecretStr) -> SecretStr:
    text = value.get_secret_value().strip()
    if not re.fullmatch(r"[ -~]+", text):
        raise ValueError("must be one line of ASCII")
    return SecretStr(text)


def _check_trace_url(url: str) -> str:
    if "{trace_id}" not in url:
        raise ValueError("must hold {trace_id}, as in https://HOST/trace/{trace_id}")
    return check_url(url)


_Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]+$", max_length=64)]
Headers = dict[_Name, Annotated[SecretStr, AfterValidator(_check_header)]]


class WebhookSettings(Section):
    format: Literal["json", "slack", "pagerduty"] = "json"
    """What it is sent: each alert record as JSON, a Slack message, or an event of PagerDuty's API v2."""
    url: Annotated[SecretStr, AfterValidator(_check_secret_url)] | None = None
    """Where to POST. For `pagerduty`, its US endpoint when unset."""
    routing_key: Annotated[SecretStr, AfterValidator(_check_header)] | None = None
    """The integration key, for `pagerduty`."""
    headers: Headers = Field(default_factory=dict)
    """Sent with each POST, such as `Authorization`."""

    @model_validator(mode="after")
    def _check_format(self) -> Self:
        if self.format != "pagerduty" and self.url is None:
            raise ValueError("needs a `url`")
        if (self.format == "pagerduty") != (self.routing_key is not None):
            raise ValueError("`format: pagerduty` needs a `routing_key`, and no other format takes one")
        return self


class NotifySettings(Section):
    webhooks: dict[_Name, WebhookSettings] = Field(default_factory=dict)
    """Webhooks by name. A webhook's position in the alerts topic is kept under its name."""
    alertmanager_headers: Headers = Field(default_factory=dict)
    """Sent with each POST to Alertmanager, such as `Authorization`."""
    heartbeat: bool = False
    """Send Alertmanager a TailwatchHeartbeat alert for each partition, only while the pipeline moves."""
    external_url: Annotated[str, AfterValidator(check_url)] | None = None
    """Where people reach Tailwatch's page. Each alert links to it, at the time of the incident."""
    trace_url: Annotated[str, AfterValidator(_check_trace_url)] | None = None
    """A trace in your tracing tool, with {trace_id} for its id. Alerts and the page link traces to it."""
